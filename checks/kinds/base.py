import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator
from sqlglot import exp

from catalog.findings import Shape
from catalog.models import Asset, Severity
from catalog.specs import TABLES
from checks.tables import Table, Target
from connectors.apps.elasticsearch import Index
from connectors.errors import ConnectorError, NoSuchColumn, NoSuchTable, Unreachable
from core.durations import Duration
from core.schemas import Input
from core.text import Line, number
from receipts.proof.records import CheckStatus, Source

Columns = Callable[[str], exp.Column]
"""Finds a column by name. Its `meta["type"]` is its type, as the warehouse names it."""
TABLE_MISSING, COLUMN_MISSING, EMPTY = "table_missing", "column_missing", "empty"
NOT_FINITE = "not_finite"
_NUMBER_TYPE = re.compile(
    r"(small|big)?int(eger|64)?|long|number|(big)?numeric|decimal|float(64)?|double( precision)?"
)


class Verdict(NamedTuple):
    status: CheckStatus
    value: float | None
    summary: str
    cause: str = ""
    """Why it could not measure: what is missing, or else a key that errors with one cause share."""


class Readings(NamedTuple):
    """Numbers that only their history can judge, by segment. An unsegmented one is under ""."""

    values: dict[str, float]
    is_table_empty: bool = False
    days: dict[datetime, float] | None = None
    """In place of `values`, a number for each whole day, by the day's start."""


class Schema(NamedTuple):
    """A table's columns and their types, to be compared with those last accepted."""

    types: dict[str, str]


Measured = Verdict | Readings | Schema


def verdict(passed: bool, value: float, summary: str) -> Verdict:
    return Verdict("passed" if passed else "failed", float(value), summary)


def no_data(summary: str) -> Verdict:
    return Verdict("no_data", None, summary)


def nothing_there(summary: str) -> Verdict:
    """No data, because the table or the column is empty."""
    return Verdict("no_data", None, summary, EMPTY)


def error_verdict(error: ConnectorError, source: Source) -> Verdict:
    if isinstance(error, NoSuchTable | NoSuchColumn):
        cause = TABLE_MISSING if isinstance(error, NoSuchTable) else COLUMN_MISSING
    else:
        # An outage gives several different errors, which should count as one problem.
        cause = f"{source.connection}: {'unreachable' if isinstance(error, Unreachable) else error}"
    return Verdict("error", None, str(error), cause)


def as_number(value: object) -> float:
    """It may be NaN or infinite."""
    # Anything but a number could be a row's content, so it is not repeated.
    if not isinstance(value, int | float | Decimal):
        raise ConnectorError("The query returned something that is not a number.")
    return float(value)


def name_of_non_finite(value: float) -> str:
    return {"inf": "Infinity", "-inf": "-Infinity"}.get(str(value), "NaN")


def holds_numbers(column: exp.Column) -> bool:
    return bool(_NUMBER_TYPE.fullmatch(column.meta.get("type", "").partition("(")[0]))


def as_time(column: exp.Column) -> exp.Expr:
    """A number is a Unix time. Its size tells its unit, from seconds to nanoseconds."""
    if not holds_numbers(column):
        return exp.cast(column, "timestamptz")
    seconds = exp.case()
    for digits in (9, 6, 3):
        is_finer = exp.Abs(this=column.copy()) >= 10 ** (8 + digits)
        seconds = seconds.when(is_finer, column.copy() / 10**digits)
    whole = exp.cast(seconds.else_(column.copy()), "bigint")
    return exp.cast(exp.UnixToTime(this=whole), "timestamptz")


def newest_time(column: exp.Column, latest: exp.Expr | None = None) -> exp.Expr:
    """Leaves out times after `latest`, and PostgreSQL's infinities, which no driver can return."""
    moment = as_time(column)
    first, last = (
        exp.cast(exp.Literal.string(text), "timestamptz")
        for text in ("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999")
    )
    is_counted = exp.Between(this=moment.copy(), low=first, high=latest or last)
    return exp.Max(this=exp.case().when(is_counted, moment))


def count(of: exp.Expr | None = None) -> exp.Expr:
    return exp.Count(this=of or exp.Star())


def count_distinct(of: exp.Expr) -> exp.Expr:
    return count(exp.Distinct(expressions=[of.copy()]))


def count_where(condition: exp.Expr) -> exp.Expr:
    return count(exp.case().when(condition, exp.Literal.number(1)))


def interval(span: timedelta) -> exp.Expr:
    """In seconds. To add days, PostgreSQL would consult the time zone for every row."""
    seconds = exp.Literal.string(str(round(span.total_seconds())))
    return exp.Interval(this=seconds, unit=exp.var("SECOND"))


class BaseCheck(Input):
    name: Line
    asset: Annotated[Line, TABLES]
    every: Duration | None = Field(
        None,
        title="Run every",
        description="Left empty, it runs on demand and after reported runs.",
    )
    timeout: Duration | None = Field(None, description="By default the connection's.")
    severity: Severity = Severity.HIGH

    about: ClassVar[str]
    """One sentence for the admin who chooses a kind."""
    shape: ClassVar[Shape] = "other"
    """What its failure looks like, until the bad values have been profiled."""
    is_about_data: ClassVar[bool] = True
    """If not, its failures share an incident only with their like: no repair waits for them."""
    is_listable: ClassVar[bool] = True
    """Whether the settings can list it."""
    probe_description: ClassVar[str] = ""
    """Set it to offer the kind as a probe. Nobody approves one, so it must take no SQL."""
    can_reveal_values: ClassVar[bool] = False
    """Whether its result can give a row's value away, so that a probe needs an owner's consent."""
    index_support: ClassVar[str] = ""
    """How messages list it among what a search index takes. Empty if no index does."""
    is_slow: ClassVar[bool] = False
    """Whether it reads every value, and so runs on threads that no other check waits for."""

    @property
    def gate_lifetime(self) -> timedelta | None:
        """How long after it began a result serves as a gate, if the usual moment is too short."""
        return None

    @property
    def is_runnable(self) -> bool:
        """False if its results only ever come from outside."""
        return True

    @property
    def runs_on_index(self) -> bool:
        return bool(self.index_support)

    @property
    def can_profile(self) -> bool:
        return False

    @property
    def other_asset(self) -> str | None:
        """A second asset that it reads. The field that names it must be called `other`."""
        return None

    @property
    def failure_shape(self) -> Shape:
        return self.shape

    def rule(self) -> dict[str, Any]:
        """The fields that decide a run's result."""
        return self.model_dump(mode="json", exclude=set(BaseCheck.model_fields), exclude_none=True)

    def named_columns(self) -> list[dict[str, list[str]]]:
        """For each table that it reads, the columns that each of its fields names."""
        column = getattr(self, "column", None)
        return [{"column": [column] if column else []}]

    def validate_for(self, asset: Asset) -> None:
        """Raise Invalid if it could never run on this asset. It must not call out."""

    def try_on(self, table: Table) -> None:
        """Raise Invalid if the warehouse rejects its settings. It must read no row."""

    def expectation(self) -> str:
        raise NotImplementedError

    def measure(self, table: Table, target: Target) -> Measured:
        """Run queries of its own. A ConnectorError becomes the run's error."""
        raise NotImplementedError

    def measure_index(self, index: Index, target: Target) -> Measured:
        """Called only if `runs_on_index`."""
        raise NotImplementedError

    def profile(self, table: Table) -> dict[str, Any]:
        """Fields of a Symptom that describe the bad values. Called only if `can_profile`."""
        raise NotImplementedError


class TableCheck(BaseCheck):
    """Needs only aggregates, so all such checks of a table are measured in one scan."""

    @property
    def shares_scan(self) -> bool:
        """If not, `measure` is called instead."""
        return True

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        raise NotImplementedError

    def judge(self, values: Sequence[Any]) -> Measured:
        """`values` are the results of `aggregates`, in the same order."""
        raise NotImplementedError


class Bounded(Input):
    # Past 2**53, JSON cannot hold a whole number exactly.
    min: float | None = Field(None, ge=-9e15, le=9e15, title="At least")
    max: float | None = Field(None, ge=-9e15, le=9e15, title="At most")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has a min above its max. It could never pass.")
        return self

    @property
    def has_bounds(self) -> bool:
        return self.min is not None or self.max is not None

    def within(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def bounds(self) -> str:
        if self.min is None or self.max is None:
            word, bound = ("least", self.min) if self.max is None else ("most", self.max)
            return f"at {word} {number(bound or 0)}"
        if self.min == self.max:
            return f"exactly {number(self.min)}"
        return f"between {number(self.min)} and {number(self.max)}"
