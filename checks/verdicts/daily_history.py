"""Judges readings that come by day. Each run judges the newest whole day again."""

from collections.abc import Mapping
from datetime import datetime

from django.db import transaction

from checks.baselines.calendars import DAY
from checks.kinds.base import Readings, Verdict, no_data
from checks.models import Check, MetricPoint, ProofCheck
from checks.verdicts.series_history import SeriesHistory, series_of
from receipts.proof.records import CheckDefinition

_POINT_FIELDS = ["value", "low", "high", "is_anomalous", "is_trusted"]


@transaction.atomic
def judge_days(
    definition: CheckDefinition, at: datetime, days: Mapping[datetime, float], *, is_kept: bool
) -> Verdict:
    """With `is_kept`, points are stored. The first run stores the past, and fails on none of it."""
    series = series_of(definition)
    stored = MetricPoint.objects.filter(series=series).order_by("at").values_list("at", flat=True)
    latest, failed_day = stored.last(), _day_that_raised_the_incident(definition)
    if not days:
        return no_data("The query returned no value for any recent day.")
    newest = max(days)
    # A newer, healthy day must not pass for the mending of the day that failed (rule 9).
    first = min(newest, failed_day or newest, latest + DAY if latest else newest)
    if failed_day and failed_day not in days:
        return no_data(f"{failed_day:%Y-%m-%d}, the day that failed, is no longer measured.")
    since = first if latest else min(days)
    history = SeriesHistory(definition, since, accepted_by=at)
    verdicts = {
        day: history.judge(day, Readings({"": days[day]}))[0]
        for day in sorted(days)
        if day >= since
    }
    day = next((d for d in verdicts if d >= first and verdicts[d].status == "failed"), None)
    if is_kept:
        MetricPoint.objects.bulk_create(
            history.new_points,
            update_conflicts=True,
            update_fields=_POINT_FIELDS,
            unique_fields=["series", "at", "segment"],
        )
        if day and not failed_day:
            check = Check.objects.select_for_update(no_key=True).get(name=definition.name)
            check.memory[_key(definition)] = {"day": day.isoformat(), "at": at.isoformat()}
            check.save(update_fields=["memory"])
    day = day or failed_day or newest
    return verdicts[day]._replace(summary=f"{day:%Y-%m-%d}: {verdicts[day].summary}")


def _key(definition: CheckDefinition) -> str:
    return f"{series_of(definition)} failed"


def _day_that_raised_the_incident(definition: CheckDefinition) -> datetime | None:
    """None unless an incident is open, and the check failed for it."""
    proofs = ProofCheck.objects.filter(name=definition.name, case__status="open").order_by("case")
    opened_at = proofs.values_list("case__opened_at", flat=True).first()
    memory = Check.objects.filter(name=definition.name).values_list("memory", flat=True).first()
    failure = (memory or {}).get(_key(definition))
    if opened_at and failure and datetime.fromisoformat(failure["at"]) > opened_at - DAY:
        return datetime.fromisoformat(failure["day"])
    return None
