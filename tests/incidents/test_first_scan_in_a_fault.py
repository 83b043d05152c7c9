"""A monitor that began during a fault does not take the repair for the next one."""

from datetime import timedelta

import pytest

from catalog.selectors import asset_by_name
from checks.models import CheckRun
from checks.monitors.models import Monitor
from checks.monitors.runs import judge_copy
from checks.monitors.scanning import scan
from checks.monitors.selectors import monitor_of
from checks.selectors import freeze, source_of
from checks.tables import opened
from incidents.drafting.reversals import _takes_back
from incidents.models import Incident
from receipts import log
from receipts.proof import events
from tests.world import manual

MINUTES = timedelta(minutes=20)
SPELLING = {"kind": "pattern", "asset": "app.sales", "column": "method", "never_matches": "CARD"}
RESPELL = "UPDATE app.sales SET method = '{1}' WHERE method = '{0}'"
IN_CENTS = "UPDATE app.sales SET amount = amount * 100"


def alarm(clock, world):
    clock.shift(MINUTES)
    world.apply(checks=[{"name": "spelling"} | SPELLING])
    world.run_check("spelling")
    clock.shift(MINUTES)
    return Incident.objects.get()


def fix(clock, world, estate, incident, statement, *, is_scanned_meanwhile=False):
    proposal = world.started(manual(asset="app.sales"), incident=incident, checks=[])
    estate.run(statement)
    if is_scanned_meanwhile:
        clock.shift(MINUTES)
        estate.scan()
    clock.shift(MINUTES)
    world.report(proposal)
    world.work()
    clock.shift(MINUTES)
    estate.scan()


def phases():
    return [each.phase for each in Incident.objects.order_by("pk")]


def watch_only(*names):
    """Fewer tables make a quicker test."""
    scan([])
    Monitor.objects.exclude(listed_check__asset__name__in=names).update(is_off=True)


@pytest.mark.parametrize(
    ("arrives", "is_scanned_meanwhile"),
    [
        ("after the alarm", False),
        pytest.param("after the alarm", True, marks=pytest.mark.thorough),
        pytest.param("before the alarm", False, marks=pytest.mark.thorough),
    ],
)
def test_it_starts_again_from_the_mended_table(clock, world, estate, arrives, is_scanned_meanwhile):
    watch_only("app.sales", "mart.stg_sales")
    estate.run(RESPELL.format("card", "CARD"))
    estate.build()
    if arrives == "before the alarm":
        estate.scan()
    incident = alarm(clock, world)
    estate.scan()
    repair = RESPELL.format("CARD", "card")
    fix(clock, world, estate, incident, repair, is_scanned_meanwhile=is_scanned_meanwhile)
    assert phases() == ["verified"]
    [restart] = log.history(asset_by_name("app.sales").log_subject).all(events.NormalAccepted)
    assert f"first scanned during {incident}" in restart.event.summary

    clock.shift(MINUTES)
    estate.build()  # Only now does the model lose the fault.
    estate.scan()
    assert phases() == ["verified"]
    restarted = CheckRun.objects.filter(status="learning").order_by("pk")
    assert [run.name for run in restarted] == ["monitor:app.sales", "monitor:mart.stg_sales"]

    clock.shift(MINUTES)
    estate.run(IN_CENTS)
    estate.scan()
    assert phases() == ["verified", "needs_fix"]


def test_a_fix_that_damages_a_table_with_a_clean_history_is_caught_and_not_reversed(
    clock, world, estate
):
    watch_only("app.sales")
    estate.scan()
    clock.shift(MINUTES)
    world.apply(checks=[{"name": "spelling"} | SPELLING])
    world.run_check("spelling")
    estate.run(RESPELL.format("card", "CARD") + " AND id = 1003")
    incident = alarm(clock, world)
    repair = f"{RESPELL.format('CARD', 'card')}; {RESPELL.format('cash', 'CASH')}"
    fix(clock, world, estate, incident, repair)
    assert phases() == ["verified", "needs_fix"]

    world.drafts_fixes = True
    world.work()
    second = Incident.objects.latest("pk")
    reasons = {each.reason for each in second.drafted_fixes.filter(drafter="ask_source_owner")}
    assert reasons == {
        f"It would take back “Step fix”, from the fix of {incident}. "
        "If that fix did harm, undo it on its page."
    }
    assert not second.proposals.exists()


@pytest.mark.thorough
def test_until_a_fix_begins_it_still_alarms_but_judges_no_preview(clock, world, estate):
    watch_only("app.sales")
    estate.run(RESPELL.format("card", "CARD"))
    incident = alarm(clock, world)
    estate.scan()
    clock.shift(MINUTES)
    estate.run(IN_CENTS)
    check = monitor_of(asset_by_name("app.sales")).listed_check
    with opened(source_of(check.asset), 30) as table:
        verdict, _ = judge_copy(freeze(check), table)
    assert (verdict.status, str(incident) in verdict.summary) == ("no_data", True)
    estate.scan()
    assert monitor_of(check.asset).status == "failed"


def test_a_diff_takes_back_another_only_if_it_is_its_reverse():
    def diff(old, new):
        return f"--- a/m.sql\n+++ b/m.sql\n@@ -1 +1 @@\n-{old}\n+{new}\n"

    earlier = diff("cents", "cents / 100")
    assert _takes_back(diff("cents / 100", "cents"), earlier)
    assert not _takes_back(earlier, earlier)
    assert not _takes_back(diff("cents / 100", "cents / 100.0"), earlier)
