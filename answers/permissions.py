"""Who may ask a metric, by what, and whether they see small groups (rule 13).

It is decided table by table. A metric is only SQL that an import brought, so it can give nobody,
not even the owner that it names, more than each table's owner allows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts.actors import Actor
from accounts.models import Person
from answers.models import Metric, MetricPermission
from answers.selectors import named_owners
from answers.sources import Dimension
from catalog.models import Asset
from catalog.query_permissions import forbidden_assets, needs_formal_approval, responsible_people
from core.errors import Forbidden
from receipts import log
from receipts.proof import events


@dataclass(frozen=True)
class Access:
    lacking: list[Asset]
    """The tables whose owners have not allowed the question."""
    sees_small_groups: bool


def permissions_on(metric: Metric) -> QuerySet[MetricPermission]:
    """Also those for an earlier definition, which allow nothing."""
    in_force = metric.permissions.filter(has_ended=False)
    return in_force.select_related("group", "agent", "step__proposal__case").order_by("pk")


def access_of(
    actor: Actor, metric: Metric, tables: Sequence[Asset], dimensions: Sequence[Dimension] = ()
) -> Access:
    covering = [
        permission
        for permission in permissions_on(metric).filter(_held_by(actor), digest=metric.digest)
        if all(permission.dimensions.get(each.name) == each.digest for each in dimensions)
    ]
    is_ordinary = not any(each.restriction for each in dimensions)
    lacking, sees_small_groups = [], True
    for table in tables:
        if not actor.agent and actor.person in responsible_people(table):
            continue
        given = [each for each in covering if covers(each, table)]
        sees_small_groups &= any(each.small_groups for each in given)
        if not given and not (is_ordinary and not forbidden_assets(actor.identity(), [table])):
            lacking.append(table)
    return Access(lacking, sees_small_groups)


def _held_by(actor: Actor) -> Q:
    if actor.agent:
        return Q(agent=actor.agent)
    return Q(group__members=actor.person) | Q(group=None, agent=None)


def covers(permission: MetricPermission, table: Asset) -> bool:
    """A table's new owner has agreed to nothing."""
    return (str(table.pk), table.owner_id) in permission.tables.items()


def may_allow_alone(person: Person, table: Asset) -> bool:
    """Whether their asking counts as its owner's approval. It is one person's, and unsigned."""
    return not needs_formal_approval(table) and person in responsible_people(table)


def may_end(person: Person, metric: Metric, tables: Sequence[Asset]) -> bool:
    """Any one owner may take something away."""
    named = named_owners([metric])[metric]
    owners = [each for table in tables for each in responsible_people(table)]
    return person in [*owners, *(named.people() if named else [])]


def tables_of(permission: MetricPermission) -> list[Asset]:
    return list(Asset.objects.filter(pk__in=permission.tables).select_related("owner", "domain"))


@transaction.atomic
def end_permission(actor: Actor, metric: Metric, permission_id: int) -> None:
    person = actor.require_person("end a permission")
    for permission in permissions_on(metric).filter(pk=permission_id):
        if not may_end(person, metric, tables_of(permission)):
            raise Forbidden(f"Only an owner of {metric}, or of its tables, can end a permission.")
        end(actor, permission)


def end(actor: Actor, permission: MetricPermission) -> None:
    """The caller has checked that the actor may, and holds a transaction open."""
    if MetricPermission.objects.filter(pk=permission.pk, has_ended=False).update(has_ended=True):
        record(actor, permission, allowed=False)


def record(actor: Actor, permission: MetricPermission, *, allowed: bool) -> None:
    event = events.MetricPermissionChanged(
        metric=permission.metric.full_name,
        definition=permission.digest,
        grantee=permission.group.handle if permission.group else permission.grantee,
        dimensions=sorted(permission.dimensions),
        tables=sorted(table.name for table in tables_of(permission)),
        small_groups=permission.small_groups,
        allowed=allowed,
    )
    log.append(permission.metric.log_subject, actor.frozen(), event)
