"""What a monitor has learned of its table. A failing scan teaches it nothing."""

from datetime import datetime
from typing import Any, TypeVar

from django.db.models import QuerySet

from checks.monitors.layout import Layout
from checks.monitors.models import MonitorHistory
from checks.monitors.series import ROWS, Periods, series_of
from connectors.warehouses.metadata import TableMetadata
from receipts.proof.records import CheckDefinition, Record

T = TypeVar("T")
MAX_HABIT = 0.45
"""However often a doubling is accepted, the next one is reported."""


class Cadence(Record):
    is_live: bool = False
    """False for a table whose rows ended long ago, until it gets new ones."""
    waited: float | None = None
    """How many seconds overdue, by the data's own gaps, new rows were at the last passing scan."""
    delays: dict[str, float] = {}
    """By day, the longest that new rows came after the data's own gaps said they were due."""
    bounds: list[float] = []
    """As `delays`, but up to the scans that found the rows: they came no later than that."""
    arrivals: list[float] = []
    """When scans found the table changed, in Unix seconds."""


class Failure(Record):
    """What the latest scan saw, kept so that it can be accepted."""

    types: dict[str, str]
    periods: Periods
    changes: int = 0
    """How often the table has changed since it began to fail."""
    restated: dict[str, tuple[float, float]] = {}
    """The size of each restatement when it was found, and at the latest scan."""
    outliers: dict[str, tuple[str, str]] = {}
    """By column, the first and last day that stand out. Volume is under ""."""
    is_stale: bool = False
    has_old_copies: bool = False
    caution: float = 1
    """What the outliers were found with. More would let them pass by lasting."""


class History(Record):
    layout: Layout
    periods: Periods
    changed_at: datetime
    """The scan that last found `periods` different."""
    read_at: datetime
    first_scan_at: datetime | None = None
    metadata: TableMetadata | None = None
    scans: int = 0
    passes: dict[str, int] = {}
    """How many scans passed on each recent day, in UTC. Most of their runs are deleted."""
    is_outdated: bool = False
    """Whether the layout must be worked out again."""
    pending: list[str] = []
    """Days that were not complete, and so are judged again."""
    suspect: list[str] = []
    """Days that stood out. A fix will change them, so they are compared only with other days."""
    builds: int = 0
    """How many changes to the table have been seen and found healthy."""
    drift: dict[str, float] = {}
    """How far each series' past has lately moved in one such change."""
    fills: dict[int, list[float]] = {}
    """By days before the newest, the share of its final rows that a day had then."""
    rows_on_arrival: dict[str, float] = {}
    """Of the latest days, at the scan that first saw the newest one."""
    maturing: dict[str, int] = {}
    """Columns that are filled in or changed after their rows arrive, with the build last seen."""
    accepted_shifts: dict[str, tuple[str, str]] = {}
    accepted_restatements: dict[str, float] = {}
    """By series, the build at which one was last accepted."""
    cadence: Cadence = Cadence()
    failure: Failure | None = None

    @property
    def latest(self) -> Periods:
        return self.failure.periods if self.failure else self.periods

    def with_table_gone(self) -> "History":
        failure = self.failure or Failure(types={}, periods=self.periods)
        return self.model_copy(update={"failure": failure.model_copy(update={"types": {}})})

    def without(self, names: set[str]) -> "History":
        """With nothing left that was measured of those columns."""
        if not names:
            return self
        dropped = {s.key for c in self.layout.columns if c.name in names for s in series_of(c)}

        def kept(values: dict[str, T]) -> dict[str, T]:
            return {
                key: value for key, value in values.items() if not any(d in key for d in dropped)
            }

        def kept_periods(periods: Periods) -> Periods:
            return {
                p: {k: v for k, v in its.items() if k not in dropped} for p, its in periods.items()
            }

        failure = self.failure and self.failure.model_copy(
            update={
                "periods": kept_periods(self.failure.periods),
                "restated": kept(self.failure.restated),
            }
        )
        changes = {
            "layout": self.layout.without(names),
            "periods": kept_periods(self.periods),
            "drift": kept(self.drift),
            "accepted_restatements": kept(self.accepted_restatements),
            "is_outdated": True,
            "failure": failure,
        }
        return self.model_copy(update=changes)

    def accepted(self) -> "History | None":
        """With the failure as the new normal. None if too little is left to compare with."""
        if (failure := self.failure) is None:
            return self
        layout = self.layout.surviving(failure.types)
        if not failure.types or layout.time != self.layout.time:
            return None
        sizes: dict[str, float] = {}
        for key, (_, size) in failure.restated.items():
            series = key.partition("@")[0]
            sizes[series] = max(sizes.get(series, 0), abs(size))
        # Accepting one restatement says nothing of the next. Two close together show a habit.
        habits = {
            prefix + series: size / 2
            for series, size in sizes.items()
            if self.builds - self.accepted_restatements.get(series, -9) <= 3
            if series == ROWS or size < MAX_HABIT
            for prefix in ("", "day:")
        }
        is_live = self.cadence.is_live and not failure.is_stale
        changes = {
            "layout": layout.model_copy(update={"types": failure.types}),
            "periods": failure.periods,
            "is_outdated": True,
            "suspect": [],
            "rows_on_arrival": {},
            "drift": self.drift | habits,
            "accepted_shifts": self.accepted_shifts | failure.outliers,
            "accepted_restatements": self.accepted_restatements | dict.fromkeys(sizes, self.builds),
            "cadence": self.cadence.model_copy(update={"is_live": is_live}),
            "failure": None,
        }
        return self.model_copy(update=changes)


def load(definition: CheckDefinition) -> History | None:
    stored = MonitorHistory.objects.filter(digest=definition.digest()).first()
    return History.model_validate(stored.state) if stored else None


def first_scans(names: QuerySet[Any, Any]) -> list[tuple[str, datetime]]:
    """When each history of these monitors began, with the monitor's name."""
    stored = MonitorHistory.objects.filter(name__in=names)
    began = stored.values_list("name", "state__first_scan_at")
    return [(name, datetime.fromisoformat(at)) for name, at in began if at]


def save(definition: CheckDefinition, history: History) -> None:
    state = history.model_dump(mode="json", exclude_defaults=True)
    row = MonitorHistory(name=definition.name, digest=definition.digest(), state=state)
    MonitorHistory.objects.bulk_create(
        [row], update_conflicts=True, unique_fields=["digest"], update_fields=["state"]
    )
