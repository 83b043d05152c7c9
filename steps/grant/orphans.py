"""Finds and revokes the grants that a warehouse holds and the database has no record of.

They were made after a backup that has since been restored. They are never applied again, since
only the warehouse's own word says that they were approved.
"""

import logging

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from accounts.models import Person, Scope
from catalog.models import Connection
from connectors.grants.base import Label, role_of
from connectors.grants.clients import CLIENTS, grant_client
from core.errors import SpellbookError
from core.text import LINE_LIMIT, clean_text, printable, shorten
from receipts import log
from receipts.proof import events
from receipts.sequencer import log_origin
from steps.grant import revocation
from steps.grant.models import Grant, GrantScan, OrphanGrant
from steps.grant.pseudonyms import pseudonym
from steps.grant.revocation import BY_HAND, CONFIRMED, require_overdue

SUBJECT = "access"

logger = logging.getLogger(__name__)


def live_orphans() -> QuerySet[OrphanGrant]:
    live = OrphanGrant.objects.filter(revoked_at=None).select_related("connection")
    return live.order_by("expires_at")


def writable_connections() -> QuerySet[Connection]:
    settings = [setting for client in CLIENTS.values() for setting in client.settings]
    return Connection.objects.filter(kind__in=CLIENTS, config__has_any_keys=settings)


def due_scans() -> QuerySet[Connection]:
    return writable_connections().exclude(grant_scan__due_at__gt=timezone.now())


def scan_one() -> None:
    for connection in due_scans():
        now = timezone.now()
        GrantScan.objects.get_or_create(connection=connection, defaults={"due_at": now})
        unclaimed = GrantScan.objects.filter(connection=connection, due_at__lte=now)
        if unclaimed.update(due_at=now + CLIENTS[connection.kind].scan_every):
            try:
                scan(connection)
            except SpellbookError as error:
                logger.info("“%s” could not be searched for grants. %s", connection.name, error)
            return


def scan(connection: Connection) -> list[str]:
    """Record this installation's orphan grants there. Another installation's are left alone.

    Return the roles that say neither whose they are nor when they end, as 0.1.0 made them.
    """
    began = timezone.now()
    with grant_client(connection.connector) as client:
        inventory = client.inventory(log_origin())
    # Read second: a grant's row commits before its role is made, and is closed after that is gone.
    was_live = Q(revoked_at=None) | Q(revoked_at__gte=began)
    known = {
        *Grant.objects.filter(was_live).values_list("step__attempt", flat=True),
        *OrphanGrant.objects.filter(was_live).values_list("attempt", flat=True),
    }
    for label in inventory.labels:
        if label.attempt not in known and label.installation == log_origin():
            _adopt(connection, label)
    return sorted(set(inventory.unlabelled_roles) - set(map(role_of, known)))


@transaction.atomic
def _adopt(connection: Connection, label: Label) -> None:
    orphan, is_new = OrphanGrant.objects.get_or_create(
        attempt=label.attempt,
        revoked_at=None,
        defaults={
            "connection": connection,
            "description": shorten(printable(label.description), LINE_LIMIT),
            "requested_by": list(map(printable, label.requested_by)),
            "expires_at": label.expires_at,
            "due_at": label.expires_at,
        },
    )
    if is_new:
        note = f"Its deadline is {label.expires_at:%Y-%m-%d %H:%M} UTC, and Spellbook revokes it."
        _record(WORKER, orphan, events.OrphanGrantFound, note)


def _record(
    actor: Actor, orphan: OrphanGrant, event: type[events.OrphanGrantEvent], note: str
) -> None:
    entry = event(
        connection=orphan.connection.name,
        attempt=orphan.attempt,
        description=orphan.description,
        expires_at=orphan.expires_at,
        note=note,
    )
    log.append(SUBJECT, actor.frozen(), entry)


def due_orphans() -> QuerySet[OrphanGrant]:
    return live_orphans().filter(due_at__lte=timezone.now())


def revoke_one() -> None:
    if (orphan := revocation.take_first(due_orphans())) is None:
        return
    try:
        with grant_client(orphan.connection.connector) as client:
            client.revoke(None, orphan.attempt, must_be_known=True)
    except SpellbookError as error:
        _note_failure(orphan, str(error))
    else:
        _note_revoked(WORKER, orphan, CONFIRMED)


@transaction.atomic
def _note_revoked(actor: Actor, orphan: OrphanGrant, note: str) -> None:
    if live_orphans().filter(pk=orphan.pk).update(revoked_at=timezone.now(), error=""):
        _record(actor, orphan, events.OrphanGrantRevoked, note)


@transaction.atomic
def _note_failure(orphan: OrphanGrant, error: str) -> None:
    if revocation.note_error(live_orphans().filter(pk=orphan.pk), error):
        _record(WORKER, orphan, events.OrphanGrantOverdue, error)


def revoke_early(actor: Actor, orphan: OrphanGrant) -> None:
    actor.require_contributor("revoke access", Scope.PROPOSE)
    _end_early(actor, orphan, "")


@transaction.atomic
def _end_early(actor: Actor, orphan: OrphanGrant, reason: str) -> None:
    now = timezone.now()
    if live_orphans().filter(pk=orphan.pk, expires_at__gt=now).update(expires_at=now, due_at=now):
        _record(actor, orphan, events.OrphanRevocationAsked, reason)


def end_orphans_of_deactivated() -> None:
    for orphan in live_orphans().filter(expires_at__gt=timezone.now()):
        deactivated = Person.objects.filter(is_active=False)
        if person := next((p for p in deactivated if pseudonym(p) in orphan.requested_by), None):
            _end_early(WORKER, orphan, f"{person}, who asked for it, is deactivated.")


def confirm_revoked(actor: Actor, orphan: OrphanGrant, note: str) -> None:
    require_overdue(actor, orphan)
    _note_revoked(actor, orphan, f"{BY_HAND} {clean_text(note, 'The note')}")
