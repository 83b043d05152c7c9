from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import auto_approval, step_runs
from approvals.proposals import submission
from approvals.verification.verification import check_again
from catalog.changes import record_change
from catalog.selectors import domain_by_name
from catalog.specs import ChangeSpec
from checks.models import CheckRun
from checks.runner import run_waiting_checks
from core.errors import Forbidden, Invalid
from incidents.playbooks.built_in import drafted_steps
from incidents.selectors import incidents
from receipts import log
from receipts.proof import events
from tests.shop import SQL_CLASS, grant, job, listed, sql
from tests.world import email, manual

PLAYBOOK = {"name": "fill", "assets": "shop.*", "symptom": "nulls", "steps": [job()]}
BREAK = "UPDATE shop.prices SET cents = NULL WHERE id = 2"


def alarm(world, shop):
    world.run_check("priced")
    shop.work()
    return incidents().first()


def what_happens(world, shop, level):
    """One incident, with its playbook and its class opened, and all that might be tried in it."""
    shop.set_level(level)
    world.apply(playbooks=[PLAYBOOK])
    shop.open_class("job:reprice")
    record_change(world.actor("oncall"), ChangeSpec(asset="shop.prices", summary="New loader"))
    world.sweep()
    seen = {"checks after a change": CheckRun.objects.filter(name="priced").exists()}
    shop.work()
    incident = incidents().first() or alarm(world, shop)
    seen["diagnoses"] = bool(world.events(incident, events.Diagnosed))
    seen["playbook proposes"] = incident.proposals.exists()
    seen["playbook starts unasked"] = bool(shop.ran)

    def tried(step, by):
        world.warehouse.run(BREAK)
        try:
            return shop.propose(step, by=by)
        except Forbidden:
            return None

    seen["person proposes manual work"] = bool(tried(manual(), "oncall"))
    seen["agent proposes"] = bool(tried(manual(), "bot"))
    approved = tried(sql(), "oncall")
    if approved:
        world.approve(approved, "owner")
        shop.work()
    seen["runs approved steps"] = None not in shop.prices()
    tried(job(), "bot")
    shop.work()
    seen["runs an open class unasked"] = None not in shop.prices()
    return {what for what, happened in seen.items() if happened}


ADDS = [
    {"person proposes manual work"},
    {"diagnoses"},
    {"agent proposes", "playbook proposes", "runs approved steps"},
    {"runs an open class unasked"},
    {"checks after a change", "playbook starts unasked"},
]


@pytest.mark.parametrize("level", range(5))
def test_rule_7_each_level_does_what_those_below_do_and_refuses_what_is_above(world, shop, level):
    assert what_happens(world, shop, level) == set().union(*ADDS[: level + 1])


@pytest.fixture
def trusted(shop):
    shop.set_level(4)
    for name in ("job:reprice", "job:purge", SQL_CLASS):
        shop.open_class(name)
    return shop


def test_an_unasked_receipt_says_so_and_names_who_opened_the_class(world, trusted):
    proposal = trusted.propose(sql())
    trusted.work()
    receipt = log.latest_receipt(proposal.case.log_subject)
    page = world.browser("auditor").get(receipt.get_absolute_url()).text
    assert f"Nobody: it was auto-approved.</b> Admin had opened the class {SQL_CLASS}" in page
    assert "1 verified" in world.browser("auditor").get("/domains/shop/").text


@pytest.mark.parametrize(
    "step",
    [
        job(name="purge"),
        sql(statement="UPDATE shop.prices SET id = id + 10"),
        grant(),
        job(approvers=[email("lead")]),
    ],
    ids=["irreversible job", "irreversible sql", "grant", "added approver"],
)
def test_rule_6_some_steps_never_run_unasked(world, trusted, step):
    proposal = trusted.propose(step)
    trusted.work()
    assert "owner" in world.asked(proposal)["fix"]
    assert world.steps(proposal) == {"fix": "waiting"}


def test_an_unasked_step_still_waits_for_the_approval_of_the_others(world, trusted):
    proposal = trusted.propose(job(), manual("other", "payouts"))
    trusted.work()
    assert (trusted.ran, world.asked(proposal)) == ([], {"other": ["finance"]})
    world.approve(proposal, "finance")
    trusted.work()
    assert trusted.ran == ["reprice"]


def test_a_class_must_be_open_in_each_of_a_steps_domains(world, trusted):
    world.apply(
        domains=[{"name": "pay", "autonomy": "L4"}], assets=[{"name": "payouts", "domain": "pay"}]
    )
    trusted.open_class("job:publish")
    assert world.asked(trusted.propose(job(name="publish", parameters={"day": "2027-03-01"})))


def test_a_denial_is_not_escaped_by_sending_it_again_once_the_class_is_open(world, shop):
    shop.set_level(3)
    first = shop.propose(job())
    world.deny(first, "owner")
    submission.withdraw(world.actor("bot"), first)
    shop.open_class("job:reprice")
    assert world.asked(shop.propose(job("again"), incident=first.case)) == {"again": ["owner"]}


@pytest.mark.parametrize("how", ["closed", "lowered"])
def test_a_ready_step_is_asked_about_if_its_grounds_go_before_a_worker_comes(world, trusted, how):
    proposal = trusted.propose(job())
    run_waiting_checks()
    world.sweep()
    assert world.step(proposal).is_ready
    if how == "closed":
        auto_approval.close_class(world.actor("oncall"), domain_by_name("shop"), "job:reprice")
    else:
        trusted.set_level(2)
    step_runs.work_on_one()
    assert (trusted.prefect.runs, world.asked(proposal)) == ({}, {"fix": ["owner"]})


def test_rule_7_an_approved_step_waits_if_its_domain_drops_below_l2(world, shop):
    proposal = shop.propose(sql())
    world.approve(proposal, "owner")
    shop.set_level(1)
    world.work()
    assert "only from L2" in world.step(proposal).held_up_by


@pytest.mark.parametrize("how", ["failed run", "failed verification", "undo"])
def test_going_wrong_closes_the_class(world, trusted, how):
    trusted.failing.update(["reprice"] * (how == "failed run"))
    proposal = trusted.propose(job(), checks=["id-unique" if "verification" in how else "priced"])
    trusted.work()
    if how == "undo":
        assert world.asked(propose_undo(world.actor("oncall"), proposal, UndoDraft()))
    assert trusted.open_classes() == ["job:purge", SQL_CLASS]
    assert "Spellbook closed job:reprice" in world.browser("owner").get("/domains/shop/").text


@pytest.mark.thorough
def test_the_hourly_limit_ends_a_repair_loop_and_calls_a_person(world, trusted, pagerduty, text):
    trusted.set_level(4, unasked_per_hour=2)
    world.apply(playbooks=[PLAYBOOK])
    for _ in range(3):
        world.warehouse.run(BREAK)
        incident = alarm(world, trusted)
    assert trusted.ran == ["reprice", "reprice"]
    assert world.asked(incident.proposals.get()) == {"fix": ["owner"]}
    assert "job:reprice" not in trusted.open_classes()
    assert "Repairs keep repeating" in text([call.data for call in pagerduty.calls])


def test_only_an_admin_proposes_opening_a_class_and_anyone_closes_it(world, shop):
    def press(role, action):
        form = {"action": action, "class": "job:reprice"}
        return world.browser(role).post("/domains/shop/", form).status_code, shop.open_classes()

    assert press("owner", "open_class") == (403, [])
    with pytest.raises(Forbidden):
        auto_approval.open_class(world.actor("bot"), domain_by_name("shop"), "job:reprice")
    assert press("admin", "open_class") == (302, [])
    world.approve(world.person("owner").requests.get().requirement.step.proposal, "owner")
    world.work()
    assert shop.open_classes() == ["job:reprice"]
    assert press("oncall", "close_class") == (302, [])


def test_a_playbook_is_for_its_own_diagnosis_only_and_is_tried_once(world, shop):
    world.apply(playbooks=[PLAYBOOK | {"name": "other", "symptom": "stale"}, PLAYBOOK])
    proposal = alarm(world, shop).proposals.get()
    assert proposal.proposer() == "The playbook fill"
    submission.withdraw(world.actor("owner"), proposal)
    record_change(world.actor("oncall"), ChangeSpec(asset="shop.prices", summary="New evidence"))
    world.work()
    assert proposal.case.proposals.count() == 1


def test_a_playbook_that_cannot_propose_says_why(world, shop):
    world.apply(playbooks=[PLAYBOOK | {"steps": [sql(statement="UPDATE shop.prices SET no = 1")]}])
    (refusal,) = world.events(alarm(world, shop), events.PlaybookRefused)
    assert "dry run failed" in refusal.event.reason


def test_a_playbook_is_checked_when_it_is_applied(world, shop):
    with pytest.raises(Invalid, match=r"playbooks\[0\].steps\[0\].job: There is no job"):
        world.apply(playbooks=[PLAYBOOK | {"steps": [job(name="missing")]}])


def test_a_playbook_fills_in_since_when_and_includes_the_built_in_steps(clock, world, shop):
    since = {"since": {"type": "timestamp"}}
    steps = [job(parameters={"since": "{since}"})]
    world.apply(
        assets=[
            {"name": "payouts", "acts_at": "10:00 UTC"},
            {"name": "at L1", "reads": "revenue", "acts_at": "09:00 UTC"},
        ],
        jobs=[listed("reprice", "shop.prices", rerunnable=True, parameters=since)],
        playbooks=[PLAYBOOK | {"steps": steps, "include": ["holds", "rebuild"]}],
    )
    pause, fix, rebuild = alarm(world, shop).proposals.get().current_steps()
    assert (pause.title, rebuild.title, list(rebuild.content.after)) == (
        "Hold payouts",
        "Run rebuild",
        ["fix"],
    )
    assert fix.content.work["parameters"] == '{"since": "2027-03-01T05:30:00+00:00"}'


def test_the_built_in_draft_holds_what_acts_soon_and_rebuilds_in_lineage_order(clock, world, shop):
    later = f"{timezone.now() + timedelta(hours=20):%H:%M} UTC"
    world.apply(
        assets=[{"name": "payouts", "acts_at": "10:00 UTC"}, {"name": "revenue", "acts_at": later}],
        jobs=[listed("a-pay", "payouts"), listed("everything", "payouts", "revenue", "loader")],
    )
    incident = alarm(world, shop)
    steps = drafted_steps(incident)
    assert [step.title for step in steps] == [
        "Hold payouts",
        "Run reprice",
        "Run rebuild",
        "Run a-pay",
    ]
    assert steps[2].after == [steps[1].key]
    oncall = world.browser("oncall")
    assert "Start from this draft" in oncall.get(incident.get_absolute_url()).text
    assert "Run a-pay" in oncall.get(f"/incidents/{incident.pk}/propose/?drafted").text


def test_withdrawing_before_the_verdict_does_not_keep_a_class_open(world, shop):
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    proposal = shop.propose(sql(statement="UPDATE shop.prices SET cents = 5 WHERE id = 1"))
    run_waiting_checks()
    step_runs.work_on_one()
    submission.withdraw(world.actor("bot"), proposal)
    check_again(world.actor("oncall"), proposal.case)
    world.work()
    assert (shop.prices()[0], shop.open_classes()) == (5, [])


def test_rule_7_the_action_itself_opens_a_class_only_for_an_admin(world):
    with pytest.raises(Forbidden, match="Only an admin"):
        auto_approval.open_class(world.actor("owner"), domain_by_name("shop"), "job:reprice")
