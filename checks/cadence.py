"""Learns how often a check without `every` gets a result, and so when the next is overdue."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta
from itertools import pairwise
from statistics import median_high

from django.utils import timezone

from checks.models import Check
from core.sql import execute

RESULTS_CONSIDERED = 30
MIN_GAPS = 2
# Until there are enough gaps to go by, it is taken for a daily job.
DEFAULT_SILENCE = timedelta(days=2)
# A few runs by hand, minutes apart, are no schedule.
MIN_SILENCE = timedelta(hours=1)

_RECENT_STARTS = """
    SELECT name, array(
        SELECT DISTINCT started_at FROM checks_checkrun run
        WHERE run.name = wanted.name AND started_at IS NOT NULL AND purpose = 'monitor'
        ORDER BY started_at DESC LIMIT %s
    ) FROM unnest(%s::text[]) wanted (name)
"""


def recent_gaps(names: Collection[str]) -> dict[str, list[timedelta]]:
    """The times between each check's recent results, shortest first."""
    return {
        name: sorted(newer - older for newer, older in pairwise(starts))
        for name, starts in execute(_RECENT_STARTS, RESULTS_CONSIDERED, list(names))
    }


def allowed_silence(gaps: list[timedelta]) -> timedelta:
    """One result may be late or lost. A pause that recurs, such as a weekend, is no silence."""
    if len(gaps) < MIN_GAPS:
        return max([DEFAULT_SILENCE, *(2 * gap for gap in gaps)])
    allowed = max(MIN_SILENCE, 2 * median_high(gaps), 1.25 * gaps[-2])
    return timedelta(minutes=allowed // timedelta(minutes=1))


def expect_next_results(names: Collection[str]) -> None:
    """For checks whose results another tool has just sent. The sweep notes any that go silent."""
    for silence, alike in _by_silence(names).items():
        unscheduled = Check.objects.filter(name__in=alike, every=None)
        unscheduled.update(learned_silence=silence, due_at=timezone.now() + silence)


def expect_next_runs(names: Collection[str]) -> None:
    """For on-demand checks that run whenever their table is written."""
    for silence, alike in _by_silence(names).items():
        Check.objects.filter(name__in=alike).update(learned_silence=silence)


def _by_silence(names: Collection[str]) -> dict[timedelta, list[str]]:
    found = defaultdict(list)
    for name, gaps in recent_gaps(names).items() if names else ():
        found[allowed_silence(gaps)].append(name)
    return found
