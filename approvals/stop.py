"""Rule 8: while the stop is on, no step starts.

It changes under the settings' exclusive lock, and every start holds that lock shared. So a start
either commits before the stop does, or sees it.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import settings_log
from accounts.actors import COMMAND, Actor
from accounts.models import Scope
from approvals.models import Stop
from core.locks import lock
from core.prepared import first, prepared
from core.text import clean_text
from receipts import log
from receipts.proof import events
from receipts.timeline import actor_name


def current() -> Stop | None:
    return first(_pulled())


@prepared
def _pulled() -> QuerySet[Stop]:
    return Stop.objects.filter(lifted_at=None)


@transaction.atomic
def pull(actor: Actor, reason: str) -> Stop:
    """Anyone may, an auditor too. Pulling it again adds a reason to the record."""
    is_an_auditor = actor.person and actor.person.is_active and not actor.agent
    if actor != COMMAND and not is_an_auditor:
        actor.require_contributor("pull the stop", Scope.PROPOSE, Scope.INGEST)
    reason = clean_text(reason, "The reason for stopping")
    lock(settings_log.SUBJECT)
    stop, name = current(), actor_name(actor.frozen())
    if stop and (stop.reason, stop.pulled_by) == (reason, name):
        return stop
    entry = log.append(settings_log.SUBJECT, actor.frozen(), events.StopPulled(reason=reason))
    return stop or Stop.objects.create(reason=reason, pulled_by=name, pulled_at=entry.at)


@transaction.atomic
def lift(actor: Actor, stop_id: int, note: str = "") -> bool:
    """Lift the stop that the admin was looking at. Return False if it had been lifted already."""
    actor.require_person("lift the stop")
    actor.require_admin("lift the stop")
    note = clean_text(note, "The note", required=False)
    lock(settings_log.SUBJECT)
    if not Stop.objects.filter(pk=stop_id, lifted_at=None).update(lifted_at=timezone.now()):
        return False
    log.append(settings_log.SUBJECT, actor.frozen(), events.StopLifted(note=note))
    return True
