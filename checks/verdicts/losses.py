"""A table, a column or rows that a check used to see, and that are gone, fail that check."""

from checks.kinds.base import COLUMN_MISSING, EMPTY, NOT_FINITE, TABLE_MISSING, Verdict
from checks.models import CheckRun, ProofCheck
from checks.selectors import runs_of

_SHAPES = {TABLE_MISSING: "schema", COLUMN_MISSING: "schema", EMPTY: "volume"}


def judge_losses(run: CheckRun, verdict: Verdict) -> Verdict:
    if verdict.status == "learning" and _is_back(run):
        return verdict._replace(status="passed", summary=f"It has data again. {verdict.summary}")
    return _fail_if_lost(run, verdict)


def _is_back(run: CheckRun) -> bool:
    """A baseline learns nothing during an incident, so waiting for one would keep that open."""
    signals = ProofCheck.objects.filter(name=run.name, digest=run.digest, is_signal=True)
    if not signals.filter(case__status="open").exists():
        return False
    failures = runs_of(run.definition).filter(status="failed").order_by("started_at")
    return failures.values_list("cause", flat=True).last() in (*_SHAPES, NOT_FINITE)


def _fail_if_lost(run: CheckRun, verdict: Verdict) -> Verdict:
    """A check that never measured anything keeps its error or no data: it may only be misspelt."""
    if verdict.cause not in _SHAPES or run.purpose == CheckRun.Purpose.PROBE:
        return verdict
    run.profile = {"shape": _SHAPES[verdict.cause], "detail": verdict.summary}
    measured = runs_of(run.definition).filter(status__in=["passed", "failed", "learning"])
    if not measured.exclude(status="learning", value=0).exists():
        return verdict
    return verdict._replace(status="failed")
