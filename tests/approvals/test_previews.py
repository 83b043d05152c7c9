"""A preview is a row that a worker completes, and a request waits for it only so long."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.execution import stop
from approvals.models import PreviewRun, Proposal
from approvals.proposals import previews
from core.leases import LEASE
from receipts.models import Entry
from receipts.proof import events
from steps.sql.kind import SqlStep
from tests.shop import sql
from tests.world import draft


@pytest.fixture
def send(world, shop, client):
    incident, token = world.open("shop.prices"), world.token()

    def send(step=None, token=token):
        return client.post(
            f"/api/v1/incidents/{incident.pk}/proposals",
            draft(step or sql(), checks=[]),
            "application/json",
            headers={"Authorization": f"Bearer {token}", "Idempotency-Key": "once"},
        )

    return send


@pytest.fixture
def busy_workers(send, settings, monkeypatch):
    """Workers exist, and none gets to the preview while the request waits."""
    settings.WAKE_WORKERS, settings.PREVIEW_WAIT = True, 0.2
    monkeypatch.setattr(previews, "WORKER_GRACE", 600)
    monkeypatch.setattr("core.wake._ask_sender", lambda: None)


def times_previewed():
    return Entry.objects.filter(event=events.Rehearsed.event_name).count()


def test_with_no_worker_a_quick_preview_is_in_the_reply(send):
    reply = send()
    assert (reply.status_code, PreviewRun.objects.count()) == (201, 0)
    assert reply.json()["steps"][0]["rehearsal"].startswith("It is valid for shop.prices.")


def test_a_late_preview_is_collected_by_the_same_request_and_key(world, send, busy_workers):
    stop.pull(world.actor("oncall"), "A preview changes nothing, so it goes on.")
    for reply in (send(), send()):
        assert (reply.status_code, reply["Retry-After"]) == (503, "5")
    assert (PreviewRun.objects.count(), times_previewed()) == (1, 0)
    world.work()
    assert not Proposal.objects.exists()
    first, repeat = send(), send()
    assert (first.status_code, repeat.json()) == (201, first.json())
    assert (PreviewRun.objects.count(), times_previewed(), Proposal.objects.count()) == (0, 1, 1)


def test_a_workers_refusal_keeps_its_field(world, send, busy_workers):
    wrong = sql(statement="UPDATE shop.prices SET nonsense = 1")
    send(wrong)
    world.work()
    reply = send(wrong)
    assert reply.status_code == 422
    assert reply.json()["detail"].startswith("steps[0].statement: Its dry run failed.")


def test_rule_13_nobody_collects_anothers_preview(world, send, busy_workers):
    send(token=world.token("owners-bot"))
    world.work()
    assert send().status_code == 503


def test_a_dead_workers_preview_is_made_again(clock, world, send, busy_workers):
    send()
    PreviewRun.objects.update(lease_until=timezone.now() + LEASE)
    world.work()
    assert times_previewed() == 0
    clock.shift(LEASE)
    world.work()
    assert (send().status_code, times_previewed()) == (201, 1)


def test_an_old_result_is_not_used(clock, world, send, busy_workers):
    send()
    world.work()
    clock.shift(previews.KEPT_FOR + timedelta(seconds=1))
    assert send().status_code == 503


def test_with_no_worker_a_slow_preview_outlasts_its_request(send, settings, monkeypatch):
    preview, let_go = SqlStep.preview, threading.Event()
    monkeypatch.setattr(SqlStep, "preview", lambda *given: let_go.wait(60) and preview(*given))
    settings.PREVIEW_WAIT = 1
    assert send().status_code == 503
    let_go.set()
    settings.PREVIEW_WAIT = 60
    assert (send().status_code, times_previewed()) == (201, 1)
