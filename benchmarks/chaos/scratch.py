"""Watches the previews' scratch schema from the warehouse's side, and aims faults at previews."""

import os
import signal
import time
from itertools import cycle
from typing import Literal, NamedTuple

import psycopg

from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.faults import Storm

SCHEMA = "spellbook_preview"
_STATE = f"""
    SELECT to_regnamespace('{SCHEMA}') IS NOT NULL,
        EXISTS (
            SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND granted AND application_name = 'spellbook-preview'
        ),
        EXISTS (
            SELECT FROM pg_stat_activity
            WHERE starts_with(application_name, 'spellbook-preview') AND wait_event = 'PgSleep'
        )
"""


class State(NamedTuple):
    exists: bool
    is_held: bool
    is_building: bool


class Aim(NamedTuple):
    fault: Literal["each worker-slow is killed", "its sessions are ended", "postgres crashes"]
    waits_for_a_model: bool

    def __str__(self) -> str:
        return f"as a preview {'builds' if self.waits_for_a_model else 'begins'}, {self.fault}"


AIMS = [
    Aim("each worker-slow is killed", waits_for_a_model=True),
    Aim("its sessions are ended", waits_for_a_model=True),
    Aim("postgres crashes", waits_for_a_model=True),
    Aim("each worker-slow is killed", waits_for_a_model=False),
    Aim("its sessions are ended", waits_for_a_model=False),
]


class ScratchWatch:
    def __init__(self, cluster: Cluster, storm: Storm) -> None:
        self._cluster, self._storm = cluster, storm
        self._aims = cycle(AIMS)
        self._aim, self._struck = next(self._aims), 0
        self._abandoned_at: float | None = None
        self.longest_abandoned = 0.0
        """For how many seconds the schema was there, at most, with no preview holding it."""
        self._is_there = False

    def look(self, may_strike: int) -> None:
        """`may_strike` is how many faults may have been aimed so far."""
        try:
            with psycopg.connect(os.environ["DATABASE_URL"], dbname="warehouse") as database:
                state = State(*database.execute(_STATE).fetchall()[0])
                is_due = state.is_building if self._aim.waits_for_a_model else state.exists
                if is_due and state.is_held and self._struck < may_strike:
                    self._strike(database)
        except psycopg.OperationalError:
            return
        self._is_there = state.exists
        if state.exists and not state.is_held:
            self._abandoned_at = self._abandoned_at or time.monotonic()
            abandoned = time.monotonic() - self._abandoned_at
            self.longest_abandoned = max(self.longest_abandoned, abandoned)
        else:
            self._abandoned_at = None

    def leftovers(self) -> list[str]:
        """The schema as it was last seen, and previews' copies of the project."""
        folders = self._cluster.home.path.glob("runs/previews/*")
        return [f"The schema {SCHEMA}"] * self._is_there + [f"The folder {f}" for f in folders]

    def _strike(self, database: psycopg.Connection) -> None:
        if self._aim.fault == "postgres crashes":
            self._cluster.kill("postgres", signal.SIGQUIT)
        elif self._aim.fault == "its sessions are ended":
            ours = "pg_stat_activity WHERE starts_with(application_name, 'spellbook-preview')"
            database.execute(f"SELECT pg_terminate_backend(pid) FROM {ours}")
        else:
            for name in self._cluster.slow_workers:
                self._cluster.kill(name)
        self._storm.note(str(self._aim))
        self._aim, self._struck = next(self._aims), self._struck + 1
