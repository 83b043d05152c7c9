"""Recording how an incident's checks stand before its fix. Only a failure then can prove it."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts.actors import WORKER
from approvals.cases.locks import lock_case
from approvals.models import Case
from checks.models import CheckRun
from checks.queue import request_runs, run_again_within
from checks.results import store_result
from checks.selectors import latest_runs
from receipts import log
from receipts.proof import events
from receipts.proof.records import CheckDefinition

# The data can recover while a proposal awaits approval, so an older result is measured again.
MAX_BASELINE_AGE = timedelta(minutes=5)


def log_reported_results(case: Case, proof: list[CheckDefinition]) -> None:
    """Spellbook cannot run another tool's checks, so their latest results are their baseline.

    The caller holds the case's lock.
    """
    latest = latest_runs([check for check in proof if not check.sources])
    if not latest:
        return
    logged = log.history(case.log_subject).results
    new = [
        run.measurement()
        for digest, run in latest.items()
        if run.measurement() not in [result.measurement for result in logged.get(digest, [])]
    ]
    if new:
        log.append(case.log_subject, WORKER.frozen(), events.ChecksMeasured(measurements=new))


def log_results_before_fix(case: Case) -> None:
    """Log each check's last verdict from before the fix, where the log has it otherwise.

    Routine runs are not logged as they come. The caller holds the case's lock.
    """
    proof = case.proof_definitions()
    if not case.is_alarm or not proof:
        return
    history = log.history(case.log_subject)
    runs = CheckRun.objects.filter(
        name__in=[check.name for check in proof],
        digest__in=[check.digest() for check in proof],
        status__in=[CheckRun.Status.PASSED, CheckRun.Status.FAILED],
        is_relayed=False,
    )
    if began_at := history.fix_began_at():
        runs = runs.filter(started_at__lt=began_at)
    failing, new = history.failed_before(), []
    for run in runs.order_by("digest", "-started_at", "-pk").distinct("digest"):
        measured, failure = run.measurement(), failing.get(run.name)
        logged = [result.measurement for result in history.results.get(run.digest, [])]
        if failure is None:
            is_news = not run.passed
        elif failure.status == "no_data":  # A silence is dated as the pass before it.
            is_news = run.passed and failure.started_at < measured.started_at
        else:
            is_news = run.passed and failure.started_at <= measured.started_at
        if is_news and measured not in logged:
            new.append(measured)
    if new:
        log.append(case.log_subject, WORKER.frozen(), events.ChecksMeasured(measurements=new))


def awaiting_baseline(case: Case, proof: list[CheckDefinition]) -> list[str]:
    """The checks that must be measured before a step starts. Queues those with an old result."""
    history = log.history(case.log_subject)
    under_way = case.runs.filter(purpose=CheckRun.Purpose.BASELINE, finished_at=None)
    names = dict(under_way.values_list("digest", "name"))
    stale, measured = [], set(history.results)
    if case.is_alarm and not history.fix_began_at():
        # Another tool's last pass may be older than the fault, which a run under way would show.
        reported = latest_runs([check for check in proof if not check.sources])
        measured -= {digest for digest, run in reported.items() if run.passed}
        runnable = [check for check in proof if check.sources]
        oldest = timezone.now() - MAX_BASELINE_AGE
        stale = [
            run.definition
            for run in latest_runs(runnable).values()
            if run.finished_at and run.finished_at < oldest
        ]
        unasked = [check for check in stale if check.digest() not in names]
        request_runs(unasked, CheckRun.Purpose.BASELINE, case.pk)
    unmeasured = [name for digest, name in names.items() if digest not in measured]
    return list(dict.fromkeys([*unmeasured, *(check.name for check in stale)]))


@transaction.atomic
def record_runs(case_id: int, runs: list[CheckRun]) -> None:
    """Store a case's runs, all of one purpose."""
    case = lock_case(case_id)
    finished = [run for run in runs if store_result(run)]
    for run in finished:
        # After a brief outage, the case would otherwise stay open until the check is next due.
        if run.purpose == CheckRun.Purpose.VERIFICATION and run.status == CheckRun.Status.ERROR:
            run_again_within(run.name)
    if runs[0].purpose in (CheckRun.Purpose.BASELINE, CheckRun.Purpose.GATE):
        case.proposals.filter(is_active=True).update(due_at=timezone.now())  # A step may wait.
    # Gates and verifications are logged with the start or the verdict that rests on them.
    if finished and case.is_open and runs[0].purpose == CheckRun.Purpose.BASELINE:
        event = events.ChecksMeasured(measurements=[run.measurement() for run in finished])
        log.append(case.log_subject, WORKER.frozen(), event)
