"""Accepting what a check now measures as its new normal. Only checks that learn have one."""

from itertools import groupby, takewhile
from operator import attrgetter

from django.utils import timezone

from accounts.actors import Actor
from checks.baselines import detector
from checks.kinds import spec_of
from checks.kinds.series import Series
from checks.models import Check, CheckRun, MetricPoint
from checks.monitors import actions as monitors
from checks.monitors.selectors import is_monitor
from checks.queue import request_runs
from checks.selectors import freeze
from checks.verdicts import drift
from checks.verdicts.accepted_levels import AcceptedLevel
from checks.verdicts.series_history import series_of
from receipts import log
from receipts.proof import events
from receipts.proof.records import CheckDefinition


def accept(actor: Actor, check: Check, failure: CheckRun) -> None:
    """The caller has checked the actor's permission, and holds a transaction open."""
    definition = failure.definition
    if is_monitor(definition):
        monitors.accept(check)
    elif definition.rule["kind"] != "cost":  # That one ends with its incident.
        if isinstance(spec_of(definition.rule), Series):
            _accept_levels(definition)
        else:
            drift.accept_schema(actor, definition)
        request_runs([freeze(check)], CheckRun.Purpose.MONITOR)
    # A failure from before this moment must not open the next incident.
    CheckRun.objects.filter(name=check.name, awaits_signal=True).update(awaits_signal=False)
    event = events.NormalAccepted(check=check.name, summary=failure.summary)
    log.append(check.asset.log_subject, actor.frozen(), event)


def _accept_levels(definition: CheckDefinition) -> None:
    check = Check.objects.select_for_update(no_key=True).get(name=definition.name)
    series, now = series_of(definition), timezone.now()
    stored = MetricPoint.objects.filter(series=series, at__gte=now - 2 * detector.HISTORY)
    for segment, its in groupby(stored.order_by("segment", "at"), attrgetter("segment")):
        rows = list(its)
        points = [detector.Point(row.at, row.value, row.is_trusted) for row in rows]
        if unusual := len(list(takewhile(attrgetter("is_anomalous"), reversed(rows)))):
            before = detector.Baseline(points[:-unusual], frozen_at=points[-unusual].at)
            if level := AcceptedLevel.of(before, points[-unusual:], now):
                check.memory.setdefault(series, {})[segment] = level.json_form()
    check.save(update_fields=["memory"])
