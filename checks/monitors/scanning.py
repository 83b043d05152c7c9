"""When tables are scanned: on their schedule by the workers, or now by a command."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import cast

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER
from catalog.models import Asset, Connection
from checks import queue, runner
from checks.models import CheckRun
from checks.monitors.actions import sync
from checks.monitors.budgets import budget_of
from checks.monitors.dbt_meta import apply_dbt_meta
from checks.monitors.models import Monitor
from checks.monitors.selectors import active_monitors, table_statuses
from checks.results import assets_being_changed
from checks.selectors import definitions_in_use
from checks.tables import sharing_sessions
from connectors.warehouses.base import Warehouse
from core import leases
from core.locks import lock
from core.sql import any_of
from core.worker_jobs import APPROVED_WORK

MAX_TABLES_IN_A_TASK = 100
Progress = Callable[[int, int, Asset], object]
"""Called after each table, with how many are done, how many there are, and that table."""


@dataclass
class ScanReport:
    runs: list[CheckRun] = field(default_factory=list)
    """One for each table that was measured."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each other table was not, by asset name."""


@sharing_sessions()
def scan(assets: Iterable[Asset] | None = None, progress: Progress | None = None) -> ScanReport:
    """Scan these tables, or all, upstream first. Failures then await `raise_signals`."""
    sync()
    apply_dbt_meta(WORKER)
    report, chosen = ScanReport(), active_monitors()
    bound = Asset.objects.filter(connection__isnull=False)
    wanted = list(bound.select_related("connection") if assets is None else assets)
    chosen = chosen.filter(listed_check__asset__in=any_of([each.pk for each in wanted]))
    watched = dict(chosen.values_list("listed_check__asset", "pk"))
    others = [asset for asset in wanted if asset.pk not in watched]
    statuses = table_statuses(others)
    report.skipped = {
        asset.name: statuses[asset.pk].reason
        for asset in others
        if assets is not None or statuses[asset.pk].state == "off"
    }
    outages: dict[int | None, str] = {}
    for done, pk in enumerate(watched.values(), 1):
        # The workers leave these to this scan for as long as it lives.
        if done % 20 == 1:
            chosen.filter(due_at__lte=timezone.now() + timedelta(minutes=1)).update(
                due_at=timezone.now() + timedelta(minutes=2)
            )
        if (monitor := active_monitors().filter(pk=pk).first()) is None:
            continue
        asset = monitor.listed_check.asset
        result = outages.get(asset.connection_id) or _scan_table(monitor, trusts_metadata=False)
        if isinstance(result, str):
            report.skipped[asset.name] = result
        elif result.status in (CheckRun.Status.ERROR, CheckRun.Status.NO_DATA):
            report.skipped[asset.name] = result.summary
            if result.cause.endswith("unreachable"):
                outages[asset.connection_id] = result.summary
        else:
            report.runs.append(result)
        if progress:
            progress(done, len(watched), asset)
    return report


def due_monitors() -> QuerySet[Monitor]:
    return active_monitors().filter(due_at__lte=timezone.now())


def scans_waiting(asset_ids: Collection[int]) -> bool:
    """Whether the workers are about to scan any of these tables, or are scanning one."""
    return due_monitors().filter(listed_check__asset__in=any_of(list(asset_ids))).exists()


def claimable_monitors() -> QuerySet[Monitor]:
    """A connection is scanned one table at a time, which spreads the load and keeps the order."""
    busy = Monitor.objects.filter(lease_until__gt=timezone.now(), listed_check__is_retired=False)
    connections = busy.filter(listed_check__asset__connection__isnull=False)
    waiting = due_monitors().exclude(
        listed_check__asset__connection__in=connections.values("listed_check__asset__connection")
    )
    # A scan's read lock would hold the step up, and it would measure a change that is half made.
    return waiting.exclude(listed_check__asset__in=assets_being_changed())


@sharing_sessions()
def scan_due_tables() -> None:
    """It stops after some, so that a session does not outlive its token. The sweep sends more."""
    for _ in range(MAX_TABLES_IN_A_TASK):
        APPROVED_WORK.wait()
        if not scan_next():
            return


@transaction.atomic
def claim_next() -> Monitor | None:
    # Two claims at once would not see each other, and take two tables of one connection.
    lock("scan claims")
    return leases.take_first(claimable_monitors())


def scan_next() -> bool:
    """Scan the table that is due first. False if none is."""
    if (monitor := claim_next()) is None:
        return False
    row = Monitor.objects.filter(pk=monitor.pk)
    try:
        with leases.renewing(row):
            _scan_table(monitor, trusts_metadata=not monitor.is_requested)
    finally:
        row.update(lease_until=None)
    return True


def _scan_table(monitor: Monitor, *, trusts_metadata: bool) -> CheckRun | str:
    """Return the run of its current definition, or why it was skipped."""
    check, row = monitor.listed_check, Monitor.objects.filter(pk=monitor.pk)
    connection = cast(Connection, check.asset.connection)
    every = cast(Warehouse, connection.connector).scan_interval
    try:
        budget, scanned_at = budget_of(connection), monitor.scanned_at
        is_repeat = trusts_metadata and scanned_at and scanned_at.date() == timezone.now().date()
        if refusal := budget.refusal or (budget.pause if is_repeat else ""):
            row.update(skipped=refusal)
            return refusal
        definitions = definitions_in_use([check])[check.name]
        runs = [runner.run_here(each, trusts_metadata=trusts_metadata) for each in definitions]
        return runs[0]
    finally:
        # A request that came during the scan has moved `due_at`, and gets a scan of its own.
        due_at = queue.next_tick(timezone.now() + every / 10, every)
        row.filter(due_at=monitor.due_at).update(due_at=due_at, is_requested=False)
