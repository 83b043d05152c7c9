"""The base of warehouses that are reached over HTTPS, through a vendor's optional driver."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Self

from pydantic import Field
from sqlglot import exp

from connectors.drivers import DriverConnector
from connectors.errors import ConnectorError, NoSuchTable, Unreachable
from connectors.transport.addresses import ServiceAddress
from connectors.warehouses.base import Reader, Warehouse, parts_of, table_of, timed_out
from core.errors import suggest

MAX_COLUMNS = 10_000
MAX_SUGGESTIONS = 5_000


class HostedWarehouse(Warehouse, DriverConnector):
    url: ServiceAddress = Field(description="The address of your account or workspace.")
    # A test can wake a warehouse that is paid for by the minute. Its checks show a fault sooner.
    test_every = timedelta(days=1)
    reads_other_databases = True
    default_scan_every = timedelta(hours=6)
    database_field: ClassVar[str]
    """The setting that says where a two-part table name is."""

    def database_name(self) -> str:
        return str(getattr(self, self.database_field))

    @property
    def address(self) -> str:
        return f"{self.url}#{self.database_name()}"

    def at(self, address: str) -> Self:
        url, _, database = address.partition("#")
        return self.model_copy(update={"url": url, self.database_field: database})

    def test(self) -> str:
        with self.reader(self.seconds) as warehouse:
            warehouse.rows("SELECT 1", limit=1)
        return "answers."


class HostedReader(Reader):
    types: ClassVar[str]
    """The columns of information_schema.columns that give a type and its sizes."""

    def __init__(self, connection: HostedWarehouse, timeout: int) -> None:
        self.name, self.database = connection.name, connection.database_name()
        self.timeout = timeout

    def execute(self, query: str, limit: int) -> list[Any]:
        raise NotImplementedError

    def explain(self, error: Exception) -> ConnectorError:
        """From its codes alone, since its text can quote a row or a secret."""
        raise NotImplementedError

    def fold(self, name: str) -> str:
        """The name as the warehouse stores it when it is written without quotes."""
        return name

    @contextmanager
    def calling(self) -> Iterator[None]:
        try:
            yield
        except ConnectorError:
            raise
        except Exception as error:  # Drivers also pass on those of the libraries beneath them.
            raise self.explain(error) from None

    def unreachable(self) -> Unreachable:
        return Unreachable(
            f"“{self.name}” gave no proper answer. Check its url, and that the service is healthy."
        )

    def busy(self) -> Unreachable:
        return Unreachable(
            f"“{self.name}” is busy, starting or limiting the rate of calls. Try again later."
        )

    def fetch(self, query: str, limit: int) -> list[Any]:
        give_up_at = time.monotonic() + self.timeout
        try:
            with self.calling():
                return [tuple(map(_with_zone, row)) for row in self.execute(query, limit)]
        except ConnectorError:
            # Each driver has several ways to report a timeout, and some name no cause.
            if time.monotonic() >= give_up_at:
                raise timed_out(self.timeout) from None
            raise

    def find_table(self, name: str) -> tuple[exp.Table, dict[str, str]]:
        parts = parts_of(name)
        if len(parts) < 2:
            raise ConnectorError(f"Write the table “{name}” with its schema, as schema.table.")
        database, schema, table = [self.database, *parts][-3:]
        database = self.fold(database)
        if found := self.columns(database, schema, table):
            return table_of([database, *found[0]]), found[1]
        known: list[str] = []
        with suppress(ConnectorError):
            known = self.tables(database, schema)
        # An import may have folded a name that has capitals.
        spellings = [each for each in known if each.lower() == f"{schema}.{table}"]
        if len(spellings) == 1 and (found := self.columns(database, *spellings[0].split(".", 1))):
            return table_of([database, *found[0]]), found[1]
        near = suggest(f"{schema}.{table}", known)
        raise NoSuchTable(f"The warehouse has no table “{name}” that Spellbook may read.{near}")

    def columns(
        self, database: str, schema: str, table: str
    ) -> tuple[tuple[str, str], dict[str, str]] | None:
        """The schema and table as they are stored, and the columns' types."""
        schemas, tables = ([name, self.fold(name)] for name in (schema, table))
        query = (
            exp.select("table_schema", "table_name", "column_name", *self.types.split())
            .from_(information(database, "columns"))
            .where(exp.column("table_schema").isin(*schemas))
            .where(exp.column("table_name").isin(*tables))
            .order_by("ordinal_position")
        )
        found: dict[tuple[str, str], dict[str, str]] = {}
        for in_schema, in_table, column, kind, *sizes in self.rows(query, MAX_COLUMNS):
            size = ",".join(str(size) for size in sizes if size is not None)
            types = found.setdefault((in_schema, in_table), {})
            types[column] = kind.lower() + (f"({size})" if size else "")
        spellings = ((one, other) for one in schemas for other in tables)
        return next(((stored, found[stored]) for stored in spellings if stored in found), None)

    def required_columns(self, table: exp.Table) -> set[str]:
        """Those that are NOT NULL, of a table from `find_table`."""
        query = describing(table, "columns", "column_name").where(
            exp.column("is_nullable").eq("NO")
        )
        return {name for (name,) in self.rows(query, MAX_COLUMNS)}

    def view_sql(self, table: exp.Table) -> str | None:
        query = describing(table, "views", "view_definition")
        # It is null where the role may not read it.
        return next((text or "" for (text,) in self.rows(query, limit=1)), None)

    def tables(self, database: str, schema: str) -> list[str]:
        query = exp.select("table_schema", "table_name").from_(information(database, "tables"))
        return [".".join(row) for row in self.rows(query, MAX_SUGGESTIONS)]


def information(database: str, view: str) -> exp.Table:
    return exp.table_(view, "information_schema", exp.to_identifier(database, quoted=True))


def describing(table: exp.Table, view: str, *wanted: str) -> exp.Select:
    """The rows of a view in information_schema that are about `table`."""
    is_its = exp.column("table_schema").eq(table.db), exp.column("table_name").eq(table.name)
    return exp.select(*wanted).from_(information(table.catalog, view)).where(*is_its)


def _with_zone(value: object) -> object:
    """Each session runs in UTC, so that is the zone of a time that comes without one."""
    if isinstance(value, datetime) and not value.tzinfo:
        return value.replace(tzinfo=UTC)
    return value
