"""From a fault to a verified fix, with real dbt and git. Only the fault is scripted."""

from datetime import timedelta
from unittest.mock import create_autospec

import pytest
from django.utils import timezone

from approvals.cases.undo_plan import plan_undo
from connectors.jobs.local_run import LocalRun
from receipts.proof import events
from tests.drafting.store import DAILY, DAYS, LAST_DAY, STAGING
from tests.drafting.store import store as store
from tests.onboarding.projects import write

pytestmark = pytest.mark.thorough


def tried(world, incident):
    return [
        (e.event.drafter, e.event.outcome, e.event.reason)
        for e in world.events(incident, events.DraftTried)
    ]


def drafted(store):
    incident = store.alarm()
    assert incident.proposals.exists(), (
        tried(store.world, incident),
        store.world.events(incident, events.Diagnosed)[-1].event,
    )
    proposal = incident.proposals.get()
    return proposal, {step.key.partition("-")[0]: step for step in proposal.current_steps()}


def notes(proposal):
    return " ".join(proposal.latest_revision().draft["evidence"])


def test_copies_are_deleted_and_the_incremental_model_is_refreshed_for_their_period(store):
    healthy = store.healthy_marts()
    store.run(f"INSERT INTO raw.sales SELECT * FROM raw.sales WHERE {LAST_DAY}")
    store.build()
    proposal, steps = drafted(store)
    assert list(steps) == ["delete", "clear", "rebuild"]
    assert not any(step.is_irreversible for step in steps.values())
    assert "To catch this again: the monitors on raw.sales. It fails before the fix" in notes(
        proposal
    )
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy
    assert [step["kind"] for step in plan_undo(proposal, []).steps] == ["restore", "rebuild"]


def test_a_commit_is_reverted_and_a_later_edit_is_kept(store, monkeypatch):
    monkeypatch.setattr(
        LocalRun, "start", start := create_autospec(LocalRun.start, side_effect=LocalRun.start)
    )
    healthy = store.healthy_marts()
    bad = store.commit("Tidy the units", {STAGING: ("    cents\n", "    cents * 100 as cents\n")})
    store.commit("Explain the state", {STAGING: ("state,", "state, -- As the till has it.")})
    store.build()
    proposal, steps = drafted(store)
    # The preview has no need to parse what the rebuild's rehearsal has.
    assert [call.args[1][1] for call in start.call_args_list] == ["build"]
    assert steps["edit"].title == f"Revert commit {bad[:7]} in mart.stg_sales"
    assert "mart.sales needs a full refresh, because it is not known which" in notes(proposal)
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy
    assert "As the till has it" in (store.folder / STAGING).read_text()


def add_seed(store):
    rows = "".join(f"{number},Till {number}\n" for number in range(1, 101))
    write(store.folder, {"seeds/tills.csv": f"id,name\n{rows}"})
    store.commit("List the tills", {})
    store.build()
    assert store.alarm() is None
    return rows


def test_a_seed_that_was_changed_in_the_warehouse_is_loaded_again(store):
    add_seed(store)
    store.run("INSERT INTO mart.tills SELECT * FROM mart.tills WHERE id <= 40")
    proposal, steps = drafted(store)
    assert steps["rebuild"].written["models"] == ["mart.tills"]
    assert store.carry_out(proposal) == "verified"
    assert store.run("SELECT count(*) FROM mart.tills").fetchone() == (100,)


def test_a_seed_whose_file_has_the_fault_is_reverted_and_not_only_loaded_again(store):
    rows = add_seed(store)
    store.commit("Add the new tills", {"seeds/tills.csv": (rows, rows * 2)})
    store.build()
    proposal, steps = drafted(store)
    assert list(steps) == ["edit", "rebuild"]
    assert store.carry_out(proposal) == "verified"
    assert store.run("SELECT count(*) FROM mart.tills").fetchone() == (100,)


def test_the_rebuild_includes_the_model_that_a_commit_broke(store):
    healthy = store.healthy_marts()
    store.commit("Use net amounts", {DAILY: ("sum(amount)", "sum(net_amount)")})
    store.build()
    proposal, steps = drafted(store)
    assert steps["rebuild"].written["models"] == ["mart.daily"]
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy


@pytest.mark.parametrize(
    ("fault", "edit"),
    [
        ("ALTER TABLE raw.sales RENAME cents TO net_cents", "net_cents as cents"),
        (
            "DROP VIEW mart.stg_sales; ALTER TABLE raw.sales ALTER cents TYPE text",
            "cast(cents as integer) as cents",
        ),
        (
            f"UPDATE raw.sales SET state = 'PAID' WHERE state = 'paid' AND {LAST_DAY}",
            "case state when 'PAID' then 'paid' else state end as state",
        ),
        (
            "ALTER TABLE raw.sales ADD net int;"
            f" UPDATE raw.sales SET net = cents, cents = NULL WHERE {LAST_DAY}",
            "coalesce(net, cents) as cents",
        ),
    ],
    ids=["renamed", "retyped", "respelled", "superseded"],
)
def test_the_first_model_makes_up_for_a_change_in_its_source(store, fault, edit):
    healthy = store.healthy_marts()
    store.run(fault)
    store.build()
    proposal, steps = drafted(store)
    assert f"+    {edit}" in steps["edit"].content.work["diff"]
    assert ("tests/assert_stg_sales" in steps["edit"].content.work["diff"]) == ("PAID" in fault)
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy
    history = store.world.receipt(proposal.case).history
    assert history.failed_before()
    assert "monitor:raw.sales" not in history.failed_before()
    store.build()
    assert store.alarm() is None


def test_a_rename_that_is_mended_before_any_build_fails_is_proved_by_the_models_query(store):
    store.build()
    store.run("ALTER TABLE raw.sales RENAME cents TO net_cents")
    proposal, _ = drafted(store)
    assert proposal.current_steps()[0].title == "Update the models that read cents from raw.sales"
    assert store.carry_out(proposal) == "verified"
    [(name, failure)] = store.world.receipt(proposal.case).history.failed_before().items()
    assert name == "model.store.stg_sales"
    assert failure.summary.endswith("It names a column that does not exist: cents.")


def test_a_failed_build_is_run_again_only_once_its_cause_has_passed(store, time_machine):
    healthy = store.healthy_marts()
    store.run("ALTER TABLE mart.sales ADD CONSTRAINT frozen CHECK (false) NOT VALID")
    store.build()
    store.run("ALTER TABLE mart.sales DROP CONSTRAINT frozen")
    proposal, steps = drafted(store)
    assert steps["rebuild"].written["models"] == ["mart.sales", "mart.daily"]
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy


def test_a_failed_build_is_run_again_though_its_model_is_also_late(store, time_machine):
    store.run("ALTER TABLE mart.sales ADD CONSTRAINT frozen CHECK (false) NOT VALID")
    time_machine.move_to(timezone.now() + timedelta(days=1))
    store.run(DAYS.format(0, 0))
    store.build()
    store.run("ALTER TABLE mart.sales DROP CONSTRAINT frozen")
    proposal, steps = drafted(store)
    [cause] = store.world.events(proposal.case, events.Diagnosed)[-1].event.causes
    assert (cause.asset, cause.evidence[0].kind) == ("mart.sales", "stopped_load")
    assert not steps["rebuild"].written["full_refresh"]


def test_missing_rows_are_asked_for_and_the_rebuild_waits_for_them(store):
    healthy = store.healthy_marts()
    lost = f"FROM raw.sales WHERE {LAST_DAY} AND state = 'paid'"
    store.run(f"CREATE TABLE raw.lost AS SELECT * {lost}; DELETE {lost}")
    store.build()
    proposal, steps = drafted(store)
    assert "sold_at is from" in steps["reload"].content.work["instructions"]
    store.world.approve(proposal, "owner")
    store.world.work()
    store.world.report(proposal, key="reload")
    store.world.work()
    assert store.world.steps(proposal)[steps["clear"].key] == "waiting"
    store.run("INSERT INTO raw.sales TABLE raw.lost")
    store.world.run_check("monitor:raw.sales")
    assert store.carry_out(proposal) == "verified"
    assert store.marts() == healthy
