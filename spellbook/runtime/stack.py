"""Who runs a home's servers: `up` for as long as it lives, or else one command at a time."""

import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO

from core.errors import SpellbookError
from spellbook.runtime.home import DEFAULT_PORT, Home
from spellbook.runtime.servers import PrivateServers
from spellbook.runtime.supervisor import Program, Supervisor

LOCK_TIMEOUT_SECONDS = 60
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Programs run from here, so that a user's own `core` or `catalog` folder is never imported.
PACKAGES = Path(__file__).parents[2]
SCHEDULER_COMMAND = [sys.executable, "-m", "spellbook.worker.run_scheduler"]


@contextmanager
def database(home: Home) -> Iterator[bool]:
    """Make a database available to one command. Yield whether it was started just for that."""
    lock = _lock_unless(
        home, lambda state: bool(state.get("environment") or os.environ.get("DATABASE_URL"))
    )
    if lock is None:
        for name, value in home.read_state().get("environment", {}).items():
            os.environ.setdefault(name, value)
        yield False
    elif os.environ.get("DATABASE_URL"):
        lock.close()
        yield False
    else:
        port = home.read_state().get("port", DEFAULT_PORT)
        with lock, _servers(home, port, may_install=False) as servers:
            os.environ["DATABASE_URL"] = servers.start_postgres()
            home.write_state(pid=os.getpid(), port=port, sockets=servers.socket_folders)
            yield True


@contextmanager
def servers_for_up(
    home: Home, port: int, *, may_install: bool, first: Callable[[], None] = lambda: None
) -> Iterator[Supervisor]:
    """Take the home and start its servers. `first` is called once the home is ours."""
    lock = _lock_unless(home, lambda state: bool(state.get("is_up")))
    if lock is None:
        state = home.read_state()
        raise SpellbookError(
            f"The home {home.path} is in use: Spellbook is already running there as process "
            f"{state.get('pid')}, on port {state.get('port')}. Stop it, or set SPELLBOOK_HOME."
        )
    with lock:
        _require_free(port)
        first()
        with _servers(home, port, may_install=may_install, is_up=True) as servers:
            for name, start in (
                ("DATABASE_URL", servers.start_postgres),
                ("REDIS_URL", servers.start_redis),
            ):
                os.environ[name] = os.environ.get(name) or start()
            home.write_state(**home.read_state(), sockets=servers.socket_folders)
            yield servers.supervisor


def start_programs(home: Home, supervisor: Supervisor, port: int, *, fork: bool = False) -> None:
    """With the database migrated, let other commands join, and start serving.

    To `fork`, the caller must stay as `ForkedProcess` requires for as long as it supervises.
    """
    shared = {name: os.environ[name] for name in ("DATABASE_URL", "REDIS_URL")}
    home.write_state(**home.read_state(), environment=shared | {"SPELLBOOK_URL": home.address()})
    for program in _programs(port, fork):
        supervisor.start(program)
    supervisor.wait_until(lambda: _is_healthy(port), "Spellbook")


def _lock_unless(home: Home, give_up: Callable[[dict], bool]) -> IO[str] | None:
    """Wait for the home's lock. Return None if `give_up` is true of its holder's state."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while (lock := home.try_lock()) is None:
        state = home.read_state()
        # A killed process leaves its state behind, which says nothing about the lock's new holder.
        if _is_alive(state.get("pid")) and give_up(state):
            return None
        if time.monotonic() > deadline:
            raise SpellbookError(
                f"The home {home.path} is in use by another command, process {state.get('pid')}."
            )
        time.sleep(0.1)
    return lock


def _is_alive(pid: int | None) -> bool:
    try:
        if pid:
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return bool(pid)


@contextmanager
def _servers(
    home: Home, port: int, *, may_install: bool, is_up: bool = False
) -> Iterator[PrivateServers]:
    for left_by_a_crash in home.read_state().get("sockets", []):
        shutil.rmtree(left_by_a_crash, ignore_errors=True)
    home.write_state(pid=os.getpid(), port=port, is_up=is_up)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As by nohup.
            signal.signal(number, signal.default_int_handler)
    servers = PrivateServers(home, may_install=may_install)
    try:
        yield servers
    finally:
        for number in _STOP_SIGNALS:  # A second Ctrl-C must not cut the clean-up short.
            signal.signal(number, signal.SIG_IGN)
        home.write_state(port=port)
        servers.close()


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except PermissionError:
            raise SpellbookError(f"Port {port} needs root. Choose another with --port.") from None
        except OSError:
            raise SpellbookError(f"Port {port} is in use. Choose another with --port.") from None


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def web_command(host: str, port: int) -> list[str]:
    web = [sys.executable, "-m", "uvicorn", "spellbook.asgi:application", "--port", str(port)]
    # An access log would hold sign-in links.
    return [*web, "--host", host, "--no-access-log", "--lifespan", "off"]


def worker_command(queue: str) -> list[str]:
    celery = [sys.executable, "-m", "celery", "--quiet", "--app", "spellbook.worker.tasks"]
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    return [*celery, "worker", *alone, "--queues", queue, "--hostname", f"{queue}@%h"]


def _programs(port: int, fork: bool) -> list[Program]:
    commands = {
        "web": web_command("127.0.0.1", port),
        "worker-quick": worker_command("quick"),
        "worker-slow": worker_command("slow"),
        "scheduler": SCHEDULER_COMMAND,
    }
    return [
        Program(name, command, is_forked=fork, options={"cwd": PACKAGES})
        for name, command in commands.items()
    ]


def _is_healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as web:
            web.request("GET", "/healthz?only=workers&only=slow_worker&only=scheduler")
            return web.getresponse().status == 200
    except (OSError, HTTPException):
        return False
