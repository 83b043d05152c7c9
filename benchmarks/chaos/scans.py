"""Who scanned which table, from the warehouse's own log. Each slow worker has a role of its own."""

import math
import os
import re
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psycopg

from benchmarks.chaos.cluster import Cluster, Door
from benchmarks.chaos.scenarios.monitored import CONNECTIONS, URL_VARIABLE
from demo import warehouse

WORKERS_WITHIN_SECONDS = 90
# Of a scan's queries, only the one that measures the table has a subquery with this name.
_MEASUREMENT = re.compile(
    r'^(\S+ \S+) UTC (worker-\S+) LOG: .* FROM "shop"\."(\w+)" AS "checked"\) AS measured', re.M
)


class Read(NamedTuple):
    table: str
    worker: str
    at: datetime


def give_workers_roles(workers: list[str]) -> dict[str, dict[str, str]]:
    """Return each worker's own variables."""
    os.environ[URL_VARIABLE] = url = warehouse.reader_url()
    for setting in ("log_line_prefix = '%m %u '", "log_timezone = 'UTC'"):
        warehouse.run(f"ALTER SYSTEM SET {setting}")
    warehouse.run("SELECT pg_reload_conf()")
    for name in workers:
        warehouse.run(f'CREATE ROLE "{name}" LOGIN IN ROLE pg_read_all_data')
        warehouse.run(f'ALTER ROLE "{name}" SET log_statement = "all"')
    return {
        name: {URL_VARIABLE: psycopg.conninfo.make_conninfo(url, user=name)} for name in workers
    }


def workers_wanted(tables: int, workers: int) -> int:
    """How many must take part. Each scans two connections at a time."""
    return min(workers, math.ceil(min(tables, len(CONNECTIONS)) / 2))


class FirstScan:
    """Every watched table is scanned once before the first fault.

    The tables are locked until every worker has begun, as by a slow warehouse. Otherwise the first
    worker to start would be through a few small tables before the next was up.
    """

    def __init__(self, tables: list[str]) -> None:
        self.tables, self._locks = tables, ExitStack()

    def lock_tables(self) -> None:
        if self.tables:
            session = self._locks.enter_context(warehouse.connect())
            session.execute(f"BEGIN; LOCK TABLE {', '.join(self.tables)}")

    def request(self) -> None:
        """Django must be loaded."""
        from catalog.models import Asset
        from checks.monitors import actions

        actions.sync()
        actions.request_scan(Asset.objects.all())

    def wait(self, cluster: Cluster, door: Door) -> None:
        waiting = (
            "SELECT count(DISTINCT usename) FROM pg_stat_activity WHERE wait_event = 'relation'"
        )
        wanted = workers_wanted(len(self.tables), len(cluster.slow_workers))
        deadline = time.monotonic() + WORKERS_WITHIN_SECONDS
        with self._locks:
            cluster.run_until(
                lambda: int(warehouse.ask(waiting)) >= wanted or time.monotonic() > deadline
            )
        while self.tables and door.api.get("/coverage")["scans_waiting"]:
            if time.monotonic() > deadline + 2 * len(self.tables):
                return
            time.sleep(2)


def reads(log: Path) -> list[Read]:
    files = [each for each in (log.with_suffix(".log.1"), log) if each.exists()]
    return parse_reads("".join(each.read_text(errors="replace") for each in files))


def parse_reads(log: str) -> list[Read]:
    return [
        Read(f"shop.{table}", worker, datetime.fromisoformat(f"{at}Z"))
        for at, worker, table in _MEASUREMENT.findall(log)
    ]
