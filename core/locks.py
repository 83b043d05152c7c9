"""PostgreSQL advisory locks, held until the transaction ends."""

from django.db import connection


def lock(name: str, *, shared: bool = False) -> None:
    _call("pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock", name)


def try_lock(name: str) -> bool:
    return bool(_call("pg_try_advisory_xact_lock", name))


def _call(function: str, name: str) -> object:
    if not connection.in_atomic_block:
        raise RuntimeError(f"The lock on {name} needs a transaction, or it would end at once.")
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [name])
        return cursor.fetchone()[0]
