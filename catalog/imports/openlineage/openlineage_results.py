"""OpenLineage's run outcomes and data quality assertions as findings."""

import hashlib
from datetime import datetime, timedelta

from django.utils import timezone

from catalog.findings import Finding, Status, shape_of_test
from catalog.imports.import_log import Report
from catalog.models import LineageRun
from connectors.formats.openlineage import Assertion, Dataset, Event
from core.text import LINE_LIMIT, counted, shorten

RUNS_KEPT = timedelta(days=30)
# From best to worst.
_ASSERTION_RESULTS: dict[str, tuple[Status, str]] = {
    "passed": ("passed", "The assertion passed."),
    "warned": ("warned", "The assertion only warned, so it proves nothing."),
    "error": ("error", "The job could not run the assertion. Its log has the reason."),
    "failed": ("failed", "The assertion failed."),
}


def job_key(run: LineageRun) -> str:
    return f"job:{run.job}"


def written_by(run: LineageRun) -> list[str]:
    """The keys of the run's outputs or, if it failed before naming any, its job's usual ones."""
    if run.outputs or not run.failed_at:
        return run.outputs
    earlier = LineageRun.objects.filter(job=run.job).exclude(outputs=[]).order_by("-started_at")
    # An output that changes with each run, such as a dated folder, was not harmed by this one.
    recent = [set(outputs) for outputs in earlier.values_list("outputs", flat=True)[:2]]
    return sorted(set.intersection(*recent)) if recent else []


def reports(
    events: list[Event], runs: list[LineageRun], written: dict[str, list[str]], ids: dict[str, int]
) -> list[Report]:
    """Oldest first. `written` has dataset keys by run id, and `ids` has asset ids by key."""
    dated = [
        found for run in runs if run.job and (found := _run_report(run, written[run.run_id], ids))
    ]
    starts = {run.run_id: run.started_at for run in runs}
    for event in events:
        if found := _assertions_report(event, starts.get(event.run_id), ids):
            dated.append(found)
    return [report for _, report in sorted(dated, key=lambda each: each[0])]


def _run_report(
    run: LineageRun, written: list[str], ids: dict[str, int]
) -> tuple[datetime, Report] | None:
    status: Status
    if run.failed_at:
        status, at, summary = "failed", run.failed_at, "The run failed. Its log has the reason."
    elif run.aborted_at:
        status, at, summary = "error", run.aborted_at, "The run was aborted."
    elif run.is_complete and run.started_at:
        # Dated from its start: a run that began before a fix does not prove that fix (rule 9).
        status, at, summary = "passed", run.started_at, "The run completed."
    else:
        return None
    is_about_the_job = job_key(run) in ids and (status == "passed" or not written)
    keys = [*written, job_key(run)] if is_about_the_job else written
    findings = [
        Finding(
            check=_check_name(run.job, key),
            title=shorten(f"{run.job} completes", LINE_LIMIT),
            asset_id=ids[key],
            column="",
            shape="build_error",
            status=status,
            value=None,
            summary=summary,
            started_at=min(at, timezone.now()),
        )
        for key in keys
    ]
    rewritten = sorted({ids[key] for key in run.outputs}) if status == "passed" else []
    digest = _digest([run.run_id, run.outputs, status])
    return (at, Report(digest, findings, rewritten, run.heard_at + RUNS_KEPT)) if keys else None


def _assertions_report(
    event: Event, run_start: datetime | None, ids: dict[str, int]
) -> tuple[datetime, Report] | None:
    stated = [(d, each) for d in event.inputs + event.outputs for each in d.assertions]
    if not stated:
        return None
    began = run_start if run_start and event.type in ("COMPLETE", "FAIL", "ABORT") else event.at
    # Assertions without a name can share a kind and a column. The worst of them counts.
    stated.sort(key=lambda each: list(_ASSERTION_RESULTS).index(each[1].outcome))
    findings = [_finding(event, dataset, each, began, ids) for dataset, each in stated]
    digest = _digest([event.run_id, event.job, event.at, [(d.key, each) for d, each in stated]])
    worst = list({finding.check: finding for finding in findings}.values())
    return event.at, Report(digest, worst, [], timezone.now() + RUNS_KEPT)


def _finding(
    event: Event, dataset: Dataset, assertion: Assertion, began: datetime, ids: dict[str, int]
) -> Finding:
    status, summary = _ASSERTION_RESULTS[assertion.outcome]
    if status == "failed" and assertion.failures:
        summary = f"The assertion found {counted(assertion.failures, 'failing row')}."
    label = assertion.name or assertion.kind
    title = f"{label} passes for {assertion.column}" if assertion.column else f"{label} passes"
    return Finding(
        check=_check_name(event.job, dataset.key, label, assertion.column),
        title=shorten(title, LINE_LIMIT),
        asset_id=ids[dataset.key],
        column=assertion.column,
        shape=shape_of_test(assertion.kind),
        status=status,
        value=assertion.failures,
        summary=summary,
        started_at=min(began if status == "passed" else event.at, timezone.now()),
    )


def _check_name(*parts: str) -> str:
    name = ":".join(["openlineage", *filter(None, parts)])
    return name if len(name) <= LINE_LIMIT else f"{name[: LINE_LIMIT - 17]}:{_digest(name)[:16]}"


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()
