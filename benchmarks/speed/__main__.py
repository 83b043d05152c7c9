"""Measure Spellbook against its speed targets, each beside a reference from the same run."""

import argparse
import multiprocessing
import os
import platform
import sys
from pathlib import Path

from benchmarks.speed.figures import run_suite

# Each is a module here, with `measure(run: Run) -> Iterator[Figure]`.
SUITES = (
    "approvals",
    "chains",
    "clicks",
    "pages",
    "lineage",
    "checks",
    "apply",
    "log",
    "spend",
    "search",
    "idle",
    "commands",
)


def main() -> int:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument(
        "--scale", type=float, default=1, help="shrink the data, as by 0.01, to try a change"
    )
    parser.add_argument(
        "--beside",
        type=lambda text: Path(text).resolve(),
        metavar="CHECKOUT",
        help="another release, for `commands` and `idle` to take turns with",
    )
    options = parser.parse_args()
    if strange := set(options.suites) - set(SUITES):
        parser.error(f"There is no benchmark named {min(strange)}.")
    if not 0 < options.scale <= 1:
        parser.error("The scale is above 0, and at most 1.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    if options.scale < 1:
        print("The targets are for the full size, so these verdicts are only a hint.")
    has_failed = False
    for name in options.suites or SUITES:
        print(f"\n{name}", flush=True)
        # Django is set up once in a process, and each suite needs a database of its own.
        spawning = multiprocessing.get_context("spawn")
        process = spawning.Process(target=run_suite, args=(name, options.scale, options.beside))
        process.start()
        process.join()
        has_failed |= process.exitcode != 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
