import inspect
import re
from html import unescape

import pytest
from django.db import connection, transaction

from approvals.cases.endings import close_unverified
from approvals.cases.records import comment
from approvals.models import Case
from receipts import timeline
from receipts.models import Receipt
from receipts.proof import events
from spellbook.pages.catalog import lineage_graph
from tests.world import email, manual

POLL = {"HX-Request": "true"}


def buttons(reply):
    return set(re.findall(r'name="action" value="(\w+)"', reply.text))


def digests(reply):
    return dict(re.findall(r'name="(digest-\d+)" value="(\w+)"', reply.text))


def poll_address(reply):
    return unescape(re.search(r'id="poll" hx-get="([^"]+)"', reply.text)[1])


def test_the_buttons_follow_the_state_and_the_reader(world):
    proposal = world.propose()
    owner, path = world.browser("owner"), world.requests(proposal)[0].get_absolute_url()
    decisive = {"approve", "deny", "done"}
    assert buttons(world.browser("admin").get(path)) & decisive == set()
    assert buttons(world.browser("auditor").get(path)) == set()
    page = owner.get(path)
    assert buttons(page) & decisive == {"approve", "deny"}
    owner.post(path, digests(page) | {"action": "approve"})
    world.work()
    assert buttons(owner.get(path)) & decisive == {"done"}


def test_a_stale_approval_is_refused_and_the_page_shows_what_changed(world):
    proposal = world.propose()
    owner, path = world.browser("owner"), world.requests(proposal)[0].get_absolute_url()
    page = owner.get(path)
    world.revise(proposal, manual(instructions="Drop the table."))
    reply = owner.post(path, digests(page) | {"action": "approve"})
    assert reply.status_code == 409
    assert "-instructions: Carry out fix." in reply.text
    assert "+instructions: Drop the table." in reply.text


def test_a_poll_is_empty_until_something_happens_and_never_swaps_the_plan(world):
    proposal = world.propose()
    owner = world.browser("owner")
    address = poll_address(owner.get(proposal.get_absolute_url()))
    assert owner.get(address, headers=POLL).status_code == 204
    comment(world.actor("bot"), proposal.case, "Any news?")
    assert "Any news?" in owner.get(address, headers=POLL).text
    world.revise(proposal, manual(instructions="Drop the table."))
    reply = owner.get(address, headers=POLL)
    assert "has been revised" in reply.text
    assert "Drop the table" not in reply.text
    assert "HX-Request" in reply["Vary"]
    owner.logout()
    assert owner.get(address, headers=POLL).status_code == 401


def test_polling_stops_once_the_receipt_is_sealed(world):
    assert "hx-get" not in world.browser("owner").get(world.fixed().get_absolute_url()).text


def test_the_review_page_warns_when_passing_would_prove_nothing(world):
    weak, strong = world.propose(checks=["has-rows"]), world.propose()
    owner = world.browser("owner")
    assert "Not run" in owner.get(strong.get_absolute_url()).text
    world.work()
    assert "cannot prove this fix" in owner.get(weak.get_absolute_url()).text
    assert "cannot prove this fix" not in owner.get(strong.get_absolute_url()).text


def test_rule_12_an_agents_claim_is_shown_apart_from_measurements(world):
    page = world.browser("owner").get(world.propose(evidence=["All is well."]).get_absolute_url())
    claim = re.search(r'<div class="claim">.*?</div>', page.text, re.DOTALL)[0]
    assert "Claimed by bot (agent), not measured" in claim
    assert "All is well." in claim


def test_users_text_stays_text_on_every_page(world):
    markup = '<script>alert("x")</script><img src=x>{{ 7|add:7 }}'
    world.apply(
        people=[{"email": email("owner"), "name": markup}],
        domains=[{"name": "default", "autonomy": "L2"}],
        assets=[
            {"name": markup, "kind": markup, "owner": email("owner"), "reads": ["shop.orders"]}
        ],
    )
    step = manual(asset=markup, title=markup, instructions=markup, undo=markup)
    proposal = world.started(
        step, incident=world.open(title=markup), cause=markup, evidence=[markup]
    )
    owner, incident = world.browser("owner"), proposal.case
    pages = [owner.get(path) for path in ("/", f"/proposals/{proposal.pk}/revise/", "/assets/")]
    world.report(proposal, note=markup)
    close_unverified(world.actor("owner"), incident, markup)
    world.work()
    for thing in (proposal, incident, incident.asset, Receipt.objects.get()):
        pages.append(owner.get(thing.get_absolute_url()))
    for page in [*pages, owner.get("/incidents/", {"q": markup}), owner.get("/receipts/")]:
        assert "&lt;script&gt;" in page.text
        assert "<script>" not in page.text
        assert "<img" not in page.text
        assert "script-src 'self';" in page["Content-Security-Policy"]


def test_the_inbox_puts_the_nearest_deadline_first_and_groups_a_persons_steps(world):
    world.propose(manual("slow"))
    world.apply(domains=[{"name": "shop", "answer_within": "5m"}])
    world.propose(manual("one"), manual("two"))
    titles = re.findall(r"<b>(Step .*?)</b>", world.browser("owner").get("/").text)
    assert titles == ["Step one (and 1 more step)", "Step slow"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"q": "LATE"}, ["Late"]),
        ({"q": "shop.ord"}, ["100% wrong"]),
        ({"q": "%"}, ["100% wrong"]),
        ({"status": "closed"}, ["Late"]),
        ({"domain": "default"}, []),
        ({"severity": "high", "page": "junk"}, ["Late", "100% wrong"]),
    ],
)
def test_incidents_can_be_searched_and_filtered(world, query, found):
    world.open(title="100% wrong")
    close_unverified(world.actor("owner"), world.open("revenue", "Late"), "Known.")
    page = world.browser("auditor").get("/incidents/", query)
    assert re.findall(r"<p><b>(.*?)</b>", page.text) == found


def test_a_mistake_in_a_form_keeps_what_was_typed(world):
    oncall = world.browser("oncall")
    reply = oncall.post("/incidents/new/", {"title": "Revenue is off", "asset": "revenu"})
    assert (reply.status_code, Case.objects.count()) == (422, 0)
    assert "Did you mean “revenue”" in reply.text
    assert "Revenue is off" in reply.text


def test_sending_the_revise_form_unchanged_makes_no_author_and_loses_no_approval(world):
    diff = "--- a/m\n+++ b/m\n@@ -1 +1 @@\n-a\r\n+b\r\n"
    step = {"key": "d", "kind": "diff", "title": "Merge", "asset": "shop.orders", "diff": diff}
    proposal = world.propose(step, manual("other", "payouts"))
    world.approve(proposal, "owner")
    form = {"action": "submit", "cause": "Clearer.", "checks": "id-unique", "step": ["d", "other"]}
    for written in (
        step | {"diff": diff.replace("\r", "").replace("\n", "\r\n")},
        manual("other", "payouts"),
    ):
        form |= {f"{written['key']}.{name}": value for name, value in written.items()}
    assert (
        world.browser("finance").post(f"/proposals/{proposal.pk}/revise/", form).status_code == 302
    )
    assert world.asked(proposal) == {"other": ["finance"]}


def test_a_large_blast_radius_is_drawn_in_part_with_no_boxes_overlapping(world):
    world.apply(assets=[{"name": f"m{n}", "reads": [f"m{n // 3}"]} for n in range(60)])
    picture = lineage_graph.draw(world.open("m0").asset)
    assert (len(picture.nodes), picture.count) == (41, 59)
    assert {node.y % lineage_graph.ROW for node in picture.nodes} == {lineage_graph.MARGIN}
    for one in picture.nodes:
        column = [other for other in picture.nodes if other.x == one.x and other is not one]
        assert all(abs(other.y - one.y) >= lineage_graph.HEIGHT for other in column)


def test_every_arrow_points_right_even_past_a_shortcut(world):
    world.apply(assets=[{"name": "payouts", "reads": ["revenue", "shop.orders"]}])
    nodes = lineage_graph.draw(world.open().asset).nodes
    assert {n.asset.name: n.column for n in nodes} == {"shop.orders": 0, "revenue": 1, "payouts": 2}


def test_the_receipt_page_keeps_the_names_as_they_were(world):
    world.fixed()
    world.apply(people=[{"email": email("owner"), "name": "Renamed"}])
    page = world.browser("auditor").get(Receipt.objects.get().get_absolute_url())
    for said in (
        "Owner approved 1 step",
        "Take fix back.",
        "1 duplicate",
        "All 2 values of id differ",
    ):
        assert said in page.text
    assert "Renamed" not in page.text


def test_a_receipt_altered_in_the_database_is_not_shown_as_true(world):
    world.fixed()
    world.expects_broken_receipts = True
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute("UPDATE receipts_receipt SET file = overlay(file PLACING 'AAAA' FROM 500)")
    page = world.browser("auditor").get(Receipt.objects.get().get_absolute_url())
    assert "was changed after signing" in page.text
    assert "Fixed and proven" not in page.text


def test_every_event_of_an_incident_has_a_sentence():
    described = set(re.findall(r"case events\.(\w+)", inspect.getsource(timeline)))
    elsewhere = ("setting.", "person.", "token.", "change.", "import.", "key.", "metric.")
    of_incidents = {
        kind.__name__ for name, kind in events.BY_NAME.items() if not name.startswith(elsewhere)
    }
    assert described == of_incidents


def test_why_you_is_said_once_for_all_of_your_assets(world):
    proposal = world.propose(manual(), manual("load", "loader"))
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "<dd>Owner owns shop.orders and loader.</dd>" in page
