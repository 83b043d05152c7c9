"""Reading each table's columns, and drafting its statement. A worker does it, a wave at a time."""

from contextlib import AbstractContextManager
from typing import cast

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from approvals.cases.locks import lock_open_case
from catalog.models import Connection, DbtTest
from checks.selectors import checks
from connectors.errors import ConnectorError, Unreachable
from connectors.translation.drafts import TableDraft, draft_table
from connectors.translation.views import Route
from connectors.warehouses.base import Reader, Warehouse
from core import leases
from core.wake import wake
from waves import locations
from waves.models import MigrationPlan, WaveAsset


def due() -> QuerySet[WaveAsset]:
    return WaveAsset.objects.filter(lease_until__lte=timezone.now())


def request_drafts(members: QuerySet[WaveAsset]) -> None:
    members.filter(lease_until=None).update(lease_until=timezone.now())
    wake()


@transaction.atomic
def draft_again(actor: Actor, plan: MigrationPlan) -> None:
    actor.require_contributor("draft a migration's statements", Scope.PROPOSE)
    lock_open_case(plan.pk)
    request_drafts(WaveAsset.objects.filter(wave__plan=plan, wave__case=None))


def work_on_one() -> bool:
    """Draft the assets that one wave takes from one connection. False if there were none."""
    if (first := due().order_by("pk").first()) is None:
        return False
    members = list(due().filter(wave=first.wave_id, source=first.source_id))
    claimed = WaveAsset.objects.filter(pk__in=[member.pk for member in members])
    if not leases.take(claimed.filter(lease_until__lte=timezone.now())):
        return True
    with leases.renewing(claimed.exclude(lease_until=None)):
        results = _draft(first.wave.plan, first.source, members)
    for member, result in zip(members, results, strict=True):
        draft, error = (None, result) if isinstance(result, str) else (result.model_dump(), "")
        claimed.filter(pk=member.pk).update(frozen_draft=draft, draft_error=error, lease_until=None)
    wake()
    return True


def _draft(
    plan: MigrationPlan, source: Connection, members: list[WaveAsset]
) -> list[TableDraft | str]:
    """For each, its draft or why it has none."""
    moving = WaveAsset.objects.filter(wave__plan=plan, source=source)
    names = dict(moving.values_list("source_table", "target_table"))
    is_same = locations.is_same_database(source.connector, plan.connection.connector)
    route = Route(source.kind, plan.connection.kind, names, is_same)
    try:
        with _reader(source) as old, _reader(plan.connection) as new:
            return [_draft_one(member, old, new, route) for member in members]
    except ConnectorError as error:
        return [str(error)] * len(members)


def _reader(connection: Connection) -> AbstractContextManager[Reader]:
    warehouse = cast(Warehouse, connection.connector)
    return warehouse.reader(warehouse.seconds)


def _draft_one(member: WaveAsset, old: Reader, new: Reader, route: Route) -> TableDraft | str:
    try:
        draft = draft_table(old, member.source_table, new, route)
    except Unreachable:
        raise
    except ConnectorError as error:
        return str(error)
    usable = {name.lower(): name for name in draft.columns if name not in draft.incomparable}
    keys = ([usable.get(name.lower(), "") for name in key] for key in _tested_keys(member))
    draft.key = draft.key or next(filter(all, keys), [])
    return draft


def _tested_keys(member: WaveAsset) -> list[list[str]]:
    """What its checks and dbt tests expect to be unique."""
    rules = checks().filter(asset=member.asset, rule__kind="unique").values_list("rule", flat=True)
    models = member.asset.definitions.values("key")
    tests = DbtTest.objects.filter(subject__in=models, generic="unique").exclude(column="")
    return [
        *(rule.get("columns") or [rule["column"]] for rule in rules),
        *([column] for column in tests.order_by("key").values_list("column", flat=True)),
    ]
