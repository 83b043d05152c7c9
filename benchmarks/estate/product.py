"""Spellbook, driven through its commands and its API's views, with its workers' jobs run inline."""

import io
import json
import pkgutil
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.http import HttpRequest

from accounts.actors import Actor
from accounts.models import Person
from approvals.execution import restores, stop
from approvals.models import Step
from benchmarks.estate.replay import Estate
from benchmarks.estate.timing import timed
from checks.models import CheckRun
from checks.queue import waiting_runs
from core.worker_jobs import SWEEP_STAGES, QueuedJob, run_stage
from incidents.models import Incident
from receipts.models import Entry
from spellbook.api.incidents import get_incident
from spellbook.cli.parser import build_parser
from spellbook.models import Heartbeat

ADMIN, OWNER = "admin@example.com", "owner@example.com"
# These start dbt, which costs more than all the rest. Only repairs are played with the sandbox.
CONNECTION_TEST = "visit_connection"
SANDBOX_JOBS = ("test_commits", "draft_fixes", "run_sandbox_previews")


def command(*words: object) -> str:
    """Run a `spellbook` command in this process, and return what it printed."""
    arguments = build_parser()[0].parse_args([str(word) for word in words])
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        pkgutil.resolve_name(arguments.handler)(arguments)
    return output.getvalue()


def work(*, uses_sandbox: bool, until: Callable[[], bool] = lambda: False) -> None:
    """Do what the workers would, until nothing is left."""
    due: list[QueuedJob] = []
    skipped = {CONNECTION_TEST, *(() if uses_sandbox else SANDBOX_JOBS)}
    for _ in range(100):
        for beat in ("scheduler", "slow"):
            Heartbeat.beat(beat)
        logged = Entry.objects.count()
        due.clear()
        for stage in SWEEP_STAGES:
            run_stage(stage, lambda job, _: due.append(job))
        jobs = [job for job in due if job.name not in skipped]
        is_waiting = Step.objects.ready().exists() or waiting_runs("urgent").exists()
        is_idle = not jobs and Entry.objects.count() == logged and not is_waiting
        if is_idle or until():
            return
        for job in jobs:
            job.run()
    raise RuntimeError(f"The workers never come to rest: {[job.name for job in due]}")


def _lift_stop_after_copy() -> None:
    """Spellbook takes a branch's database for a restored one, and stops until an admin says so."""
    restores.catch_up()
    if pulled := stop.current():
        stop.lift(in_browser(Person.objects.get(email=ADMIN)), pulled.pk)


def in_browser(person: Person) -> Actor:
    return Actor("browser", person=person, signed_in_with="password")


def describe(incident_id: int) -> dict[str, Any]:
    incident = get_incident(HttpRequest(), incident_id).model_dump(mode="json")  # type: ignore[arg-type]
    causes = (incident["diagnosis"] or {}).get("causes", [])
    return {name: incident[name] for name in ("id", "asset", "title", "phase", "proposal")} | {
        "causes": [{key: each.get(key) for key in ("asset", "commit", "title")} for each in causes],
        "alarms": [alarm for check in incident["checks"] for alarm in _alarms(check["name"])],
    }


def _alarms(check: str) -> list[str]:
    """What the check fails on, in as much detail as Elementary gives: table, column and measure."""
    run = CheckRun.objects.filter(name=check).exclude(finished_at=None).latest("pk")
    return [f"{check} {each.get('column', '')} {each['measure']}" for each in run.anomalies] or [
        check
    ]


class Spellbook:
    def __init__(self, estate: Estate) -> None:
        self.estate, self.project = estate, estate.repository.path

    def set_up(self) -> dict[str, Any]:
        people = ("--admin", ADMIN, "--owner", OWNER)
        with timed() as times:
            printed = command("init", self.project, *people, "--autonomy", "L2", "--yes")
        work(uses_sandbox=False)
        return times | {"printed": printed, "incidents": self._incidents_after(0)}

    def observe(self) -> dict[str, Any]:
        """Report the build and scan, as a team's nightly job would. Return the new incidents."""
        _lift_stop_after_copy()
        newest = Incident.objects.order_by("pk").values_list("pk", flat=True).last() or 0
        with timed() as importing:
            command("import", "dbt", self.project)
        with timed() as times:
            scan = json.loads(command("scan", "--json"))
        with timed() as working:
            work(uses_sandbox=False)
        incidents = self._incidents_after(newest)
        return times | {
            "import_cpu_seconds": importing["cpu_seconds"],
            "workers_cpu_seconds": working["cpu_seconds"],
            "tables": scan["tables"],
            "skipped": scan["skipped_tables"],
            "incidents": incidents,
            "alarms": [alarm for each in incidents for alarm in each["alarms"]],
        }

    def time_scan(self, tables: list[str]) -> dict[str, float]:
        command("import", "dbt", self.project)
        with timed() as times:
            command("scan", *(f"--select={table}" for table in tables))
        return times

    def _incidents_after(self, newest: int) -> list[dict[str, Any]]:
        opened = Incident.objects.filter(pk__gt=newest, merged_into=None).order_by("pk")
        return [describe(pk) for pk in opened.values_list("pk", flat=True)]
