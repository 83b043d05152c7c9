"""Which cases a run has, and in what order."""

import random
from collections.abc import Collection, Sequence

from benchmarks.chaos.estate import KINDS, Case, Conduct, Scenario

# In a thousand. A preview runs dbt, and costs as much as ten other cases.
SHARES: dict[Scenario, int] = {
    "incident": 420,
    "quorum": 150,
    "scan": 150,
    "draft": 100,
    "settings": 124,
    "wave": 40,
    "preview": 10,
    "previewed-draft": 6,
}
_ANSWERED: dict[Conduct, int] = {"browser": 35, "slack": 40}
_CONDUCTS: dict[Scenario, dict[Conduct, int]] = {
    "incident": _ANSWERED | {"denied first": 8, "escalates": 12, "stalls": 5},
    "quorum": _ANSWERED | {"denied first": 8},
    "draft": _ANSWERED | {"denied first": 8},
    "settings": {"browser": 4, "denied first": 1},
    "wave": _ANSWERED,
}
# So that even the smallest run has every conduct and every kind of step.
OPENING_CASES: list[tuple[Conduct, Sequence[str]]] = [
    ("stalls", ["sql"]),
    ("escalates", ["job"]),
    ("denied first", ["sql"]),
    ("slack", ["job", "manual"]),
    ("browser", ["sql", "job"]),
]
# Previews take turns, and one that is killed waits minutes, so the last begins well before the end.
LAST_PREVIEW_AT = 0.7


def fewest_cases(scenarios: Collection[Scenario]) -> int:
    return sum(map(_fewest, scenarios))


def _fewest(scenario: Scenario) -> int:
    return len(OPENING_CASES) if scenario == "incident" else 1


def _counts(total: int, scenarios: Collection[Scenario]) -> dict[Scenario, int]:
    counts = {each: _fewest(each) for each in SHARES if each in scenarios}
    for _ in range(total - fewest_cases(scenarios)):
        counts[min(counts, key=lambda each: (counts[each] + 0.5) / SHARES[each])] += 1
    return counts


def deal_cases(total: int, scenarios: Collection[Scenario], dice: random.Random) -> list[Case]:
    """Each scenario is spread evenly over the run, so that it meets every kind of fault."""
    placed: list[tuple[float, Case]] = []
    for scenario, count in _counts(total, scenarios).items():
        for nth in range(count):
            case = _case(scenario, nth, dice)
            span = LAST_PREVIEW_AT if case.uses_dbt else 1
            placed.append((span * (nth + dice.random()) / count, case))
    cases = [case for _, case in sorted(placed, key=lambda each: each[0])]
    for number, case in enumerate(cases, 1):
        case.number = number
    return cases


def _case(scenario: Scenario, nth: int, dice: random.Random) -> Case:
    if scenario == "incident" and nth < len(OPENING_CASES):
        return Case(0, *OPENING_CASES[nth])
    if scenario == "draft" and nth == 1:
        return Case(0, "denied first", ["sql"], scenario)
    conducts = _CONDUCTS.get(scenario, {"browser": 1})
    (conduct,) = dice.choices([*conducts], [*conducts.values()])
    fails_first = scenario in ("wave", "previewed-draft") and nth % 4 == 0
    match scenario:
        case "incident" | "quorum":
            kinds = dice.sample(KINDS, dice.choice([1, 1, 1, 2, 3]))
        case "wave":
            kinds = ["manual" if nth % 2 else "job"]  # What copies the rows.
        case _:
            kinds = ["sql"]
    return Case(0, conduct, kinds, scenario, fails_first)
