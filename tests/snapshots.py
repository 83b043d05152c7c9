"""Emptying and refilling Spellbook's tables, which is quicker than doing the same work again."""

from contextlib import contextmanager

import time_machine
from django.db import connection, transaction
from django.utils import timezone

from accounts.models import Person
from receipts.models import Entry

_FILLED_BY_MIGRATING = {"django_migrations", "django_content_type", "auth_permission"}
_snapshots = {}


@contextmanager
def _without_triggers():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield cursor


def empty_every_table(_=None):
    """Django would TRUNCATE, which the log refuses. A superuser can switch its triggers off."""
    tables = set(connection.introspection.table_names()) - {"django_migrations"}
    with _without_triggers() as cursor:
        cursor.execute(";".join(f"DELETE FROM {table}" for table in tables))


def once(fill):
    """Call `fill` on an empty database the first time. After that, put back the rows it made."""
    if Entry.objects.exists() or Person.objects.exists():
        fill()
        return
    # Rows carry the time, so a stopped clock has a snapshot of its own.
    key = fill.__qualname__, time_machine.escape_hatch.is_travelling() and timezone.now()
    if key in _snapshots:
        _restore(_snapshots[key])
    else:
        fill()
        _snapshots[key] = _take()


def once_from_here(fill):
    """As `once`, from whatever rows there are now, at the time of the stopped clock.

    `fill` must change only Spellbook's tables, and find the same outside them each time.
    """
    rows = frozenset((table, frozenset(data.splitlines())) for table, data in _take().items())
    key = fill.__qualname__, timezone.now(), rows
    if key in _snapshots:
        empty_every_table()
        _restore(_snapshots[key])
    else:
        fill()
        _snapshots[key] = _take()


def keep():
    """Return a function that makes the tables as they are now."""
    rows = _take()

    def go_back():
        empty_every_table()
        _restore(rows)

    return go_back


def _take():
    rows = {}
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - _FILLED_BY_MIGRATING:
            with cursor.copy(f"COPY {table} TO STDOUT") as copy:
                rows[table] = b"".join(copy)
    return {table: data for table, data in rows.items() if data}


def _restore(rows):
    with _without_triggers() as cursor:
        for table, data in rows.items():
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(data)
