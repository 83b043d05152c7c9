"""Rule 9: a check whose failure an approved step accepts need not pass, and proves nothing."""

from io import BytesIO
from zipfile import ZipFile

import pytest

from core.schemas import InvalidFields
from incidents.models import Incident
from receipts import log
from receipts.proof.encoding import NotVerified
from tests.receipts.test_verifier import check, forged, removing, setting

EDIT = {"key": "fix", "kind": "diff", "title": "Read mail", "asset": "shop.orders"}
EDIT["diff"] = "--- a/orders.sql\n+++ b/orders.sql\n@@ -1 +1 @@\n-email\n+mail as email\n"
ACCEPT = {"key": "accept", "kind": "accept", "title": "Accept it", "asset": "shop.orders"}
ACCEPT |= {"check": "columns", "columns": ["email", "mail"], "after": ["fix"]}


@pytest.fixture
def incident(world):
    world.apply(checks=[{"name": "columns", "asset": "shop.orders", "kind": "schema"}])
    world.run_check("columns")
    world.warehouse.run("ALTER TABLE shop.orders RENAME email TO mail")
    world.run_check("columns")
    return Incident.objects.get()


def carried_out(world, incident, checks):
    proposal = world.started(EDIT, ACCEPT, incident=incident, checks=checks)
    world.warehouse.remove_duplicate()
    world.report(proposal)
    world.work()
    return proposal


def test_rule_9_another_check_proves_the_fix_and_the_receipt_names_the_exception(world, incident):
    assert world.status(carried_out(world, incident, ["id-unique"])) == "verified"
    assert list(world.receipt(incident).history.failed_before()) == ["id-unique"]
    receipt = log.latest_receipt(incident.log_subject)
    page = world.browser("auditor").get(receipt.get_absolute_url()).text
    assert "A change was accepted by an approved step" in page
    download = world.browser("auditor").get("/audit/archive.zip")
    with ZipFile(BytesIO(b"".join(download.streaming_content))) as archive:
        assert "1 receipt, 1 with something noted." in archive.read("index.html").decode()
    for rewrite in (
        removing("checks.change_accepted"),
        setting("checks.change_accepted", "data.step", 0),
    ):
        with pytest.raises(NotVerified, match="rule 9"):
            check(forged(bytes(receipt.file), rewrite))
    world.run_check("columns")
    assert Incident.objects.count() == 1


def test_rule_9_an_accepted_check_alone_verifies_nothing(world, incident):
    assert world.status(carried_out(world, incident, [])) == "verification_failed"


def test_it_accepts_only_the_columns_that_were_approved(world, incident):
    world.warehouse.run("ALTER TABLE shop.orders DROP placed_at")
    world.run_check("columns")
    step = world.step(carried_out(world, incident, []), "accept")
    assert (step.status, "placed_at" in step.note) == ("failed", True)
    assert incident.proof.filter(name="columns").exists()


@pytest.mark.parametrize(
    ("change", "phrase"),
    [({"after": []}, "after the diff"), ({"check": "id-unique"}, "not the monitor")],
)
def test_it_needs_a_diff_and_a_check_that_learns(world, incident, change, phrase):
    with pytest.raises(InvalidFields, match=phrase):
        world.propose(EDIT, ACCEPT | change, incident=incident)
