"""Who may run checks with their own conditions on a table (rule 13).

Counts under chosen conditions can reveal row values, so only the table's owners may, and the people
and agents that an owner allows.
"""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts.actors import Actor
from accounts.models import Agent, Person
from catalog.models import Asset, QueryPermission
from core.errors import Forbidden
from core.text import listing
from receipts import log
from receipts.proof import events
from receipts.proof.records import IdentityRef


def responsible_people(asset: Asset) -> list[Person]:
    """Its owners or, if it has none, the first non-empty level of its escalation chain."""
    if owners := asset.owners():
        return owners
    links = (owner_group.people() for owner_group in asset.governing_domain.escalation_groups())
    return next(filter(None, links), [])


def deciders_of(asset: Asset) -> list[Person]:
    """Who says what is normal for it. With nobody responsible, the admins do."""
    return responsible_people(asset) or list(Person.objects.admins())


def needs_formal_approval(asset: Asset) -> bool:
    """Whether reading it takes several people or a passkey, so that one owner's click won't do."""
    return asset.quorum() > 1 or asset.governing_domain.signed_decisions


def permissions_on(asset: Asset) -> QuerySet[QueryPermission]:
    """The permissions whose grantors are still responsible for the asset."""
    given = QueryPermission.objects.filter(given_by__in=responsible_people(asset))
    return given.filter(Q(asset=asset) | Q(asset=None)).select_related("person", "agent")


def forbidden_assets(who: IdentityRef, assets: Iterable[Asset]) -> list[Asset]:
    """Those that `who` may not query. A playbook's conditions come from the settings."""
    if who.kind == "system":
        return []
    return [
        asset
        for asset in assets
        if not who.among([person.identity() for person in responsible_people(asset)])
        and not _is_allowed(who, asset)
    ]


def _is_allowed(who: IdentityRef, asset: Asset) -> bool:
    is_listed = who.among([each.grantee.identity() for each in permissions_on(asset)])
    return is_listed and not needs_formal_approval(asset)


def require_may_query(actor: Actor, asset: Asset) -> None:
    if forbidden_assets(actor.identity(), [asset]):
        _require_one_owner_may_allow(asset)
        owners = listing(map(str, responsible_people(asset)), "or") or "An owner, once it has one,"
        raise Forbidden(
            f"A count under your own condition can reveal the values in {asset}. {owners} can "
            f"allow {actor.identity()} to query it, on its page. Listed checks need no permission."
        )


@transaction.atomic
def allow(actor: Actor, asset: Asset, grantee: Person | Agent, *, on_all: bool = False) -> None:
    """With `on_all`, it covers every asset that the actor answers for, now or later."""
    owner = actor.require_decider("allow queries")
    _require_responsible(owner, asset)
    _require_one_owner_may_allow(asset)
    permission, is_new = QueryPermission.objects.get_or_create(
        given_by=owner,
        asset=None if on_all else asset,
        person=grantee if isinstance(grantee, Person) else None,
        agent=grantee if isinstance(grantee, Agent) else None,
    )
    if is_new:
        _record(actor, asset, permission, allowed=True)


@transaction.atomic
def disallow(actor: Actor, asset: Asset, permission_id: int) -> None:
    _require_responsible(actor.require_person("end a permission"), asset)
    for permission in permissions_on(asset).filter(pk=permission_id):
        _record(actor, asset, permission, allowed=False)
        permission.delete()


def _require_responsible(person: Person, asset: Asset) -> None:
    if person not in responsible_people(asset):
        raise Forbidden(f"Only an owner of {asset} can say who may query it.")


def _require_one_owner_may_allow(asset: Asset) -> None:
    if needs_formal_approval(asset):
        raise Forbidden(
            f"Reading {asset} needs several approvals or a passkey, so only its owners may query "
            "it. Propose the query under own_checks. Listed checks need no permission."
        )


def _record(actor: Actor, asset: Asset, permission: QueryPermission, *, allowed: bool) -> None:
    event = events.QueryPermissionChanged(
        grantee=permission.grantee.identity(),
        given_by=permission.given_by.identity(),
        asset=asset.name if permission.asset_id else None,
        allowed=allowed,
    )
    log.append(asset.log_subject, actor.frozen(), event)
