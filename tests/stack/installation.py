"""Runs the product as its user does: as commands, in processes of their own."""

import json
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from demo.clients import wait_for
from spellbook.runtime.home import Home
from spellbook.runtime.stack import free_port
from tests.migrated import copy_database_to

ROOT = Path(__file__).parents[2]


class Installation:
    def __init__(self, folder, program=(sys.executable, ROOT / "manage.py")):
        self.folder, self.program = folder, program
        self.home, self.port = folder / "my home", free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        self.variables = {}
        self.process = None
        self._output = folder / "output.txt"

    def skip_first_start(self):
        """Begin with keys and a migrated database, for a test that is not about making them."""
        copy_database_to(Home(self.home))

    def environment(self):
        ours = ("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if name not in ours}
        return inherited | {"SPELLBOOK_HOME": str(self.home)} | self.variables

    def run(self, *words):
        command = [*self.program, *map(str, words)]
        options = {"env": self.environment(), "cwd": self.folder, "timeout": 300}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def output_of(self, *words):
        done = self.run(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def spawn(self, *words, **options):
        command = [*self.program, *map(str, words)]
        return subprocess.Popen(command, env=self.environment(), cwd=self.folder, **options)

    def start(self, *words):
        with self._output.open("w") as output:
            self.process = self.spawn(*words, "--port", self.port, stdout=output, stderr=output)
        wait_for(lambda: "is running" in self.said or self.process.poll() is not None, "start", 180)
        assert self.process.poll() is None, self.said

    @property
    def said(self):
        return self._output.read_text()

    def is_healthy(self):
        try:
            with build_opener(ProxyHandler({})).open(f"{self.address}/healthz", timeout=20):
                return True
        except OSError:
            return False

    def children(self):
        """The command line of each process that the supervisor started, by id."""
        listing = ["ps", "-A", "-ww", "-o", "pid=,ppid=,stat=,args="]
        rows = [
            row.split(None, 3) for row in subprocess.check_output(listing, text=True).splitlines()
        ]
        ours = [row for row in rows if int(row[1]) == self.process.pid and row[2][0] != "Z"]
        return {int(pid): command for pid, _, _, command in ours}

    def child(self, word):
        return next((pid for pid, command in self.children().items() if word in command), None)

    def socket_folders(self):
        return [*map(Path, json.loads((self.home / "state.json").read_text())["sockets"])]

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
        return self.process.wait(90) if self.process else None


def install(python, *wanted):
    """Make the environment of `python`, and fill it as the Makefile does: by uv, or else pip."""
    venv.create(python.parents[1], symlinks=True)
    uv = [sys.executable, "-m", "uv", "pip", "install", "--python", python]
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    if subprocess.run([*uv, "-q", *wanted], check=False).returncode:
        subprocess.run([*pip, "-q", *wanted], check=True)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")
