"""`spellbook up` with nothing to do: how soon it is ready, and what it then takes.

Every process counts, PostgreSQL and Redis too. Memory is the proportional set size, which counts a
shared page once, so this runs only on Linux. Forked processes share less once they have worked, so
it is read again after a person has opened the main pages. With `--beside CHECKOUT`, that checkout
follows, alone, because two at once would share their libraries' pages.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.sandbox import isolated_home, running_up
from benchmarks.speed.figures import Figure, Run
from demo.clients import Visitor
from spellbook.runtime.home import Home
from spellbook.runtime.stack import PACKAGES

WARM_STARTS, SETTLING_SECONDS, WATCHED_SECONDS = 3, 15, 60
SLOWEST_START, MAX_MEGABYTES, MAX_CORE_SHARE = 8, 400, 0.03
PAGES = ("/", "/incidents/", "/assets/", "/receipts/", "/settings/")


class Use(NamedTuple):
    megabytes: float
    cpu_seconds: float


def _use(processes: list[psutil.Process]) -> Use:
    megabytes = cpu_seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Its time then goes to its parent's count.
            cpu_seconds += sum(process.cpu_times()[:4])
            megabytes += process.memory_full_info().pss / 1e6
    return Use(megabytes, cpu_seconds)


def _whole_and_servers(pid: int) -> tuple[Use, Use]:
    up = psutil.Process(pid)
    processes = [up, *up.children(recursive=True)]
    servers = [
        each for each in processes if each.name().startswith(("postgres", "redis", "valkey"))
    ]
    return _use(processes), _use(servers)


def _open_pages(checkout: Path, home: Path) -> None:
    admin = [sys.executable, str(checkout / "manage.py"), "admin", "admin@example.com"]
    environment = os.environ | {"SPELLBOOK_HOME": str(home)}
    link = subprocess.check_output(admin, env=environment, stderr=subprocess.DEVNULL, text=True)
    visitor = Visitor(Home(home).address())
    visitor.submit(link.strip())
    for path in PAGES:
        visitor.read(path)


def _figures(checkout: Path, home: Path, watched: int) -> Iterator[Figure]:
    starts = []
    for number in range(WARM_STARTS + 1):
        began = time.perf_counter()
        with running_up(checkout, home) as pid:
            starts.append(time.perf_counter() - began)
            if number == WARM_STARTS:
                time.sleep(SETTLING_SECONDS)
                before = _whole_and_servers(pid)
                time.sleep(watched)
                whole, servers = after = _whole_and_servers(pid)
                _open_pages(checkout, home)
                used, _ = _whole_and_servers(pid)
    first, warm = starts[0], statistics.median(starts[1:])
    yield Figure(
        "Warm start",
        f"{warm:.1f} s",
        f"the first start {first:.1f} s",
        f"under {SLOWEST_START} s",
        warm < SLOWEST_START,
    )
    yield Figure(
        "Idle memory",
        f"{whole.megabytes:.0f} MB, and {used.megabytes:.0f} MB after opening the pages",
        f"PostgreSQL and Redis are {servers.megabytes:.0f} MB of the first",
        f"under {MAX_MEGABYTES} MB",
        max(whole.megabytes, used.megabytes) < MAX_MEGABYTES,
    )
    busy, servers_busy = (
        (end.cpu_seconds - start.cpu_seconds) / watched
        for start, end in zip(before, after, strict=True)
    )
    yield Figure(
        "Idle processor",
        f"{busy:.1%} of a core",
        f"PostgreSQL and Redis are {servers_busy:.1%}",
        f"under {MAX_CORE_SHARE:.0%}",
        busy < MAX_CORE_SHARE,
    )


def measure(run: Run) -> Iterator[Figure]:
    isolated_home(run.folder)
    watched = run.size(WATCHED_SECONDS, least=10)
    yield from _figures(PACKAGES, run.folder / "ours", watched)
    if run.beside:
        for figure in _figures(run.beside, run.folder / "theirs", watched):
            yield Figure(f"{figure.work}, in the other checkout", figure.measured, figure.reference)
