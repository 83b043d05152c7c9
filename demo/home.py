"""A demo's home. It is emptied on every start, so it must never be mistaken for a real one."""

import shutil

from core.errors import SpellbookError
from spellbook.runtime.home import Home

_MARKER = "demo-scenario"


def demo_home(name: str, *, is_played: bool) -> Home:
    # A played demo has a home of its own, so it can run beside the one being visited.
    home = Home(Home.from_environment().path / "demo" / (f"{name}-played" if is_played else name))
    if home.postgres.exists() and not scenario_name(home):
        raise SpellbookError(f"{home.path} holds a database that no demo made. Move it away.")
    return home


def start_afresh(home: Home, name: str) -> None:
    (home.path / _MARKER).write_text(name)
    shutil.rmtree(home.postgres, ignore_errors=True)


def scenario_name(home: Home) -> str:
    marker = home.path / _MARKER
    return marker.read_text() if marker.exists() else ""
