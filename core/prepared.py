"""Statements that run on every action, page or sweep: compiled once, and planned once.

Django builds a query's SQL anew on each use, and PostgreSQL plans it anew. For a query that reads
a few rows by key, that is most of its cost. Anything less frequent should use the ORM as it is.
"""

import inspect
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Exists, Expression, F, Field, Lookup, Model, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.query import (  # type: ignore[attr-defined]
    FlatValuesListIterable,
    ModelIterable,
    RelatedPopulator,
    ValuesListIterable,
)

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")


def execute(sql: str, *arguments: object) -> list[tuple[Any, ...]]:
    """Run one statement, whose arguments are $1, $2 and so on. Return its rows, if it has any."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    # Django's own cursors write values into the SQL, so the server could not prepare it.
    with database.wrap_database_errors:
        cursor = database._prepare_cursor(psycopg.RawCursor(database.connection))
    # Only meanwhile, or psycopg would keep the ORM's last few hundred statements, values and all.
    cursor.connection.prepare_threshold = 0
    try:
        with cursor:
            cursor.execute(sql, arguments)
            return cursor.fetchall() if cursor.rownumber is not None else []
    finally:
        cursor.connection.prepare_threshold = None


class _Compiled(NamedTuple):
    sql: str
    read: Callable[[tuple[Any, ...]], Any]
    takes_locks: bool


class _Argument(Expression):
    def __init__(self, number: int) -> None:
        super().__init__(output_field=Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]


def any_of(argument: Sequence[object], sql_type: str = "bigint") -> RawSQL:
    """For `__in`, where the argument of a prepared query is a list."""
    return RawSQL(f"SELECT unnest(%s::{sql_type}[])", [argument])


class OneOfFew(Lookup):
    """A filter on a short list of ids, for a query of many tables.

    `any_of` is one more join. PostgreSQL makes those past the eighth last, after reading every row.
    """

    def __init__(self, field: str, ids: Sequence[int]) -> None:
        super().__init__(F(field), RawSQL("%s::bigint[]", [ids]))

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        (field, own), (ids, given) = compiler.compile(self.lhs), compiler.compile(self.rhs)
        return f"{field} = ANY({ids})", [*own, *given]


class ExistsForRow(Exists):
    """Looked up for each row. PostgreSQL may answer a plain `Exists` by hashing all of history."""

    template = "EXISTS(%(subquery)s OFFSET 0)"


def prepared(build: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, list[Row]]:
    """Decorate a function that builds a queryset, so that calling it returns the rows.

    It is run once, on placeholders. So it may only hand its arguments to filters, and they must be
    plain values such as ids, given by position. It may use `select_related`, `annotate` and
    `values_list`, and nothing that takes a second query.
    """

    @cache
    def compiled() -> _Compiled:
        count = len(inspect.signature(build).parameters)
        return _compile(build(*map(_Argument, range(1, count + 1))))  # type: ignore[call-arg, arg-type]

    @wraps(build)
    def rows(*arguments: Any) -> list[Row]:
        sql, read, takes_locks = compiled()
        if takes_locks and not connections[DEFAULT_DB_ALIAS].in_atomic_block:
            raise RuntimeError(f"{build.__name__} needs a transaction, or its lock would end.")
        return [read(row) for row in execute(sql, *arguments)]

    return rows  # type: ignore[return-value]


def first(rows: list[Row]) -> Row | None:
    return rows[0] if rows else None


def _compile(queryset: Any) -> _Compiled:
    database: Any = connections[DEFAULT_DB_ALIAS]
    compiler = queryset.query.get_compiler(connection=database)
    sql, values = compiler.as_sql()
    if queryset._prefetch_related_lookups:
        raise TypeError("A prepared query cannot prefetch.")
    if any(isinstance(value, date) for value in values):
        raise TypeError("A prepared query would keep this time for good. Make it an argument.")
    # Constants are written out, so that the one plan can use partial indexes.
    sql %= tuple(
        f"${value.number}"
        if isinstance(value, _Argument)
        else database.ops.compose_sql("%s", [value])
        for value in values
    )
    converters = compiler.get_converters([column for column, *_ in compiler.select])
    shape = _shape(queryset, compiler)

    def read(row: tuple[Any, ...]) -> Any:
        return shape(next(compiler.apply_converters([row], converters)))

    return _Compiled(sql, read, queryset.query.select_for_update)


def _shape(queryset: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    if queryset._iterable_class is FlatValuesListIterable:
        return lambda row: row[0]
    if queryset._iterable_class is ValuesListIterable:
        return tuple
    if queryset._iterable_class is not ModelIterable:
        raise TypeError("A prepared query returns models, or the rows of values_list.")
    own = compiler.klass_info["select_fields"]
    names = [compiler.select[position][0].target.attname for position in own]
    related = [
        RelatedPopulator(joined, compiler.select, DEFAULT_DB_ALIAS)
        for joined in compiler.klass_info.get("related_klass_infos", [])
    ]

    def instance(row: list[Any]) -> Model:
        made: Model = queryset.model.from_db(DEFAULT_DB_ALIAS, names, row[own[0] : own[-1] + 1])
        for populator in related:
            populator.populate(row, made)
        for name, position in compiler.annotation_col_map.items():
            setattr(made, name, row[position])
        return made

    return instance


def insert(row: Model) -> None:
    """As `row.save()` does for a new row."""
    sql, fields = _insert_statement(type(row))
    row._prepare_related_fields_for_save(operation_name="insert")  # type: ignore[attr-defined]
    [(row.pk,)] = execute(sql, *_values(row, fields, is_new=True))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, *names: str) -> None:
    """As `row.save(update_fields=names)` does."""
    sql, fields = _update_statement(type(row), names)
    if not execute(sql, row.pk, *_values(row, fields, is_new=False)):
        raise LookupError(f"{row!r} is not in the database.")


def _values(row: Model, fields: list[Any], *, is_new: bool) -> list[object]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(field.pre_save(row, is_new), database) for field in fields]


@cache
def _insert_statement(model: type[Model]) -> tuple[str, list[Any]]:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    places = ", ".join(f"${number}" for number, _ in enumerate(fields, 1))
    return f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({places}) RETURNING id", fields


@cache
def _update_statement(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Any]]:
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    changes = ", ".join(f'"{field.column}" = ${number}' for number, field in enumerate(fields, 2))
    return f"UPDATE {model._meta.db_table} SET {changes} WHERE id = $1 RETURNING id", fields
