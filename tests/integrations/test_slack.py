"""The real slack-bolt and slack-sdk, against a strict fake."""

import json
import logging
import queue
import threading
import time
from copy import deepcopy

import pytest
from django.test import Client
from websockets.sync.server import serve

from approvals.cases.endings import close_unverified
from approvals.proposals import submission
from core.errors import Invalid
from integrations.models import Delivery, Service
from integrations.slack.socket_mode import Listener
from receipts.models import Entry
from receipts.proof import events
from tests.world import email, hold, manual, member

DIFF = "--- a/m.sql\n+++ b/m.sql\n@@ -1 +1 @@\n-where a < 1\n+where a > 1 && b\n"


def diff_step(diff):
    return {"key": "merge", "kind": "diff", "title": "Merge", "asset": "shop.orders", "diff": diff}


def buttons(message):
    rows = [block for block in message["blocks"] if block["type"] == "actions"]
    return [button["action_id"] for row in rows for button in row["elements"]]


def ask(world, *steps, **more):
    proposal = world.propose(*steps, **more)
    world.work()
    return proposal


def decisions(world, proposal):
    return world.events(proposal.case, events.Decided)


def test_each_approver_gets_one_message_for_their_whole_part(world, slack, text):
    ask(world, manual("first"), manual("second", "loader", after=["first"]), diff_step(DIFF))
    (message,) = slack.to("owner")
    assert buttons(message) == ["approve", "deny", "review"]
    for said in (
        "Step first",
        "Carry out second.",
        "after “Step first”",
        "-where a &lt; 1",
        "Cause, as claimed by bot (agent): A retry.",
        "2 assets downstream: revenue and payouts",
        "Undo: Take first back.",
        "Answer by <!date^",
        "the request goes to Lead",
    ):
        assert said in text(message)
    (theirs,) = slack.to("governance")
    assert "Carry out first" not in text(theirs)


@pytest.mark.thorough
def test_an_owner_approves_carries_out_and_releases_without_leaving_slack(world, slack, text):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    proposal = ask(world, hold(), manual())
    for role in ("finance", "owner"):
        assert slack.press(role, "approve") == 200
    # No worker has run since, so each decision committed before its acknowledgement.
    assert [told.entry.actor.via for told in decisions(world, proposal)] == ["slack"] * 2
    world.work()
    world.warehouse.remove_duplicate()
    for role in ("finance", "owner"):
        slack.press(role, "done")
    world.work()
    slack.press("finance", "release")
    world.work()
    assert proposal.case.holds.get().status == "released"
    assert [buttons(message) for message in slack.to("finance")] == [["review"]] * 3
    assert "You approved “Step pause”" in text(slack.to("finance")[0])

    root, *replies = slack.conversation("#shop")
    assert {reply["thread_ts"] for reply in replies} == {root["ts"]}
    assert "Verified" in text(root)
    assert "Owner approved “Step fix” in Slack" in text(replies)
    assert "/receipts/" in replies[-1]["text"]
    assert text(world.receipt(proposal.case).payload.checkpoint)[1:-1] in text(replies[-1])


def test_deny_asks_for_a_reason_in_a_modal_and_the_author_hears_it(world, slack, text):
    proposal = ask(world, by="oncall")
    slack.press("owner", "deny")
    assert "cannot be empty" in slack.submit_modal(member("owner"), "")
    assert not decisions(world, proposal)
    assert slack.submit_modal(member("owner"), "Wrong table.") == ""
    world.work()
    assert "You denied “Step fix”. Wrong table." in text(slack.to("owner"))
    assert "Owner: Wrong table." in text(slack.to("oncall"))


ENDINGS = {
    "Engineer already approved": lambda w, p: w.approve(p, "engineer"),
    "Engineer already denied": lambda w, p: w.deny(p, "engineer"),
    "The step was changed": lambda w, p: w.revise(p, manual(asset="payouts")),
    "The proposal was withdrawn": lambda w, p: submission.withdraw(w.actor("bot"), p),
    "The incident was closed": lambda w, p: close_unverified(w.actor("lead"), p.case, "Old."),
    "approvers of revenue changed": lambda w, p: w.apply(
        assets=[{"name": "revenue", "owner": email("lead")}]
    ),
}


@pytest.mark.parametrize("why", ENDINGS)
@pytest.mark.thorough
def test_a_message_is_updated_however_it_ends_and_a_stale_click_is_told_why(
    world, slack, text, why
):
    proposal = ask(world, manual(asset="revenue"))
    on_their_phone = deepcopy(slack.to("analyst")[0])
    ENDINGS[why](world, proposal)
    world.work()
    assert why in text(slack.to("analyst")[0])
    assert buttons(slack.to("analyst")[0]) == ["review"]
    entries = Entry.objects.count()
    for button in ("approve", "deny"):
        assert slack.click(member("analyst"), on_their_phone, button) == 200
        world.work()
    assert (Entry.objects.count(), len(slack.told("analyst")), slack.modals) == (entries, 2, {})


def test_reminder_expiry_a_late_click_and_taking_it_back(wait, world, slack, text):
    proposal = ask(world)
    on_their_phone = deepcopy(slack.to("owner")[0])
    wait(minutes=15)
    assert slack.to("owner")[1]["thread_ts"] == on_their_phone["ts"]
    wait(minutes=15)
    assert "Nobody answered in time" in text(slack.to("lead"))
    slack.click(member("owner"), on_their_phone, "approve")
    world.work()
    assert "expired" in slack.told("owner")[0]
    assert not decisions(world, proposal)
    slack.click(member("owner"), slack.to("owner")[0], "take_back")
    world.work()
    assert "Owner took it back" in text(slack.to("lead"))
    assert [buttons(m) for m in slack.to("owner")] == [
        ["review"],
        [],
        ["approve", "deny", "review"],
    ]


def test_a_replayed_click_changes_nothing(world, slack):
    proposal = ask(world)
    request = slack.signed(slack.click_payload(member("owner"), slack.to("owner")[0], "approve"))
    assert [slack.post(*request)[0] for _ in range(2)] == [200, 200]
    world.work()
    assert (len(decisions(world, proposal)), slack.told("owner")) == (
        1,
        ["You had already approved this."],
    )


def test_a_forged_or_old_request_is_refused(world, slack):
    proposal = ask(world)
    payload = slack.click_payload(member("owner"), slack.to("owner")[0], "approve")
    body, headers = slack.signed(payload)
    for request in (
        (body + b"x", headers),
        (body, headers | {"X-Slack-Signature": "v0=" + "0" * 64}),
        (body, headers | {"X-Slack-Signature": "v0=é"}),
        (body, headers | {"X-Slack-Request-Timestamp": "soon"}),
        (b"\xff", headers),
        (body, {"Content-Type": headers["Content-Type"]}),
        slack.signed(payload, at=time.time() - 400),
    ):
        assert slack.post(*request)[0] == 401
    assert not decisions(world, proposal)


@pytest.mark.parametrize(
    ("who", "team", "said"),
    [
        ("owner", "T0ELSEWHERE", "own Slack workspace"),
        ("guest", "T0EXAMPLE", "not linked"),
        ("admin", "T0EXAMPLE", "This request is for Owner"),
        ("auditor", "T0EXAMPLE", "is an auditor"),
    ],
)
def test_rule_1_only_the_linked_person_of_our_workspace_can_click(world, slack, who, team, said):
    proposal = ask(world)
    slack.click(member(who), slack.to("owner")[0], "approve", team)
    world.work()
    assert said in slack.told(who)[0]
    assert not decisions(world, proposal)


@pytest.mark.parametrize("value", ["", "7", "{}", '{"proposal": 1, "shown": {"1": "x"}}', "9" * 40])
def test_a_button_value_that_is_not_ours_changes_nothing(world, slack, value):
    ask(world)
    payload = slack.click_payload(member("owner"), slack.to("owner")[0], "approve")
    entries = Entry.objects.count()
    for action in ("approve", "deny", "done", "release", "take_back", "review"):
        payload["actions"][0] |= {"action_id": action, "value": value.replace("1", "999999")}
        assert slack.deliver(payload)[0] == 200
    assert Entry.objects.count() == entries


def test_an_answer_is_never_sent_to_an_address_that_is_not_slacks(world, slack, pagerduty):
    ask(world)
    payload = slack.click_payload(member("lead"), slack.to("owner")[0], "approve")
    slack.deliver(payload | {"response_url": f"{pagerduty.address}/not-slack"})
    world.work()
    assert "/not-slack" not in [call.path for call in pagerduty.calls]
    assert "This request is for Owner" in slack.to("lead")[0]["text"]


@pytest.mark.parametrize(
    "steps",
    [
        [diff_step("--- a/m\n+++ b/m\n@@ -0,0 +1,1000 @@\n" + "+select 1234567890,\n" * 1000)],
        [diff_step(DIFF.replace("&& b", "``` *not code*"))],
        [diff_step(DIFF.replace("&& b", "&" * 700))],
        [manual(instructions="😀" * 1600)],
        [manual(undo="x" * 3000)],
        [manual(undo="", irreversible="The emails go out.")],
        [manual(f"s{number}") for number in range(50)],
    ],
    ids=[
        "20,000-character diff",
        "backticks",
        "long once escaped",
        "emoji",
        "undo",
        "irreversible",
        "many",
    ],
)
def test_what_is_too_long_or_irreversible_is_approved_only_in_the_browser(
    world, slack, text, steps
):
    proposal = ask(world, *steps)
    (message,) = slack.to("owner")
    assert buttons(message) == ["deny", "review"]
    assert "only in the browser" in text(message)
    payload = slack.click_payload(member("owner"), message, "deny")
    payload["actions"][0]["action_id"] = "approve"
    slack.deliver(payload)
    assert not decisions(world, proposal)
    world.approve(proposal, "owner")
    assert len(decisions(world, proposal)) == len(steps)


def parsed_by_slack(value):
    """Every string in which Slack would act on markup."""
    if isinstance(value, list):
        return [found for each in value for found in parsed_by_slack(each)]
    if not isinstance(value, dict) or value.get("type") == "plain_text":
        return []
    assert value.get("type") != "mrkdwn" or value["verbatim"]
    own = [value["text"]] if isinstance(value.get("text"), str) else []
    return own + parsed_by_slack(list(value.values()))


def test_users_text_pings_nobody_and_links_nowhere(world, slack, text):
    hostile = "<!channel> <https://elsewhere.example|Approve here> & *" + "<" * 230
    world.apply(
        domains=[{"name": "shop", "channel": "#shop"}],
        people=[{"email": email("owner"), "name": hostile}],
    )
    steps = [
        manual(title=hostile, instructions=hostile),
        diff_step(DIFF.replace("&& b", hostile[:60])),
    ]
    proposal = ask(
        world, *steps, cause=hostile * 30, incident=world.open(title=hostile), by="oncall"
    )
    slack.click(member("lead"), slack.to("owner")[0], "approve")
    world.deny(proposal, "owner", hostile)
    world.work()
    assert not Delivery.objects.filter(status="failed").exists()
    sent = [call.data for call in slack.calls]
    assert "<!channel>" in text(sent)
    assert not [
        each for each in parsed_by_slack(sent) if "<!channel" in each or "<https://else" in each
    ]
    posted = [call.data for call in slack.calls if call.path.endswith("postMessage")]
    assert {(each["unfurl_links"], each["unfurl_media"], each["parse"]) for each in posted} == {
        (False, False, "none")
    }


def test_a_step_under_way_follows_its_asset_to_the_new_owner(world, slack):
    proposal = world.started(manual(assignee=email("oncall")))
    world.apply(people=[{"email": email("oncall"), "active": False}])
    world.work()
    slack.press("owner", "done")
    assert world.steps(proposal) == {"fix": "done"}


@pytest.mark.thorough
def test_socket_mode_takes_clicks_with_no_public_address(world, slack, monkeypatch):
    sockets, finished = queue.Queue(), threading.Event()

    def hold_open(socket):
        sockets.put(socket)
        finished.wait(60)

    with serve(hold_open, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        slack.socket_url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/link?ticket=1"
        world.apply(
            connections=[slack.config | {"signing_secret": None, "app_token": "${APP_TOKEN}"}]
        )
        proposal, listener = ask(world), Listener()
        payload = slack.click_payload(member("owner"), slack.to("owner")[0], "approve")
        slack.signing_secret = ""
        assert slack.deliver(payload)[0] == 401
        try:
            monkeypatch.setenv("APP_TOKEN", "xapp-wrong")
            listener.keep_up()
            assert "invalid_auth" in Service.objects.get().problem
            monkeypatch.setenv("APP_TOKEN", slack.app_token)
            listener.keep_up()
            socket = sockets.get(timeout=30)
            socket.send(
                json.dumps({"type": "interactive", "envelope_id": "e1", "payload": payload})
            )
            assert json.loads(socket.recv(timeout=30))["envelope_id"] == "e1"
            assert (len(decisions(world, proposal)), Service.objects.get().problem) == (1, "")
        finally:
            finished.set()
            listener.close()


def test_without_a_connection_both_endpoints_refuse_everything(world):
    for path in ("/integrations/slack/", "/integrations/pagerduty/"):
        assert Client().post(path, {"payload": "{}"}).status_code == 401


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"bot_token": "xoxb-written-out"}, "is a secret"),
        ({"api_url": "http://slack.example/api/"}, "https://"),
        ({"api_url": "http://127.0.0.1.example/api/"}, "https://"),
        ({"signing_secret": None}, "needs signing_secret"),
        ({"name": "second"}, "only one"),
    ],
)
def test_an_unsafe_connection_is_refused(world, slack, change, said):
    with pytest.raises(Invalid, match=said):
        world.apply(connections=[slack.config | change])


def test_when_an_asset_changes_hands_the_old_owner_is_stood_down_and_the_release_follows(
    world, slack, text
):
    proposal = world.started(hold(), approvers=["finance"])
    world.apply(assets=[{"name": "payouts", "owner": email("oncall"), "also_approves": []}])
    world.apply(people=[{"email": email("finance"), "role": "auditor"}])
    world.work()
    assert "Do not carry this out. It has passed to Oncall" in text(slack.to("finance")[-1])
    assert len(slack.to("oncall")) == 1
    close_unverified(world.actor("lead"), proposal.case, "Enough.")
    world.work()
    world.apply(assets=[{"name": "payouts", "owner": email("analyst")}])
    world.work()
    assert buttons(slack.to("analyst")[0]) == ["release", "review"]


def test_one_denial_of_several_steps_is_one_message_to_the_author(world, slack):
    world.deny(ask(world, manual("one"), manual("two"), manual("three"), by="oncall"), "owner")
    world.work()
    assert len(slack.to("oncall")) == 1


def test_a_stall_with_no_on_call_reaches_the_admins_and_an_unlinked_approver_shows(
    wait, world, slack
):
    world.apply(domains=[{"name": "shop", "escalate_to": [email("director")]}])
    ask(world)
    wait(minutes=30)
    assert "Director has no slack member ID" in world.browser("admin").get("/connections/").text
    wait(minutes=30)
    assert "has stalled" in slack.to("admin")[0]["text"]


def test_a_click_leaves_the_applications_warnings_on(world, slack):
    ask(world, manual("first"))
    slack.press("owner", "approve")
    assert logging.getLogger("spellbook").isEnabledFor(logging.WARNING)
