"""Loading Django for a command, and bringing its database up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from core.errors import SpellbookError
from spellbook.cli.loading import loading_code


@contextmanager
def django_loaded() -> Iterator[None]:
    try:
        psycopg.connect(os.environ["DATABASE_URL"], connect_timeout=10).close()
    except psycopg.Error as error:
        # A malformed address is quoted in its error, password and all.
        is_safe = isinstance(error, psycopg.OperationalError)
        cause = str(error).splitlines()[0] if is_safe else "it is not a postgresql:// address"
        raise SpellbookError(f"Cannot reach the database in DATABASE_URL: {cause}") from None
    with loading_code():
        django.setup()
    try:
        yield
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def make_ready(*, may_upgrade: bool) -> None:
    """Migrate. A database that others may be using is upgraded only by `up` or `migrate`."""
    if is_migrated():
        return
    if MigrationRecorder(connection).applied_migrations() and not may_upgrade:
        raise SpellbookError("The database is from an older Spellbook. Run `spellbook migrate`.")
    # Of several machines that start together, one migrates and the rest wait.
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as guard:
        guard.execute("SELECT pg_advisory_lock(hashtextextended('migrate', 0))")
        call_command("migrate", verbosity=0, skip_checks=True)
