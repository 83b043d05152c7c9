"""The counts of a run, while it goes on and at its end. They need nothing from Spellbook."""

import time
from collections import Counter
from datetime import UTC, datetime
from statistics import median

from benchmarks.chaos.dealing import SHARES
from benchmarks.chaos.estate import Case
from benchmarks.chaos.faults import Strike

EVERY_SECONDS = 30


class Progress:
    def __init__(self, cases: list[Case]) -> None:
        self._cases, self._shown_at = cases, time.monotonic()

    def show_if_due(self) -> None:
        if time.monotonic() < self._shown_at + EVERY_SECONDS:
            return
        self._shown_at = time.monotonic()
        done = Counter(case.scenario for case in self._cases if case.receipt)
        dealt = Counter(case.scenario for case in self._cases)
        each = ", ".join(f"{name} {done[name]}/{dealt[name]}" for name in SHARES if dealt[name])
        failed = sum(bool(case.error) for case in self._cases)
        said = f"{done.total()} of {len(self._cases)} have a receipt, {failed} failed: {each}"
        print(f"{datetime.now(UTC):%T} {said}", flush=True)


def print_counts(cases: list[Case], strikes: list[Strike]) -> None:
    row = "{:16} {:>6} {:>6} {:>9} {:>7} {:>9} {:>10}".format
    print(row("Kind", "Cases", "Begun", "Receipts", "Failed", "Median s", "Longest s"))
    groups = {name: [case for case in cases if case.scenario == name] for name in SHARES}
    for name, group in (*groups.items(), ("all", cases)):
        took = [(c.ended_at - c.began_at).seconds for c in group if c.began_at and c.ended_at]
        counts = [sum(bool(getattr(c, f)) for c in group) for f in ("began_at", "receipt", "error")]
        if group:
            print(row(name, len(group), *counts, round(median(took or [0])), max(took or [0])))
    dealt = sorted(Counter(strike.name for strike in strikes).items())
    print(
        f"{len(strikes)} faults:", *(f"{n} × {name}" for name, n in dealt), sep="\n  ", flush=True
    )
