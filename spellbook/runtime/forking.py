"""Runs a `python -m` command in a fork of this process, which shares the code already loaded."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO


class ForkedProcess:
    """Stands in for a `subprocess.Popen` with a session of its own, whose output goes to `log`.

    The parent must have one thread and no open connection. The child would inherit another thread's
    locks with nobody to release them, and two processes cannot share a connection.
    """

    def __init__(
        self, command: Sequence[str | Path], log: IO[bytes], first: Callable[[], None], *, cwd: Path
    ) -> None:
        _python, _m, module, *arguments = map(str, command)

        def run() -> None:
            first()
            os.setsid()
            os.chdir(cwd)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__", alter_sys=True)

        self._process = multiprocessing.get_context("fork").Process(target=run)
        self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout: float | None = None) -> None:
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout or 0)
