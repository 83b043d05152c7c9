"""Whole migrations between two real PostgreSQL servers."""

import json
from datetime import date, timedelta

import pytest
from django.test import Client

from approvals.cases.endings import close_unverified
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.proposals import submission
from checks.models import CheckRun
from core.errors import Conflict, Forbidden, Invalid
from incidents.models import Incident
from receipts import log
from receipts.models import Entry
from receipts.proof import rules
from receipts.proof.encoding import NotVerified
from receipts.proof.events import SignalReceived
from receipts.proof.records import StepContent
from tests.agents import Assistant
from tests.waves.estate import DRAFT
from tests.world import email, manual
from waves.parity import compare_now

FIRST, SECOND = ["shop.customers", "shop.orders"], ["shop.totals"]


def replayed(case, edit):
    entries = [each.entry.model_copy(deep=True) for each in log.history(case.log_subject).logged]
    return rules.replay([entry for entry in entries if edit(entry) is not False])


def test_a_migration_runs_from_its_plan_to_its_last_receipt(estate, world, wait):
    plan = estate.plan(finish_by="2027-03-11")
    one, two = estate.board().waves
    assert (one.assets, one.owners, one.due) == (FIRST, ["Finance", "Owner"], date(2027, 3, 6))
    assert (two.assets, [each.name for each in one.readers]) == (SECOND, ["revenue"])
    customers, orders = one.tables
    assert (orders.key, customers.key) == (["id"], ["id"])
    assert customers.untranslated == ["Not carried over: the default of since."]

    first = estate.propose()
    assert (first.case.parent, sorted(world.asked(first)["cutover"])) == (
        plan.case,
        ["finance", "owner"],
    )
    with pytest.raises(Conflict, match="Wave 1 is proposed already"):
        estate.propose()
    estate.approve(first)
    estate.do(first, "create")
    with pytest.raises(Conflict, match="once it is approved and its copy is done"):
        compare_now(world.actor("engineer"), plan)
    assert not CheckRun.objects.exists()  # Rule 13: nothing has read a row yet.
    world.warehouse.run("UPDATE shop.orders SET email = 'late@example.com' WHERE id = 1")
    fix = world.started(manual())  # A copy under way does not hold up a fix of its source.
    assert world.steps(fix) == {"fix": "running"}
    submission.withdraw(world.actor("bot"), fix)

    for table in FIRST:
        estate.copy(table)
    estate.new.execute("UPDATE shop.customers SET name = ' ' WHERE id = 2")
    world.report(first, "owner", "copy")
    world.work()
    wave = estate.board().waves[0]
    assert (wave.state, wave.tables_in_parity) == ("Waiting for parity", 1)
    assert "1 changed. They differ in name" in wave.tables[0].parity.summary
    with pytest.raises(Conflict, match="has not started"):
        world.report(first, "owner", "cutover")

    estate.copy("shop.customers")
    wait(minutes=29)
    assert world.steps(first)["cutover"] == "waiting"
    wait(minutes=2)
    assert estate.board().waves[0].state == "Ready to cut over"
    estate.new.execute("DELETE FROM shop.orders WHERE id = 1")
    wait(minutes=31)
    assert "stopped passing for shop.orders" in estate.board().waves[0].note
    estate.copy("shop.orders")
    compare_now(world.actor("engineer"), plan)
    world.work()
    assert estate.board().waves[0].note == ""
    estate.do(first, "cutover")

    second = estate.proposal(2)  # Its turn has come, and the domain is at L2.
    assert list(world.steps(second)) == ["create", "cutover"]
    estate.carry_out(second)
    runs = CheckRun.objects.count()
    wait(hours=2)
    assert CheckRun.objects.count() == runs

    last = world.receipt(plan.case)
    digests = [world.receipt(each.case).digest for each in (first, second)]
    assert last.payload.outcome == "completed"
    assert [each.event.receipt for each in last.history.ended_waves()] == digests
    assert len(world.receipt(first.case).history.passed_gates()) == 2
    world.verify_log()
    stored = b"".join(map(bytes, Entry.objects.values_list("body", flat=True))).decode()
    stored += str(list(CheckRun.objects.values()))
    assert "Hunter" not in stored
    assert "late@" not in stored
    page = world.browser("auditor").get(
        log.latest_receipt(plan.case.log_subject).get_absolute_url()
    )
    assert digests[1] in page.text
    assert_the_verifier_sees_every_shortcut(plan.case, first.case)


def assert_the_verifier_sees_every_shortcut(migration, wave):
    def start_with(**changes):
        def edit(entry):
            for run in entry.data["gates"] if entry.event == "step.started" else []:
                run |= changes

        return edit

    def hours_later(entry):
        if entry.event == "step.started" and entry.data["gates"]:
            vars(entry)["at"] += timedelta(hours=2)

    def proposed_with(change):
        def edit(entry):
            for step in entry.data["steps"] if entry.event == "proposal.revised" else []:
                change(step)
                step["digest"] = StepContent.model_validate(step["content"]).digest()

        return edit

    def without(number, *names):
        return lambda entry: not (entry.event in names and entry.data["wave"]["number"] == number)

    for case, edit, fault in [
        (wave, start_with(status="failed"), "before parity:shop.customers had passed"),
        (wave, start_with(started_at="2027-03-01T05:29:00Z"), "outdated result"),
        (wave, hours_later, "outdated result"),
        (
            wave,
            proposed_with(
                lambda step: step["content"]["gates"][1:] and step["content"]["gates"].pop()
            ),
            "no comparison",
        ),
        (wave, proposed_with(lambda step: step.update(authors=[])), "planned .* is not its author"),
        (migration, without(1, "migration.wave_ended"), "wave 2 was opened before its turn"),
        (migration, without(2, "migration.wave_ended"), "not every wave was cut over"),
        (migration, without(2, "migration.wave_opened"), "had not been opened"),
    ]:
        with pytest.raises(NotVerified, match=fault):
            replayed(case, edit)


def test_a_pass_that_has_grown_old_opens_no_cut_over(estate, world, clock):
    estate.plan(assets=["shop.orders"])
    proposal = estate.propose()
    estate.approve(proposal)
    estate.do(proposal, "create")
    estate.copy("shop.orders")
    world.report(proposal, "owner", "copy")
    for job in world.sweep():
        job.run()
    assert CheckRun.objects.get().passed
    estate.new.execute("DELETE FROM shop.orders")
    clock.shift(timedelta(minutes=61))
    assert estate.board().waves[0].tables[0].parity.status == "outdated"
    world.work()
    assert world.steps(proposal)["cutover"] == "waiting"


@pytest.mark.thorough
def test_assets_move_between_waves_unless_that_breaks_a_dependency(estate, world):
    estate.plan()
    with pytest.raises(Invalid, match=r"shop\.totals reads from shop\.orders.*waves 2 and 3"):
        estate.change(moves={"shop.orders": 3})
    with pytest.raises(Invalid, match="cannot be due before wave 1"):
        estate.change(due={2: "2027-03-02"})
    with pytest.raises(Invalid, match="Did you mean “email”"):
        estate.change(keys={"shop.orders": ["emial"]})
    with pytest.raises(Invalid, match="no wave 9"):
        estate.change(moves={"shop.customers": 9})
    assert estate.waves() == [FIRST, SECOND]
    estate.change(by="finance", moves={"shop.customers": 3, "shop.totals": 1})
    assert estate.waves() == [["shop.orders", "shop.totals"], ["shop.customers"]]
    first = estate.propose()
    with pytest.raises(Conflict, match="Wave 1 cannot be changed: it is proposed"):
        estate.change(moves={"shop.customers": 1})
    estate.approve(first)
    estate.do(first, "create")
    estate.copy("shop.orders")
    world.report(first, "owner", "copy")
    world.work()
    estate.do(first, "cutover")
    # Rule 2: Spellbook proposed it, but its owner had put it there.
    assert world.asked(estate.proposal(2))["cutover"] == ["lead"]


def test_a_plan_that_could_not_work_is_refused(estate, world):
    world.apply(assets=[{"name": "raw.orders", "connection": "warehouse", "domain": "shop"}])
    for changes, refusal in [
        ({"assets": ["revenue"]}, "names no table in a warehouse"),
        ({"assets": ["shop.ordrs"]}, "Did you mean"),
        ({"connection": "warehouse"}, "is there already"),
        ({"assets": ["*.orders"], "to_schema": "mart"}, r"would both become mart\.orders"),
        ({"finish_by": "2027-02-01"}, "has passed"),
        ({"parity_every": "5s"}, "between 1m and 12h"),
        ({"copy_job": "fivetran"}, "copy_job"),
    ]:
        with pytest.raises(Invalid, match=refusal):
            estate.plan(**changes)
    estate.plan(assets=["+shop.totals", "raw.orders"])
    assert estate.waves() == [["raw.orders", "shop.orders"], SECOND]
    with pytest.raises(Conflict, match=r"raw\.orders could not be read. .* has no table"):
        estate.propose()
    with pytest.raises(Invalid, match="already part of MIG-"):
        estate.plan()


@pytest.mark.thorough
def test_below_l2_only_people_plan_and_propose(estate, world):
    world.apply(domains=[{"name": "shop", "autonomy": "L1"}])
    with pytest.raises(Forbidden, match="only from L2"):
        estate.plan(by="bot")
    plan = estate.plan()
    with pytest.raises(Forbidden, match="only from L2"):
        estate.propose(by="bot")
    estate.carry_out(estate.propose())
    assert [wave.state for wave in estate.board().waves] == ["Cut over", "Planned"]
    second = estate.propose()
    with pytest.raises(Conflict, match="Wave 2 is under way"):
        close_unverified(world.actor("engineer"), plan.case, "Enough.")
    submission.withdraw(world.actor("engineer"), second)
    world.work()
    assert estate.board().waves[1].note == f"{second.case} ended as withdrawn."
    close_unverified(world.actor("engineer"), plan.case, "Enough.")
    world.work()
    assert world.receipt(plan.case).payload.outcome == "unverified"


@pytest.mark.thorough
def test_waves_are_undone_last_first_and_can_be_proposed_again(estate, world):
    estate.plan(way_back="Swap the DNS name back.")
    estate.change(moves={"shop.customers": 3})
    first = estate.carry_out(estate.propose())
    second = estate.carry_out(estate.proposal(2))
    submission.withdraw(world.actor("engineer"), estate.proposal(3))
    world.work()
    with pytest.raises(Conflict, match=r"shop\.totals needs its tables, in wave 2"):
        propose_undo(world.actor("engineer"), first, UndoDraft())
    undo = propose_undo(world.actor("engineer"), second, UndoDraft(steps=["cutover"]))
    assert world.step(undo, "cutover").content.work == {"instructions": "Swap the DNS name back."}
    with pytest.raises(Conflict, match="is taking a wave back"):
        estate.propose()
    estate.carry_out(undo)
    assert [wave.state for wave in estate.board().waves] == ["Cut over", "Planned", "Planned"]
    assert list(world.steps(estate.propose())) == ["cutover"]  # Its view is still there.
    with pytest.raises(Invalid, match="needs its tables, in wave 2"):
        propose_undo(world.actor("engineer"), second, UndoDraft(steps=["create"]))


def test_the_owner_of_a_table_that_is_at_the_target_has_a_say(estate, world):
    world.warehouse.run("CREATE TABLE public.customers (id int, name text, since date)")
    theirs = {"name": "public.customers", "connection": "warehouse", "owner": email("governance")}
    try:
        world.apply(assets=[theirs])
        estate.plan(assets=["shop.customers"], connection="warehouse", to_schema="public")
        asked = world.asked(estate.propose())
        assert (sorted(asked["copy"]), "create" in asked) == (["finance", "governance"], False)
    finally:
        world.warehouse.run("DROP TABLE public.customers")


def test_a_job_that_fills_a_table_at_the_target_must_list_it(estate, world):
    world.warehouse.run("CREATE TABLE public.customers (id int, name text, since date)")
    theirs = {"name": "public.customers", "connection": "warehouse", "owner": email("governance")}
    theirs["domain"] = "shop"
    flows = {"name": "flows", "kind": "prefect", "url": "http://127.0.0.1:1/api"}
    job = {"name": "copy", "connection": "flows", "runs": "copy/tables", "rerunnable": True}
    target = {"connection": "warehouse", "to_schema": "public"}
    try:
        world.apply(
            assets=[theirs], connections=[flows], jobs=[job | {"writes": ["shop.customers"]}]
        )
        estate.plan(assets=["shop.customers"], copy_job="copy", **target)
        with pytest.raises(Conflict, match=r"fills public\.customers"):
            estate.propose()
        world.apply(jobs=[job | {"writes": ["public.customers"]}])
        assert world.asked(estate.propose())["copy"] == ["governance"]
    finally:
        world.warehouse.run("DROP TABLE public.customers")


def test_a_listed_job_copies_a_wave(estate, world, monkeypatch):
    world.apply(
        connections=[{"name": "flows", "kind": "prefect", "url": "http://127.0.0.1:1/api"}],
        jobs=[
            {"name": "copy", "connection": "flows", "runs": "copy/tables", "writes": FIRST}
            | {"rerunnable": True, "parameters": {"tables": {}}}
        ],
    )
    estate.plan(copy_job="copy")
    step = world.step(estate.propose(), "copy")
    assert (step.kind, list(step.content.after)) == ("job", ["create"])
    assert json.loads(step.content.work["parameters"]) == {"tables": ",".join(FIRST)}


def test_the_pages_plan_change_and_propose(estate, world):
    browser = world.browser("engineer")
    form = DRAFT | {
        "assets": "shop.orders+\r\nshop.customers",
        "way_back": "Back.",
        "parity_every": "1h",
    }
    assert "Did you mean" in browser.post("/migrations/new/", form | {"assets": "shop.ordrs"}).text
    url = browser.post("/migrations/new/", form).url
    estate.id = int(url.split("/")[2])
    assert "still being drafted" in browser.get(url).text
    world.work()
    row = {"action": "save_table", "asset": "shop.orders", "keys": "id", "ignore": "Email"}
    refused = browser.post(url, row | {"wave": "3"})
    assert (refused.status_code, "cannot move before it" in refused.text) == (422, True)
    assert browser.post(url, row | {"wave": "1"}).status_code == 302
    assert browser.post(url, {"action": "set_due", "wave": "1", "due": "soon"}).status_code == 422
    assert browser.get(f"/incidents/{estate.id}/").url == url
    browser.post(url, {"action": "propose_wave"})
    cutover = world.step(estate.proposal(1), "cutover")
    assert "Parity leaves out email of shop.orders." in cutover.content.work["instructions"]
    assert "Leave the old server" in browser.get("/migrations/").text


def test_agents_plan_over_the_api_and_mcp(estate, world, no_waiting):
    token = world.token()
    assistant, api = Assistant(token), Client(headers={"Authorization": f"Bearer {token}"})
    planned = assistant.call("plan_migration", new=DRAFT)
    assert assistant.call("plan_migration", new=DRAFT)["id"] == planned["id"]
    world.work()
    path = f"/api/v1/migrations/{planned['id']}"
    moved = api.post(f"{path}/changes", {"moves": {"shop.customers": 2}}, "application/json")
    assert moved.json()["waves"][0]["assets"] == ["shop.orders"]
    waves = assistant.call("get_migration", migration=planned["id"], wave=2)["waves"]
    assert (waves[0]["tables"], "CREATE VIEW" in waves[1]["tables"][1]["statement"]) == ([], True)
    proposal = api.post(f"{path}/waves", content_type="application/json").json()
    assert [step["key"] for step in proposal["steps"]] == ["create", "copy", "cutover"]
    assert api.get(path).json()["waves"][0]["state"] == "Awaiting approval"


def test_row_parity_can_be_listed_and_raises_an_incident(estate, world):
    estate.new.execute("CREATE SCHEMA shop; CREATE TABLE shop.orders (id int, email text)")
    rule = {"asset": "shop.orders", "kind": "row_parity", "key": ["id"], "ignore": ["placed_at"]}
    world.apply(
        assets=[
            {"name": "copy", "connection": "new", "table": "shop.orders"},
            {"name": "itself", "connection": "warehouse", "table": "SHOP.ORDERS"},
        ],
        checks=[rule | {"name": other, "other": other} for other in ("copy", "itself")],
    )
    world.run_check("copy", "itself")
    assert dict(CheckRun.objects.filter(case=None).values_list("name", "status")) == {
        "copy": "failed",
        "itself": "error",
    }
    assert (
        "3 missing"
        in world.events(Incident.objects.get(), SignalReceived)[0].event.measurement.summary
    )
