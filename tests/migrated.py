"""A PostgreSQL data folder with every migration applied, which is kept between runs and copied.

It is made again, from nothing, whenever something that decides its contents has changed.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import django
from django.apps import apps

from spellbook.runtime import binaries
from spellbook.runtime.home import Home
from spellbook.runtime.servers import PrivateServers

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spellbook-tests")
KEPT_SECONDS = 24 * 3600


def copy_database_to(home):
    """Give a new home the database that its first start would make."""
    home.prepare()
    # Unlike shutil, cp keeps the owner, who is `nobody` when the tests run as root.
    subprocess.run(["cp", "-a", _migrated_home().postgres, home.postgres], check=True)


def _digest():
    files = [Path(__file__), ROOT / "spellbook/settings.py", ROOT / "spellbook/runtime/servers.py"]
    for app in apps.get_app_configs():
        files += sorted(Path(app.path).glob("migrations/*.py"))
    server = binaries.postgres_folder(None, may_install=False) / "postgres"
    digest = hashlib.sha256(f"{django.__version__} {server} {server.stat().st_mtime}".encode())
    for file in files:
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:20]


@cache
def _migrated_home():
    folder = CACHE / _digest()
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    for other in CACHE.iterdir():
        with suppress(FileNotFoundError):  # Another of the run's workers has just removed it.
            if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "home").exists():
            # It gets its real name only when whole, so an interrupted run leaves nothing to copy.
            shutil.rmtree(folder / "new", ignore_errors=True)
            _migrate(Home(folder / "new"))
            (folder / "new").rename(folder / "home")
    return Home(folder / "home")


def _migrate(home):
    home.prepare()
    with closing(PrivateServers(home)) as servers:
        variables = {"SPELLBOOK_HOME": str(home.path), "DATABASE_URL": servers.start_postgres()}
        subprocess.run(
            [sys.executable, "-m", "django", "migrate", "--settings=spellbook.settings"],
            env=os.environ | variables,
            cwd=ROOT,
            check=True,
        )
