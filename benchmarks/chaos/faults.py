"""What goes wrong, and when."""

import random
import signal
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple, get_args

from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.services import Services, Trouble

Fault = Callable[[], bool]
"""Returns False if its victim is down already, and so it has to wait."""
# The last fault strikes while there is still work to disturb.
LAST_FAULT_AT = 0.9


class Strike(NamedTuple):
    name: str
    at: datetime

    @property
    def can_interrupt_a_scan(self) -> bool:
        return "worker-slow" in self.name or "postgres" in self.name


def every_fault(cluster: Cluster, services: Services, outage: float) -> dict[str, Fault]:
    faults: dict[str, Fault] = {
        f"{name} is killed": partial(cluster.kill, name) for name in [*cluster.commands, "redis"]
    }
    # Its immediate shutdown: every session is cut off, and it starts again by crash recovery.
    faults["postgres crashes"] = partial(cluster.kill, "postgres", signal.SIGQUIT)
    faults["redis is emptied"] = cluster.empty_redis
    for service in services.all:
        for trouble in get_args(Trouble):
            faults[f"{type(service).__name__} {trouble}"] = partial(
                service.misbehave, trouble, outage
            )
    return faults


class Storm:
    """Every fault once a round. They are spread over the work and not over time, so a slow machine
    meets the same ones as a fast one."""

    def __init__(self, faults: dict[str, Fault], rounds: int, dice: random.Random) -> None:
        names = [name for _ in range(rounds) for name in dice.sample([*faults], len(faults))]
        self._faults = faults
        self._coming = deque(
            (LAST_FAULT_AT * place / len(names), name) for place, name in enumerate(names, 1)
        )
        self.strikes: list[Strike] = []

    @property
    def has_passed(self) -> bool:
        return not self._coming

    def catch_up(self, progress: float) -> None:
        for due, name in [each for each in self._coming if each[0] <= progress]:
            if self._faults[name]():
                self._coming.remove((due, name))
                self.note(name)

    def note(self, name: str) -> None:
        self.strikes.append(strike := Strike(name, datetime.now(UTC)))
        print(f"{strike.at:%T} {name}", flush=True)
