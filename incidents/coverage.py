"""The health of every table, and what is not watched. Unknown is never healthy (rule 12)."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import Case, CaseAsset
from catalog.models import Asset, Connection, Definition
from checks.monitors.budgets import Budget, budget_of
from checks.monitors.selectors import TableStatus, active_monitors, table_statuses
from connectors.registry import WAREHOUSE_KINDS
from incidents.selectors import is_about_cost

State = Literal["failing", "skipped", "waiting", "unwatched", "off", "healthy"]
STATES: tuple[State, ...] = get_args(State)
"""Those that need attention come first."""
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


def tables() -> QuerySet[Asset]:
    """Bound or not. One that was dropped from its project is left out."""
    is_defined = Exists(Definition.objects.filter(asset=OuterRef("pk")))
    is_table = Q(kind__in=["table", "view"]) | Q(checks__rule__kind="monitor")
    found = Asset.objects.filter(pk__in=Asset.objects.filter(is_table))
    return found.filter(Q(is_declared=True) | is_defined).select_related("connection", "owner")


def health_of(assets: list[Asset]) -> list[TableHealth]:
    """In the order of `STATES`, and then by name."""
    statuses = table_statuses(assets)
    is_at_fault = Q(
        role__in=[CaseAsset.Role.FAILING, CaseAsset.Role.REPORTED, CaseAsset.Role.CAUSE]
    )
    links = CaseAsset.objects.filter(is_at_fault, case__kind="incident", case__status="open")
    links = links.exclude(is_about_cost("case"))
    incidents = {
        link.asset_id: link.case for link in links.select_related("case").order_by("-case")
    }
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


def counts(health: list[TableHealth]) -> dict[State, int]:
    found = Counter(each.state for each in health)
    return {state: found[state] for state in STATES}


def watched_connections(health: list[TableHealth]) -> list[WatchedConnection]:
    bound = Counter(each.asset.connection_id for each in health)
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
