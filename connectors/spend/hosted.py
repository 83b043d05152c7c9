"""The hosted warehouses' histories of queries. They group them, so no query's text leaves them."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from connectors.errors import ConnectorError, NoSuchTable, Unreachable
from connectors.spend import markers
from connectors.spend.base import OWN_TOOL, SpendSource, Usage, as_decimal
from connectors.warehouses.hosted import HostedWarehouse
from core.periods import midnight

MAX_ROWS = 100_000
MIN_QUERY_SECONDS = 300
HOUR = timedelta(hours=1)


class QueryGroup(NamedTuple):
    """Queries of one period that are attributed alike."""

    period: datetime
    warehouse: str
    user: str
    unit: str
    node: str
    label: str
    tool: str
    query_id: str
    run: str
    started_at: datetime
    amount: object
    has_failed: int

    def usage(self, quantity: Decimal, unit: str, price: Decimal | None, currency: str) -> Usage:
        return Usage(
            self.started_at,
            quantity,
            unit,
            price,
            currency,
            warehouse=self.warehouse,
            node=self.node,
            query_id=self.query_id,
            label=self.label,
            tool=self.tool,
            user=self.user,
            run=self.run,
            has_failed=bool(self.has_failed),
        )

    @property
    def quantity(self) -> Decimal:
        return as_decimal(self.amount)


def literal(moment: datetime) -> str:
    """Each session runs in UTC."""
    return f"'{moment:%Y-%m-%d %H:%M:%S}'"


def between(column: str, start: datetime, end: datetime) -> str:
    return f"{column} >= {literal(start)} AND {column} < {literal(end)}"


class HostedSpend(SpendSource):
    grant: ClassVar[str]
    """Finishes the sentence "To read its spend, …"."""

    def __init__(self, connection: HostedWarehouse) -> None:
        super().__init__()
        self._warehouse = connection

    def account(self) -> str:
        return self._warehouse.url

    def extract(self, text: str, pattern: str) -> str:
        """SQL for the pattern's group, or ''."""
        raise NotImplementedError

    def queries(self, start: datetime, end: datetime) -> str:
        """A SELECT with a row for each query, or for each hour of one.

        Its columns are q_period, q_start, q_warehouse, q_user, q_id, q_text, q_tags, q_label,
        q_run, q_failed, q_unit and q_amount.
        """
        raise NotImplementedError

    def texts(self, since: datetime) -> str:
        """A SELECT of q_text and q_tags, with a row for each query and each view."""
        raise NotImplementedError

    @contextmanager
    def opened(self) -> Iterator[None]:
        seconds = max(MIN_QUERY_SECONDS, self._warehouse.seconds)
        with self._warehouse.reader(seconds) as self.reader:
            yield

    def rows(self, query: str) -> list[Any]:
        """All of its rows."""
        if len(found := self._some_rows(query)) > MAX_ROWS:
            raise ConnectorError(f"Its bill has more than {MAX_ROWS:,} lines in a week.")
        return found

    def _some_rows(self, query: str) -> list[Any]:
        try:
            return self.reader.rows(query, MAX_ROWS + 1)
        except Unreachable:
            raise
        except ConnectorError as error:
            # These warehouses report what a role may not see as missing.
            if isinstance(error, NoSuchTable) or re.search("permission|may not see", str(error)):
                raise ConnectorError(f"It lacks a privilege. {self.grant}") from None
            raise

    def groups(
        self, first: date, until: date, query_ids: Collection[str]
    ) -> Iterator[list[QueryGroup]]:
        """In pieces of whole hours, each small enough to hold in memory."""
        start, end = midnight(first), midnight(until)
        hours = (end - start) // HOUR
        while start < end:
            stop = min(end, start + hours * HOUR)
            found = self._some_rows(self._grouped(start, stop, query_ids))
            if len(found) <= MAX_ROWS:
                yield list(map(QueryGroup._make, found))
                start = stop
            elif hours == 1:
                raise ConnectorError(f"One hour has over {MAX_ROWS:,} different kinds of query.")
            else:
                hours = max(1, hours // 4)

    def _grouped(self, start: datetime, end: datetime, query_ids: Collection[str]) -> str:
        # They come from an uploaded file.
        ids = ", ".join(f"'{each}'" for each in query_ids if re.fullmatch(r"[\w.:-]+", each))
        known_id = f"CASE WHEN q_node = '' AND q_id IN ({ids}) THEN q_id ELSE '' END"
        return f"""
            SELECT q_period, q_warehouse, q_user, q_unit, q_node, q_label, q_tool, q_known_id,
                CASE WHEN q_node LIKE 'test.%' OR CONCAT(q_node, q_label, q_known_id) = '' THEN ''
                    ELSE COALESCE(NULLIF(q_invocation, ''), q_run) END AS q_build,
                MIN(q_start) AS q_first, SUM(q_amount) AS q_total, MAX(q_failed) AS q_any_failed
            FROM (
                SELECT m.*, {known_id if ids else "''"} AS q_known_id
                FROM ({self._marked(self.queries(start, end))}) m
            ) k
            GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
        """

    def _marked(self, select: str) -> str:
        """Adds q_node, q_invocation and q_tool."""
        first = self.extract("LEFT(q_text, 10000)", markers.LEADING_COMMENT)
        last = self.extract("RIGHT(q_text, 10000)", markers.TRAILING_COMMENT)
        tools = " ".join(
            f"WHEN INSTR(q_lower, '{marker}') > 0 THEN '{tool}'"
            for marker, tool in markers.TOOLS.items()
        )
        return f"""
            SELECT c.*, {self.extract("q_notes", markers.NODE_ID)} AS q_node,
                {self.extract("q_notes", markers.INVOCATION_ID)} AS q_invocation,
                CASE {tools} ELSE '' END AS q_tool
            FROM (
                SELECT q.*, CONCAT({last}, ' ', {first}, ' ', q_tags) AS q_notes,
                    LOWER(CONCAT(q_tags, ' ', q_text)) AS q_lower
                FROM ({select}) q
            ) c
        """

    def mentions(self, names: Collection[str], since: datetime) -> set[tuple[str, str]]:
        plain = {name for name in names if re.fullmatch(r"\w+", name)}
        found = {(name, "") for name in names if name not in plain}  # Not searched, so not unread.
        if plain:
            listed = " UNION ALL ".join(f"SELECT '{name}' AS q_name" for name in sorted(plain))
            query = f"""
                SELECT DISTINCT q_name, q_node
                FROM ({self._marked(self.texts(since))}) m CROSS JOIN ({listed}) n
                WHERE INSTR(q_lower, q_name) > 0 AND q_tool <> '{OWN_TOOL}'
            """
            found |= {(name, node) for name, node in self.rows(query)}
        return found
