"""Push cases through a whole installation while its parts fail, then check it from outside."""

import argparse
import json
import math
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stderr
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue

from benchmarks.chaos import breaches, checks, dealing, estate, evidence, faults, scans
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.estate import Case
from benchmarks.chaos.people import People
from benchmarks.chaos.progress import Progress, print_counts
from benchmarks.chaos.scenarios import dbt_project, registry
from benchmarks.chaos.scratch import ScratchWatch
from benchmarks.chaos.services import Services
from core.errors import SpellbookError

# The longest pause between tries of a message, a dead worker's lease, and time to spare.
SETTLES_WITHIN_SECONDS = 150


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "make chaos", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, kinds = parser.add_argument, list(dealing.SHARES)
    add("--cases", type=int, default=1000, help="how many in all")
    add("--kinds", nargs="+", choices=kinds, default=kinds, metavar="KIND", help="of case to deal")
    add("--incidents", type=int, metavar="N", help="short for --cases N --kinds incident")
    add("--at-once", type=int, default=40, help="cases open at a time")
    add("--copies", type=int, default=2, help="of the web server, each worker and the scheduler")
    add("--round", type=int, default=200, help="cases for each round of faults, or 0 for no faults")
    add("--outage", type=float, default=12, help="seconds for which a fake misbehaves")
    add("--answer-within", default="20s", help="for the requests that are left to expire")
    add("--minutes", type=float, default=120, help="after which the run is stopped, and fails")
    add("--seed", type=int, default=1, help="chooses the cases and the order of the faults")
    options = parser.parse_args()
    if options.incidents is not None:
        options.cases, options.kinds = options.incidents, ["incident"]
    fewest = dealing.fewest_cases(set(options.kinds))
    if options.cases < fewest or min(options.at_once, options.copies) < 1 or options.round < 0:
        parser.error(f"Those kinds take at least {fewest} cases, and one of everything else.")
    return options


def set_up(
    options: argparse.Namespace, cases: list[Case], cluster: Cluster, services: Services
) -> People:
    """Start everything, and scan each watched table once."""
    project = cluster.folder / "project"
    common = estate.settings(options.at_once, options.answer_within, services.prefect.api_url)
    first_scan = scans.FirstScan([case.own_table for case in cases if case.is_found_by_a_scan])

    def extend_warehouse() -> dict[str, dict[str, str]]:
        registry.build_tables(cases, project)
        first_scan.lock_tables()
        return scans.give_workers_roles(cluster.slow_workers)

    def import_and_scan() -> None:
        dbt_project.import_manifest(project)
        first_scan.request()

    settings = registry.settings(common, cases, project)
    doors = cluster.start(settings, options.at_once, extend_warehouse, import_and_scan)
    first_scan.wait(cluster, doors[0])
    return People(doors, services, options.at_once)


def run(options: argparse.Namespace, folder: Path) -> bool:
    began, dice = time.monotonic(), random.Random(options.seed)
    give_up_at = began + options.minutes * 60
    cases = dealing.deal_cases(options.cases, set(options.kinds), dice)
    with ExitStack() as cleanup:
        errors = cleanup.enter_context((folder / "run.log").open("w", buffering=1))
        cleanup.enter_context(redirect_stderr(errors))
        services = cleanup.enter_context(closing(Services()))
        cluster = cleanup.enter_context(closing(Cluster(folder, options.copies)))
        people = set_up(options, cases, cluster, services)
        rounds = math.ceil(len(cases) / options.round) if options.round else 0
        storm = faults.Storm(faults.every_fault(cluster, services, options.outage), rounds, dice)
        scratch, progress = ScratchWatch(cluster, storm), Progress(cases)
        previewed, first_scan_ended_at = [c for c in cases if c.uses_dbt], datetime.now(UTC)
        print(f"Up after {time.monotonic() - began:.0f} s.", flush=True)

        # A run that is stopped still gathers and checks what it has.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: people.going_home.set())
        free_lanes = SimpleQueue[int]()
        for lane in range(options.at_once):
            free_lanes.put(lane)
        pool = cleanup.enter_context(ThreadPoolExecutor(options.at_once))
        cleanup.callback(people.going_home.set)
        for case in cases:
            pool.submit(registry.run_to_receipt, people, free_lanes, case)

        def is_stopped() -> bool:
            progress.show_if_due()
            if previewed:
                scratch.look(may_strike=sum(bool(rounds and c.began_at) for c in previewed))
            return people.going_home.is_set() or time.monotonic() > give_up_at

        def is_over() -> bool:
            storm.catch_up(sum(case.progress for case in cases) / len(cases))
            return is_stopped() or (storm.has_passed and all(case.ended_at for case in cases))

        def has_settled() -> bool:
            untold = breaches.untold(cases, services.slack.messages, services.pagerduty.incidents)
            return is_stopped() or not (any(untold) or scratch.leftovers())

        try:
            cluster.run_until(is_over)
            give_up_at = min(give_up_at, time.monotonic() + SETTLES_WITHIN_SECONDS)
            cluster.run_until(has_settled)
        finally:
            people.going_home.set()
            print(f"\n{len(cases)} cases in {time.monotonic() - began:.0f} s, seed {options.seed}.")
            print_counts(cases, storm.strikes)
        cluster.restart_what_is_down()
        found = evidence.gather(
            cases,
            people,
            cluster,
            scratch,
            lanes=options.at_once,
            strikes=storm.strikes,
            first_scan_ended_at=first_scan_ended_at,
        )
        (folder / "evidence.json").write_text(json.dumps(asdict(found), default=str, indent=1))

    verdicts = [checks.report(check, found) for check in checks.CHECKS if check.applies_to(cases)]
    figures = found.figures() | {"seconds of processor time": _processor_seconds()}
    print("Seen:", *(f"{n:,} {name}" for name, n in figures.items()), sep="\n  ")
    return all(verdicts)


def _processor_seconds() -> int:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return round(sum(each.ru_utime + each.ru_stime for each in usages))


def main() -> int:
    options, folder = parse_options(), Path(tempfile.mkdtemp(prefix="spellbook-chaos-"))
    print(f"The logs and the evidence are in {folder}, which is kept if the run fails.", flush=True)
    try:
        if not run(options, folder):
            return 1
    except SpellbookError as error:
        print(error, file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
