"""The scratch schema. One preview at a time holds it, and it is emptied before and after each."""

import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any

import psycopg

from connectors.errors import ConnectorError, Unreachable
from connectors.previews import write_guard
from connectors.previews.confinement import require_confined
from connectors.previews.limits import CannotPreview, ChangeFailed, Limits
from connectors.previews.login import DBT_APPLICATION, Login
from connectors.sql_changes.execution import confirm_reading
from connectors.sql_changes.sandbox import Sandbox
from connectors.sql_changes.sessions import RowRefused, Session, quoted
from connectors.sql_changes.statements import parse
from connectors.sql_changes.targets import Relation, Target
from connectors.warehouses.postgres import connect

SCHEMA = "spellbook_preview"
CLEAN_UP_SECONDS = 60
# Leaves room for a prefix, a number and dbt's own suffixes in PostgreSQL's 63 bytes.
_NAME_LENGTH = 44
_TRY_LOCK = f"SELECT pg_try_advisory_lock(hashtextextended('{SCHEMA}', 0))"
_RELATIONS = f"""
    SELECT c.oid, nspname::text, relname::text, relkind::text FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname <> '{SCHEMA}' AND nspname !~ '^pg_'
"""
_BYTES = """
    SELECT sum(pg_table_size(coalesce(relid, t))) FROM unnest(%s::oid[]) t
    LEFT JOIN LATERAL pg_partition_tree(t) ON true
"""
_CONTENTS = f"""
    SELECT format('DROP %s IF EXISTS %s CASCADE', type, identity) FROM pg_depend,
    LATERAL pg_identify_object(classid, objid, 0)
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('{SCHEMA}')
    AND type IN ('table', 'view', 'materialized view', 'sequence', 'function', 'procedure', 'type')
"""
_DBT_SESSIONS = f"""
    SELECT pid FROM pg_stat_activity WHERE application_name = '{DBT_APPLICATION}'
    AND datname = current_database() AND usename = user
"""
_MAY_RECREATE = "SELECT has_database_privilege(current_database(), 'CREATE')"


class Scratch:
    def __init__(self, connection: psycopg.Connection[Any], limits: Limits) -> None:
        self._connection, self.limits = connection, limits
        self.holder, self._names = uuid.uuid4().hex, set[str]()

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[Session]:
        with _transaction(self._connection, self.limits.seconds_left()) as db:
            if not writes:
                db.run("SET TRANSACTION READ ONLY")
            yield db

    def select(self, query: str) -> list[Any]:
        """The first rows of a project's query, which cannot be several statements or write."""
        with self.transaction() as db:
            # With a parameter, the server takes only one statement.
            return db.run(f"{query.replace('%', '%%')} LIMIT %s", 2).fetchall()

    @cached_property
    def _production(self) -> dict[tuple[str, str], Relation]:
        with self.transaction() as db:
            return {
                (each.schema, each.table): each for each in map(Relation._make, db.run(_RELATIONS))
            }

    def in_production(self, schema: str, table: str) -> Relation | None:
        """As written or, failing that, as PostgreSQL folds a name without quotes."""
        found = self._production
        return found.get((schema, table)) or found.get((schema.lower(), table.lower()))

    def bytes_of(self, tables: Iterable[Relation]) -> int:
        with self.transaction() as db:
            return int(db.value(_BYTES, [each.oid for each in tables]) or 0)

    def new_name(self, wanted: str) -> str:
        """A free name that needs no quotes. Tables of several schemas meet in this one."""
        stem = re.sub("[^a-z0-9_]", "_", wanted.lower())[:_NAME_LENGTH]
        name = stem if stem not in self._names else f"{stem}_{len(self._names)}"
        self._names.add(name)
        return name

    def copy(self, table: Relation, name: str) -> None:
        with self.transaction(writes=True) as db:
            _fill(db, name, table.sql)

    def run_statements(
        self, statements: Sequence[str], watched: Iterable[Relation]
    ) -> dict[Relation, str]:
        """Run sql steps on copies. Return the copy of each table that they write, and of each of
        `watched` that changes with those, by a cascade or as a view or a parent."""
        with self.transaction(writes=True) as db:
            sandbox, written = Sandbox(db), []
            for statement in map(parse, statements):
                target = Target.named(db, statement.statement.table)
                confirm_reading(db, statement, target)
                try:
                    sandbox.run(statement, target)
                except RowRefused as error:
                    raise ChangeFailed(
                        f"The sql step on {target.relation.name} fails. {error}"
                    ) from None
                written.append(target.relation)
            copies = {}
            for table in dict.fromkeys([*written, *watched]):
                if (rows := _present(sandbox, table)) != table.sql:
                    copies[table] = self.new_name(table.table)
                    _fill(db, copies[table], rows)
            return copies


def _present(sandbox: Sandbox, table: Relation) -> str:
    try:
        return sandbox.present(table)
    except Unreachable:
        raise
    except ConnectorError:  # A view whose sources PostgreSQL does not record is read as it is.
        return table.sql


def _fill(db: Session, name: str, rows: str) -> None:
    table = quoted(SCHEMA, name)
    db.run(f"CREATE UNLOGGED TABLE {table} AS SELECT * FROM {rows}; ANALYZE {table}")


@contextmanager
def _transaction(connection: psycopg.Connection[Any], seconds: int) -> Iterator[Session]:
    db = Session(connection, seconds)
    db.begin("REPEATABLE READ")
    try:
        # Production's own builds hold their tables for a moment, and are worth waiting for.
        db.run("SET LOCAL lock_timeout = 0")
        yield db
        db.run("COMMIT")
    finally:
        with suppress(psycopg.Error):
            connection.rollback()


@contextmanager
def held_scratch(
    login: Login, limits: Limits, on_left_behind: Callable[[], object] = lambda: None
) -> Iterator[Scratch]:
    """Waits for its turn. The lock goes with the session, so a crash frees it.

    `on_left_behind` is called if the schema may not be empty afterwards.
    """
    with closing(connect(login.name, login.url, "spellbook-preview")) as connection:
        scratch, db = Scratch(connection, limits), Session(connection, CLEAN_UP_SECONDS)
        if login.is_confined:
            require_confined(db, SCHEMA)
        while not db.value(_TRY_LOCK):
            limits.seconds_left()
            time.sleep(0.2)
        try:
            _empty(connection)
            with scratch.transaction(writes=True) as db:
                _create(db)
                write_guard.install(db, SCHEMA, scratch.holder)
            yield scratch
        finally:
            try:
                _empty(connection)
            except ConnectorError:  # Its session may have been cut off while dbt ran.
                on_left_behind()
                connection.close()
                with suppress(ConnectorError):
                    empty_if_free(login)


def empty_if_free(login: Login) -> None:
    """Empty the schema, unless a preview holds it."""
    with closing(connect(login.name, login.url, "spellbook-preview")) as connection:
        if Session(connection, CLEAN_UP_SECONDS).value(_TRY_LOCK):
            _empty(connection)


def _create(db: Session) -> None:
    if not db.value("SELECT to_regnamespace(%s)", SCHEMA) and db.value(_MAY_RECREATE):
        db.run(f"CREATE SCHEMA {SCHEMA}")
    if not db.value("SELECT has_schema_privilege(to_regnamespace(%s), 'CREATE')", SCHEMA):
        raise CannotPreview(
            f"The role “{db.role}” has no schema to build in. Give it one: "
            f"CREATE SCHEMA {SCHEMA} AUTHORIZATION {quoted(db.role)}."
        )


def _empty(connection: psycopg.Connection[Any]) -> None:
    with _transaction(connection, CLEAN_UP_SECONDS) as db:
        # A query goes on if dbt was killed, or began it while it was cancelling the others.
        for pid in db.column(_DBT_SESSIONS):
            db.value("SELECT pg_terminate_backend(%s)", pid)
        is_its_own = "SELECT pg_get_userbyid(nspowner) = user FROM pg_namespace WHERE nspname = %s"
        if db.value(is_its_own, SCHEMA) and db.value(_MAY_RECREATE):
            db.run(f"DROP SCHEMA {SCHEMA} CASCADE")
        else:
            for statement in db.column(_CONTENTS):
                db.run(statement)
