"""Points that teams push for a listed metric."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Annotated

from django.db import transaction
from django.utils import timezone
from pydantic import AwareDatetime, Field

from accounts.actors import Actor
from accounts.models import Scope
from checks import cadence
from checks.kinds import spec_of
from checks.kinds.base import Readings
from checks.kinds.metric import Metric
from checks.models import Check, CheckRun, MetricPoint
from checks.selectors import check_by_name, definitions_in_use, latest_run
from checks.verdicts.series_history import SeriesHistory, series_of
from core.errors import Conflict, Invalid
from core.locks import lock
from core.schemas import Input, at_field
from core.text import Line, listing
from core.times import CLOCK_DRIFT
from core.wake import wake
from receipts.proof.records import CheckDefinition


class PushedPoint(Input):
    value: Annotated[float, Field(ge=-1e100, le=1e100)]
    at: AwareDatetime | None = None
    segment: dict[str, Line] = {}


class Push(Input):
    metric: Line
    points: list[PushedPoint] = Field(min_length=1, max_length=2000)


@transaction.atomic
def push(actor: Actor, pushed: Push) -> CheckRun | None:
    """Judge the points in order of time. Only the newest can raise an alarm. Return its run."""
    actor.require_contributor("push metrics", Scope.INGEST)
    with at_field("metric"):
        check = check_by_name(pushed.metric)
        spec = spec_of(check.rule)
        if not isinstance(spec, Metric) or spec.is_runnable:
            raise Invalid(f"“{check.name}” is not a pushed metric. List one with no sql.")
    lock(f"metric:{check.name}")
    today, *frozen = definitions_in_use([check])[check.name]
    moments = _unseen(today, _by_time(spec, pushed.points))
    if not moments:
        return latest_run(today)
    # First, so that a sweep which is noting its silence has finished, or else leaves it be.
    check.await_push()
    check.save(update_fields=["due_at"])
    newest = max(moments)
    for definition in frozen:
        if not definition.sources and definition.rule.get("segment_by") == spec.segment_by:
            _judge(SeriesHistory(definition, since=newest), definition, {newest: moments[newest]})
    history = SeriesHistory(today, since=min(moments))
    run = _judge(history, today, moments)
    MetricPoint.objects.bulk_create(history.new_points)
    Check.note_results([run])
    if not check.every:
        cadence.expect_next_results([check.name])
    wake()
    return run


def _judge(
    history: SeriesHistory, definition: CheckDefinition, moments: dict[datetime, dict[str, float]]
) -> CheckRun:
    for at in sorted(moments):
        verdict, vanished = history.judge(at, Readings(moments[at]))
        if verdict.status == "error":
            raise Invalid(verdict.summary)
    # A clock that runs ahead must not make it a measurement from after a step that is not done.
    run = CheckRun.from_outside(definition, verdict, min(max(moments), timezone.now()))
    run.note_vanished(vanished)
    run.save()
    return run


def _by_time(spec: Metric, points: list[PushedPoint]) -> dict[datetime, dict[str, float]]:
    now, labels = timezone.now(), spec.segment_by or []
    moments: dict[datetime, dict[str, float]] = defaultdict(dict)
    for position, point in enumerate(points):
        with at_field("points", position):
            if point.at and not (point.at.year >= 1970 and point.at <= now + CLOCK_DRIFT):
                raise Invalid("is in the future, or before 1970.")
            if set(point.segment) != set(labels):
                raise Invalid(
                    f"needs a segment with {listing(labels)}." if labels else "takes no segment."
                )
            values = moments[(point.at or now).astimezone(UTC)]
            if (
                values.setdefault(spec.label([point.segment[n] for n in labels]), point.value)
                != point.value
            ):
                raise Invalid("gives a second value for the same time and segment.")
    return moments


def _unseen(
    definition: CheckDefinition, moments: dict[datetime, dict[str, float]]
) -> dict[datetime, dict[str, float]]:
    """Drop what a retry repeats. What has been judged cannot be changed."""
    stored = MetricPoint.objects.filter(series=series_of(definition))
    newest = stored.order_by("-at").values_list("at", flat=True).first()
    old = {at: values for at, values in moments.items() if newest and at <= newest}
    known = set(stored.filter(at__in=old).values_list("at", "segment", "value"))
    if any((at, *point) not in known for at, values in old.items() for point in values.items()):
        raise Conflict(
            f"“{definition.name}” has been judged up to {newest:%F %T} UTC. "
            "Push points in order of time, "
            "with all of a time's segments in one request."
        )
    return {at: values for at, values in moments.items() if at not in old}
