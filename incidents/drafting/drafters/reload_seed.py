"""A seed's table was changed outside dbt: load it from its file again, and rebuild."""

from collections.abc import Iterator

from catalog.selectors import asset_by_name
from incidents.drafting.context import DraftingContext, built_definition
from incidents.drafting.fixes import Fix


def draft(context: DraftingContext) -> Iterator[Fix]:
    """Only a preview can show that the file does not have the fault too."""
    if not context.measured:
        return
    table = asset_by_name(context.measured.asset)
    if (definition := built_definition(table)) and definition.key.startswith("seed."):
        yield Fix(
            title=f"Load the seed {table} again",
            cause=f"{table} has a fault that its seed file does not have.",
            origin=table,
            needs_preview=True,
        )
