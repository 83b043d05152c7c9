"""Sets every scenario up, and takes a case from its beginning to its receipt."""

import traceback
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue

from benchmarks.chaos.estate import Case, Json, Scenario
from benchmarks.chaos.people import GaveUp, People
from benchmarks.chaos.scenarios import (
    dbt_project,
    migrations,
    monitored,
    reported,
    settings_changes,
)
from demo import warehouse

_SCRIPTS: dict[Scenario, Callable[[People, Case, int], None]] = {
    "incident": reported.resolve,
    "quorum": reported.resolve,
    "preview": reported.resolve,
    "scan": monitored.resolve,
    "draft": monitored.resolve,
    "previewed-draft": monitored.resolve,
    "settings": settings_changes.resolve,
    "wave": migrations.resolve,
}


def settings(common: Json, cases: list[Case], project: Path) -> Json:
    parts = [each.settings(cases) for each in (reported, monitored, settings_changes, migrations)]
    merged: dict[str, list[Json]] = defaultdict(list)
    for part in (common, dbt_project.settings(cases, project), *parts):
        for section, entries in part.items():
            merged[section] += entries
    return dict(merged)


def build_tables(cases: list[Case], project: Path) -> None:
    statements = [sql for each in (reported, monitored, migrations) for sql in each.tables(cases)]
    warehouse.run(";".join([*statements, "GRANT ALL ON ALL TABLES IN SCHEMA shop TO writer"]))
    dbt_project.build(cases, project)


def run_to_receipt(people: People, free_lanes: SimpleQueue[int], case: Case) -> None:
    """A case that fails is reported at the end, and the others go on."""
    if people.going_home.is_set():
        return
    lane, case.began_at = free_lanes.get(), datetime.now(UTC)
    try:
        _SCRIPTS[case.scenario](people, case, lane)
        people.fetch_receipt(case)
    except GaveUp as reason:
        case.error = str(reason)
    except Exception as error:
        traceback.print_exc()
        case.error = repr(error)
    finally:
        case.progress, case.ended_at = 1, datetime.now(UTC)
        free_lanes.put(lane)
