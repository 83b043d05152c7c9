"""Outages, order, and falling back to email."""

import re
import threading
from datetime import timedelta

import pytest
from django.db import connection

from approvals.cases.endings import close_unverified
from core import leases
from demo.clients import wait_for
from demo.fakes.server import Reply
from integrations import delivery, log_follower
from integrations.models import Delivery, Service
from receipts.models import Entry
from receipts.proof import events
from tests.world import email, hold, manual, member, together


def body(message):
    return message.get_content()


def test_people_without_slack_get_one_email_whose_link_only_opens_the_page(world, slack, mail):
    world.apply(people=[{"email": email("owner"), "slack": None}])
    title = "Déjà vu <b>&\r\nBcc: someone@example.com"
    proposal = world.propose(manual(title=title), manual("second"), hold())
    world.work()
    (message,) = mail.received
    assert (message["To"], message["Bcc"], message.get_content_type()) == (
        email("owner"),
        None,
        "text/plain",
    )
    assert "Déjà vu <b>& Bcc: someone@example.com" in message["Subject"]
    for said in (
        "Undo: Take fix back.",
        "as claimed by bot",
        "revenue and payouts",
        "goes to Lead",
    ):
        assert said in body(message)
    (link,) = re.findall(r"http\S+", body(message))
    assert "Sent by email." in world.browser("owner").get(link).text
    assert not world.events(proposal.case, events.Decided)


@pytest.mark.thorough
def test_email_carries_reminders_tasks_failures_and_releases_too(wait, world, mail):
    proposal = world.propose(hold(asset="shop.orders"), manual(after=["pause"]))
    world.work()
    wait(minutes=15)
    world.approve(proposal, "owner")
    for key in ("pause", "fix"):
        world.work()
        world.report(proposal, key=key)
    world.work()
    close_unverified(world.actor("lead"), proposal.case, "Enough.")
    world.work()
    starts = [
        "Approve: 2",
        "Reminder",
        "Carry out: Step pause",
        "Carry out: Step fix",
        "The fix",
        "Release",
    ]
    assert len(mail.received) == len(starts)
    assert all(
        m["Subject"].startswith(start) for m, start in zip(mail.received, starts, strict=True)
    )
    assert "id has 1 duplicate" in body(mail.received[4])


OUTAGES = [
    Reply({}, 500),
    Reply("<html>Bad gateway</html>", 502),
    Reply("<html>Sign in</html>", 200),
]


@pytest.mark.parametrize("outage", [*OUTAGES, Reply({"ok": False, "error": "internal_error"})])
def test_after_a_slack_outage_everything_arrives_once_and_in_order(wait, world, slack, outage):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    slack.outage = outage
    proposal = world.propose(manual(), manual("other", "payouts"))
    world.work()
    world.approve(proposal, "finance")
    wait(seconds=5)
    assert (
        "Still trying to send it by Slack"
        in world.browser("lead").get(proposal.get_absolute_url()).text
    )
    slack.outage = None
    wait(seconds=10)
    said = [message["text"].split()[1] for message in slack.conversation("#shop")]
    assert said == ["Orders", "(agent)", "found", "approved"]
    # Finance decided meanwhile, so is not asked.
    assert (len(slack.to("owner")), len(slack.to("finance"))) == (1, 0)


@pytest.mark.parametrize("outage", [*OUTAGES, Reply({}, 503), Reply({}, 429)])
def test_after_a_pagerduty_outage_the_page_arrives(wait, world, pagerduty, outage):
    pagerduty.outage = outage
    world.open()
    world.work()
    assert len(pagerduty.calls) == 1
    pagerduty.outage = None
    wait(seconds=5)
    assert [incident["status"] for incident in pagerduty.incidents] == ["triggered"]


def test_nobody_is_paged_for_what_ended_during_the_outage(wait, world, pagerduty):
    pagerduty.outage = Reply({}, 503)
    world.fixed()
    pagerduty.outage = None
    wait(minutes=1)
    wait(minutes=6)
    assert pagerduty.incidents == []
    assert not Delivery.objects.filter(finished_at=None).exists()


def test_after_a_mail_outage_the_email_arrives(wait, world, mail):
    mail.refusal = "451 Try again later"
    world.propose()
    world.work()
    mail.refusal = None
    wait(seconds=5)
    assert len(mail.to("owner")) == 1


@pytest.mark.thorough
def test_a_service_that_cannot_be_reached_is_tried_less_and_less_and_then_given_up_on(
    wait, world, pagerduty
):
    pagerduty.close()
    world.open()
    for _ in range(16):
        wait(seconds=1)
    assert Delivery.objects.get().failures == 5  # After 1, 2, 4 and 8 seconds.
    wait(hours=24)
    assert (
        Delivery.objects.get().report()
        == "Could not be sent by PagerDuty. PagerDuty cannot be reached."
    )


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("slack", {"Retry-After": "40"}),
        ("pagerduty", {"ratelimit-reset": "40"}),
        ("pagerduty", {"Retry-After": "Mon, 01 Mar 2027 05:30:40 GMT"}),
    ],
)
def test_a_service_is_left_alone_for_as_long_as_it_asks(wait, world, request, name, headers):
    service = request.getfixturevalue(name)
    service.outage = Reply({"ok": False, "error": "ratelimited"}, 429, headers)
    world.propose(), world.propose()
    world.work()
    service.outage = None
    wait(seconds=39)
    assert len(service.calls) == 1
    wait(seconds=1)
    assert not Delivery.objects.filter(finished_at=None).exists()


def test_one_hanging_service_delays_neither_the_others_nor_a_deadline(
    clock, world, slack, pagerduty
):
    def serve():
        delivery.serve_one()
        connection.close()

    world.apply(domains=[{"name": "shop", "answer_within": "2s"}])
    slack.is_answering.clear()
    proposal = world.propose()
    world.sweep()
    stuck = threading.Thread(target=serve)
    stuck.start()
    wait_for(lambda: slack.calls, "Slack to be called")
    clock.shift(timedelta(seconds=2))
    world.work()
    assert (world.asked(proposal), len(pagerduty.incidents)) == ({"fix": ["lead"]}, 1)
    slack.is_answering.set()
    stuck.join()
    assert (len(slack.to("owner")), len(slack.to("lead"))) == (0, 1)


@pytest.mark.thorough
def test_an_outage_that_lasts_a_minute_is_covered_by_email(wait, world, slack, pagerduty, mail):
    slack.outage = Reply({}, 429, {"Retry-After": "900"})
    pagerduty.outage = Reply({}, 503)
    world.propose(manual(asset="revenue"))
    world.work()
    wait(seconds=59)
    assert mail.received == []
    for _ in range(2):
        wait(seconds=30)
    subjects = {
        role: [m["Subject"][:8] for m in mail.to(role)] for role in ("analyst", "engineer", "lead")
    }
    assert subjects == {"analyst": ["Approve:"], "engineer": ["Approve:"], "lead": ["Awaiting"]}


def test_a_permanent_failure_falls_back_to_email_shows_and_can_be_retried(world, slack, mail):
    conversation = slack.conversations.pop(member("owner"))
    proposal = world.propose()
    world.work()
    assert len(mail.to("owner")) == 1
    admin = world.browser("admin")
    for path in (proposal.get_absolute_url(), "/connections/"):
        assert (
            "Could not be sent by Slack. Slack refused it: channel_not_found"
            in admin.get(path).text
        )
    assert "1 message could not be delivered" in admin.get("/").text
    assert world.browser("owner").post("/connections/", {"action": "retry"}).status_code == 403
    slack.conversations[member("owner")] = conversation
    admin.post(
        "/connections/", {"action": "retry", "delivery": Delivery.objects.get(status="failed").pk}
    )
    world.work()
    assert (len(slack.to("owner")), len(mail.to("owner"))) == (1, 1)
    assert "Nothing has failed" in admin.get("/connections/").text


@pytest.mark.thorough
def test_a_refused_page_and_its_ending_go_by_email(world, pagerduty, mail, monkeypatch):
    monkeypatch.setenv("PD_routing_key", "cut-short")
    proposal = world.fixed()
    opening, ending = mail.to("lead")
    assert "Check routing_key" in body(opening)
    assert world.receipt(proposal.case).head.origin in body(ending)


def test_a_message_whose_worker_died_is_sent_by_the_next(wait, world, slack):
    world.propose()
    world.sweep()
    assert leases.take(Service.objects.all())
    Delivery.objects.filter(kind="ask").update(status="sending")
    wait(seconds=19)
    assert slack.to("owner") == []
    wait(seconds=2)
    assert len(slack.to("owner")) == 1


def test_two_sweeps_and_two_senders_send_each_message_once(world, slack):
    world.apply(domains=[{"name": "shop", "channel": "#shop"}])
    world.propose()
    together(world.sweep, world.sweep)
    together(log_follower.follow_log, log_follower.follow_log)
    together(delivery.serve_one, delivery.serve_one)
    assert (len(slack.to("owner")), len(slack.conversation("#shop"))) == (1, 3)


def test_each_connection_has_a_test(world, slack, pagerduty, mail):
    admin = world.browser("admin")
    for service in Service.objects.all():
        admin.post("/connections/", {"action": "test", "service": service.pk})
    world.work()
    slack.press("admin", "test")
    world.work()
    assert "knows you as Admin" in slack.told("admin")[0]
    assert (pagerduty.incidents, len(pagerduty.change_events)) == ([], 1)
    assert len(mail.to("admin")) == 1
    assert admin.get("/connections/").text.count(": Sent by") == 3


def test_rule_13_a_failed_test_names_the_remedy_and_no_secret(
    world, slack, pagerduty, mail, monkeypatch
):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-hunter2")
    monkeypatch.setenv("PD_api_key", "hunter2")
    monkeypatch.setenv("SMTP_PASSWORD", "hunter2")
    world.apply(
        connections=[mail.config | {"username": "spellbook", "password": "${SMTP_PASSWORD}"}]
    )
    admin = world.browser("admin")
    for service in Service.objects.all():
        admin.post("/connections/", {"action": "test", "service": service.pk})
    world.work()
    page = admin.get("/connections/").text
    for remedy in ("Check bot_token", "refused the api_key", "lacks the security or sign-in"):
        assert remedy in page
    stored = str(list(Delivery.objects.values())) + str(
        [entry.read() for entry in Entry.objects.all()]
    )
    assert "ter2" not in page + stored
