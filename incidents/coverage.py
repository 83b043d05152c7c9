"""The health of every table, and what is not watched. Unknown is never healthy (rule 12)."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.db.models import QuerySet

from approvals.models import Case, CaseAsset
from catalog.models import Asset, Connection
from checks.monitors.budgets import Budget, budget_of
from checks.monitors.selectors import TableStatus, active_monitors, table_statuses
from connectors.registry import WAREHOUSE_KINDS
from incidents.selectors import is_about_cost
from incidents.table_states import STATES, State, TableStates, table_states

LABELS: dict[State, str] = {
    "failing": "Failing",
    "skipped": "Skipped",
    "waiting": "Not scanned yet",
    "unwatched": "Not watched",
    "off": "Turned off",
    "healthy": "Healthy",
}


@dataclass(frozen=True)
class TableHealth:
    asset: Asset
    state: State
    reason: str
    """What is wrong, or why it is not watched. Empty if it is healthy."""
    scanned_at: datetime | None
    incident: Case | None

    @property
    def label(self) -> str:
        return LABELS[self.state]


@dataclass(frozen=True)
class WatchedConnection:
    connection: Connection
    monitors: Literal["on", "off", "offered"]
    """Offered: it is from before there were monitors, and nobody has chosen yet."""
    tables: int
    budget: Budget


@dataclass(frozen=True)
class ScanProgress:
    done: int
    total: int


def all_states() -> TableStates:
    return table_states(list(_incident_links().values_list("asset", flat=True).distinct()))


def _incident_links() -> QuerySet[CaseAsset]:
    at_fault = [CaseAsset.Role.FAILING, CaseAsset.Role.REPORTED, CaseAsset.Role.CAUSE]
    links = CaseAsset.objects.filter(role__in=at_fault, case__kind="incident", case__status="open")
    return links.exclude(is_about_cost("case"))


def health_by_id(ids: list[int]) -> list[TableHealth]:
    return health_of(list(Asset.objects.filter(pk__in=ids).select_related("connection", "owner")))


def health_of(assets: list[Asset]) -> list[TableHealth]:
    """In the order of `STATES`, and then by name."""
    statuses = table_statuses(assets)
    first = _incident_links().filter(asset__in=assets).order_by("asset", "case").distinct("asset")
    incidents = {link.asset_id: link.case for link in first.select_related("case")}
    found = [_health(asset, statuses[asset.pk], incidents.get(asset.pk)) for asset in assets]
    return sorted(found, key=lambda each: (STATES.index(each.state), each.asset.name))


def _health(asset: Asset, status: TableStatus, incident: Case | None) -> TableHealth:
    scanned_at = status.monitor.scanned_at if status.monitor else None
    if status.state == "failing" and status.run:
        return TableHealth(asset, "failing", status.run.summary, scanned_at, incident)
    # A dbt test, a check or a person may have seen what its monitors did not.
    if incident:
        return TableHealth(asset, "failing", incident.title, scanned_at, incident)
    return TableHealth(asset, status.state, status.reason, scanned_at, None)


def watched_connections(states: TableStates) -> list[WatchedConnection]:
    bound = states.by_connection
    return [
        WatchedConnection(
            each, each.config.get("monitors") or "offered", bound[each.pk], budget_of(each)
        )
        for each in Connection.objects.filter(kind__in=WAREHOUSE_KINDS).order_by("name")
    ]


def scan_progress() -> ScanProgress | None:
    """Of the scan that somebody asked for, while it lasts."""
    if waiting := active_monitors().filter(is_requested=True).count():
        total = active_monitors().count()
        return ScanProgress(total - waiting, total)
    return None
