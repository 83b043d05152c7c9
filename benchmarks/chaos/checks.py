"""The promises. Each check yields what breaks one, and must also object to forged evidence."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.chaos import breaches
from benchmarks.chaos.dealing import SHARES
from benchmarks.chaos.estate import LEAD, Case, Scenario
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.people import Moment
from receipts.proof import events

MAX_SHOWN = 10


def _without(kind: type[events.Event]) -> Callable[[Evidence], Evidence]:
    mark = f'"event":"{kind.event_name}"'.encode()
    return lambda found: replace(found, log=[line for line in found.log if mark not in line])


def _with_a_receipt_cut(found: Evidence) -> Evidence:
    first = found.cases[0]
    cut = first.receipt[:200] + first.receipt[204:]
    return replace(found, cases=[replace(first, receipt=cut)])


def _with_a_wrong(moment: Moment) -> Callable[[Evidence], Evidence]:
    """It alters a real observation, so a run that made none proves nothing."""

    def forge(found: Evidence) -> Evidence:
        made = [each for each in found.observations if each.moment == moment]
        return replace(found, observations=[each._replace(found="forged") for each in made])

    return forge


def _without_the_lead(found: Evidence) -> Evidence:
    cases = [case for case in found.cases if case.scenario == "quorum"]
    theirs = tuple(f"{case.number}-" for case in cases)
    kept = [a for a in found.answers if a.by != LEAD or not a.tags[0].startswith(theirs)]
    return replace(found, answers=kept)


def _with_reads_doubled(found: Evidence) -> Evidence:
    return replace(found, reads=found.reads * 2, strikes=[])


class Check(NamedTuple):
    promise: str
    breaches: Callable[[Evidence], Iterator[str]]
    forge: Callable[[Evidence], Evidence]
    needs: Collection[Scenario] = SHARES.keys()
    """A run with none of these gives it nothing to judge."""

    def applies_to(self, cases: list[Case]) -> bool:
        return any(case.scenario in self.needs for case in cases)


_ANSWERED = SHARES.keys() - {"scan"}
_SCANNED: list[Scenario] = ["scan", "draft", "previewed-draft"]
_PREVIEWED: list[Scenario] = ["preview", "previewed-draft"]
_OBSERVED: list[Scenario] = ["draft", "previewed-draft", "settings"]
CHECKS = [
    Check(
        "Every case was opened once, and ended as it should",
        breaches.unresolved,
        _without(events.IncidentEnded),
    ),
    Check(
        "No acknowledged answer was lost",
        breaches.lost_answers,
        _without(events.Decided),
        _ANSWERED,
    ),
    Check(
        "Each step that is done was applied once, and no other at all",
        breaches.miscounted_steps,
        lambda found: replace(found, log=found.log + found.log[1:]),
        _ANSWERED,
    ),
    Check(
        "No step was applied without approval",
        breaches.unapproved_steps,
        lambda found: replace(found, answers=[]),
        _ANSWERED,
    ),
    Check(
        "A quorum took two different people", breaches.short_quorums, _without_the_lead, ["quorum"]
    ),
    Check(
        "No draft or settings change took effect before its approval",
        partial(breaches.unexpected, "before approval"),
        _with_a_wrong("before approval"),
        _OBSERVED,
    ),
    Check(
        "Each draft and settings change left what was decided",
        partial(breaches.unexpected, "end"),
        _with_a_wrong("end"),
        _OBSERVED,
    ),
    Check(
        "No wave was cut over with a row missing",
        partial(breaches.unexpected, "cut-over"),
        _with_a_wrong("cut-over"),
        ["wave"],
    ),
    Check(
        "Every preview found the truth",
        breaches.misjudged_previews,
        _with_a_wrong("preview"),
        _PREVIEWED,
    ),
    Check(
        "No scratch schema or folder was left behind",
        breaches.scratch_left_behind,
        lambda found: replace(found, leftovers=["A forged schema"]),
        _PREVIEWED,
    ),
    Check(
        "The workers shared the first scan, and read each table once",
        breaches.unshared_first_scan,
        _with_reads_doubled,
        _SCANNED,
    ),
    Check(
        "A later scan read its table once, unless a fault struck it",
        breaches.repeated_scans,
        _with_reads_doubled,
        _SCANNED,
    ),
    Check(
        "No deadline was missed for good",
        breaches.missed_deadlines,
        _without(events.Expired),
        ["incident"],
    ),
    Check(
        "Every ending reached Slack and PagerDuty",
        lambda found: breaches.untold(found.cases, found.messages, found.pages),
        lambda found: replace(found, messages=[m for m in found.messages if "thread_ts" not in m]),
        SHARES.keys() - {"settings", "wave"},
    ),
    Check("Every receipt verifies", breaches.invalid_receipts, _with_a_receipt_cut),
    Check("The whole log verifies", breaches.invalid_log, _without(events.IncidentOpened)),
]


def report(check: Check, found: Evidence) -> bool:
    try:
        broken = list(check.breaches(found))
        if not broken and not any(check.breaches(check.forge(found))):
            broken = ["This check accepts forged evidence too, so it proves nothing."]
    except Exception as error:  # The other checks still have their say.
        broken = [f"This check raised {error!r}."]
    print(f"{'FAILED' if broken else 'ok':6} {check.promise}")
    for breach in broken[:MAX_SHOWN]:
        print(f"       {breach}")
    if len(broken) > MAX_SHOWN:
        print(f"       And {len(broken) - MAX_SHOWN} more.")
    return not broken
