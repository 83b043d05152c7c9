"""A second warehouse of many tables, which the workers scan while something else is measured."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from benchmarks.chaos.estate import OWNER, Json
from demo import warehouse
from demo.clients import wait_for

TABLES, ROWS = 1000, 1400
_SCANNED = "SELECT count(*) FROM checks_checkrun WHERE name LIKE 'monitor:%' AND status = 'passed'"


def _ask(sql: str) -> Any:
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        cursor = database.execute(sql)
        return cursor.fetchall()[0][0] if cursor.description else cursor.rowcount


def _pause() -> int:
    return int(_ask("UPDATE checks_monitor SET due_at = now() + interval '1 day'"))


def create_tables(count: int) -> Json:
    """Each has 90 days of rows. Return the settings that have them watched."""
    with warehouse.connect() as database:
        database.execute(
            f"""CREATE SCHEMA lake; CREATE TABLE lake.rows AS
            SELECT id, now() - id * interval '90 days' / {ROWS} AS created_at,
                'kind ' || id % 5 AS kind, md5(id::text) AS name, id % 97 * 1.5 AS amount
            FROM generate_series(1, {ROWS}) AS id"""
        )
        for number in range(count):
            database.execute(f"CREATE TABLE lake.t{number} AS TABLE lake.rows")
    url = f"${{{warehouse.READER_VARIABLE}}}"
    table = {"domain": "lake", "owner": OWNER, "connection": "lake"}
    return {
        "connections": [{"name": "lake", "kind": "postgres", "url": url, "monitors": "on"}],
        "domains": [{"name": "lake"}],
        "assets": [table | {"name": f"lake.t{number}"} for number in range(count)],
    }


def hold_back(count: int) -> None:
    """New monitors are due after a minute, so call this soon after the settings are applied."""
    wait_for(lambda: _pause() == count, "the monitors")


@contextmanager
def scanning() -> Iterator[None]:
    """Have every table due while the block runs, and say how many were scanned meanwhile."""
    before = _ask(_SCANNED)
    _ask("UPDATE checks_monitor SET due_at = now(), is_requested = true")
    wait_for(lambda: _ask(_SCANNED) > before, "the scan")
    before = _ask(_SCANNED)
    try:
        yield
        assert _ask("SELECT count(*) FROM checks_monitor WHERE due_at <= now()"), "It ended early."
        print(f"      {_ask(_SCANNED) - before} tables were scanned meanwhile.", flush=True)
    finally:
        _pause()
