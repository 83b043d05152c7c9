"""PostgreSQL advisory locks, held until the transaction ends."""

from django.db import connection

from core.prepared import execute


def lock(name: str, *, shared: bool = False) -> None:
    _call("pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock", name)


def try_lock(name: str) -> bool:
    return bool(_call("pg_try_advisory_xact_lock", name))


def _call(function: str, name: str) -> object:
    if not connection.in_atomic_block:
        raise RuntimeError(f"The lock on {name} needs a transaction, or it would end at once.")
    return execute(f"SELECT {function}(hashtextextended($1, 0))", name)[0][0]
