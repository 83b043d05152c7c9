"""Keeping monitors in step with the catalog, and owners' changes to them.

Callers check permissions and write the log.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import cast

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from catalog import lineage
from catalog.models import Asset, Connection, Edge
from catalog.selectors import current_assets
from checks.kinds.monitor import TableMonitor, Tuning
from checks.models import Check, ProofCheck
from checks.monitors import history
from checks.monitors.history import History
from checks.monitors.models import Monitor, MonitorHistory
from checks.monitors.selectors import active_monitors, monitors, tuning_of
from checks.selectors import freeze
from connectors.warehouses.base import Warehouse
from core.locks import lock
from core.sql import any_of
from core.wake import wake

PREFIX = "monitor:"


def _connections() -> QuerySet[Connection]:
    return Connection.objects.filter(config__monitors="on")


def _watchable() -> QuerySet[Asset]:
    return current_assets().filter(connection__in=_connections())


def _without_monitor() -> QuerySet[Asset]:
    theirs = Monitor.objects.filter(listed_check__asset=OuterRef("pk"))
    return _watchable().filter(~Exists(theirs))


def _wrongly_retired_or_listed() -> QuerySet[Monitor]:
    # Of two assets that turn out to be one table, the older monitor stays.
    older = Monitor.objects.filter(
        listed_check__asset=OuterRef("listed_check__asset"), pk__lt=OuterRef("pk")
    )
    wanted = Q(~Exists(older), listed_check__asset__in=_watchable(), is_off=False)
    is_retired = Q(listed_check__is_retired=True)
    return Monitor.objects.filter((wanted & is_retired) | (~wanted & ~is_retired))


def sync_if_needed() -> bool:
    pending = _without_monitor().values("pk").union(_wrongly_retired_or_listed().values("pk"))
    if is_needed := pending.exists():
        sync()
    return is_needed


@transaction.atomic
def sync() -> None:
    """Give every bound table its monitors, and retire those of tables that are gone."""
    lock("monitors")
    _add(list(_without_monitor()))
    for monitor in _wrongly_retired_or_listed().select_related("listed_check"):
        is_retired = not monitor.listed_check.is_retired
        Check.objects.filter(monitor=monitor).update(is_retired=is_retired, is_blind=False)
        Monitor.objects.filter(pk=monitor.pk).update(due_at=timezone.now(), skipped="")
    for connection in _connections():
        every = cast(Warehouse, connection.connector).scan_interval
        its = Check.objects.filter(asset__connection=connection, monitor__isnull=False)
        its.exclude(every=every).update(every=every)
    _count_downstream()


def _add(assets: list[Asset]) -> None:
    names = {asset: f"{PREFIX}{asset.name}" for asset in assets}
    alike = Check.objects.filter(name__in=any_of(list(names.values()), "text"))
    taken = set(alike.values_list("name", flat=True))  # By an asset that has been renamed since.
    added = Check.objects.bulk_create(
        Check(
            name=f"{name} ({asset.pk})" if name in taken else name,
            asset=asset,
            rule={"kind": "monitor"},
        )
        for asset, name in names.items()
    )
    # Whoever added the tables may be about to scan them, with progress.
    soon = timezone.now() + timedelta(minutes=1)
    Monitor.objects.bulk_create(Monitor(listed_check=check, due_at=soon) for check in added)


def _count_downstream() -> None:
    listed = list(active_monitors().values_list("pk", "listed_check__asset", "downstream"))
    if not listed:
        return
    children: dict[int, list[int]] = {}
    for up, down in Edge.objects.values_list("upstream", "downstream").distinct():
        children.setdefault(up, []).append(down)
    changed = [
        Monitor(pk=pk, downstream=count)
        for pk, asset_id, was in listed
        if (count := len(lineage.distances(asset_id, children)) - 1) != was
    ]
    Monitor.objects.bulk_update(changed, ["downstream"], batch_size=500)


def request_scan(assets: Iterable[Asset]) -> None:
    """Have the workers scan these tables now, upstream first and within the budget."""
    chosen = Monitor.objects.filter(listed_check__asset__in=any_of([each.pk for each in assets]))
    chosen.update(due_at=timezone.now(), is_requested=True)
    wake()


@transaction.atomic
def tune(check: Check, tuning: Tuning, *, is_off: bool = False) -> None:
    if Monitor.objects.filter(listed_check=check, is_off=not is_off).update(is_off=is_off):
        sync()
    check.refresh_from_db()
    if tuning == (before := tuning_of(check)):
        return

    def carry_over(known: History) -> History | None:
        ignores_its_time = tuning.ignores(known.layout.time_name)
        if ignores_its_time or tuning.time_column != before.time_column:
            return None
        return known.model_copy(update={"is_outdated": True})

    _redefine(check, {"tuning": None if tuning == Tuning() else tuning}, carry_over)


@transaction.atomic
def accept(check: Check) -> None:
    """Make what the latest scan saw the new normal."""
    _redefine(check, {"accepted_at": timezone.now()}, History.accepted)
    # What reads it will change in the same way when it is next built.
    Monitor.objects.filter(listed_check=check).update(repaired_at=timezone.now())


def forget_columns(check: Check, names: Collection[str]) -> None:
    """Judge those columns as if they were new. Without its time column, it starts again."""

    def carry_over(known: History) -> History | None:
        if known.layout.time_name in names:
            return None
        rest = known.without(set(names))
        types = {name: kind for name, kind in known.layout.types.items() if name not in names}
        return rest.model_copy(update={"layout": rest.layout.model_copy(update={"types": types})})

    _redefine(check, {"accepted_at": timezone.now()}, carry_over)


def _redefine(
    check: Check, changes: dict[str, object], carry_over: Callable[[History], History | None]
) -> None:
    """The new definition starts from a copy of the old one's history."""
    stored = Check.objects.select_for_update(no_key=True).get(pk=check.pk)
    known = history.load(freeze(stored)) if stored.asset.connection_id else None
    spec = TableMonitor.model_validate({"name": "-", "asset": "-", **stored.rule, **changes})
    check.rule = stored.rule = spec.rule()
    stored.save(update_fields=["rule"])
    Monitor.objects.filter(listed_check=stored).update(status="")
    if known and (known := carry_over(known)):
        history.save(freeze(stored), known)
    request_scan([stored.asset])


def forget_unused_histories() -> None:
    """Keep those of current definitions, and those that an open incident froze."""
    stored = list(MonitorHistory.objects.values_list("name", "digest"))
    bound = monitors().filter(listed_check__asset__in=_watchable())
    names = set(bound.values_list("listed_check__name", flat=True))
    # Working out a digest is slow, and a monitor with one history has none to spare.
    several = {name for name, count in Counter(name for name, _ in stored).items() if count > 1}
    redefined = bound.filter(listed_check__name__in=any_of(list(several), "text"))
    used = {freeze(each.listed_check).digest() for each in redefined}
    used.update(ProofCheck.objects.filter(case__status="open").values_list("digest", flat=True))
    unused = {digest for name, digest in stored if name in several or name not in names} - used
    MonitorHistory.objects.filter(digest__in=any_of(list(unused), "text")).delete()
