"""Lays out an answer: a line over time for each of its largest groups, or else bars."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from answers.asking import Answer, Row
from checks.models import MetricPoint
from core.periods import midnight
from spellbook.pages.charts import WIDTH, Chart, draw_chart

MAX_CHARTS, MAX_BARS = 6, 20
NO_LABEL = "(none)"


@dataclass(frozen=True)
class Figures:
    answer: Answer

    @property
    def rows(self) -> list[tuple[Row, list[str], str]]:
        return [(row, _labels(row), _written(row.value)) for row in self.answer.rows]

    @property
    def total(self) -> str:
        """Empty unless the answer is one number."""
        rows = self.answer.rows
        return _written(rows[0].value) if len(rows) == 1 and rows[0].value is not None else ""

    @property
    def has_values(self) -> bool:
        return any(row.value is not None for row in self.answer.rows)

    @property
    def is_abridged(self) -> bool:
        """Whether only its table holds every group."""
        valued = [row for row in self.answer.rows if row.value is not None]
        if self.charts:
            return len({row.labels for row in valued}) > len(self.charts)
        return len(valued) > MAX_BARS

    @cached_property
    def charts(self) -> list[Chart]:
        series: dict[str, list[MetricPoint]] = defaultdict(list)
        for row in self.answer.rows:
            if row.period and row.value is not None:
                point = MetricPoint(at=midnight(row.period), value=float(row.value))
                series[", ".join(_labels(row)) or self.answer.metric.label].append(point)
        lines = [name for name, points in series.items() if points[0].at != points[-1].at]
        lines.sort(key=lambda name: -sum(abs(point.value) for point in series[name]))
        incidents = self.answer.health.incidents
        return [draw_chart(n, series[n], incidents, is_daily=True) for n in lines[:MAX_CHARTS]]

    @property
    def bars(self) -> list[tuple[str, str, str]]:
        """Each with its label, its value and its width."""
        valued = [(row, row.value) for row in self.answer.rows if row.value is not None][:MAX_BARS]
        widest = max((abs(value) for _, value in valued), default=0) or 1
        return [
            (
                ", ".join([*([str(row.period)] if row.period else []), *_labels(row)])
                or self.answer.metric.label,
                _written(value),
                f"{abs(value) / widest * WIDTH:.1f}",
            )
            for row, value in valued
        ]


def _labels(row: Row) -> list[str]:
    return [NO_LABEL if label is None else label for label in row.labels]


def _written(value: Decimal | None) -> str:
    """To four decimals, or to four digits if it is smaller than one."""
    if value is None:
        return "No value"
    places = max(4, 3 - value.adjusted()) if value else 4
    return f"{value:,.{places}f}".rstrip("0").removesuffix(".")
