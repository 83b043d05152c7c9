"""Health checks of the workers, the scheduler, the sequencer and message delivery."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.db.models import Min
from django.http import HttpRequest, JsonResponse
from django.utils import timezone

from core.errors import Invalid, unknown
from integrations.delivery import oldest_unsent_at
from integrations.log_follower import oldest_unfollowed_at
from receipts.models import Unplaced, Unsealed
from spellbook.models import Heartbeat

MAX_LAG = timedelta(seconds=60)


class Component(NamedTuple):
    is_well: Callable[[], bool]
    otherwise: str


def _behind(*waiting_since: datetime | None) -> timedelta:
    now = timezone.now()
    return now - min([now, *filter(None, waiting_since)])


def sequencer_lag() -> timedelta:
    """How long the oldest entry has waited for its place in the tree, or ending for its receipt."""
    return _behind(
        Unplaced.objects.aggregate(at=Min("entry__at"))["at"],
        Unsealed.objects.aggregate(at=Min("ending__at"))["at"],
    )


def delivery_lag() -> timedelta:
    """How long a message has waited for a worker. Retrying a service that is down is not lag."""
    return _behind(oldest_unfollowed_at(), oldest_unsent_at())


COMPONENTS = {
    "workers": Component(
        lambda: Heartbeat.is_beating("advance", "follow_up", "sweep"),
        "The workers are stalled or not running, so nothing is checked, sent or escalated.",
    ),
    "scheduler": Component(
        lambda: Heartbeat.is_beating("scheduler"),
        "The scheduler is stalled or not running, so deadlines and due checks go unnoticed.",
    ),
    "slow_worker": Component(
        lambda: Heartbeat.is_beating("slow"),
        "The slow queue's worker is stalled, full or not running, so checks and steps are waiting.",
    ),
    "sequencer": Component(
        lambda: sequencer_lag() <= MAX_LAG,
        "The sequencer is stalled, so receipts and messages are waiting.",
    ),
    "deliveries": Component(
        lambda: delivery_lag() <= MAX_LAG,
        "The delivery queue is stalled, so people are not being told.",
    ),
}


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    """`?only=database` suits a load balancer: pages work while the workers are away."""
    known = ["database", *COMPONENTS]
    asked = request.GET.getlist("only") or known
    if strangers := [name for name in asked if name not in known]:
        raise Invalid(unknown("part", strangers[0], known))
    try:
        Heartbeat.objects.exists()
        report = {"database": "ok"} | {
            name: "ok" if component.is_well() else "stalled"
            for name, component in COMPONENTS.items()
            if name in asked
        }
    except DatabaseError:
        report = {"database": "down"}
    response = JsonResponse(report, status=200 if set(report.values()) == {"ok"} else 503)
    # Django's own switch for this. Whoever polls already knows, and would flood the log.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
