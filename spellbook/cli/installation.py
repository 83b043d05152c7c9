"""Picks the home, starts or joins its servers, and only then loads Django."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from spellbook.cli.loading import loading_code
from spellbook.runtime.home import Home


def choose_home(home: Home, settings: str = "spellbook.settings") -> None:
    home.prepare()
    os.environ["SPELLBOOK_HOME"] = str(home.path)
    os.environ["DJANGO_SETTINGS_MODULE"] = settings


def has_installation() -> bool:
    return bool(os.environ.get("DATABASE_URL")) or Home.from_environment().postgres.exists()


@contextmanager
def installation(*, may_be_outdated: bool = False) -> Iterator[None]:
    """Unless `may_be_outdated`, a private database is migrated, and any other must be current."""
    with loading_code():
        from spellbook.cli import database
        from spellbook.runtime import stack

    home = Home.from_environment()
    choose_home(home)
    is_new = not home.postgres.exists()
    with stack.database(home) as is_private, database.django_loaded():
        if is_private and is_new:
            print(f"Note: this is a new, empty installation, in {home.path}.", file=sys.stderr)
        if not may_be_outdated:
            database.make_ready(may_upgrade=is_private)
        yield
