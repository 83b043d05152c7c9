"""Today's Spellbook opens what each release made, and still offers all that it offered."""

import csv
import io
import math
from datetime import datetime

import psycopg
import pytest
from django.db import connection
from django.test import Client

from accounts.actors import COMMAND, Actor
from accounts.selectors import person_by_email
from approvals.cases.endings import close_unverified
from approvals.execution import stop
from approvals.execution.advancement import advance_cases
from approvals.models import Case, Proposal, Request
from catalog.models import Asset
from incidents.selectors import incidents
from receipts import log
from receipts.models import Receipt
from receipts.proof import checkpoints, keys, log_file, receipt
from receipts.seal_receipts import seal_receipts
from receipts.sequencer import place_entries
from spellbook.cli.parser import build_parser
from spellbook.cli.verify import verify
from spellbook.runtime.home import Home
from spellbook.settings_file.apply import apply_file
from tests.releases import RELEASES, migration_digests, recorded, row_counts
from tests.releases.facts import facts
from tests.releases.surface import breaks, surface
from tests.stack.installation import Installation
from tests.world import email

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
LISTS = ["/", "/incidents/", "/changes/", "/assets/", "/domains/", "/domains/shop/", "/receipts/"]
LISTS += ["/alerts/", "/stop/", "/connections/", "/settings/"]
LISTS += ["/audit/", "/audit/changes/", "/audit/log/"]
LISTS += ["/coverage/", "/spend/", "/migrations/", "/metrics/", "/access/"]
CHECKED_OFFLINE = {
    "receipt.json": "Outcome    verified",
    "log.jsonl --extends receipt.json --extends checkpoint.txt": "The log is valid: ",
}
CHECKED_SINCE_0_2_0 = {
    "signed-receipt.json --people people.txt --tsa-root tsa-root.pem": "Your pin covers it.",
    "log.jsonl --extends signed-receipt.json": "Erased     1 text",
    "archive.zip --extends checkpoint.txt": "The archive is valid: ",
}
# Where the tables of release 0.1.0 are now.
MOVED = {
    "accounts_party": "accounts_ownergroup",
    "accounts_party_members": "accounts_ownergroup_members",
    "approvals_grant": "steps_grant",
    "approvals_hold": "steps_hold",
    "approvals_openclass": "approvals_autoapprovalrule",
    "approvals_seat": "approvals_approvalrequirement",
    "conductor_execution": "approvals_execution",
    "conductor_playbook": "incidents_playbook",
    "conductor_retest": "steps_retest",
    "conductor_retest_check_runs": "steps_retest_check_runs",
    "incidents_check": "checks_check",
    "incidents_checkrun": "checks_checkrun",
    "incidents_incident": "approvals_case",
    "incidents_metricpoint": "checks_metricpoint",
    "incidents_proofcheck": "checks_proofcheck",
}


def is_first(release):
    return release.name == "0.1.0"


def test_its_migrations_are_unchanged(release):
    assert recorded(release)["migrations"].items() <= migration_digests().items()


def test_its_public_surface_is_still_there(release):
    assert breaks(recorded(release, "surface.json"), surface()) == []


def test_its_receipt_and_its_export_verify_offline(release, capsys, monkeypatch):
    monkeypatch.chdir(release)
    for files, said in (
        CHECKED_OFFLINE | ({} if is_first(release) else CHECKED_SINCE_0_2_0)
    ).items():
        verify(build_parser()[0].parse_args(["verify", "--key", "key.pem", *files.split()]))
        assert said in capsys.readouterr().out


def use_database(name):
    connection.close()
    connection.close_pool()
    connection.settings_dict["NAME"] = name


@pytest.fixture
def restored(release, transactional_db, postgres, tmp_path, settings, time_machine):
    """Restored and migrated by the command. Django then works on it, as of its last activity."""
    usual, name = connection.settings_dict["NAME"], f"release_{release.name.replace('.', '_')}"
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    installation = Installation(tmp_path)
    installation.variables["DATABASE_URL"] = f"{postgres.rpartition('/')[0]}/{name}"
    installation.output_of("restore", release / "backup.tar")
    home = Home(installation.home)
    settings.SIGNING_KEY_FILE, settings.SECRET_KEY = home.signing_key_file, home.secret_key()
    time_machine.move_to(datetime.fromisoformat(recorded(release)["last_active_at"]))
    use_database(name)
    yield
    use_database(usual)


def browser(role):
    client = Client()
    client.force_login(person_by_email(email(role)))
    return client


def downloaded(path):
    return b"".join(browser("auditor").get(path).streaming_content).decode("utf-8-sig")


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_its_backup_is_restored_and_work_goes_on(release, restored):
    """One test, because a restore takes seconds."""
    assert_nothing_is_lost(release)
    assert_pages_open()
    agent = Client(headers={"Authorization": f"Bearer {recorded(release)['token']}"})
    for incident in Case.objects.all():
        assert agent.get(f"/api/v1/incidents/{incident.pk}").json()["title"] == incident.title
    if is_first(release):
        assert_its_incidents_became_cases()
    else:
        assert recorded(release)["facts"].items() <= facts().items()
    assert apply_file(COMMAND, release / "settings.yaml", dry_run=True).changes == []
    approve_and_end(Request.objects.get(pk=recorded(release)["pending_request"]))
    assert_the_log_goes_on(release)


def assert_its_incidents_became_cases():
    for incident in Case.objects.all():
        signals = log.history(incident.log_subject).signals()
        failing = {logged.event.symptom.asset for logged in signals}
        assert {asset.name for asset in incident.assets.all()} >= {incident.asset.name, *failing}
        assert (incident.specific is not incident) == (incident.kind == "incident")
        assert (incident.progress == "") == (incident.ending != "") == (not incident.is_open)
        assert (incident.parent is not None) == (incident.kind == "undo")
    assert all(each.has_generated_title == each.opened_by_check for each in incidents())


def assert_nothing_is_lost(release):
    counts = row_counts(connection) | {"spellbook_heartbeat": math.inf}  # A restore drops those.
    moved = MOVED if is_first(release) else {}
    had = {moved.get(table, table): rows for table, rows in recorded(release)["rows"].items()}
    assert not [table for table, rows in had.items() if counts[table] < rows]
    assert not Request.objects.filter(status="approved", approved_at=None).exists()
    released = rows((release / "changes.csv").read_bytes().decode())
    today = rows(downloaded("/audit/changes.csv"))
    assert [{column: row[column] for column in released[0]} for row in today] == released


def assert_pages_open():
    things = (Case, Proposal, Receipt, Asset)
    paths = [each.get_absolute_url() for model in things for each in model.objects.all()]
    admin = browser("admin")
    assert not [
        path for path in [*LISTS, *paths] if admin.get(path, follow=True).status_code != 200
    ]


def approve_and_end(request):
    step, owner = request.requirement.step, browser("owner")
    form = {"action": "approve", f"digest-{request.pk}": step.digest}
    assert owner.post(request.get_absolute_url(), form).status_code == 302
    admin = Actor("browser", person=person_by_email(email("admin")))
    stop.lift(admin, stop.current().pk)
    advance_cases()
    step.refresh_from_db()
    assert step.status == "running"
    close_unverified(admin, step.proposal.case, "It was only a test.")
    place_entries()
    seal_receipts()


def assert_the_log_goes_on(release):
    trusted = keys.read_trusted((release / "key.pem").read_bytes())
    outcomes = [
        receipt.verify(bytes(r.file), trusted).payload.outcome for r in Receipt.objects.all()
    ]
    assert len(outcomes) == recorded(release)["rows"]["receipts_receipt"] + 1
    earlier = checkpoints.read((release / "checkpoint.txt").read_bytes().decode(), trusted)
    lines = downloaded("/audit/log.jsonl").split("\n")[:-1]
    assert log_file.verify(iter(lines), trusted, [earlier]).head.size > earlier.size
