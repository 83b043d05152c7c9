"""The few pieces of SQL that the ORM cannot write, or writes badly."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models.expressions import RawSQL


def execute(sql: str, *positional: Any, **named: Any) -> list[tuple[Any, ...]]:
    """Run one statement, and return its rows if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(sql, named or positional)
        return cursor.fetchall() if cursor.description is not None else []


def any_of(values: Sequence[object], sql_type: str = "bigint") -> RawSQL:
    """For `__in` with thousands of values, which Django would otherwise prepare one by one."""
    return RawSQL(f"SELECT unnest(%s::{sql_type}[])", [list(values)])
