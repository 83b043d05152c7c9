"""How long a person waits for `--help`, and for a short command beside a running `spellbook up`.

Each is a whole process, timed from its start to its exit, with its code already compiled. With
`--beside CHECKOUT`, that checkout runs a server of its own, and the two take turns.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.sandbox import isolated_home, running_up
from benchmarks.speed.figures import Figure, Run, in_turns
from spellbook.runtime.stack import PACKAGES

ROUNDS = 9
OWNER = "owner@example.com"
SETTINGS = {
    "people": [{"email": OWNER, "name": "Owner"}],
    "assets": [{"name": "orders"}, {"name": "revenue", "reads": ["orders"]}],
}
# Each command, and its target in seconds. Release 0.1.0 has them all.
COMMANDS = {"--help": 0.2, "blast-radius orders": 1, f"login-link {OWNER}": 1, "stop": 1}


def _spellbook(checkout: Path, home: Path, words: str) -> None:
    subprocess.run(
        [sys.executable, checkout / "manage.py", *words.split()],
        cwd=home.parent,
        env=os.environ | {"SPELLBOOK_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        check=True,
    )


def _spread(times: list[float]) -> str:
    return f"{median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}"


def measure(run: Run) -> Iterator[Figure]:
    isolated_home(run.folder)
    (run.folder / "settings.yaml").write_text(json.dumps(SETTINGS))
    with ExitStack() as servers:
        programs = []
        for number, checkout in enumerate(filter(None, [PACKAGES, run.beside])):
            home = run.folder / f"home-{number}"
            servers.enter_context(running_up(checkout, home))
            programs.append(partial(_spellbook, checkout, home))
            programs[-1]("apply settings.yaml")
        for words, target in COMMANDS.items():
            works = [partial(program, words) for program in programs]
            in_turns(1, *works)  # Compiles what only this command imports.
            ours, *theirs = in_turns(run.size(ROUNDS, least=3), *works)
            beside = f"the other checkout {_spread(theirs[0])}" if theirs else ""
            yield Figure(words, _spread(ours), beside, f"{target} s", median(ours) <= target)
