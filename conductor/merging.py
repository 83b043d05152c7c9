from django.db import transaction

from accounts.actors import Actor
from approvals import holds, upkeep
from approvals.models import Hold
from core.errors import Conflict, Invalid
from core.locks import lock
from incidents.merging import SIGNALS_LOCK, absorb
from incidents.models import Incident
from incidents.selectors import lock_incidents, lock_open_incident


@transaction.atomic
def merge(actor: Actor, source: Incident, target: Incident) -> None:
    """End `source`, and carry its signals and holds over to `target`."""
    actor.require_person("merge incidents")
    if source == target:
        raise Invalid("Choose another incident to merge this one into.")
    lock(SIGNALS_LOCK)
    lock_incidents([source.pk, target.pk])
    source, target = lock_open_incident(source.pk), lock_open_incident(target.pk)
    for either in (source, target):
        if not either.is_alarm:
            raise Invalid(f"{either} is not an incident, so it cannot be merged.")
    if upkeep.active_proposal(source):
        raise Conflict(f"{source} has a proposal. Withdraw it, or merge the other way round.")
    for hold in source.holds.filter(status=Hold.Status.HELD):
        holds.move(actor, hold, target)
    absorb(actor, source, target)
