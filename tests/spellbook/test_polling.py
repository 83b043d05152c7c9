"""A poll is told "nothing new" only if the page, drawn again, would be the same."""

import pytest

from accounts.actors import COMMAND
from accounts.setup import make_admin
from approvals.cases.records import comment
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import stop
from approvals.proposals import submission
from approvals.requests import delegation
from catalog.selectors import asset_by_name
from checks.queue import run_now
from checks.selectors import check_by_name
from spellbook.settings_file.apply import apply_settings
from steps.hold import holds
from tests.shop import job
from tests.spellbook.polls import POLL, live_regions, poll_address
from tests.world import email, hold, manual


class Tabs:
    """Pages left open. Every `after` must change one of them, or it would test nothing."""

    def __init__(self, world, role, *addresses):
        self.browser, self.addresses = world.browser(role), addresses
        self.shown = {address: self._read(address) for address in addresses}

    def _read(self, address):
        reply = self.browser.get(address)
        regions = live_regions(reply)
        if address != "/":
            # The inbox's count comes along with other news. No poll reads the inbox for it.
            del regions["waiting"]
        return poll_address(reply), regions

    def _is_quiet(self, poll):
        status = self.browser.get(poll, headers=POLL).status_code
        assert status in (200, 204)
        return status == 204

    def after(self, what):
        has_changed = False
        for address, (poll, before) in self.shown.items():
            fresh_poll, now = self.shown[address] = self._read(address)
            changed = [name for name in before if before[name] != now.get(name)]
            if poll and changed:
                has_changed = True
                assert not self._is_quiet(poll), f"{address} missed {what}, in {changed}"
            assert not fresh_poll or self._is_quiet(fresh_poll), f"{address} never rests"
        assert has_changed, f"No page shows {what}."


def watching(world, proposal, role="owner"):
    return Tabs(world, role, "/", proposal.case.get_absolute_url(), proposal.get_absolute_url())


@pytest.mark.thorough
def test_from_the_request_to_the_release_of_the_last_hold(world):
    proposal = world.propose(hold(), manual())
    world.work()
    tabs = watching(world, proposal)
    comment(world.actor("oncall"), proposal.case, "Looking.")
    tabs.after("a comment")
    run_now(world.actor("oncall"), [check_by_name("id-unique")])
    tabs.after("a check starting")
    world.work()
    tabs.after("its result")
    world.approve(proposal, "finance", "owner")
    tabs.after("the approvals")
    world.work()
    tabs.after("steps starting")
    world.report(proposal, "finance", "pause")
    world.work()
    tabs.after("a hold")
    world.report(proposal)
    tabs.after("the last report")
    world.work()
    tabs.after("a failed verification")
    world.warehouse.remove_duplicate()
    tabs.browser.post(proposal.get_absolute_url(), {"action": "verify"})
    world.work()
    tabs.after("the receipt")
    undo = propose_undo(world.actor("oncall"), proposal, UndoDraft(steps=["fix"]))
    tabs.after("an undo")
    world.approve(undo, "owner")
    world.work()
    tabs.after("the undo starting")
    submission.withdraw(world.actor("oncall"), undo, "Not needed.")
    tabs.after("the undo being withdrawn")
    holds.release_hold(world.actor("finance"), proposal.case.holds.get())
    tabs.after("the release")


@pytest.mark.thorough
def test_as_a_request_moves_between_people(clock, world, wait, slack):
    proposal = world.propose()
    tabs = watching(world, proposal)
    world.work()
    tabs.after("the message being sent")
    wait(minutes=31)
    tabs.after("the expiry")
    expired = [each.pk for each in world.requests(proposal, "owner", "expired")]
    delegation.take_back(world.actor("owner"), proposal, expired)
    tabs.after("taking it back")
    shown = list(world.shown(proposal, "owner"))
    delegation.hand_off(world.actor("owner"), proposal, shown, world.person("analyst"))
    tabs.after("a hand-off")
    world.deny(proposal, "analyst")
    tabs.after("a denial")


def test_a_stop_that_was_lifted_and_pulled_again_while_the_tab_was_hidden(world):
    tabs = watching(world, world.propose())
    first = stop.pull(world.actor("oncall"), "The warehouse is down.")
    tabs.after("the stop")
    stop.lift(world.actor("admin"), first.pk)
    stop.pull(world.actor("lead"), "The backups are down.")
    tabs.after("the second stop")


@pytest.mark.parametrize(
    "sections",
    [
        {"domains": [{"name": "shop", "autonomy": "L1"}]},
        {"people": [{"email": email("new"), "name": "Newcomer"}]},
    ],
    ids=["the level", "someone to hand off to"],
)
def test_a_change_to_the_settings(world, sections):
    tabs = watching(world, world.propose())
    world.apply(**sections)
    tabs.after("the settings")


def test_a_new_owner_of_an_incident_without_a_fix(world):
    tabs = Tabs(world, "oncall", "/", world.open().get_absolute_url())
    world.apply(assets=[{"name": "shop.orders", "owner": email("finance")}])
    tabs.after("the new owner")


def test_a_job_that_waits_for_the_stop_and_then_runs(world, shop):
    proposal = shop.ready(job())
    tabs = watching(world, proposal)
    pulled = stop.pull(world.actor("oncall"), "Wait.")
    tabs.after("the stop")
    stop.lift(world.actor("admin"), pulled.pk)
    shop.work()
    tabs.after("the run")


def test_an_assets_page(world):
    tabs = Tabs(world, "owner", asset_by_name("shop.orders").get_absolute_url())
    world.run_check("has-rows")
    tabs.after("a result")
    incident = world.open()
    tabs.after("an incident")
    world.propose(incident=incident)
    tabs.after("its next phase")
    stop.pull(world.actor("oncall"), "Wait.")
    tabs.after("the stop")


def test_the_first_asset_takes_the_set_up_card_out_of_the_inbox(transactional_db, client):
    client.force_login(make_admin(COMMAND, email("admin")))
    poll = poll_address(client.get("/"))
    assert client.get(poll, headers=POLL).status_code == 204
    apply_settings(COMMAND, {"assets": [{"name": "orders", "owner": email("admin")}]})
    assert "Nothing needs you" in client.get(poll, headers=POLL).text
