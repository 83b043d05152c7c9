import threading

import pytest
from django.db import IntegrityError, connection, transaction

from accounts.actors import WORKER
from receipts import log, sequencer, tree
from receipts.models import Checkpoint, Entry, Leaf
from receipts.proof import events, keys, merkle
from receipts.proof.encoding import NotVerified
from tests.world import together


@transaction.atomic
def append(subject="note/1", text="Hello"):
    return log.append(subject, WORKER.frozen(), events.Commented(text=text))


@pytest.mark.parametrize("table", ["entry", "leaf", "checkpoint", "receipt"])
def test_rule_10_the_database_refuses_to_change_the_log(world, table):
    world.fixed()
    column = {"leaf": "hashes", "checkpoint": "note"}.get(table, "subject")
    for statement in ("UPDATE {} SET {c} = {c}", "DELETE FROM {}", "TRUNCATE {} CASCADE"):
        with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
            cursor.execute(statement.format(f"receipts_{table}", c=column))


def test_rule_10_an_entry_cannot_be_written_outside_a_transaction(transactional_db):
    with pytest.raises(RuntimeError, match="needs a transaction"):
        log.append("note/1", WORKER.frozen(), events.Commented(text="Alone"))


def test_rule_10_a_decision_that_cannot_be_logged_does_not_happen(world, monkeypatch):
    proposal = world.propose()
    shown = world.shown(proposal, "owner")
    monkeypatch.setattr(log, "canonical", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        world.approve(proposal, "owner")
    assert world.shown(proposal, "owner") == shown


def test_one_subjects_entries_have_no_gaps_under_contention(transactional_db):
    together(*[append] * 8)
    assert sorted(Entry.objects.values_list("number", flat=True)) == list(range(1, 9))


def test_an_entry_that_commits_late_is_still_placed(transactional_db):
    written, may_commit = threading.Event(), threading.Event()

    def slow():
        with transaction.atomic():
            append("slow/1")
            written.set()
            may_commit.wait(10)

    def fast():
        written.wait(10)
        append("fast/1")
        sequencer.place_entries()
        may_commit.set()

    together(slow, fast)
    sequencer.place_entries()
    placed = Leaf.objects.order_by("index").values_list("entry__subject", flat=True)
    assert list(placed) == ["fast/1", "slow/1"]


def test_every_entry_has_a_proof_at_every_later_checkpoint(transactional_db, monkeypatch):
    monkeypatch.setattr(sequencer, "BATCH", 3)
    bodies = [bytes(append(text=str(number)).body) for number in range(23)]
    together(sequencer.place_entries, sequencer.place_entries)
    sizes = list(Checkpoint.objects.order_by("size").values_list("size", flat=True))
    assert sizes == [3, 6, 9, 12, 15, 18, 21, 23]
    assert sequencer.latest_head().root == tree.frontier(23).root()
    for size in sizes:
        root = tree.frontier(size).root()
        for index, proof in enumerate(tree.inclusion_proofs(list(range(size)), size)):
            assert merkle.proves_inclusion(
                merkle.leaf_hash(bodies[index]), index, size, proof, root
            )


def test_the_log_is_not_continued_with_another_key(transactional_db, settings, tmp_path):
    append()
    sequencer.place_entries()
    settings.SIGNING_KEY_FILE = tmp_path / "other.pem"
    settings.SIGNING_KEY_FILE.write_bytes(keys.new_private_pem())
    append()
    with pytest.raises(NotVerified, match="signed with another key"):
        sequencer.place_entries()
