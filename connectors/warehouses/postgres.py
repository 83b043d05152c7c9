"""Reads a PostgreSQL warehouse: read-only, under a timeout, and never passing on its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, Field
from sqlglot import exp

from connectors.errors import ConnectorError, NoSuchTable, Unreachable
from connectors.spend.settings import CURRENCY_HINT, Currency, Price
from connectors.warehouses.base import (
    Reader,
    Warehouse,
    error_for,
    meaning_of,
    parts_of,
    table_of,
    timed_out,
)
from connectors.warehouses.metadata import TableMetadata
from core import secrets
from core.errors import suggest
from core.text import Line, LongLine

CONNECT_SECONDS = 10
_MONEY = psycopg.postgres.types["money"].oid


def _address(url: str) -> str:
    if secrets.REFERENCE.fullmatch(url):
        return url
    literal = secrets.REFERENCE.sub("", url)
    if not literal.startswith(("postgres://", "postgresql://")) or "${" in literal:
        raise ValueError('must be "${VARIABLE}", "${file:/path}" or a postgresql:// address.')
    user_part = literal.partition("://")[2].rpartition("@")[0]
    if user_part.partition(":")[2] or re.search("password=[^&]", literal):
        raise ValueError('holds a password. Write "${VARIABLE}" for it, or for the whole address.')
    return url


Address = Annotated[LongLine, AfterValidator(_address)]


class PostgresConnection(Warehouse):
    label = "PostgreSQL"
    kind: Literal["postgres"]
    url: Address = Field(
        description="The address of a role that reads, for checks, monitors and dry runs."
    )
    write_url: Address | None = Field(
        None,
        description="The address of a role for approved SQL and grants. Without it, Spellbook "
        "only reads.",
    )
    schemas: list[Line] | None = Field(None, description="Each table in these becomes an asset.")
    price_per_hour: Price | None = Field(
        None, description="What an hour of query time costs. With it, its spend is read."
    )
    currency: Currency | None = Field(None, description=CURRENCY_HINT)

    def database_name(self) -> str:
        return locate(self.url).database

    @contextmanager
    def reader(self, timeout: int) -> Iterator[Reader]:
        with connect(self.name, self.url, "spellbook-checks") as connection:
            connection.read_only = True
            yield PostgresReader(connection, timeout)

    def test(self) -> str:
        with self.reader(CONNECT_SECONDS) as warehouse:
            warehouse.rows("SELECT 1", limit=1)
        if self.write_url:
            connect(f"{self.name} (write_url)", self.write_url, "spellbook-checks").close()
        return "answers."


class PostgresReader(Reader):
    dialect = "postgres"

    def __init__(self, connection: psycopg.Connection[Any], timeout: int) -> None:
        self._connection, self._timeout = connection, timeout
        self._nondeterministic_columns: set[str] = set()

    def adapt(self, node: exp.Expr) -> exp.Expr:
        # A regular expression refuses such a collation. Any other is kept: it defines \w.
        if isinstance(node, exp.RegexpLike) and any(
            column.name in self._nondeterministic_columns for column in node.find_all(exp.Column)
        ):
            default = exp.to_identifier("default", quoted=True)
            node.set("this", exp.Collate(this=node.this, expression=default))
        return node

    def fetch(self, query: str, limit: int, parameters: list[Any] | None = None) -> list[Any]:
        """Only `limit` rows leave the server, however many the query selects."""
        with self._reading(query), self._connection.cursor(name="spellbook") as cursor:
            return self._fetch_rows(cursor.execute(query, parameters), limit)

    def aggregates(self, select: exp.Select) -> Any:
        """It needs no named cursor, which would bar a parallel scan."""
        query = select.transform(self.adapt).sql(self.dialect)
        # pg_stat_statements has no application's name, and may drop a comment that comes first.
        query = query.replace("SELECT", "SELECT /* spellbook */", 1)
        with self._reading(query):
            return self._fetch_rows(self._connection.execute(query), 1)[0]

    def groups(self, query: str, limit: int) -> list[Any]:
        with self._reading(query):
            self._connection.execute(_FOR_WHOLE_TABLES)
            return self._connection.execute(f"{query} LIMIT {limit}").fetchall()

    def view_sql(self, table: exp.Table) -> str | None:
        return next((text for (text,) in self.fetch(_VIEW, 1, [table.sql(self.dialect)])), None)

    def _fetch_rows(self, cursor: psycopg.Cursor[Any], limit: int) -> list[Any]:
        """`money` comes as text in the server's locale, and is returned as a number."""
        rows = cursor.fetchmany(limit)
        is_money = [column.type_code == _MONEY for column in cursor.description or []]
        if not any(is_money):
            return rows
        [(scale,)] = self._connection.execute("SELECT scale(1::money::numeric)").fetchall()

        def amount(text: str) -> Decimal:
            sign = "-" if re.search(r"[-(]", text) else ""
            return Decimal(sign + re.sub("[^0-9]", "", text)).scaleb(-scale)

        return [
            tuple(amount(v) if v and money else v for v, money in zip(row, is_money, strict=True))
            for row in rows
        ]

    @contextmanager
    def _reading(self, query: str) -> Iterator[None]:
        try:
            with self._connection.transaction(force_rollback=True):
                self._connection.execute(
                    "SELECT set_config('statement_timeout', %s, true),"
                    " set_config('TimeZone', 'UTC', true),"
                    " set_config('standard_conforming_strings', 'on', true),"
                    " set_config('cursor_tuple_fraction', '1', true),"
                    # Compiling hundreds of aggregates takes far longer than running them.
                    " set_config('jit', 'off', true)",
                    [f"{self._timeout}s"],
                )
                yield
        except psycopg.Error as error:
            raise explain(error, query, self._timeout) from None

    def find_table(self, name: str) -> tuple[exp.Table, dict[str, str]]:
        for table in map(table_of, self._spellings(parts_of(name))):
            if columns := self.fetch(_COLUMNS, 1600, [table.sql(self.dialect)]):
                self._nondeterministic_columns |= {each[0] for each in columns if each[2]}
                return table, {column: kind for column, kind, _ in columns}
        near = suggest(name, [known for (known,) in self.fetch(_TABLES, 5000)])
        raise NoSuchTable(f"The warehouse has no table “{name}”.{near}")

    def metadata(self, table: exp.Table) -> TableMetadata | None:
        for rewrites, inserted, size, column in self.fetch(_METADATA, 1, [table.sql(self.dialect)]):
            version, column = f"{rewrites} {inserted}", column or ""
            return TableMetadata(
                version=version,
                rewrites=rewrites,
                rows=inserted,
                size=size,
                partition_column=column,
            )
        return None

    def _spellings(self, parts: list[str]) -> Iterator[list[str]]:
        """As written, as PostgreSQL folds it, and as it was before an import folded it."""
        yield parts
        yield [part.lower() for part in parts]
        if len(found := self.fetch(_FOLDED_TO, 2, [parts[-2:]])) == 1:
            yield [*parts[:-2], *found[0]]


# Values get one text on every server, and a policy that would hide rows is an error. The planner
# cannot tell how few groups a hash gives, and would sort every row.
_FOR_WHOLE_TABLES = """
    SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = 'ISO, YMD';
    SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex;
    SET LOCAL row_security = off; SET LOCAL enable_sort = off
"""
_VIEW = (
    "SELECT pg_get_viewdef(oid, true) FROM pg_class WHERE oid = to_regclass(%s) AND relkind = 'v'"
)
_COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod), NOT collisdeterministic
    FROM pg_attribute LEFT JOIN pg_collation ON pg_collation.oid = attcollation
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# A standby counts no writes. Views, foreign tables and inherited rows have no counters.
_METADATA = """
    SELECT md5(string_agg(concat_ws(' ', part.relfilenode, pg_stat_get_tuples_updated(part.oid),
            pg_stat_get_tuples_deleted(part.oid)), ',' ORDER BY part.oid)),
        sum(pg_stat_get_tuples_inserted(part.oid))::bigint,
        coalesce(sum(part.reltuples) FILTER (WHERE part.relkind <> 'p'), 0)::bigint,
        (SELECT attname::text FROM pg_partitioned_table JOIN pg_attribute
            ON (attrelid, attnum) = (partrelid, partattrs[0]) WHERE partrelid = root.oid)
    FROM pg_class root
    LEFT JOIN LATERAL pg_partition_tree(root.oid) tree ON true
    JOIN pg_class part ON part.oid = coalesce(tree.relid, root.oid)
    WHERE root.oid = to_regclass(%s)
        AND NOT pg_is_in_recovery() AND current_setting('track_counts')::boolean
    GROUP BY root.oid
    HAVING bool_and(part.relkind = 'p' OR (part.relkind IN ('r', 'm') AND NOT part.relhassubclass))
"""
_FOLDED_TO = """
    SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    AND ARRAY[lower(nspname::text), lower(relname::text)] = %s::text[]
"""
_TABLES = """
    SELECT table_schema || '.' || table_name FROM information_schema.tables
    WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
"""


class Location(NamedTuple):
    """Where an address leads, and as whom. Each part is empty where it cannot be told."""

    host: str = ""
    port: str = ""
    database: str = ""
    user: str = ""

    def is_same_database(self, other: "Location") -> bool:
        return bool(self.database) and self[:3] == other[:3]


def locate(address: str) -> Location:
    try:
        given = {
            name: str(value) for name, value in conninfo_to_dict(resolve_address(address)).items()
        }
    except (secrets.MissingSecret, psycopg.Error, ValueError):
        return Location()
    user = given.get("user", "")
    return Location(
        given.get("host", ""), given.get("port", "5432"), given.get("dbname", user), user
    )


def resolve_address(address: str) -> str:
    whole = secrets.REFERENCE.fullmatch(address)
    return secrets.resolve(address, str if whole else lambda part: quote(part, safe=""))


def connect(name: str, address: str, application: str) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(
            resolve_address(address),
            autocommit=True,
            application_name=application,
            connect_timeout=CONNECT_SECONDS,
            # A server that vanishes never answers its own statement timeout.
            keepalives_idle=10,
            keepalives_interval=5,
            keepalives_count=3,
        )
    except secrets.MissingSecret as error:
        raise Unreachable(str(error)) from None
    except (psycopg.Error, ValueError) as error:
        raise Unreachable(f"Could not connect to “{name}”: {_why(error)}.") from None


def _why(error: Exception) -> str:
    """The driver's own text quotes the address, which is a secret."""
    for sign, reason in (
        ("password", "it refused the password"),
        ("does not exist", "its role or database does not exist"),
        ("permission denied", "the role may not connect"),
        ("pg_hba", "it does not admit this machine"),
        ("timeout", f"it gave no answer in {CONNECT_SECONDS} seconds"),
        ("resolve", "its host name is unknown"),
        ("too many", "it has no free connection"),
        ("Is the server running", "nothing listens at its address"),
    ):
        if sign in str(error):
            return reason
    return "check its url"


_MEANINGS = {"25006": "The query tried to write, and checks only read"}


def explain(
    error: psycopg.Error, query: str, timeout: int, meanings: dict[str, str] | None = None
) -> ConnectorError:
    code = error.sqlstate or ""
    if code == "57014":
        return timed_out(timeout)
    if code[:2] in ("", "08", "57") and isinstance(error, psycopg.OperationalError):
        return Unreachable("The connection to the warehouse was lost.")
    meaning = meaning_of(code, meanings or _MEANINGS)
    # A name is safe to repeat when it comes from the query and so not from a row.
    quoted = re.search(r'"([^"]+)"', error.diag.message_primary or "")
    name = f": {quoted[1]}" if code[:2] == "42" and quoted and quoted[1] in query else ""
    return error_for(code, f"{meaning}{name} (SQLSTATE {code or 'unknown'}).")
