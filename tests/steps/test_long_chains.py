"""The work for a chain of SQL steps grows in step with its length, and no guard is lost to that."""

from datetime import timedelta
from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.execution import step_runs
from approvals.execution.advancement import advance_cases
from approvals.models import ApprovalRequirement
from connectors.sql_changes.sessions import Session
from tests.shop import sql
from tests.world import email, manual


def chain(*steps):
    return [steps[0], *(step | {"after": [last["key"]]} for last, step in pairwise(steps))]


def adding(number):
    return sql(f"s{number}", f"UPDATE shop.prices SET cents = cents + {number} WHERE id = 1")


@pytest.mark.thorough
def test_each_further_step_costs_the_same_statements(clock, world, shop, monkeypatch):
    asked, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda *given: asked.append(given) or run(*given))

    def statements(length):
        asked.clear()
        proposal = shop.propose(*chain(*map(adding, range(length))), checks=[])
        previewing = len(asked)
        world.approve(proposal, "owner")
        with CaptureQueriesContext(connection) as running:
            for _ in range(length):
                assert step_runs.work_on_one()
        world.work()
        return previewing, len(running)

    statements(1)  # It makes the warehouse's table of markers.
    for three, four, five in zip(*map(statements, (3, 4, 5)), strict=True):
        assert five - four == four - three


def test_branches_and_failures_leave_nothing_in_the_next_steps_rehearsal(world, shop):
    nulls = "UPDATE shop.prices SET cents = 5 WHERE cents IS NULL"
    proposal = shop.propose(
        sql("a", nulls),
        sql("after-a", nulls, after=["a"]),
        sql("beside", nulls),
        sql("broken", "UPDATE shop.prices SET cents = 1 / (id - id)", after=["beside"]),
        sql("last", "DELETE FROM shop.prices WHERE cents = 5", after=["beside"]),
    )
    said = {step.key: step.preview.withheld for step in proposal.current_steps()}
    assert "change 2 rows" in said["a"]
    assert "change no rows" in said["after-a"]
    assert "change 2 rows" in said["beside"]
    assert "likely to fail" in said["broken"]
    assert "delete 2 rows" in said["last"]


@pytest.mark.parametrize("upheaval", ["a new owner", "a lapse"])
def test_rule_4_no_step_starts_once_a_far_later_one_has_lost_its_approval(clock, world, upheaval):
    steps = chain(manual("a"), manual("b"), manual("c"), manual("last", "payouts"))
    proposal = world.started(*steps, approvers=["owner", "finance"])
    if upheaval == "a new owner":
        world.apply(assets=[{"name": "payouts", "owner": email("oncall")}])
    else:
        approval = ApprovalRequirement.objects.filter(step__key="last")
        approval.update(valid_until=world.step(proposal, "a").started_at + timedelta(seconds=5))
        clock.shift(timedelta(seconds=5))
    world.report(proposal, key="a")
    advance_cases()
    assert (world.steps(proposal)["b"], list(world.asked(proposal))) == ("waiting", ["last"])
