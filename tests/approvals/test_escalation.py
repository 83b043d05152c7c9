"""Rule 5, and the ways that a request moves."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from accounts.setup import come_back, name_delegate
from approvals.execution.advancement import advance
from approvals.proposals import submission
from approvals.requests import delegation
from approvals.requests.decisions import decide
from core.errors import Conflict, Forbidden, Invalid
from receipts.proof import events
from tests.world import email, manual, together


def time_given(world, proposal):
    return world.requests(proposal)[0].expires_at - timezone.now()


def hand_off(world, proposal, role, to):
    ids = list(world.shown(proposal, role))
    delegation.hand_off(world.actor(role), proposal, ids, world.person(to))


def go_away(world, role, delegate):
    name_delegate(world.actor(role), world.person(delegate), timezone.now() + timedelta(days=1))
    world.work()


def test_rule_5_a_whole_chain_expires_with_nothing_granted(wait, world):
    proposal = world.propose()
    for role in ("owner", "lead", "director"):
        wait(minutes=29)
        assert world.asked(proposal) == {"fix": [role]}
        wait(minutes=1)
    wait(days=3)
    assert (world.status(proposal), world.steps(proposal)) == ("stalled", {"fix": "waiting"})
    assert len(world.requests(proposal, status="expired")) == 3
    assert not world.events(proposal.case, events.Decided)
    assert len(world.events(proposal.case, events.Stalled)) == 1
    assert "Expired before you answered" in world.browser("lead").get("/").text


def test_one_reminder_comes_halfway(wait, world):
    proposal = world.propose()
    for minutes, reminders in ((14, 0), (1, 1), (10, 1)):
        wait(minutes=minutes)
        assert len(world.events(proposal.case, events.Reminded)) == reminders


def test_steps_that_were_asked_together_escalate_together(clock, world):
    clock.move_to(timezone.now(), tick=True)
    proposal = world.propose(manual("first"), manual("second"), manual("third"))
    world.work()
    clock.move_to(min(each.expires_at for each in world.requests(proposal)), tick=False)
    advance(proposal.case_id)
    assert world.asked(proposal) == {"first": ["lead"], "second": ["lead"], "third": ["lead"]}


def test_approvals_that_were_given_together_lapse_together(clock, world):
    clock.move_to(timezone.now(), tick=True)
    waiting = [manual(key, after=["first"]) for key in ("second", "third")]
    proposal = world.propose(manual("first"), *waiting)
    world.approve(proposal, "owner")
    world.work()
    approvals = world.requests(proposal, status="approved")
    lapses = [a.requirement.valid_until for a in approvals if a.requirement.step.key != "first"]
    clock.move_to(min(lapses), tick=False)
    advance(proposal.case_id)
    assert world.asked(proposal) == {"second": ["owner"], "third": ["owner"]}


def test_rule_5_a_late_click_is_refused_even_before_the_sweep_has_noticed(clock, world):
    proposal = world.propose()
    shown = world.shown(proposal, "owner")
    clock.shift(timedelta(minutes=30))
    with pytest.raises(Conflict, match="expired"):
        decide(world.actor("owner"), proposal, shown, "approved")


def test_rule_5_a_click_racing_expiry_either_decides_or_escalates_and_never_both(clock, world):
    outcomes = set()
    for lead in (-50, -0.03, -0.02, -0.01, 0.01):
        clock.move_to(timezone.now(), tick=False)
        proposal = world.propose()
        advance(proposal.case_id)
        click = (world.actor("owner"), proposal, world.shown(proposal, "owner"), "approved")
        clock.move_to(timezone.now() + timedelta(minutes=30, seconds=lead), tick=True)
        together(lambda c=click: decide(*c), lambda p=proposal: advance(p.case_id))
        clock.shift(timedelta(minutes=1))
        advance(proposal.case_id)
        counts = (len(world.events(proposal.case, k)) for k in (events.Decided, events.Expired))
        outcomes.add((*counts, len(world.requests(proposal, "lead"))))
    assert outcomes == {(1, 0, 0), (0, 1, 1)}


def test_rule_5_the_chain_is_the_one_that_stood_when_the_request_opened(wait, world):
    proposal = world.propose()
    world.apply(domains=[{"name": "shop", "escalate_to": [email("admin")], "answer_within": "9h"}])
    wait(minutes=30)
    assert (world.asked(proposal), time_given(world, proposal)) == (
        {"fix": ["lead"]},
        timedelta(minutes=30),
    )


def test_rule_2_escalation_passes_over_authors_and_those_who_already_stayed_silent(wait, world):
    chain = [email("lead"), email("owner"), "analytics"]
    world.apply(domains=[{"name": "shop", "escalate_to": chain}])
    proposal = world.propose(by="lead")
    wait(minutes=30)
    assert world.asked(proposal) == {"fix": ["analyst", "engineer"]}


@pytest.mark.parametrize(
    ("acts_at", "answer_within", "minutes"),
    [
        ("06:20 UTC", "30m", 15),  # 45 minutes to share between three, after the margin.
        ("00:20 America/Chicago", "30m", 15),
        ("11:50 Asia/Kolkata", "30m", 15),
        ("23:00 UTC", "30m", 30),
        ("05:36 UTC", "30m", 5),
        ("05:36 UTC", "1m", 1),
        ("05:00 UTC", "30m", 30),  # It has acted today already.
    ],
)
def test_rule_5_answer_times_shrink_to_fit_the_earliest_use(
    clock, world, acts_at, answer_within, minutes
):
    world.apply(
        assets=[
            {"name": "payouts", "acts_at": acts_at},
            {"name": "revenue", "acts_at": "23:30 UTC"},
        ],
        domains=[{"name": "shop", "answer_within": answer_within}],
    )
    assert time_given(world, world.propose()) == timedelta(minutes=minutes)


def test_rule_5_the_chain_ends_before_the_data_is_used_on_the_night_the_clocks_change(
    clock, wait, world
):
    # It is 01:30 in Chicago. 03:20 is 50 minutes away, and not 110.
    clock.move_to(datetime(2027, 3, 14, 7, 30, tzinfo=UTC), tick=False)
    world.apply(assets=[{"name": "payouts", "acts_at": "03:20 America/Chicago"}])
    proposal = world.propose()
    for _ in range(3):
        wait(minutes=15)
    assert world.status(proposal) == "stalled"


def test_rule_5_after_an_outage_the_next_person_still_gets_their_full_time(wait, world):
    proposal = world.propose()
    wait(hours=2)
    assert (world.asked(proposal), time_given(world, proposal)) == (
        {"fix": ["lead"]},
        timedelta(minutes=30),
    )


def test_a_person_may_ask_again_or_withdraw_once_it_has_stalled_and_an_agent_may_not_ask(
    wait, world
):
    world.apply(domains=[{"name": "shop", "escalate_to": []}])
    proposal = world.propose()
    wait(minutes=30)
    world.revise(proposal)
    with pytest.raises(Forbidden):
        delegation.ask_again(world.actor("bot"), proposal)
    assert world.status(proposal) == "stalled"
    delegation.ask_again(world.actor("oncall"), proposal)
    assert (world.status(proposal), world.asked(proposal)) == ("pending", {"fix": ["owner"]})
    wait(minutes=30)
    assert submission.withdraw(world.actor("finance"), proposal).status == "withdrawn"


def test_a_request_handed_off_is_decided_by_its_new_holder_alone(wait, world):
    proposal = world.propose()
    shown = world.shown(proposal, "owner")
    wait(minutes=29)
    hand_off(world, proposal, "owner", "finance")
    assert time_given(world, proposal) == timedelta(minutes=30)
    with pytest.raises(Conflict, match="handed to Finance"):
        decide(world.actor("owner"), proposal, shown, "approved")
    world.approve(proposal, "finance")
    world.work()
    world.warehouse.remove_duplicate()
    world.report(proposal, "finance")
    world.work()
    (decision,) = world.receipt(proposal.case).history.all(events.Decided)
    assert decision.event.why == "Owner owns shop.orders. Finance was handed this by Owner."


@pytest.mark.parametrize(
    ("to", "said"), [("oncall", "an author"), ("auditor", "auditor"), ("owner", "already")]
)
def test_rule_2_a_request_cannot_be_handed_to_an_author_or_round_in_a_circle(world, to, said):
    proposal = world.propose(by="oncall")
    hand_off(world, proposal, "owner", "finance")
    with pytest.raises(Invalid, match=said):
        hand_off(world, proposal, "finance", to)


def test_a_delegate_gets_open_and_new_requests_until_the_owner_is_back(wait, world):
    world.apply(domains=[{"name": "shop", "answer_within": "3d"}])
    earlier = world.propose()
    go_away(world, "owner", "finance")
    assert world.asked(earlier) == world.asked(world.propose()) == {"fix": ["finance"]}
    wait(days=1)
    assert world.asked(earlier) == {"fix": ["owner"]}


def test_rule_2_a_delegate_never_gets_their_own_work_nor_their_principals(world):
    go_away(world, "owner", "finance")
    assert world.asked(world.propose(by="finance")) == {"fix": ["owner"]}
    assert world.asked(world.propose(by="owner")) == {"fix": ["lead"]}


def test_a_request_handed_to_someone_away_reaches_their_delegate(world):
    proposal = world.propose()
    go_away(world, "finance", "analyst")
    hand_off(world, proposal, "owner", "finance")
    assert world.asked(proposal) == {"fix": ["analyst"]}


def test_rule_5_going_away_and_back_does_not_hold_up_the_chain(wait, world):
    proposal = world.propose()
    for _ in range(2):
        go_away(world, "owner", "finance")
        wait(minutes=8)
        come_back(world.actor("owner"))
        wait(minutes=8)
    assert world.asked(proposal) == {"fix": ["lead"]}


@pytest.mark.parametrize("expiries", [1, 3])
def test_an_expired_request_can_be_taken_back_which_approves_nothing(wait, world, expiries):
    proposal = world.propose()
    missed = list(world.shown(proposal, "owner"))
    for _ in range(expiries):
        wait(minutes=30)
    wait(minutes=20)
    for _ in range(2):
        delegation.take_back(world.actor("owner"), proposal, missed)
    assert (world.status(proposal), world.asked(proposal)) == ("pending", {"fix": ["owner"]})
    assert time_given(world, proposal) == timedelta(minutes=30)
    wait(minutes=30)
    assert world.asked(proposal) == {"fix": ["lead"]}


def test_what_the_next_person_has_decided_cannot_be_taken_back(wait, world):
    proposal = world.propose()
    missed = list(world.shown(proposal, "owner"))
    wait(minutes=30)
    world.approve(proposal, "lead")
    with pytest.raises(Conflict, match="Lead already approved"):
        delegation.take_back(world.actor("owner"), proposal, missed)


@pytest.mark.parametrize(
    ("change", "now_asked"),
    [
        ({"people": [{"email": email("analyst"), "active": False}]}, ["engineer"]),
        ({"teams": [{"name": "analytics", "members": [email("oncall")]}]}, ["oncall"]),
        ({"teams": [{"name": "analytics", "members": []}]}, ["lead"]),
        ({"assets": [{"name": "revenue", "owner": email("finance")}]}, ["finance"]),
    ],
)
def test_open_requests_move_at_once_and_history_keeps_the_old_name(world, change, now_asked):
    proposal = world.propose(manual(asset="revenue"))
    world.work()
    world.apply(**change)
    world.apply(people=[{"email": email("analyst"), "name": "Renamed"}])
    world.work()
    assert world.asked(proposal) == {"fix": now_asked}
    page = world.browser("auditor").get(proposal.get_absolute_url()).text
    assert "<b>Analyst</b>" in page
    assert "asked Analyst about" in page


def test_handing_off_taking_back_and_going_away_work_from_the_pages(wait, world):
    proposal, owner, finance = world.propose(), world.browser("owner"), world.browser("finance")
    path = proposal.get_absolute_url()

    def press(browser, shown, **form):
        assert f'value="{form["action"]}"' in browser.get(path).text
        assert (
            browser.post(path, {f"digest-{k}": v for k, v in shown.items()} | form).status_code
            == 302
        )

    press(owner, world.shown(proposal, "owner"), action="hand_off", to=email("finance"))
    missed = world.shown(proposal, "finance")
    wait(minutes=30)
    press(finance, missed, action="take_back")
    away = {
        "action": "away",
        "delegate": email("analyst"),
        "until": "2027-03-08",
        "zone": "Asia/Tokyo",
    }
    assert finance.post("/account/", away | {"until": "2020-01-01"}).status_code == 422
    finance.post("/account/", away)
    world.work()
    assert world.person("finance").away_until == datetime(2027, 3, 7, 15, tzinfo=UTC)
    assert world.asked(proposal) == {"fix": ["analyst"]}


def test_a_request_that_no_worker_was_up_to_announce_is_asked_afresh(clock, world):
    proposal = world.propose()
    clock.shift(timedelta(hours=1))
    world.work()
    assert world.asked(proposal) == {"fix": ["owner"]}
    assert not world.events(proposal.case, events.Expired)


def test_a_hand_off_from_a_team_and_a_delegate_after_a_take_back_both_take_effect(wait, world):
    proposal = world.propose(manual(asset="revenue"))
    wait(minutes=29)
    hand_off(world, proposal, "analyst", "finance")
    assert time_given(world, proposal) == timedelta(minutes=30)
    missed = list(world.shown(proposal, "engineer"))
    wait(minutes=30)
    delegation.take_back(world.actor("engineer"), proposal, missed)
    go_away(world, "engineer", "oncall")
    assert sorted(world.asked(proposal)["fix"]) == ["finance", "oncall"]
