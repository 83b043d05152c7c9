"""What a benchmark reports, and the arithmetic that all of them share."""

import importlib
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    folder: Path
    scale: float
    beside: Path | None = None
    """Another checkout, for the suites that can take turns with one."""

    def size(self, full: int, least: int = 1) -> int:
        """A number of things, shrunk for a trial run."""
        return max(least, round(full * self.scale))


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    reference: str = ""
    target: str = ""
    is_met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "SHORT", None: ""}[self.is_met]
        beside = (("reference", self.reference), ("target", self.target))
        notes = "; ".join(f"{name}: {text}" for name, text in beside if text)
        return f"{verdict:6}{self.work}: {self.measured}" + (f" ({notes})" if notes else "")


def run_suite(name: str, scale: float, beside: Path | None = None) -> None:
    suite = importlib.import_module(f"benchmarks.speed.{name}")
    with tempfile.TemporaryDirectory(prefix="spellbook-bench-") as folder:
        for figure in suite.measure(Run(Path(folder), scale, beside)):
            print(figure, flush=True)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(rounds: int, *works: Callable[[], object]) -> list[list[float]]:
    """Time each work in every round, so that a busy moment weighs on all of them alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [list(of_one) for of_one in zip(*times, strict=True)]


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ms(span: float) -> str:
    return f"{span * 1000:,.{1 if span < 0.1 else 0}f} ms"
