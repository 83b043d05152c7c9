"""dbt's results from jobs that Spellbook ran, and the jobs that only test."""

from contextlib import closing

import pytest
from django.utils import timezone

from accounts.actors import COMMAND
from approvals.execution import stop
from approvals.models import Case, Execution
from approvals.selectors import proof_states
from approvals.verification.verification import check_again
from catalog.selectors import jobs
from checks.models import CheckRun
from connectors.transport import http
from core.errors import Invalid
from demo.fakes.server import Reply
from receipts.models import Entry
from spellbook import imports
from steps.job import retests
from steps.job.models import Retest
from tests.fakes.dbt_cloud import FakeDbtCloud, run_results
from tests.imports.samples import ORDERS, manifest, node, read, results
from tests.shop import job
from tests.world import email, manual

UNIQUE, FILLED = "test.store.unique_id", "test.store.not_null_id"
BUILD, TEST = 1, 2
TESTING = {"name": "test", "connection": "dbt", "runs": TEST, "tests": ["mart.orders"]}


class Project:
    """On dbt Cloud. Last night one of its two tests failed."""

    def __init__(self, world, cloud):
        self.world, self.cloud = world, cloud
        cloud.jobs |= {BUILD: ["dbt build"], TEST: ["dbt test"]}
        build = {"name": "build", "connection": "dbt", "runs": BUILD, "rerunnable": True}
        world.apply(
            connections=[
                {"name": "dbt", "kind": "dbt_cloud", "url": cloud.address}
                | {"account": cloud.account, "token": "${DBT_TOKEN}"}
            ],
            assets=[{"name": "mart.orders", "domain": "shop", "owner": email("owner")}],
            jobs=[build | {"writes": ["mart.orders"]}, TESTING],
        )
        tests = [node(key, "", [ORDERS]) for key in (UNIQUE, FILLED)]
        cloud.manifest = manifest(*tests)
        imports.from_dbt(COMMAND, read(cloud.manifest, results({UNIQUE: "fail", FILLED: "pass"})))
        self.case = Case.objects.get()

    def approved(self, *steps, checks=(UNIQUE,)):
        proposal = self.world.propose(*steps, incident=self.case, checks=list(checks))
        self.world.approve(proposal, "owner")
        self.world.work()
        return proposal

    def rebuilt(self, **more):
        proposal = self.approved(job(name="build"), **more)
        self.finish({ORDERS: "success", UNIQUE: "pass", FILLED: "pass"})
        return proposal

    def started(self):
        return [run["job_definition_id"] for run in self.cloud.runs.values()]

    def finish(self, statuses, **more):
        self.cloud.finish(max(self.cloud.runs), statuses and run_results(statuses), **more)
        self.look()

    def look(self):
        for held in (Execution, Retest):
            held.objects.exclude(lease_until=None).update(lease_until=timezone.now())
        self.world.work()

    def check(self):
        return next(s for s in proof_states(self.case) if s.definition.name == UNIQUE)


@pytest.fixture
def project(world, monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    with closing(FakeDbtCloud()) as cloud:
        monkeypatch.setenv("DBT_TOKEN", cloud.token)
        yield Project(world, cloud)


def test_a_failed_jobs_results_are_imported_without_their_messages(world, project):
    proposal = project.approved(job(name="build"))
    project.finish({ORDERS: "success", UNIQUE: "pass", FILLED: "fail"}, status=20)
    assert proposal.steps.get().status == "failed"
    assert project.check().passed
    assert Case.objects.filter(proof__name=FILLED, proof__is_signal=True).exists()
    stored = [*CheckRun.objects.values(), *Entry.objects.values(), *proposal.steps.values()]
    assert "first@example.com" not in repr(stored)


def test_a_step_ends_and_says_so_if_its_results_cannot_be_imported(world, project, monkeypatch):
    proposal = project.approved(job(name="build"))
    monkeypatch.setattr(
        "incidents.alerting.reported_results.receive", lambda *_: int("first@example.com")
    )
    project.finish({UNIQUE: "pass"})
    step = proposal.steps.get()
    assert (step.status, project.check().status) == ("done", "failed")
    assert step.note.endswith("not imported. Spellbook met an unexpected ValueError.")


def test_rule_9_tests_inside_the_rebuild_are_run_again_by_one_job(world, project):
    proposal = project.rebuilt(checks=[UNIQUE, FILLED])
    assert (world.status(proposal), project.started()) == ("verifying", [BUILD, TEST])
    assert project.check().is_running
    project.finish({UNIQUE: "pass", FILLED: "pass"})
    assert (world.status(proposal), project.started()) == ("verified", [BUILD, TEST])
    assert not Retest.objects.exists()


@pytest.mark.parametrize(
    ("statuses", "status", "said"),
    [
        ({UNIQUE: "fail"}, "failed", "The dbt test failed."),
        ({FILLED: "pass"}, "error", "The job “test” gave no result for this test. 1 test passed."),
        (None, "error", "The job “test” gave no result for this test. The run failed."),
    ],
)
def test_rule_9_only_dbts_own_pass_verifies(world, project, statuses, status, said):
    proposal = project.rebuilt()
    project.finish(statuses, status=10 if statuses else 20)
    project.look()
    assert (world.status(proposal), project.started()) == ("verification_failed", [BUILD, TEST])
    assert (project.check().status, project.check().run.summary) == (status, said)


def test_rule_8_checking_again_runs_the_job_under_the_stop(world, project):
    proposal = project.rebuilt()
    project.finish({UNIQUE: "fail"})
    stop.pull(world.actor("oncall"), "Something else is wrong.")
    check_again(world.actor("oncall"), project.case)
    world.work()
    project.finish({UNIQUE: "pass"})
    assert (world.status(proposal), project.started()) == ("verified", [BUILD, TEST, TEST])


@pytest.mark.thorough
def test_a_gate_runs_the_job_and_after_a_failure_waits_before_it_does_again(wait, world, project):
    wait(hours=1)
    proposal = project.approved(manual(asset="mart.orders", gates=[UNIQUE]))
    project.finish({UNIQUE: "fail"})
    wait(minutes=4)
    assert (proposal.steps.get().status, project.started()) == ("waiting", [TEST])
    wait(minutes=2)
    project.finish({UNIQUE: "pass"})
    assert (proposal.steps.get().status, project.started()) == ("running", [TEST, TEST])


@pytest.mark.parametrize("had_called", [False, True])
def test_a_workers_death_loses_no_retest(world, project, had_called):
    check_again(world.actor("oncall"), project.case)
    retest, _ = retests._claim()
    if had_called:
        retests._ask(retest, is_new=True)
    project.look()
    project.finish({UNIQUE: "pass"})
    assert (project.check().passed, project.started()) == (True, [TEST])


@pytest.mark.parametrize(
    ("outage", "said"),
    [(None, "It had not ended in 6h."), (Reply({}, 503), "It could not be followed.")],
)
def test_a_job_that_hangs_or_falls_silent_is_an_error(wait, world, project, outage, said):
    check_again(world.actor("oncall"), project.case)
    world.work()
    project.cloud.outage = outage
    wait(hours=7)
    assert project.check().status == "error"
    assert said in project.check().run.summary


def test_a_job_that_cannot_start_is_an_error_on_the_incidents_page(world, project):
    del project.cloud.jobs[TEST]
    page = project.case.get_absolute_url()
    assert "Run the checks again" in world.browser("oncall").get(page).text
    check_again(world.actor("oncall"), project.case)
    world.work()
    assert "for this test. It did not start." in world.browser("oncall").get(page).text


def test_a_job_that_tests_is_no_step_and_can_only_test(world, shop, project):
    assert not jobs().filter(name="test").exists()
    with pytest.raises(Invalid, match="only runs tests, so it cannot be a step"):
        project.approved(job(name="test"))
    world.apply(connections=[{"name": "core", "kind": "dbt_core", "project": "/srv/dbt"}])
    world.apply(jobs=[TESTING | {"connection": "core", "runs": "dbt test -s orders"}])
    for wrong, refusal in [
        ({"connection": "core", "runs": "build -s orders"}, "must change nothing"),
        ({"connection": "core", "runs": "test --store-failures"}, "must change nothing"),
        ({"connection": "prefect", "runs": "test/main"}, "Only a job on dbt Core or dbt Cloud"),
        ({"writes": ["revenue"]}, "needs exactly one of: writes"),
        ({"tests": []}, "needs exactly one of: writes"),
        ({"rerunnable": True}, "takes no rerunnable"),
        ({"parameters": {"day": {"type": "date"}}}, "Give each a default"),
        ({"name": "build"}, "is a job that writes"),
    ]:
        with pytest.raises(Invalid, match=refusal):
            world.apply(jobs=[TESTING | wrong])
