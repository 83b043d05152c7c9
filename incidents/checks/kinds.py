"""The kinds of check: what each asks the warehouse for, and how it judges the answer."""

import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, TypeAdapter, model_validator
from sqlglot import exp

from catalog.models import Severity
from connectors.sql import single_select
from core.durations import Duration, format_duration
from core.schemas import Input
from core.text import Line, Text, counted, number, storable
from receipts.proof.records import CheckDefinition, CheckStatus

Columns = Callable[[str], exp.Column]
Regex = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(storable)]


class Verdict(NamedTuple):
    status: CheckStatus
    value: float | None
    summary: str


def _verdict(passed: bool, value: float, summary: str) -> Verdict:
    return Verdict("passed" if passed else "failed", float(value), summary)


def _no_data(summary: str) -> Verdict:
    return Verdict("no_data", None, summary)


def _count(of: exp.Expr | None = None) -> exp.Expr:
    return exp.Count(this=of or exp.Star())


def _count_where(condition: exp.Expr) -> exp.Expr:
    return _count(exp.case().when(condition, exp.Literal.number(1)))


class BaseCheck(Input):
    name: Line
    asset: Line
    every: Duration | None = None
    timeout: Duration | None = None
    severity: Severity = Severity.HIGH

    def rule(self) -> dict[str, Any]:
        """The fields that decide a run's result."""
        return self.model_dump(mode="json", exclude=set(BaseCheck.model_fields), exclude_none=True)

    def expectation(self) -> str:
        raise NotImplementedError


class TableCheck(BaseCheck):
    """Needs only aggregates of its table, so it can share a scan with others."""

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        raise NotImplementedError

    def judge(self, values: Sequence[Any]) -> Verdict:
        raise NotImplementedError


class Bounded(Input):
    # Past 2**53, JSON cannot hold a whole number exactly.
    min: float | None = Field(None, ge=-9e15, le=9e15)
    max: float | None = Field(None, ge=-9e15, le=9e15)

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs min, max or both. Without a bound it could never fail.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has a min above its max. It could never pass.")
        return self

    def within(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def bounds(self) -> str:
        if self.min is None or self.max is None:
            word, bound = ("least", self.min) if self.max is None else ("most", self.max)
            return f"at {word} {number(bound or 0)}"
        if self.min == self.max:
            return f"exactly {number(self.min)}"
        return f"between {number(self.min)} and {number(self.max)}"


class Unique(TableCheck):
    kind: Literal["unique"]
    column: Line | None = None
    columns: Annotated[list[Line], Field(min_length=1, max_length=32)] | None = None

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if (self.column is None) == (self.columns is None):
            raise ValueError("needs either column or columns.")
        return self

    @property
    def key(self) -> list[str]:
        return self.columns or [self.column or ""]

    def expectation(self) -> str:
        return f"{' + '.join(self.key)} is unique"

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        parts = [column(name) for name in self.key]
        key = parts[0] if len(parts) == 1 else exp.Tuple(expressions=parts)
        return [_count(key.copy()), _count(exp.Distinct(expressions=[key]))]

    def judge(self, values: Sequence[Any]) -> Verdict:
        total, distinct = values
        name = " + ".join(self.key)
        if not total:
            return _no_data(f"{name} holds no values.")
        if total == distinct:
            return _verdict(True, 0, f"All {counted(total, 'value')} of {name} differ.")
        repeats = total - distinct
        return _verdict(
            False, repeats, f"{name} has {counted(repeats, 'duplicate')} in {total:,} rows."
        )


class NotNull(TableCheck):
    kind: Literal["not_null"]
    column: Line

    def expectation(self) -> str:
        return f"{self.column} is never null"

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        return [_count(), _count(column(self.column))]

    def judge(self, values: Sequence[Any]) -> Verdict:
        rows, filled = values
        if not rows:
            return _no_data("The table is empty.")
        nulls = rows - filled
        return _verdict(
            not nulls, nulls, f"{self.column} is null in {nulls:,} of {counted(rows, 'row')}."
        )


class RowCount(TableCheck, Bounded):
    kind: Literal["row_count"]

    def expectation(self) -> str:
        return f"The row count is {self.bounds()}"

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        return [_count()]

    def judge(self, values: Sequence[Any]) -> Verdict:
        (rows,) = values
        # An empty table slips under any maximum. It passes only where it is what was asked for.
        if not rows and self.within(0) and self.max != 0:
            return _no_data("The table is empty.")
        summary = f"The table has {counted(rows, 'row')}; expected {self.bounds()}."
        return _verdict(self.within(rows), rows, summary)


class Freshness(TableCheck):
    kind: Literal["freshness"]
    column: Line
    max_age: Duration

    def expectation(self) -> str:
        return f"The newest {self.column} is at most {format_duration(self.max_age)} old"

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        moment, now = exp.cast(column(self.column), "timestamptz"), exp.CurrentTimestamp()
        # One row dated 2099 would otherwise make the table look fresh for ever.
        tomorrow = now.copy() + exp.Interval(this=exp.Literal.string("1"), unit=exp.var("DAY"))
        newest = exp.Max(this=exp.case().when(moment.copy() <= tomorrow, moment))
        return [exp.Sub(this=now, expression=newest)]

    def judge(self, values: Sequence[Any]) -> Verdict:
        if values[0] is None:
            return _no_data(f"{self.column} holds no times, or only ones in the future.")
        age = max(values[0], timedelta(0))
        summary = (
            f"The newest {self.column} is {format_duration(age, parts=2)} old; "
            f"expected at most {format_duration(self.max_age)}."
        )
        return _verdict(age <= self.max_age, round(age.total_seconds()), summary)


class Pattern(TableCheck):
    kind: Literal["pattern"]
    column: Line
    matches: Regex | None = None
    never_matches: Regex | None = None

    @model_validator(mode="after")
    def _has_a_pattern(self) -> Self:
        if (self.matches is None) == (self.never_matches is None):
            raise ValueError("needs either matches or never_matches.")
        return self

    def expectation(self) -> str:
        return f"{'Every' if self.matches else 'No'} {self.column} matches {self.regex}"

    @property
    def regex(self) -> str:
        return self.matches or self.never_matches or ""

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        text = exp.cast(column(self.column), "text")
        found = exp.RegexpLike(this=text, expression=exp.Literal.string(self.regex))
        return [_count(column(self.column)), _count_where(found)]

    def judge(self, values: Sequence[Any]) -> Verdict:
        total, matching = values
        if not total:
            return _no_data(f"{self.column} holds no values.")
        bad, verb = (total - matching, "do not match") if self.matches else (matching, "match")
        summary = f"{bad:,} of {counted(total, 'value')} of {self.column} {verb} {self.regex}."
        return _verdict(not bad, bad, summary)


class Metric(BaseCheck, Bounded):
    kind: Literal["metric"]
    sql: Annotated[Text, AfterValidator(single_select)]

    def expectation(self) -> str:
        return f"The metric is {self.bounds()}"

    def judge_rows(self, rows: Sequence[Sequence[Any]]) -> Verdict:
        if len(rows) > 1 or (rows and len(rows[0]) != 1):
            return Verdict("error", None, "The query must return one row with one number.")
        if not rows or rows[0][0] is None:
            return _no_data("The query returned no value.")
        # Anything but a number could be a row's content, so it is not repeated.
        if not isinstance(rows[0][0], int | float | Decimal) or not math.isfinite(rows[0][0]):
            return Verdict("error", None, "The query returned something that is not a number.")
        value = float(rows[0][0])
        return _verdict(
            self.within(value), value, f"Measured {number(value)}; expected {self.bounds()}."
        )


CheckSpec = Annotated[
    Unique | NotNull | RowCount | Freshness | Pattern | Metric, Field(discriminator="kind")
]
_SPEC: TypeAdapter[CheckSpec] = TypeAdapter(CheckSpec)


def spec_of(definition: CheckDefinition) -> CheckSpec:
    return _SPEC.validate_python(
        {"name": definition.name, "asset": definition.asset, **definition.rule}
    )
