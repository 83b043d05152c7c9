"""The agent and the people. They use only the API, the pages, Slack and PagerDuty, and when
something fails they try again at the next web process."""

import json
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from itertools import cycle
from typing import Literal, NamedTuple, TypeVar

from benchmarks.chaos import estate
from benchmarks.chaos.cluster import Door
from benchmarks.chaos.estate import ADMIN, LEAD, OWNER, Case, Json
from benchmarks.chaos.services import Services
from core.errors import SpellbookError
from demo.fakes.server import post

Result = TypeVar("Result")
Moment = Literal["before approval", "preview", "cut-over", "end"]
LOOKS_A_SECOND = 8
# Longer than the first three pauses between tries at a draft.
PATIENCE = timedelta(minutes=25)
_OVER = ("verified", "done", "returned", "failed", "withdrawn")
_NOT_RUN = "The preview could not run"
_VERDICT = re.compile(rf"\d+ of \d+ failing check|The fix failed[^<]*|{_NOT_RUN}")


@dataclass
class Answer:
    """One press of a button, as the person who pressed it knows it."""

    by: str
    says: str
    tags: list[str]
    acknowledged_at: datetime | None = None


class Observation(NamedTuple):
    """What someone saw in a table or a setting, and what they should have."""

    moment: Moment
    what: str
    found: object
    expected: object


class GaveUp(Exception):
    pass


class Script:
    """What is particular to a case while one of its proposals is followed."""

    def __init__(self, people: "People", case: Case) -> None:
        self.people, self.case = people, case

    def before_first_answer(self, proposal: Json) -> None:
        """Look at what the proposal would change, as late as possible."""

    def carry_out(self, step: Json, tag: str) -> None:
        """Do a step that was handed to the owner."""
        self.people.services.carry_out(step["asset"], tag)

    def help_along(self, door: Door, proposal: Json) -> None:
        """Called on each look at a proposal that is not over."""


class People:
    def __init__(self, doors: list[Door], services: Services, lanes: int) -> None:
        self.answers: list[Answer] = []
        self.observations: list[Observation] = []
        self.going_home = threading.Event()
        self.services = services
        self._doors: Iterator[Door] = cycle(doors)
        self._pause = lanes / LOOKS_A_SECOND

    def observe(self, moment: Moment, what: str, found: object, expected: object) -> None:
        self.observations.append(Observation(moment, what, found, expected))

    def until(self, case: Case, attempt: Callable[[Door], Result | None]) -> Result:
        assert case.began_at
        while not self.going_home.is_set():
            if datetime.now(UTC) > case.began_at + PATIENCE:
                raise GaveUp(f"It had not ended after {PATIENCE}.")
            try:
                if result := attempt(next(self._doors)):
                    return result
            except (OSError, HTTPException, SpellbookError) as error:
                print(f"{datetime.now(UTC):%T} {case.name}: {error}", file=sys.stderr)
            self.going_home.wait(self._pause)
        raise GaveUp("The run was stopped.")

    def post(self, case: Case, path: str, body: Json, key: str) -> Json:
        key = f"{case.number}-{key}"
        return dict(self.until(case, lambda door: door.api.post(path, body, idempotency_key=key)))

    def fetch_receipt(self, case: Case) -> None:
        case.progress = 0.9
        case.receipt = self.until(case, lambda door: door.api.receipt(case.incident))

    def withdraw(self, case: Case, pk: int) -> None:
        """As an admin, who may withdraw what others proposed."""

        def look(door: Door) -> bool:
            if door.api.get(f"/proposals/{pk}")["status"] == "withdrawn":
                return True
            door.browsers[ADMIN].press(f"/proposals/{pk}/", "action", "withdraw", reason="Again.")
            return True

        self.until(case, look)

    def follow(self, script: Script, pk: int, *, is_first: bool = True) -> str:
        """Return the proposal's status once nobody can take it further."""
        case = script.case
        answering = {"escalates": [LEAD], "stalls": []}.get(case.conduct, [OWNER, LEAD])
        says = "denied" if is_first and case.conduct == "denied first" else "approved"
        has_read_it = False

        def look(door: Door) -> str | None:
            nonlocal has_read_it
            proposal = door.api.get(f"/proposals/{pk}")
            status, steps = proposal["status"], proposal["steps"]
            started = sum(step["status"] != "waiting" for step in steps) / len(steps)
            case.progress = max(case.progress, 0.1, 0.7 * started)
            if status in _OVER:
                return str(status)
            if status == "stalled" and case.was_paged_for_a_stall(
                self.services.pagerduty.incidents
            ):
                answering[:] = [OWNER, LEAD]
                door.browsers[ADMIN].press(f"/proposals/{pk}/", "action", "ask_again")
            elif status == "verification_failed":
                door.api.post(f"/incidents/{proposal['incident']}/verify", {})
            if not has_read_it:
                if not self._has_preview_ended(case, door, proposal):
                    return None
                script.before_first_answer(proposal)
                has_read_it = True
            # One at a look, so that a step has time to start wrongly on half of a quorum.
            any(self._decide(case, door, proposal, person, says) for person in answering)
            for step in steps:
                is_by_hand = step["kind"] in ("manual", "wave_task", "cutover")
                if is_by_hand and step["status"] == "running":
                    self._carry_out(script, door, proposal, step)
            script.help_along(door, proposal)
            return None

        return self.until(case, look)

    def _has_preview_ended(self, case: Case, door: Door, proposal: Json) -> bool:
        """The owner allows it, and asks again if it could not run."""
        if proposal["preview"] is None:
            return True
        status, path = proposal["preview"]["status"], f"/proposals/{proposal['id']}/"
        browser = door.browsers[OWNER]
        if status == "needs_owner":
            browser.press(path, "action", "allow_preview")
        if status in ("needs_owner", "queued", "running"):
            return False
        # The first on the page is the latest. The timeline below it has those of earlier runs.
        verdict = _VERDICT.search(browser.read(path).decode())
        if verdict and verdict[0] == _NOT_RUN:
            browser.press(path, "action", "preview_again")
            return False
        what = f"The preview of {case.name}"
        self.observe("preview", what, verdict and verdict[0], "1 of 1 failing check")
        return True

    def _decide(self, case: Case, door: Door, proposal: Json, person: str, says: str) -> bool:
        requests = (each for step in proposal["steps"] for each in step["requests"])
        if (person, "pending") not in ((each["approver"], each["status"]) for each in requests):
            return False
        if case.conduct != "slack":
            browser, page = door.browsers[person], f"/proposals/{proposal['id']}/"
            button = {"approved": "approve", "denied": "deny"}[says]
            form = browser.form_with(page, "action", button)
            answer = self._begin(person, says, _tags(proposal, form.hidden.values()))
            browser.post(page, form, {"action": button, "reason": "Not like this."})
        elif found := self._card(person, proposal["id"]):
            (card, digests), slack = found, self.services.slack
            answer = self._begin(person, says, _tags(proposal, digests))
            click = slack.click_payload(estate.MEMBERS[person], card, "approve")
            status, _ = post(f"{door.api.address}/integrations/slack/", *slack.signed(click))
            if status != 200:
                raise SpellbookError(f"A click in Slack got {status}.")
        else:
            return False
        answer.acknowledged_at = datetime.now(UTC)
        case.progress = max(case.progress, 0.4)
        return True

    def _card(self, person: str, proposal: int) -> tuple[Json, Collection[str]] | None:
        """The newest card that asks about the proposal, and the digests that its button sends."""
        for message in reversed(self.services.slack.conversation(estate.MEMBERS[person])):
            card = dict(message)  # Spellbook may update it meanwhile.
            for button in card["blocks"][-1].get("elements", []):
                if button.get("action_id") == "approve":
                    value = json.loads(button["value"])
                    if value["proposal"] == proposal:
                        return card, value["shown"].values()
        return None

    def _carry_out(self, script: Script, door: Door, proposal: Json, step: Json) -> None:
        tag = estate.tag_of(proposal["incident"], step["title"])
        reports = [each for each in self.answers if (each.says, each.tags) == ("done", [tag])]
        # Someone whose report went unanswered only reports again. If it was taken, and the step is
        # handed to them once more, they believe that.
        if not reports or reports[-1].acknowledged_at:
            script.carry_out(step, tag)
        answer = self._begin(OWNER, "done", [tag])
        door.browsers[OWNER].press(f"/proposals/{proposal['id']}/", "action", "done")
        answer.acknowledged_at = datetime.now(UTC)

    def _begin(self, person: str, says: str, tags: list[str]) -> Answer:
        self.answers.append(answer := Answer(person, says, tags))
        return answer


def _tags(proposal: Json, digests: Collection[str]) -> list[str]:
    """The steps that a button answers for. They may not be those that the API had as pending a
    moment before the page was read."""
    shown = (step for step in proposal["steps"] if step["digest"] in digests)
    return [estate.tag_of(proposal["incident"], step["title"]) for step in shown]
