"""Rule 11, with a real worker process and SIGKILL: never applied twice, and never lost silently."""

import os
import signal
from contextlib import contextmanager

import psycopg
import pytest
from django.db import connection

from approvals.execution import step_runs
from approvals.step_kind import STEP_KINDS
from core.leases import LEASE
from demo.fakes.server import Reply
from receipts.proof import events
from steps.grant.revocation import revoke_one
from tests.connectors.changing import patient as patient
from tests.connectors.launches import until
from tests.shop import ADD_ONE, grant, job, sql

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
STEPS = {"sql": sql(statement=ADD_ONE), "job": job(), "grant": grant()}
# Left uncommitted, each makes the step wait in the middle of its own transaction.
OBSTACLES = {
    "sql": "SELECT FROM shop.prices WHERE id = 1 FOR UPDATE",
    "grant": "GRANT SELECT ON shop.prices TO reader",
}
GRANT_ROLES = """
    SELECT count(*) FROM pg_class, aclexplode(relacl)
    WHERE oid = 'shop.prices'::regclass AND grantee::regrole::text LIKE 'spellbook_grant_%'
"""


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def fork_a_worker(kind, **overrides):
    """Only in the new process are these methods of the kind replaced."""
    connection.close()
    connection.close_pool()
    if pid := os.fork():
        return pid
    try:
        for name, method in overrides.items():
            setattr(STEP_KINDS[kind], name, method)
        step_runs.work_on_one()
    finally:
        os._exit(0)


def was_killed(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


@contextmanager
def killed_afterwards(pid):
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        assert was_killed(pid)


class Case:
    """An approved step that waits only for a worker."""

    def __init__(self, shop, clock, kind):
        self.shop, self.world, self.clock, self.kind = shop, shop.world, clock, kind
        self.proposal = shop.ready(STEPS[kind])

    @property
    def step(self):
        return self.world.step(self.proposal)

    def effects(self):
        """Counted in the other system."""
        runs = self.shop.prefect.runs.values()
        until(lambda: not {"SCHEDULED", "RUNNING"} & {run["state_type"] for run in runs})
        (roles,) = self.world.warehouse.run(GRANT_ROLES).fetchone()
        return self.shop.prices()[0] - 100 + len(self.shop.ran) + roles

    def recover(self):
        """Other workers come by, before and after the lease has run out."""
        for _ in range(3):
            step_runs.work_on_one()
            self.effects()
            self.clock.shift(LEASE)
        assert len(self.world.events(self.proposal.case, events.StepStarted)) == 1
        return self.step.status, self.effects()


@pytest.fixture
def ready(clock, world, shop, patient):
    return lambda kind: Case(shop, clock, kind)


def test_killed_while_claiming_it_leaves_the_step_to_another_worker(ready):
    case = ready("sql")
    assert was_killed(fork_a_worker("sql", on_start=die))
    assert (case.step.status, case.effects()) == ("waiting", 0)
    assert case.recover() == ("done", 1)


@pytest.mark.parametrize("kind", STEPS)
def test_killed_before_its_call_the_step_fails_and_goes_back_to_people(ready, kind):
    case = ready(kind)
    assert was_killed(fork_a_worker(kind, start=die))
    assert (case.step.status, case.effects()) == ("running", 0)
    assert case.recover() == ("failed", 0)
    assert case.world.status(case.proposal) == "failed"
    assert "never" in case.step.note


@pytest.mark.parametrize("kind", OBSTACLES)
def test_killed_inside_the_warehouses_transaction_nothing_of_it_remains(ready, world, kind):
    case = ready(kind)
    waiting = "SELECT FROM pg_stat_activity WHERE usename = 'shop_writer' AND wait_event = %s"
    with psycopg.connect(world.warehouse.owner_url) as other:
        other.execute(OBSTACLES[kind])
        with killed_afterwards(fork_a_worker(kind)):
            until(lambda: world.warehouse.run(waiting % "'transactionid'").rowcount)
        other.rollback()
    assert case.recover() == ("failed", 0)
    assert world.status(case.proposal) == "failed"


@pytest.mark.parametrize(("arrives", "outcome"), [("early", ("done", 1)), ("late", ("failed", 0))])
def test_killed_with_its_request_on_the_way_the_record_is_what_the_job_system_did(
    ready, shop, monkeypatch, arrives, outcome
):
    case, answer, on_the_way, child = ready("job"), shop.prefect.answer, [], []

    def kill_the_caller(call):
        if not call.path.endswith("create_flow_run") or on_the_way:
            return answer(call)
        on_the_way.append(call)
        until(lambda: child)
        os.kill(child[0], signal.SIGKILL)
        return Reply({}, 504)

    monkeypatch.setattr(shop.prefect, "answer", kill_the_caller)
    child.append(fork_a_worker("job"))
    assert was_killed(child[0])
    if arrives == "early":
        answer(on_the_way[0])
    assert case.recover() == outcome
    answer(on_the_way[0])
    assert (case.step.status, case.effects()) == outcome


@pytest.mark.parametrize("kind", STEPS)
def test_killed_after_its_call_the_step_is_found_done_and_not_repeated(ready, world, kind):
    case, start = ready(kind), STEP_KINDS[kind].start
    assert was_killed(fork_a_worker(kind, start=lambda *given: die(start(*given))))
    assert (case.step.status, case.effects()) == ("running", 1)
    assert case.recover() == ("done", 1)
    if kind == "grant":
        case.clock.move_to(case.step.grant.expires_at)
        revoke_one()
        assert case.effects() == 0
