"""Rule 9: a warning proves nothing, and neither does a test that was edited without approval."""

import difflib
import subprocess

import psycopg
import pytest
from django.test import Client
from django.utils import timezone

from accounts.actors import COMMAND
from approvals.models import Case
from checks.models import CheckRun
from connectors.dbt.artifacts import read_folder
from integrations.slack import cards
from receipts import log
from receipts.proof.encoding import NotVerified
from spellbook import imports
from tests.imports.samples import ORDERS, RAW, manifest, node, read, results
from tests.receipts.test_verifier import check, forged, removing, setting
from tests.warm_dbt import warm_dbt
from tests.world import email, manual

TEST, WIDER = "test.store.accepted_values.1", "test.store.accepted_values.2"
PATH = "models/schema.yml"


def diff(old, new, path=PATH):
    lines = difflib.unified_diff(
        old.splitlines(True), new.splitlines(True), f"a/dbt/{path}", f"b/dbt/{path}"
    )
    step = {"key": "fix", "kind": "diff", "title": "Edit the test", "asset": "mart.orders"}
    return step | {"diff": "".join(lines)}


def accepted(key=TEST, values=("open",), **config):
    generic = {"name": "accepted_values", "kwargs": {"values": list(values)}}
    about = {"test_metadata": generic, "column_name": "state", "original_file_path": PATH}
    return node(key, "", [ORDERS], config={"severity": "ERROR"} | config, **about)


def api(world, path):
    headers = {"Authorization": f"Bearer {world.token()}"}
    return Client().get(f"/api/v1/{path}", headers=headers).json()


class Project:
    def __init__(self, world, wait):
        self.world, self.wait = world, wait
        world.apply(assets=[{"name": "mart.orders", "domain": "shop", "owner": email("owner")}])

    def send(self, *documents):
        self.wait(minutes=1)
        for document in documents:
            document["metadata"]["generated_at"] = timezone.now().isoformat()
        imports.from_dbt(COMMAND, read(*documents))
        self.wait(minutes=1)
        return self.phase()

    def build(self, status, test):
        return self.send(manifest(test), results(dict.fromkeys(test, status)))

    def fix(self, step=None):
        incident = Case.objects.get()
        step = step or manual(asset="mart.orders")
        proposal = self.world.started(step, incident=incident, checks=[])
        self.world.report(proposal)
        self.wait(minutes=1)

    def phase(self):
        case = Case.objects.order_by("pk").first()
        return case and case.phase

    def page(self):
        return self.world.browser("owner").get(Case.objects.get().get_absolute_url()).text

    def receipt(self):
        return log.latest_receipt(Case.objects.get().log_subject)


@pytest.fixture
def project(world, wait):
    return Project(world, wait)


def test_a_warning_opens_nothing_and_proves_nothing(project):
    assert project.build("warn", accepted()) is None
    assert CheckRun.objects.get().status == "warned"
    assert project.build("fail", accepted()) == project.build("warn", accepted()) == "needs_fix"
    project.fix()
    assert project.build("warn", accepted()) == "verification_failed"
    assert project.build("pass", accepted()) == "verified"


def test_verifying_says_what_it_waits_for_and_who_can_supply_it(world, project):
    project.build("fail", accepted())
    project.fix()
    (wait,) = api(world, f"incidents/{Case.objects.get().pk}")["waiting_for"]
    assert (wait["check"], "ingest scope" in wait["who"]) == (TEST, True)
    assert "from a run that began after the last step" in project.page()
    assert "Awaits a report" in world.browser("owner").get("/").text
    assert "ingest scope" in str(cards.thread(Case.objects.get()).blocks)


@pytest.mark.thorough
@pytest.mark.parametrize("config", [{"where": "id < 0"}, {"error_if": "> 99", "warn_if": "> 99"}])
def test_a_weakened_test_neither_recovers_nor_verifies_until_it_is_restored(project, config):
    project.build("fail", accepted())
    assert project.build("pass", accepted(**config)) == "needs_fix"
    assert "was edited after the incident relied on it" in project.page()
    # This diff is to the same file, but does not make that edit.
    project.fix(diff("description: Orders\n", "description: All orders\n"))
    assert project.build("pass", accepted(**config)) == "verification_failed"
    assert project.build("pass", accepted()) == "verified"


@pytest.mark.thorough
def test_results_without_their_manifest_show_an_edit_by_their_sql(project):
    def ran(status, where):
        return results({TEST: status}, compiled_code=f"select 1 where {where}")

    project.send(manifest(accepted()), ran("fail", "at < '2027-03-01 05:00:00'"))
    project.fix()
    assert project.send(ran("pass", "false")) == "verification_failed"
    assert "ran in another form" in project.page()
    assert project.send(ran("pass", "at < '2027-03-01 06:00:00'")) == "verified"


def test_a_looser_freshness_limit_proves_nothing(project):
    def measured(status, hours):
        document = manifest()
        document["sources"][RAW]["freshness"] = {"error_after": {"count": hours, "period": "hour"}}
        return project.send(document, results({RAW: status}, kind="sources"))

    assert [measured("error", 1), measured("pass", 999)] == ["needs_fix", "needs_fix"]
    assert measured("pass", 1) == "recovered"


@pytest.mark.thorough
def test_a_removed_test_is_retired_and_ends_the_wait_for_it(world, project):
    project.build("fail", accepted())
    project.fix()
    assert project.send(manifest()) == "verification_failed"
    assert "is no longer in the dbt project" in project.page()
    assert api(world, "checks?asset=mart.orders")["items"] == []
    assert project.build("pass", accepted()) == "verified"


def test_an_approved_removal_proves_nothing_and_leaves_the_proof_to_other_checks(world, project):
    project.build("fail", accepted())
    step, incident = diff("- accepted_values: {values: [open]}\n", ""), Case.objects.get()
    world.report(world.started(step, incident=incident, checks=["id-unique"]))
    world.warehouse.remove_duplicate()
    assert project.send(manifest()) == "verified"
    assert list(world.receipt(incident).history.failed_before()) == ["id-unique"]
    page = world.browser("auditor").get(project.receipt().get_absolute_url()).text
    assert "A test was removed by an approved step" in page


def test_an_approved_edit_counts_and_the_verifier_wants_its_record(project):
    project.build("fail", accepted())
    project.fix(diff("config: {}\n", 'config: {where: "id > 9"}\n'))
    assert project.build("pass", accepted(where="id > 9")) == "verified"
    file = bytes(project.receipt().file)
    for rewrite, reason in [
        (removing("checks.edit_approved"), "edited without approval"),
        (setting("verification.finished", "data.measurements.0.fingerprint", {}), "edited without"),
        (setting("checks.edit_approved", "data.path", "other.yml"), "no approved diff"),
    ]:
        with pytest.raises(NotVerified, match=f"rule 9: .*{reason}"):
            check(forged(file, rewrite))


@pytest.mark.thorough
def test_an_approved_edit_that_changes_the_key_is_followed_even_if_results_come_later(project):
    project.build("fail", accepted())
    project.fix(diff("values: [open]\n", "values: [open, paid]\n"))
    wider = accepted(WIDER, ["open", "paid"])
    assert project.send(manifest(wider)) == "verifying"
    assert WIDER in project.page()
    assert project.build("fail", wider) == "verification_failed"
    assert project.build("pass", wider) == "verified"
    assert not Case.objects.filter(status="open").exists()


SCHEMA = """
models:
  - name: orders
    columns:
      - name: id
        data_tests: [{accepted_values: {arguments: {values: [1]}}}]
"""


@pytest.mark.thorough
def test_on_real_dbt_an_edited_test_proves_a_fix_only_through_an_approved_diff(world, tmp_path):
    address = psycopg.conninfo.conninfo_to_dict(world.warehouse.owner_url)
    output = f"type: postgres, host: {address['host']}, user: {address['user']}, password: ''"
    output += f", port: {address.get('port', 5432)}, dbname: warehouse, schema: mart"
    (tmp_path / "models").mkdir()
    for name, content in {
        "dbt_project.yml": "{name: s, profile: s, flags: {send_anonymous_usage_stats: false}}",
        "profiles.yml": f"s: {{target: prod, outputs: {{prod: {{{output}}}}}}}",
        "models/orders.sql": "SELECT 2 AS id",
    }.items():
        (tmp_path / name).write_text(content)

    def build(schema):
        (tmp_path / PATH).write_text(schema)
        dbt = warm_dbt()
        subprocess.run([dbt, "build"], cwd=tmp_path, capture_output=True, check=False)
        imports.from_dbt(COMMAND, read_folder(tmp_path / "target"))
        world.work()

    world.apply(assets=[{"name": "mart.orders", "domain": "shop", "owner": email("owner")}])
    build(SCHEMA)
    incident, wider = Case.objects.get(), SCHEMA.replace("[1]", "[1, 2]")
    steps = [manual("by-hand", "mart.orders")]
    proposal = world.started(*steps, incident=incident, checks=[])
    world.report(proposal, key="by-hand")
    build(wider)
    assert world.status(proposal) == "verification_failed"
    (warning,) = api(world, f"incidents/{incident.pk}")["proof_warnings"]
    assert "was edited, and is now test.s.accepted_values_orders_id__1__2" in warning
    listed = api(world, "checks?asset=mart.orders")["items"]
    assert [each["latest_run"]["status"] for each in listed] == ["passed", "passed"]

    world.revise(proposal, *steps, diff(SCHEMA, wider), checks=[])
    world.approve(proposal, "owner")
    world.work()
    world.report(proposal)
    build(wider)
    world.warehouse.run("DROP SCHEMA mart CASCADE")
    receipt = log.latest_receipt(incident.log_subject)
    page = world.browser("auditor").get(receipt.get_absolute_url()).text
    assert (receipt.outcome, "A test was edited by an approved step" in page) == ("verified", True)
    world.verify_log()
