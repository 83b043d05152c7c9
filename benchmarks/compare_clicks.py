"""Run the `clicks` suite's clicks on this checkout and on another, in turns, among 50 clients.

Each checkout runs a whole installation of its own, which idles during the other's turn. This one
measures a check again before a step if its result is old, which release 0.1.0 does not. So it has
three turns in each round: with new results, with old ones, and with old ones during a scan.
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.background_scan import TABLES
from benchmarks.speed.figures import ms, percentile

# Runs in each checkout, so it uses only what release 0.1.0's suite has too, except to scan.
_DRIVER = """
import json, os, sys, tempfile, time
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path
from benchmarks.chaos import estate
from benchmarks.speed import clicks

size, turns, tables = map(int, sys.argv[1:])
lanes = (size * turns + 1) // 2
with (
    tempfile.TemporaryDirectory() as folder,
    closing(clicks.Services()) as services,
    closing(clicks.Cluster(Path(folder), copies=1)) as cluster,
):
    os.environ["SPELLBOOK_API_RATE"] = "1000000"
    (door,) = cluster.start(estate.settings(lanes, "1d", services.prefect.api_url), lanes)
    if tables:
        clicks._watch_many_tables(Path(folder), tables)
    proposals = [clicks._propose(door, *each) for each in enumerate(estate.tables(lanes))]
    clicks.wait_for(lambda: len(clicks._cards(services.slack)) == len(proposals), "messages", 600)
    cards = iter(clicks._cards(services.slack).items())
    print("[]", flush=True)
    for turn in sys.stdin:
        if tables:
            clicks._date_results(minutes_ago=10 if "old results" in turn else 0)
        scan = clicks.background_scan.scanning() if "scan" in turn else nullcontext()
        with scan, clicks._crowd(door, proposals) as served:
            began, before = time.monotonic(), served.value
            times = clicks._click_through(door, services.slack, dict(islice(cards, size)))
            rate = (served.value - before) / (time.monotonic() - began)
        time.sleep(3)  # For the last receipts and messages.
        print(json.dumps([*times, rate]), flush=True)
"""


def _start(folder: Path, *numbers: int) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", _DRIVER, *map(str, numbers)]
    return subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _answer(driver: subprocess.Popen[str]) -> list:
    assert driver.stdout
    for line in driver.stdout:
        if line.startswith("["):
            return list(json.loads(line))
        print(line, end="", flush=True)
    raise SystemExit("An installation stopped.")


def _report(name: str, acknowledged: list[float], started: list[float], note: str = "") -> None:
    print(
        f"{name}: started p95 {ms(percentile(started, 95))}, median {ms(percentile(started, 50))};",
        f"answered p99 {ms(percentile(acknowledged, 99))}{note}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare_clicks", description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of another release")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clicks", type=int, default=20, help="in each turn")
    options = parser.parse_args()
    here = Path(__file__).parents[1]
    with ExitStack() as stack:
        ours = stack.enter_context(_start(here, options.clicks, 3 * options.rounds, TABLES))
        theirs = stack.enter_context(_start(options.other, options.clicks, options.rounds, 0))
        our_turns = ("This, new results", "This, old results", "This, old results and a scan")
        turns = {"The other": theirs} | dict.fromkeys(our_turns, ours)
        totals: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in turns}
        _answer(ours)
        _answer(theirs)
        for _ in range(options.rounds):
            for name, driver in turns.items():
                print(name, file=driver.stdin, flush=True)
                acknowledged, started, rate = _answer(driver)
                _report(name, acknowledged, started, f"; {rate:.0f} other requests a second")
                totals[name][0].extend(acknowledged)
                totals[name][1].extend(started)
    for name, times in totals.items():
        _report(f"{name}, in all", *times)


if __name__ == "__main__":
    main()
