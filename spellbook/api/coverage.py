from datetime import datetime
from typing import Literal, Self

from ninja import Query, Router
from pydantic import BaseModel, Field

from catalog.selectors import asset_by_name
from checks.monitors.scan_requests import scan_now
from core.schemas import Input, at_field
from core.text import Line
from incidents import coverage
from incidents.table_states import State
from spellbook.api.conventions import ApiRequest, Page, Paging, idempotent, paged

router = Router(tags=["coverage"])


class ConnectionOut(BaseModel):
    name: str
    monitors: Literal["on", "off", "offered"]
    tables: int
    seconds_today: float
    max_seconds: float
    bytes_today: int
    max_bytes: int | None = Field(description="Null where the warehouse does not bill by bytes.")

    @classmethod
    def of(cls, watched: coverage.WatchedConnection) -> Self:
        budget = watched.budget
        return cls(
            name=watched.connection.name,
            monitors=watched.monitors,
            tables=watched.tables,
            seconds_today=round(budget.seconds, 3),
            max_seconds=budget.max_seconds,
            bytes_today=budget.bytes,
            max_bytes=budget.max_bytes,
        )


class CoverageOut(BaseModel):
    tables: dict[str, int] = Field(description="How many are in each state.")
    connections: list[ConnectionOut]
    scans_waiting: int = Field(description="The tables that are left of a requested scan.")


class TableOut(BaseModel):
    asset: str
    state: State = Field(description="Only healthy means that it was measured and passed.")
    reason: str = Field(description="What is wrong, or why it is not watched.")
    scanned_at: datetime | None
    incident: int | None

    @classmethod
    def of(cls, health: coverage.TableHealth) -> Self:
        return cls(
            asset=health.asset.name,
            state=health.state,
            reason=health.reason,
            scanned_at=health.scanned_at,
            incident=health.incident.pk if health.incident else None,
        )


class TableFilter(Paging):
    state: State | None = None


class ScanRequest(Input):
    asset: Line | None = Field(None, description="Without it, every watched table.")


def _coverage() -> CoverageOut:
    states, progress = coverage.all_states(), coverage.scan_progress()
    return CoverageOut(
        tables={str(state): count for state, count in states.counts.items()},
        connections=[ConnectionOut.of(each) for each in coverage.watched_connections(states)],
        scans_waiting=progress.total - progress.done if progress else 0,
    )


@router.get("/coverage", response=CoverageOut)
def get_coverage(request: ApiRequest) -> CoverageOut:
    """How many tables are in each state, and each connection's scan budget."""
    return _coverage()


@router.get("/coverage/tables", response=Page[TableOut])
def list_covered_tables(request: ApiRequest, query: Query[TableFilter]) -> Page[TableOut]:
    """Each table, with what is wrong or why it is not watched. The worst come first."""
    ids = paged(request, coverage.all_states().listed(query.state), query, int)
    return Page(items=list(map(TableOut.of, coverage.health_by_id(ids.items))), next=ids.next)


@router.post("/scans", response={202: CoverageOut})
@idempotent(202)
def request_scan(request: ApiRequest, body: ScanRequest) -> CoverageOut:
    """Have the monitors measure now, within the budget. A fault opens or joins an incident."""
    with at_field("asset"):
        asset = asset_by_name(body.asset) if body.asset else None
    scan_now(request.auth, asset)
    return _coverage()
