"""Drafting, on tables that no dbt project builds, and what becomes of a draft."""

import re
from datetime import timedelta
from html import escape

import pytest
from django.urls import reverse
from django.utils import timezone

from approvals.execution import stop
from approvals.models import Proposal
from checks.monitors.models import ScanUsage
from core.errors import Conflict
from incidents.drafting.proposer import draft_fix
from incidents.models import Incident
from receipts import log
from receipts.proof import events
from spellbook.mcp.incidents import Findings, Paging
from tests.shop import sql
from tests.spellbook.polls import POLL, poll_address
from tests.world import email, manual


@pytest.fixture
def shop(shop, world):
    """Its diagnosis measures upstream, and `shop.orders` has one exact copy."""
    urls = {"url": "${WAREHOUSE_URL}", "write_url": "${WAREHOUSE_WRITE_URL}"}
    world.apply(connections=[{"name": "warehouse", "kind": "postgres", "monitors": "on"} | urls])
    world.drafts_fixes = True
    return shop


def alarm(world, check="id-unique"):
    world.run_check(check)
    return Incident.objects.latest("pk")


def tried(world, incident):
    return {e.event.drafter: e.event for e in world.events(incident, events.DraftTried)}


def orders(world):
    return [pk for (pk,) in world.warehouse.run("SELECT id FROM shop.orders ORDER BY 1")]


def test_copies_are_deleted_with_holds_jobs_and_a_guard(world, shop):
    world.apply(
        connections=[{"name": "validio", "kind": "validio", "webhook_secret": "${WAREHOUSE_URL}"}],
        alerts=[{"name": "orders", "connection": "validio", "asset": "shop.orders"}],
        assets=[{"name": "payouts", "acts_at": f"{timezone.now() + timedelta(hours=2):%H:%M} UTC"}],
    )
    incident = alarm(world)
    proposal = incident.proposals.get()
    assert [step.kind for step in proposal.current_steps()] == ["hold", "sql", "job"]
    notes = proposal.latest_revision().draft["evidence"]
    assert notes[0].startswith("To catch this again: id-unique on shop.orders.")
    assert any("a volume validator that counts duplicates of id" in note for note in notes)
    answer = world.browser("owner").get(
        f"/api/v1/incidents/{incident.pk}", headers={"Authorization": f"Bearer {world.token()}"}
    )
    assert answer.json()["proposal"] == proposal.pk
    assert orders(world) == [1, 2, 2]

    world.approve(proposal, "owner", "analyst", "finance")
    shop.work()
    world.report(proposal, "finance", proposal.current_steps()[0].key)
    shop.work()
    assert (world.status(proposal), orders(world), shop.ran) == ("verified", [1, 2], ["rebuild"])


def test_rows_that_differ_are_left_to_their_owner(world, shop):
    world.warehouse.run("INSERT INTO shop.orders VALUES (1, 'other@example.com', now())")
    incident = alarm(world)
    assert "with other values" in tried(world, incident)["delete_copies"].reason
    headers = {"Authorization": f"Bearer {world.token()}"}
    told = world.browser("owner").get(f"/api/v1/incidents/{incident.pk}", headers=headers).json()
    assert [each["outcome"] for each in told["drafts_tried"]] == ["rejected", "proposed"]
    assert "with other values" in Findings.of(incident, Paging()).drafts_tried[0].reason
    task, rebuild = incident.proposals.get().current_steps()
    assert "keep only the right row for each id" in task.content.work["instructions"]
    assert [gate.name for gate in rebuild.content.gates] == ["id-unique"]


def test_at_l1_a_person_proposes_the_draft_or_edits_it(world, shop):
    shop.set_level(1)
    incident, browser = alarm(world), world.browser("oncall")
    assert not incident.proposals.exists()
    page = browser.get(incident.get_absolute_url()).text
    assert "DELETE FROM shop.orders" in page
    form = browser.get(re.search(r'href="([^"]*\?draft=\d+)"', page)[1]).text
    assert "DELETE FROM shop.orders" in form
    draft = incident.drafted_fixes.get().pk
    post = {"action": "propose_draft", "draft": draft + 1}
    assert browser.post(incident.get_absolute_url(), post).status_code == 409
    assert browser.post(incident.get_absolute_url(), post | {"draft": draft}).status_code == 302
    [step] = incident.proposals.get().current_steps()
    assert (step.kind, [author.email for author in step.authors]) == ("manual", [email("oncall")])


def test_drafting_is_charged_to_the_budget_and_waits_while_it_is_spent(world, shop):
    world.drafts_fixes = False
    incident = alarm(world)
    ScanUsage.objects.update(seconds=86_400)
    assert not draft_fix(incident)
    assert "budget of" in tried(world, incident)["delete_copies"].reason
    assert not incident.proposals.exists()

    ScanUsage.objects.update(seconds=0)
    assert draft_fix(incident)
    assert "sql" in [step.kind for step in incident.proposals.get().current_steps()]
    assert ScanUsage.objects.get().seconds > 0


def test_a_playbook_that_fits_wins(world, shop):
    playbook = {"name": "mine", "assets": ["shop.orders"], "symptom": "duplicates"}
    world.apply(playbooks=[playbook | {"steps": [manual()]}])
    incident = alarm(world)
    assert (list(world.steps(incident.proposals.get())), tried(world, incident)) == (["fix"], {})


def test_rule_8_nothing_is_drafted_during_the_stop(world, shop):
    world.drafts_fixes = False
    incident = alarm(world)
    stop.pull(world.actor("oncall"), "Wait.")
    world.drafts_fixes = True
    world.work()
    assert not incident.proposals.exists()


@pytest.mark.thorough
def test_a_draft_gives_way_until_someone_has_answered_it(world, shop):
    incident = alarm(world)
    drafted = incident.proposals.get()
    world.propose(incident=incident)
    assert world.status(drafted) == "withdrawn"

    incident = alarm(world, "priced")
    world.approve(incident.proposals.get(), "owner")
    with pytest.raises(Conflict, match="already has proposal"):
        shop.propose(sql(), incident=incident)


def test_a_draft_is_withdrawn_when_the_checks_recover(world, shop):
    incident = alarm(world)
    world.warehouse.remove_duplicate()
    world.run_check("id-unique")
    incident.refresh_from_db()
    assert (incident.phase, incident.proposals.get().status) == ("recovered", "withdrawn")


def test_a_drafted_proposal_can_be_revised_in_the_browser(world, shop):
    proposal = alarm(world).proposals.get()
    page = world.browser("oncall").get(proposal.get_absolute_url()).text
    assert "Written by Spellbook’s drafter" in page
    form = world.browser("oncall").get(reverse("revise", args=[proposal.pk])).text
    assert "DELETE FROM shop.orders" in form


def test_after_a_denial_people_take_over(world, shop):
    incident = alarm(world)
    world.deny(incident.proposals.get(), "owner")
    Incident.objects.update(awaits_playbook=True)
    world.work()
    assert Proposal.objects.get().status == "returned"


@pytest.mark.thorough
def test_a_verified_receipt_is_repeated_with_its_dates_moved(clock, world, shop, wait):
    step = manual(asset="shop.prices", instructions="Reload the prices of 2027-03-01.")
    first = shop.propose(step, incident=alarm(world, "priced"))
    wait(seconds=1)
    world.approve(first, "owner")
    world.work()
    world.warehouse.run("UPDATE shop.prices SET cents = 1")
    world.report(first)
    wait(days=3)
    world.warehouse.run("UPDATE shop.prices SET cents = NULL WHERE id > 1")
    incident = alarm(world, "priced")
    assert tried(world, incident)["reuse_receipt"].title == f"Repeat the fix of {first.case}"
    again, _ = incident.proposals.get().current_steps()
    assert again.content.work["instructions"] == "Reload the prices of 2027-03-04."


def test_a_draft_does_not_repeat_the_diagnosis_beside_it(world, shop):
    incident = alarm(world)
    proposal = incident.proposals.get()
    cause = log.history(incident.log_subject).diagnosed_cause()
    assert cause.supporting[0] in proposal.latest_revision().draft["evidence"]
    for shown in (incident, proposal):
        page = world.browser("owner").get(shown.get_absolute_url()).text
        claim = page.partition('class="claim"')[2].partition("</div>")[0]
        assert "To catch this again" in claim
        assert escape(cause.title) not in claim
        assert escape(cause.supporting[0]) not in claim


def test_a_rehearsal_is_read_once_before_the_steps_and_the_next_step_is_named(world, shop):
    proposal = alarm(world).proposals.get()
    owner, url = world.browser("owner"), proposal.get_absolute_url()
    [delete] = [step for step in proposal.current_steps() if step.kind == "sql"]
    above_steps = owner.get(url).text.partition("<h2>The change")[0]
    assert above_steps.count(escape(delete.preview.summary)) == 1
    world.approve(proposal, *{who[0] for who in world.asked(proposal).values()})
    assert f"Next: “{escape(delete.title)}”." in owner.get(url).text


def test_the_incident_says_while_a_fix_is_being_looked_for(world, shop):
    world.drafts_fixes = False
    incident, browser = world.open("loader"), world.browser("oncall")
    for _ in ("before the diagnosis", "after it"):
        waiting = browser.get(incident.get_absolute_url())
        assert "looking for a fix" in waiting.text
        world.work()
    pulled = stop.pull(world.actor("oncall"), "A failover.")
    assert "No fix is proposed" in browser.get(incident.get_absolute_url()).text
    stop.lift(world.actor("admin"), pulled.pk)
    waiting, world.drafts_fixes = browser.get(incident.get_absolute_url()), True
    world.work()
    assert "No fix is proposed" in browser.get(poll_address(waiting), headers=POLL).text
