"""Fakes for Slack, PagerDuty and Prefect that misbehave on request."""

import time
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from benchmarks.chaos import estate
from demo import messages
from demo.fakes.pagerduty import FakePagerDuty
from demo.fakes.prefect import FakePrefect
from demo.fakes.server import Call, FakeServer, Reply
from demo.fakes.slack import FakeSlack

Trouble = Literal["fails", "hangs", "acts, then fails"]


class Effect(NamedTuple):
    """One time that a step's work was really done."""

    tag: str
    at: datetime


class Unreliable(FakeServer):
    acts_after_hanging = False

    _trouble: tuple[Trouble, float] = ("fails", 0)

    def misbehave(self, trouble: Trouble, seconds: float) -> bool:
        """Return False if it is still in its last trouble."""
        if time.monotonic() < self._trouble[1]:
            return False
        self._trouble = trouble, time.monotonic() + seconds
        return True

    def _reply_to(self, call: Call) -> Reply:
        trouble, until = self._trouble
        left = until - time.monotonic()
        if left <= 0:
            return super()._reply_to(call)
        if trouble == "hangs":
            early = None if self.acts_after_hanging else super()._reply_to(call)
            time.sleep(left)
            return early or super()._reply_to(call)
        if trouble == "acts, then fails":
            super()._reply_to(call)
        return Reply("Service Unavailable", 503)


class Slack(Unreliable, FakeSlack):
    pass


class PagerDuty(Unreliable, FakePagerDuty):
    pass


class Prefect(Unreliable, FakePrefect):
    # So a start can arrive after its worker has given up, or died.
    acts_after_hanging = True


class Services:
    def __init__(self) -> None:
        self.slack = Slack(estate.MEMBERS.values(), [estate.CHANNEL])
        self.pagerduty = PagerDuty(estate.MEMBERS)
        self.prefect = Prefect()
        self.all: list[Unreliable] = [self.slack, self.pagerduty, self.prefect]
        self.effects: list[Effect] = []
        self.prefect.deploy(estate.DEPLOYMENT, {}, self.carry_out)
        messages.announce(self.slack, self.pagerduty)

    def carry_out(self, table: str, tag: str) -> None:
        """What a flow run does, and a person with a manual step."""
        self.note_effect(tag)
        estate.mend(table, tag)

    def note_effect(self, tag: str) -> None:
        self.effects.append(Effect(tag, datetime.now(UTC)))

    def close(self) -> None:
        for each in self.all:
            each.close()
