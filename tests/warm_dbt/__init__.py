"""Real dbt without its start-up, which is most of a small run: each run is a fork of one process.

A dbt Core connection gets it unless it names an `executable`. The connector's own tests do name
one, and Spellbook in a process of its own, as in tests/stack, always starts the installed dbt.
"""

import atexit
import shlex
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from connectors.jobs.dbt_program import DbtProgram

INSTALLED_DBT = str(Path(sys.executable).with_name("dbt"))
_HERE = Path(__file__).parent
_starting = threading.Lock()


def warm_dbt():
    """The path of a program that behaves as `dbt` does."""
    with _starting:
        return _start()


@cache
def _start():
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    # Not in TMPDIR: a socket's path ends near 100 bytes.
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dbt-", dir="/tmp")))
    server = subprocess.Popen(
        [sys.executable, "-P", _HERE / "server.py"],
        cwd=folder,
        env={"HOME": str(folder), "DO_NOT_TRACK": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=cleanup.enter_context((folder / "log").open("w")),
    )
    cleanup.enter_context(server)
    assert server.stdout.readline() == b"ready\n", (folder / "log").read_text()
    client = [sys.executable, "-I", "-S", _HERE / "client.py", folder / "socket"]
    (folder / "dbt").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, client))} "$@"\n')
    (folder / "dbt").chmod(0o700)
    return str(folder / "dbt")


@pytest.fixture(scope="session", autouse=True)
def _connections_use_warm_dbt():
    find = DbtProgram.program

    def program(connection):
        found = find(connection)
        return warm_dbt() if found == INSTALLED_DBT and not connection.executable else found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DbtProgram, "program", program)
        yield
