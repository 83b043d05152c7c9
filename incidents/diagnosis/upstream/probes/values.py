"""Damaged values of one column: nulls, blanks, masks and the like, or numbers at a new level."""

from dataclasses import dataclass
from datetime import date
from statistics import median

from sqlglot import exp

from checks.kinds.base import holds_numbers
from checks.monitors.layout import Column, Layout, family_of
from checks.monitors.series import Series, Stat, aggregate, series_of, value_of
from incidents.diagnosis.upstream.days import period_of, suspect_days, unusual_days
from incidents.diagnosis.upstream.tables import Rows, Unmeasured, UpstreamTables
from incidents.diagnosis.upstream.walk import Place, Probe, Sighting
from receipts.proof.evidence import Damage, DamagedValues, Period

MAX_COLUMNS = 4
# Damage on more of its days than this is how the column has always been, or covers all of it.
MAX_DAMAGED_DAYS = 0.25
MIN_LEVEL_FACTOR = 1.2


COUNTED: dict[Damage, Stat] = {
    "nulls": "nulls",
    "blanks": "blank",
    "masks": "masked",
    "zeros": "zeros",
    "negatives": "negatives",
    "format": "odd_format",
}


@dataclass
class BadValuesProbe(Probe):
    """It counts them as the monitors do."""

    damage: Damage

    def measure(self, tables: UpstreamTables, place: Place) -> Sighting | None:
        rows = tables.rows_dated_like(place.asset_id, place.period)
        layout = tables.layout(place.asset_id)
        stored = map(rows.table.column, place.columns[:MAX_COLUMNS])
        bad = {c.name: total for c in stored if (total := self._count(c, layout)) is not None}
        if not bad:
            raise Unmeasured(f"{rows.table.name} has no column that could show it.")
        totals = dict(zip(bad, rows.totals(*bad.values()), strict=True))
        days = rows.by_day(*bad.values()) if rows.time and any(totals.values()) else {}
        sightings = [
            self._judge(rows, name, total, {d: (n[0], n[at]) for d, n in days.items()}, place)
            for at, (name, total) in enumerate(totals.items(), 1)
            if total
        ]
        return max(filter(None, sightings), key=lambda each: each.is_certain, default=None)

    def _count(self, stored: exp.Column, layout: Layout | None) -> exp.Expr | None:
        family = family_of(stored.meta["type"])
        is_number = family in ("integer", "number")
        column = (layout and layout.column(stored.name)) or Column(
            name=stored.name, family=family, is_summed=is_number, has_text_shape=family == "text"
        )
        series = Series(COUNTED[self.damage], column.name)
        if column.family != family or series not in series_of(column):
            return None
        return aggregate(series, column, value_of(column, stored))

    def _judge(
        self, rows: Rows, column: str, total: int, counts: dict[date, tuple[int, int]], place: Place
    ) -> Sighting | None:
        """`counts` has each day's rows, and how many of them are bad."""
        shares = {day: bad / size for day, (size, bad) in counts.items()}
        damaged = [day for day, share in shares.items() if share]
        if place.period:
            suspects = suspect_days(shares, rows, place.period)
        elif damaged and (len(damaged) <= MAX_DAMAGED_DAYS * len(shares) or _run_to_end(shares)):
            suspects = damaged
        else:
            suspects = []
        if not suspects or 2 * len(suspects) > len(shares) + _leading_zeros(shares):
            # With no healthy days to compare, only the number of bad values is known.
            found = DamagedValues(column=column, damage=self.damage, rows=total)
            return Sighting([found], is_certain=self.damage == "masks")
        days, _ = unusual_days(shares, suspects, lambda share, usual: share > 1.5 * usual)
        if not days:
            return None
        bad, period = sum(counts[day][1] for day in days), period_of(rows, days)
        return Sighting([DamagedValues(column=column, damage=self.damage, rows=bad, period=period)])


def _leading_zeros(shares: dict[date, float]) -> int:
    return next((n for n, share in enumerate(shares.values()) if share), len(shares))


def _run_to_end(shares: dict[date, float]) -> bool:
    """Whether a clean past is followed by damage on every day."""
    clean = _leading_zeros(shares)
    return bool(clean) and all(list(shares.values())[clean:])


@dataclass
class LevelProbe(Probe):
    is_rise: bool

    def measure(self, tables: UpstreamTables, place: Place) -> Sighting | None:
        rows = tables.rows_dated_like(place.asset_id, place.period)
        columns = [c for c in map(rows.table.column, place.columns) if holds_numbers(c)]
        if not columns or place.period is None:
            raise Unmeasured(f"{rows.table.name} has no number to compare day by day.")
        columns = columns[:MAX_COLUMNS]
        days = rows.by_day(*(exp.Avg(this=exp.Abs(this=column)) for column in columns))
        for position, column in enumerate(columns, 1):
            levels = {day: float(each[position]) for day, each in days.items() if each[position]}
            if found := self._judge(rows, column.name, levels, place.period):
                return Sighting([found])
        return None

    def _judge(
        self, rows: Rows, column: str, levels: dict[date, float], period: Period
    ) -> DamagedValues | None:
        def departs(level: float, usual: float) -> bool:
            return (level / usual if self.is_rise else usual / level) >= MIN_LEVEL_FACTOR

        days, usual = unusual_days(levels, suspect_days(levels, rows, period), departs)
        if not days:
            return None
        factor = float(f"{median(levels[day] for day in days) / usual:.3g}")
        return DamagedValues(
            column=column, damage="level", factor=factor, period=period_of(rows, days)
        )
