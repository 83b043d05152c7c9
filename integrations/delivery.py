"""Sends each service's due messages, outside any transaction.

Delivery is at least once: a worker that dies between sending and recording sends again.
"""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db import OperationalError, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone

from connectors.errors import ConnectorError, RateLimited, Unreachable
from core import leases
from core.secrets import MissingSecret
from integrations import outbox
from integrations.alerts import kibana_calls
from integrations.email import delivery as email
from integrations.errors import NotYet, TryLater, Undeliverable
from integrations.github import delivery as github
from integrations.models import Delivery, Rota, Service
from integrations.pagerduty import delivery as pagerduty
from integrations.pagerduty import on_call
from integrations.slack import delivery as slack
from integrations.webhook import delivery as webhook

logger = logging.getLogger(__name__)
Status = Delivery.Status

# Each returns whether there was anything to send.
_SENDERS: dict[str, Callable[[Delivery], bool]] = {
    "slack": slack.send,
    "pagerduty": pagerduty.send,
    "email": email.send,
    "kibana": kibana_calls.send,
    "github": github.send,
    "webhook": webhook.send,
}
MAX_BACKOFF = timedelta(seconds=60)
# The owner's deadline is running, so email is sent long before the service is given up on.
EMAIL_FALLBACK_AFTER = timedelta(seconds=60)
GIVE_UP_AFTER = timedelta(hours=24)


def _due(now: datetime) -> QuerySet[Delivery]:
    waiting = Delivery.objects.filter(finished_at=None)
    ahead = waiting.filter(
        service=OuterRef("service"), lane=OuterRef("lane"), pk__lt=OuterRef("pk")
    )
    return waiting.filter(~Exists(ahead), due_at__lte=now).order_by("due_at", "pk")


def _with_work(now: datetime) -> QuerySet[Service]:
    rotas = Rota.objects.filter(service=OuterRef("pk"), due_at__lte=now)
    return leases.free(Service.objects.all()).filter(
        Q(paused_until=None) | Q(paused_until__lte=now),
        Exists(_due(now).filter(service=OuterRef("pk"))) | Exists(rotas),
    )


def services_with_work() -> list[int]:
    return list(_with_work(timezone.now()).values_list("pk", flat=True))


def oldest_unsent_at() -> datetime | None:
    """When the oldest message that is waiting only for a worker became due."""
    unserved = _due(timezone.now()).filter(service__in=services_with_work())
    due_at = unserved.annotate(since=Greatest("due_at", "service__paused_until")).order_by("since")
    return due_at.values_list("since", flat=True).first()


def serve_one() -> None:
    service = leases.take_first(_with_work(timezone.now()))
    if service is None:
        return
    leased = Service.objects.filter(pk=service.pk)
    try:
        with leases.renewing(leased):
            while True:
                if service.kind == "pagerduty":
                    on_call.refresh_due_rotas(service)
                due = _due(timezone.now()).filter(service=service.pk)
                delivery = due.select_related("service__connection", "person").first()
                if delivery is None or not _attempt(delivery):
                    break
    finally:
        leased.update(lease_until=None)


def _attempt(delivery: Delivery) -> bool:
    """Try to send it. Return False if the service asked for a pause."""
    delivery.was_tried = delivery.status == Status.SENDING or bool(delivery.error)
    delivery.status = Status.SENDING
    delivery.save(update_fields=["status"])
    try:
        was_sent = _SENDERS[delivery.service.kind](delivery)
    except NotYet as not_yet:
        delivery.status, delivery.due_at = Status.QUEUED, timezone.now() + not_yet.wait
        delivery.save(update_fields=["status", "due_at"])
    except TryLater as error:
        _postpone(delivery, error)
        return not error.pauses_service
    except RateLimited as error:
        _postpone(delivery, TryLater(str(error), error.pause))
        return False
    except Unreachable as error:
        _postpone(delivery, TryLater(str(error)))
    except (Undeliverable, MissingSecret, ConnectorError) as error:
        _finish(delivery, Status.FAILED, str(error))
    except OperationalError:
        raise  # Our own database. The row stays due.
    except Exception as error:
        # Its text could quote a secret, so only its type and place are kept (rule 13).
        logger.error("Delivery %s raised %s", delivery.pk, type(error).__name__, stack_info=True)
        _finish(delivery, Status.FAILED, f"Sending it raised {type(error).__name__}.")
    else:
        _finish(delivery, Status.SENT if was_sent else Status.SKIPPED)
    return True


@transaction.atomic
def _postpone(delivery: Delivery, error: TryLater) -> None:
    now = timezone.now()
    if error.pause and error.pauses_service:
        Service.objects.filter(pk=delivery.service_id).update(paused_until=now + error.pause)
    # Whoever pressed "send a test" is waiting to hear how it went.
    if now - delivery.created_at > GIVE_UP_AFTER or delivery.kind == Delivery.Kind.TEST:
        _finish(delivery, Status.FAILED, str(error))
        return
    backoff = min(timedelta(seconds=2 ** min(delivery.failures, 10)), MAX_BACKOFF)
    delivery.status, delivery.error = Status.QUEUED, str(error)
    delivery.failures += 1
    delivery.due_at = now + (error.pause or backoff)
    delivery.save(update_fields=["status", "error", "failures", "due_at"])


@transaction.atomic
def _finish(delivery: Delivery, status: str, error: str = "") -> None:
    delivery.status, delivery.error, delivery.finished_at = status, error, timezone.now()
    delivery.save(update_fields=["status", "error", "finished_at", "about"])
    if status == Status.FAILED:
        outbox.fall_back_to_email(delivery)


@transaction.atomic
def email_overdue_deliveries() -> None:
    """Covers every message stuck behind an outage, and not only the one being retried."""
    cutoff = timezone.now() - EMAIL_FALLBACK_AFTER
    waiting = Delivery.objects.filter(finished_at=None, is_overdue=False, created_at__lte=cutoff)
    for delivery in waiting.select_for_update(skip_locked=True, no_key=True).order_by("pk"):
        outbox.fall_back_to_email(delivery)
        delivery.is_overdue = True
        delivery.save(update_fields=["is_overdue"])
