"""Starts child processes, restarts those that die, and leaves none behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.errors import SpellbookError
from spellbook.runtime.forking import ForkedProcess

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
LOG_LIMIT = 20 * 1024 * 1024


@dataclass
class Program:
    name: str
    command: Sequence[str | Path]
    stop_with: signal.Signals = signal.SIGTERM
    if_orphaned: signal.Signals = signal.SIGKILL
    grace_seconds: float = 3
    is_server: bool = False
    """Servers stop last, after everything that uses them."""
    is_forked: bool = False
    """Only for a `python -m` command. See `ForkedProcess`."""
    options: dict[str, Any] = field(default_factory=dict)


class Child:
    process: subprocess.Popen[bytes] | ForkedProcess

    def __init__(self, program: Program, log: Path) -> None:
        self.program, self.log = program, log
        self.early_exits = 0
        self.restart_at: float | None = None
        self.start()

    def start(self) -> None:
        command, options = self.program.command, self.program.options
        with self.log.open("ab") as log:
            # In a session of its own, Ctrl-C reaches only the supervisor, which stops it in turn.
            if self.program.is_forked:
                self.process = ForkedProcess(command, log, self._set_up_child, **options)
            else:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=self._set_up_child,
                    **options,
                )
        self.started_at, self.restart_at = time.monotonic(), None

    def _set_up_child(self) -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, int(self.program.if_orphaned))
            # Forks all have their parent's command line, so `top` needs this to tell them apart.
            _prctl(_PR_SET_NAME, self.program.name.encode())

    def log_tail(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return "\n".join(f"  {line}" for line in lines[-8:])

    def trim_log(self) -> None:
        with contextlib.suppress(OSError):
            if self.log.stat().st_size > LOG_LIMIT:
                self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
                os.truncate(self.log, 0)


class Supervisor:
    """Use it from the main thread: Linux signals a child when the thread that started it ends."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self.children: list[Child] = []

    def start(self, program: Program) -> None:
        self.children.append(Child(program, self._logs / f"{program.name}.log"))

    def wait_until(self, ready: Callable[[], bool], what: str, seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self._restart_dead(announce=False)
            for child in self.children:
                if child.early_exits > 4:
                    raise SpellbookError(
                        f"{child.program.name} does not start. {child.log} ends:\n"
                        f"{child.log_tail()}"
                    )
            if time.monotonic() > deadline:
                raise SpellbookError(f"{what} was not ready in {seconds:.0f}s. See {self._logs}.")
            time.sleep(0.05)

    def run_until(self, finished: Callable[[], bool]) -> None:
        while not finished():
            self._restart_dead(announce=True)
            time.sleep(0.5)

    def _restart_dead(self, *, announce: bool) -> None:
        now = time.monotonic()
        for child in self.children:
            child.trim_log()
            if child.process.poll() is None:
                continue
            if child.restart_at is None:
                child.early_exits = child.early_exits + 1 if now - child.started_at < 30 else 1
                child.restart_at = now + min(0.125 * 2 ** min(child.early_exits, 8), 15)
                if announce:
                    said = f"{child.program.name} stopped, and is being restarted. See {child.log}."
                    print(said, file=sys.stderr, flush=True)
            elif now >= child.restart_at:
                child.start()

    def stop(self) -> None:
        for servers in (False, True):
            group = [child for child in self.children if child.program.is_server == servers]
            began = time.monotonic()
            for child in group:
                child.process.send_signal(child.program.stop_with)
            for child in group:
                try:
                    child.process.wait(began + child.program.grace_seconds - time.monotonic())
                except subprocess.TimeoutExpired:
                    os.killpg(child.process.pid, signal.SIGKILL)
                    child.process.wait()
