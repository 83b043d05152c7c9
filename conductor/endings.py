"""Every way that an incident ends. Each gets a receipt."""

from datetime import datetime

from django.db import transaction

from accounts.actors import Actor
from approvals import holds, upkeep
from approvals.models import Proposal, Step
from approvals.proposals import cancel_unfinished
from core.errors import Conflict, Invalid
from core.locks import lock
from core.text import clean_text
from incidents.actions import record_ending
from incidents.checks.drift import accept_schemas
from incidents.checks.muting import mute
from incidents.checks.selectors import checks
from incidents.merging import SIGNALS_LOCK
from incidents.models import Incident, ProofCheck
from incidents.selectors import incident_by_id, lock_incidents, lock_open_incident
from receipts.proof.records import Outcome

MOST_CLOSED_AT_ONCE = 100
_PROPOSAL_ENDS = {"verified": Proposal.Status.VERIFIED} | dict.fromkeys(
    ["completed", "undone", "reviewed"], Proposal.Status.DONE
)


@transaction.atomic
def close_unverified(actor: Actor, incident: Incident, reason: str) -> None:
    actor.require_person("close an incident")
    reason = clean_text(reason, "The reason for closing without proof")
    incident = lock_open_incident(incident.pk)
    if incident.kind == Incident.Kind.EMERGENCY:
        raise Conflict("The record of an emergency cannot be closed. It ends with its review.")
    accept_schemas(actor, incident)
    end_incident(actor, incident, "unverified", reason)


@transaction.atomic
def close_many(actor: Actor, ids: list[int], reason: str, mute_until: datetime | None) -> None:
    """All or none. Muting their checks keeps them from opening new incidents at once."""
    actor.require_person("close an incident")
    if not 0 < len(ids) <= MOST_CLOSED_AT_ONCE:
        raise Invalid(f"Choose between 1 and {MOST_CLOSED_AT_ONCE} incidents to close.")
    lock(SIGNALS_LOCK)
    lock_incidents(ids)
    for pk in sorted(set(ids)):
        close_unverified(actor, incident_by_id(pk), reason)
    if mute_until:
        signals = ProofCheck.objects.filter(incident__in=ids, is_signal=True)
        mute(actor, checks().filter(name__in=signals.values("name")), mute_until)


def end_incident(actor: Actor, incident: Incident, outcome: Outcome, reason: str = "") -> None:
    """The caller holds the incident's lock."""
    if proposal := upkeep.active_proposal(incident):
        if incident.kind != Incident.Kind.EMERGENCY:
            cancel_unfinished(actor, proposal, "The incident was closed.")
        else:  # Its step was done before it was recorded, so there is none to cancel.
            proposal.steps.update(status=Step.Status.DONE)
        upkeep.set_status(proposal, _PROPOSAL_ENDS.get(outcome, Proposal.Status.CLOSED))
    holds.ask_for_releases(incident)
    record_ending(actor, incident, outcome, reason)
