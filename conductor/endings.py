"""Every way that an incident ends. Each gets a receipt."""

from django.db import transaction

from accounts.actors import Actor
from approvals import holds, upkeep
from approvals.models import Proposal
from approvals.proposals import cancel_unfinished
from core.text import clean_text
from incidents.models import Incident
from incidents.selectors import lock_open_incident
from receipts import log
from receipts.proof import events
from receipts.proof.records import Outcome


@transaction.atomic
def close_unverified(actor: Actor, incident: Incident, reason: str) -> None:
    actor.require_person("close an incident")
    reason = clean_text(reason, "The reason for closing without proof")
    end_incident(actor, lock_open_incident(incident.pk), "unverified", reason)


def end_incident(actor: Actor, incident: Incident, outcome: Outcome, reason: str = "") -> None:
    """The caller holds the incident's lock."""
    if proposal := upkeep.active_proposal(incident):
        cancel_unfinished(actor, proposal, "The incident was closed.")
        status = Proposal.Status.VERIFIED if outcome == "verified" else Proposal.Status.CLOSED
        upkeep.set_status(proposal, status)
    holds.ask_for_releases(incident)
    entries = log.length(incident.log_subject) + 1
    event = events.IncidentEnded(outcome=outcome, reason=reason, entries=entries)
    entry = log.append(incident.log_subject, actor.frozen(), event)
    incident.status = (
        Incident.Status.CLOSED if outcome == "unverified" else Incident.Status.RESOLVED
    )
    incident.phase, incident.ended_at = outcome, entry.at
    incident.save(update_fields=["status", "phase", "ended_at"])
