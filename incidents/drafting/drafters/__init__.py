"""Each drafter yields the fixes that the evidence supports, or raises `CannotDraft`."""

from collections.abc import Callable, Iterator

from incidents.drafting.context import DraftingContext
from incidents.drafting.drafters import (
    ask_source_owner,
    delete_copies,
    map_spelling,
    read_changed_column,
    reload_seed,
    rerun_build,
    reuse_receipt,
    revert_commit,
)
from incidents.drafting.fixes import Fix

DRAFTERS: dict[str, Callable[[DraftingContext], Iterator[Fix]]] = {
    # These two are first, because what they mend is also mended by reverting an innocent commit.
    "rerun_build": rerun_build.draft,
    "reload_seed": reload_seed.draft,
    "revert_commit": revert_commit.draft,
    "read_changed_column": read_changed_column.draft,
    "delete_copies": delete_copies.draft,
    "map_spelling": map_spelling.draft,
    "reuse_receipt": reuse_receipt.draft,
    "ask_source_owner": ask_source_owner.draft,
}
"""In the order in which they are tried. The names are logged."""
