"""Run the `pages` suite of this checkout and of another side by side, on the long history.

Each checkout builds its own databases with its own code. They then take turns, one request each.
The spread is that of equal parts of the run, so it shows how much the machine's noise matters.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed.figures import percentile

WARM_UP, TURNS, ROUNDS_IN_A_TURN, ROUNDS_ALONE = 10, 5, 30, 20
# Runs in each checkout, in place of the suite's own rounds: one fetch for each line that says so.
_DRIVER = """
import sys
from benchmarks.speed import figures, pages

done = set()

def in_turns(rounds, few, many):
    if many not in done:
        done.add(many)
        print("page", many.args[1], flush=True)
        while input() == "fetch":
            print("took", figures.seconds(many), flush=True)
    return [[1], [1]]

pages.in_turns = in_turns
figures.run_suite("pages", float(sys.argv[1]))
"""
_P95: Callable[[list[float]], float] = partial(percentile, percent=95)


class Checkout:
    def __init__(self, folder: Path, scale: str) -> None:
        command, pipe = [sys.executable, "-c", _DRIVER, scale], subprocess.PIPE
        self._driver = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True)

    def next_page(self) -> str:
        """Its path, or nothing after the last."""
        return self._read("page")

    def fetch(self) -> float:
        """In milliseconds."""
        self._say("fetch")
        return float(self._read("took")) * 1000

    def leave_page(self) -> None:
        self._say("next")

    def close(self) -> None:
        self._driver.communicate()

    def _say(self, word: str) -> None:
        print(word, file=self._driver.stdin, flush=True)

    def _read(self, wanted: str) -> str:
        assert self._driver.stdout
        for line in self._driver.stdout:
            word, _, rest = line.strip().partition(" ")
            if word == wanted:
                return rest
            if word == "Rows,":
                print(line.strip(), flush=True)
        if self._driver.wait():
            raise SystemExit("A checkout's suite failed.")
        return ""


def _turns(sides: list[Checkout], rounds: int) -> list[list[list[float]]]:
    """For each side, the times of each turn. Each side goes first in every other round."""
    times = {side: list[float]() for side in sides}
    for number in range(WARM_UP + TURNS * rounds):
        for side in sides[:: 1 if number % 2 else -1]:
            times[side].append(side.fetch())
    for side in sides:
        side.leave_page()
    starts = range(WARM_UP, WARM_UP + TURNS * rounds, rounds)
    return [[times[side][start : start + rounds] for start in starts] for side in sides]


def _row(path: str, sides: list[list[list[float]]]) -> str:
    cells = [path]
    for figure in (_P95, median):
        whole = [figure([time for turn in side for time in turn]) for side in sides]
        by_turn = [[figure(turn) for turn in side] for side in sides]
        cells += [
            f"{its:.0f} ms ({min(turns):.0f}–{max(turns):.0f})"
            for its, turns in zip(whole, by_turn, strict=True)
        ]
        if len(sides) == 1:
            cells += ["", ""]
        else:
            ratios = [ours / theirs for ours, theirs in zip(*by_turn, strict=True)]
            cells.append(f"{whole[0] / whole[1]:.2f} ({min(ratios):.2f}–{max(ratios):.2f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of another release")
    parser.add_argument("--scale", default="1")
    options = parser.parse_args()
    rows = ["| Page | p95 | The other's | Ratio | Median | The other's | Ratio |", "|---" * 7 + "|"]
    with (
        closing(Checkout(Path(__file__).parents[1], options.scale)) as ours,
        closing(Checkout(options.other, options.scale)) as theirs,
    ):
        while path := ours.next_page():
            # Pages that the other release lacks come last.
            if theirs.next_page():
                rows.append(_row(path, _turns([ours, theirs], ROUNDS_IN_A_TURN)))
            else:
                rows.append(_row(path, _turns([ours], ROUNDS_ALONE)))
    print("\n".join(rows))


if __name__ == "__main__":
    main()
