"""A throwaway installation, on private servers with their durability left on."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from spellbook.cli.database import django_loaded, make_ready
from spellbook.cli.installation import choose_home
from spellbook.runtime.home import Home
from spellbook.runtime.servers import PrivateServers
from spellbook.runtime.stack import PACKAGES, free_port

SPELLBOOK = [sys.executable, str(PACKAGES / "manage.py")]


def isolated_home(folder: Path) -> Home:
    """Make a home in the folder. From here on, nothing of a real installation can be reached."""
    for name in list(os.environ):
        if name.startswith(("SPELLBOOK_", "OTEL_", "PG", "CELERY_", "DATABASE_URL", "REDIS_URL")):
            del os.environ[name]
    home = Home(folder / "home")
    choose_home(home)
    return home


@contextmanager
def running_up(checkout: Path, home: Path) -> Iterator[int]:
    """Run that checkout's `spellbook up`. Yield its process id once it says that it is running."""
    command = [sys.executable, str(checkout / "manage.py"), "up", "--port", str(free_port())]
    environment = os.environ | {"SPELLBOOK_HOME": str(home)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as up:
        try:
            assert up.stdout is not None
            assert up.stdout.readline().startswith("Spellbook is running")
            yield up.pid
        finally:
            up.terminate()


@contextmanager
def database(folder: Path) -> Iterator[PrivateServers]:
    """Load Django on a new, migrated database. Import models only inside the block."""
    with closing(PrivateServers(isolated_home(folder))) as servers:
        os.environ["DATABASE_URL"] = servers.start_postgres()
        with django_loaded():
            make_ready(may_upgrade=True)
            yield servers
