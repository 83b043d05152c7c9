from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from accounts.models import Person
from approvals.access import live_grants
from core.links import absolute
from core.text import shorten
from integrations import wording
from integrations.errors import TryLater, Undeliverable
from integrations.models import Delivery, Page
from integrations.pagerduty import webhooks
from integrations.pagerduty.client import PagerDuty
from integrations.pagerduty.planning import LOOP, OPENED, OVERDUE, is_urgent
from integrations.wording import Summary
from receipts.proof.encoding import digest

Kind = Delivery.Kind
_SEVERITIES = {"low": "info", "medium": "warning", "high": "error", "critical": "critical"}
_PREFIXES = {
    OPENED: "",
    LOOP: "Repairs keep repeating, so a person must look. ",
    OVERDUE: "Access is overdue to be revoked. ",
}
# Events are taken asynchronously. One that made no incident by now was suppressed.
LOOK_FOR_INCIDENT = timedelta(minutes=5)


def send(delivery: Delivery) -> bool:
    pagerduty = PagerDuty(delivery.service)
    if delivery.kind == Kind.TEST:
        return _test(pagerduty, delivery)
    if delivery.kind == Kind.WEBHOOK:
        return webhooks.record(pagerduty, delivery)
    page = Page.objects.get(pk=delivery.about["page"])
    if delivery.kind == Kind.PAGE:
        return _trigger(pagerduty, page)
    if not page.summary:
        return False  # It was over before anyone was paged.
    if page.reason == OVERDUE:  # The revocation resolves it, with or without a receipt.
        pagerduty.send_event("resolve", page.dedup_key)
        return True
    receipt = wording.receipt_for(page.incident)
    if delivery.kind == Kind.RESOLVE:
        pagerduty.send_event("resolve", page.dedup_key)
        return True
    link = absolute(receipt.get_absolute_url())
    note = f"{wording.ending(receipt)} Receipt: {link}\n\n{receipt.checkpoint.note}"
    return _add_note(pagerduty, delivery, page, note)


def _trigger(pagerduty: PagerDuty, page: Page) -> bool:
    incident = page.incident
    is_still_true = incident.is_open and page.reason in (OPENED, LOOP, incident.phase)
    if page.reason == OVERDUE:
        is_still_true = live_grants().filter(step=int(page.dedup_key.rpartition("-")[2])).exists()
    event = _event(page, Summary.of(incident))
    has_a_successor = is_urgent(incident) and not page.is_urgent
    if not is_still_true or has_a_successor or digest(event) == page.digest:
        return False
    # Repeating a trigger only adds to an open alert. On a resolved one, it would page again.
    if page.digest and _was_resolved_there(pagerduty, page):
        return False
    page.summary = page.summary or event["payload"]["summary"]
    page.save(update_fields=["summary"])
    pagerduty.send_event("trigger", page.dedup_key, **event)
    page.digest = digest(event)
    page.save(update_fields=["digest"])
    return True


def _was_resolved_there(pagerduty: PagerDuty, page: Page) -> bool:
    if pagerduty.config.api_key:
        with suppress(TryLater, Undeliverable):
            theirs = pagerduty.find_incident(page.dedup_key)
            return theirs is not None and theirs.get("status") == "resolved"
    return page.is_resolved


def _event(page: Page, summary: Summary) -> dict[str, Any]:
    incident = page.incident
    prefix = _PREFIXES.get(page.reason, f"{incident.get_phase_display()}. ")
    details = {
        "measured": summary.measured[:20],
        "description": incident.description,
        "cause": summary.cause,
        "blast_radius": summary.blast_radius,
        "owners": summary.owners[:50],
        "failed_verification": summary.failures[:20] if page.reason != OPENED else [],
    }
    return {
        "payload": {
            "summary": shorten(f"{prefix}{summary.headline}", 1024),
            "source": shorten(incident.asset.name, 255),
            "severity": _SEVERITIES[incident.severity] if page.reason == OPENED else "critical",
            "group": shorten(incident.asset.governing_domain.name, 255),
            "custom_details": {name: value for name, value in details.items() if value},
        },
        "client": "Spellbook",
        "client_url": summary.url,
        "links": [{"href": summary.url, "text": f"{incident} in Spellbook"}],
    }


def _add_note(pagerduty: PagerDuty, delivery: Delivery, page: Page, note: str) -> bool:
    if not pagerduty.config.api_key:
        return False
    their_id = page.their_id or (pagerduty.find_incident(page.dedup_key) or {}).get("id")
    if not their_id:
        if timezone.now() - delivery.created_at > LOOK_FOR_INCIDENT:
            return False
        raise TryLater("PagerDuty has made no incident of the page yet.")
    admins = Person.objects.admins()
    from_email = pagerduty.config.from_email or admins.values_list("email", flat=True).first()
    if not from_email:
        raise Undeliverable("A note needs from_email, the address of a PagerDuty user.")
    pagerduty.add_note(their_id, note, from_email)
    return True


def _test(pagerduty: PagerDuty, delivery: Delivery) -> bool:
    # Always the same key, so that one test resolves what a half-failed one left open.
    key, text = "spellbook/test", f"A test from Spellbook, by {delivery.person}"
    payload = {"summary": text, "source": "Spellbook", "severity": "info"}
    pagerduty.send_event("trigger", key, payload=payload)
    pagerduty.send_event("resolve", key)
    if pagerduty.config.api_key:
        pagerduty.check_api_key()
    return True
