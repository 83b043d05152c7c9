"""Places committed entries in the tree and signs a checkpoint."""

import secrets

from django.conf import settings
from django.db import transaction

from core.locks import try_lock
from receipts import tree
from receipts.models import Checkpoint, Entry, Leaf, Unplaced
from receipts.proof import checkpoints, merkle
from receipts.proof.encoding import NotVerified
from receipts.signing import signing_key

BATCH = 2000


def place_entries() -> None:
    while Unplaced.objects.exists() and _place_batch():
        pass


def latest_head() -> checkpoints.TreeHead | None:
    checkpoint = Checkpoint.objects.order_by("-size").first()
    try:
        return checkpoints.read(checkpoint.note, signing_key().public_key()) if checkpoint else None
    except NotVerified:
        raise NotVerified(
            f"This database's log was signed with another key than {settings.SIGNING_KEY_FILE}. "
            "Put the original key there, or name it in SPELLBOOK_SIGNING_KEY_FILE."
        ) from None


@transaction.atomic
def _place_batch() -> bool:
    if not try_lock("sequencer"):
        return False
    # A subject's entries commit in the order of their ids, so they are placed in that order too.
    ids = list(Unplaced.objects.order_by("pk").values_list("pk", flat=True)[:BATCH])
    if not ids:
        return False
    previous = latest_head()
    edge = tree.frontier(previous.size if previous else 0)
    if previous and edge.root() != previous.root:
        raise NotVerified("The stored tree no longer matches its last signed checkpoint.")
    leaves = []
    for entry_id, body in Entry.objects.filter(pk__in=ids).order_by("pk").values_list("pk", "body"):
        hashes = edge.append(merkle.leaf_hash(bytes(body)))
        leaves.append(Leaf(index=edge.size - 1, entry_id=entry_id, hashes=b"".join(hashes)))
    Leaf.objects.bulk_create(leaves)
    Unplaced.objects.filter(pk__in=ids).delete()
    origin = previous.origin if previous else f"spellbook/{secrets.token_hex(8)}"
    note = checkpoints.sign(checkpoints.TreeHead(origin, edge.size, edge.root()), signing_key())
    Checkpoint.objects.create(size=edge.size, note=note)
    return True
