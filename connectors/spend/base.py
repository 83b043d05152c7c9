"""What every source of spend gives. No query's text is part of it (rule 13)."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import ClassVar, Literal, NamedTuple

Kind = Literal["query", "idle", "cloud_services", "service", "unknown"]
OWN_TOOL = "Spellbook"


@dataclass(frozen=True, slots=True)
class Usage:
    """Some of one day's bill. A day's usage adds up to what the source billed for that day."""

    at: datetime
    quantity: Decimal
    unit: str
    price: Decimal | None
    """Of one unit. None if it is not known, so that the cost is not either."""
    currency: str
    kind: Kind = "query"
    warehouse: str = ""
    service: str = ""
    # What is known of the queries, from the most exact.
    node: str = ""
    """dbt's unique_id."""
    query_id: str = ""
    label: str = ""
    """A tag or label that may name a model."""
    tool: str = ""
    user: str = ""
    run: str = ""
    """The same for all of one build's queries."""
    has_failed: bool = False
    """Or is not billed in full yet. Either way, its build says nothing of what a build costs."""


class IdleSetting(NamedTuple):
    """How long a warehouse waits before it stops, and how its owner shortens that."""

    seconds: int | None
    """None if it never stops."""
    shorter_seconds: int
    change: str
    undo: str


class SpendSource:
    """Call its methods inside `opened`. They raise only ConnectorError."""

    read_every: ClassVar[timedelta] = timedelta(hours=6)
    delay: ClassVar[timedelta]
    """How long usage can take to appear. Anything newer may be incomplete."""
    restates_for: ClassVar[timedelta] = timedelta(days=2)
    """Each read replaces the days this far back from the previous read."""
    keeps: ClassVar[timedelta]
    """How far back it can be read."""
    days_per_read: ClassVar[int] = 7
    noise: ClassVar[Decimal] = Decimal(0)
    """A quantity by which two builds can differ by chance alone."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """What the reader of its figures must know, such as that they are estimates."""

    def account(self) -> str:
        """The same for two connections that would read the same bill."""
        raise NotImplementedError

    def opened(self) -> AbstractContextManager[object]:
        return nullcontext()

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        """Of the days from `start` until before `end`, in UTC. Only `query_ids` are told apart."""
        raise NotImplementedError

    def first_day(self) -> date | None:
        """The first that it has, if that can be later than `keeps` says."""
        return None

    def first_restated_day(self, since: datetime) -> date | None:
        """The earliest day that has changed since then, where the source can tell."""
        return None

    def mentions(self, names: Collection[str], since: datetime) -> set[tuple[str, str]] | None:
        """Each of these table names that a query or a view has in it, with that query's dbt node.

        None if its history of queries does not reach back that far without a gap.
        """
        return None

    def idle_setting(self, warehouse: str) -> IdleSetting | None:
        """None if there is nothing to shorten."""
        return None


def as_decimal(value: object) -> Decimal:
    """A driver gives a number as a Decimal, a float or text. A sum of no rows is null."""
    return Decimal(str(value or 0))
