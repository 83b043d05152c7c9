"""An installation as it runs in production, on private servers. What dies is started again."""

import os
import signal
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import redis

from benchmarks.chaos import estate
from benchmarks.sandbox import SPELLBOOK, isolated_home
from demo.clients import Api, Refused, Visitor
from spellbook.cli.database import django_loaded, make_ready
from spellbook.runtime.servers import PrivateServers
from spellbook.runtime.stack import free_port
from spellbook.runtime.supervisor import Program


class Door(NamedTuple):
    """One web process, with the agent and each person signed in to it."""

    api: Api
    browsers: dict[str, Visitor]


class Cluster:
    def __init__(self, folder: Path, copies: int) -> None:
        self.home = isolated_home(folder)
        self._servers = PrivateServers(self.home)
        self.folder, self._ports = folder, [free_port() for _ in range(copies)]
        self._supervisor = self._servers.supervisor
        self.commands: dict[str, list[str]] = {}
        for copy, port in enumerate(self._ports, 1):
            self.commands |= {
                f"web-{copy}": ["web", "--port", str(port)],
                f"worker-quick-{copy}": ["worker", "quick"],
                f"worker-slow-{copy}": ["worker", "slow"],
                f"scheduler-{copy}": ["scheduler"],
            }

    @property
    def slow_workers(self) -> list[str]:
        return [name for name in self.commands if name.startswith("worker-slow")]

    def start(
        self,
        settings: estate.Json,
        lanes: int,
        extend_warehouse: Callable[[], dict[str, dict[str, str]]] = dict,
        after_settings: Callable[[], None] = lambda: None,
    ) -> list[Door]:
        """`extend_warehouse` returns the variables that only one process gets, by its name."""
        addresses = [f"http://127.0.0.1:{port}" for port in self._ports]
        os.environ["DATABASE_URL"] = self._servers.start_postgres()
        os.environ["REDIS_URL"] = self._servers.start_redis()
        os.environ["SPELLBOOK_URL"] = addresses[0]
        estate.build_warehouse(lanes)
        own_variables = extend_warehouse()
        with django_loaded():
            make_ready(may_upgrade=True)
            for name, words in self.commands.items():
                options = {"env": os.environ | own_variables.get(name, {})}
                self._supervisor.start(Program(name, [*SPELLBOOK, *words], options=options))
            doors = _set_up(settings, addresses)
            after_settings()
        for door, links in doors:
            self._supervisor.wait_until(partial(_is_healthy, door), "Spellbook", 180)
            for email, link in links.items():
                door.browsers[email].submit(link)
        return [door for door, _ in doors]

    def run_until(self, finished: Callable[[], bool]) -> None:
        self._supervisor.run_until(finished)

    def restart_what_is_down(self) -> None:
        """A run may be stopped just after a fault."""
        self.run_until(lambda: all(c.process.poll() is None for c in self._supervisor.children))

    def kill(self, name: str, how: signal.Signals = signal.SIGKILL) -> bool:
        """Return False if it is not running just now."""
        (process,) = (c.process for c in self._supervisor.children if c.program.name == name)
        if process.poll() is not None:
            return False
        process.send_signal(how)
        return True

    def empty_redis(self) -> bool:
        url = os.environ["REDIS_URL"].replace("redis+socket://", "unix://")
        try:
            with redis.Redis.from_url(url, socket_timeout=5) as server:
                return bool(server.flushall())
        except redis.RedisError:
            return False

    def close(self) -> None:
        self._servers.close()


def command(*words: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([*SPELLBOOK, *words], capture_output=True, check=False, timeout=600)


def _set_up(settings: estate.Json, addresses: list[str]) -> list[tuple[Door, dict[str, str]]]:
    """Return each door with its sign-in links. As commands, this would load Django eight times."""
    from django.urls import reverse

    from accounts import selectors, sign_in, tokens
    from accounts.actors import COMMAND
    from spellbook.settings_file.apply import apply_settings

    def link(email: str) -> str:
        secret = sign_in.issue_login_link(COMMAND, selectors.person_by_email(email))
        return reverse("login_link", args=[secret])

    apply_settings(COMMAND, settings)
    token = tokens.issue_token(COMMAND, selectors.agent_by_name(estate.AGENT), ["read", "propose"])
    return [
        (
            Door(Api(address, token), {email: Visitor(address) for email in estate.MEMBERS}),
            {email: link(email) for email in estate.MEMBERS},
        )
        for address in addresses
    ]


def _is_healthy(door: Door) -> bool:
    try:
        return bool(door.browsers[estate.ADMIN].read("/healthz"))
    except (OSError, Refused):
        return False
