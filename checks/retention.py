"""Forgetting old check results and metric points. What proved a fix is in the log for good."""

from datetime import timedelta
from functools import partial

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Window
from django.db.models.functions import Lag, Lead
from django.utils import timezone

from checks.baselines import detector
from checks.models import CheckRun, MetricPoint, ProofCheck, ScanUsage
from checks.verdicts.series_history import series_of
from core.sql import any_of

BATCH = 20_000
KEEP_EVERY_SCAN = timedelta(hours=6)
KEEP_BEFORE_A_CASE = timedelta(days=1)


def roll_up_scans() -> None:
    """Of a monitor's consecutive runs with one status, keep the first and the last.

    They say since when it has passed or failed. Its baseline and charts are in its `History`.
    """
    scans = CheckRun.objects.filter(frozen__rule__kind="monitor", finished_at__isnull=False)
    series = [F("name"), F("digest")]
    in_order = partial(Window, partition_by=series, order_by=[F("started_at"), F("pk")])
    with_neighbours = scans.annotate(before=in_order(Lag("status")), after=in_order(Lead("status")))
    repeats = with_neighbours.filter(before=F("status"), after=F("status"))
    # An incident's page shows the run that raised it, and the last one before it ended.
    during_a_case = ProofCheck.objects.filter(
        Q(case__ended_at=None) | Q(case__ended_at__gte=OuterRef("started_at")),
        name=OuterRef("name"),
        case__opened_at__lte=OuterRef("started_at") + KEEP_BEFORE_A_CASE,
    )
    old = CheckRun.objects.filter(
        finished_at__lt=timezone.now() - KEEP_EVERY_SCAN, case=None, awaits_signal=False
    )
    # Listed first, so that the runs are put in order once and not for each batch.
    spare = old.filter(~Exists(during_a_case), pk__in=repeats.values("pk"))
    _delete(CheckRun.objects.filter(pk__in=any_of(list(spare.values_list("pk", flat=True)))))


def forget_old_results(keep: timedelta) -> None:
    now = timezone.now()
    watched = list(ProofCheck.objects.filter(case__status="open"))
    later = CheckRun.objects.exclude(finished_at=None).filter(
        name=OuterRef("name"), digest=OuterRef("digest"), started_at__gt=OuterRef("started_at")
    )
    passed, is_a_probe = Q(status=CheckRun.Status.PASSED), Q(purpose=CheckRun.Purpose.PROBE)
    _delete(
        CheckRun.objects.filter(finished_at__lt=now - keep, case=None, awaits_signal=False)
        .exclude(name__in={check.name for check in watched})
        # A check's latest result is its state, and its last pass dates the next failure.
        .filter(Exists(later.filter(passed)) | (~passed & Exists(later)) | is_a_probe)
    )
    ScanUsage.objects.filter(day__lt=(now - keep).date()).delete()
    # An open incident's baseline is frozen as it was when it opened, however long ago.
    frozen = {series_of(check.definition) for check in watched}
    old = MetricPoint.objects.filter(at__lt=now - max(keep, detector.HISTORY))
    _delete(old.exclude(series__in=frozen))


def _delete(rows: QuerySet) -> None:
    """In short transactions, because the first run can meet years of rows."""
    while rows.model.objects.filter(pk__in=rows.values("pk")[:BATCH]).delete()[0] == BATCH:
        pass
