"""Rule 11: a step takes effect at most once.

Only the worker whose transaction started a step ever calls `start` for it. Whoever comes later,
for whatever reason, can only poll.
"""

import logging
import socket
from collections.abc import Callable
from datetime import timedelta

from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from approvals.execution import advancement, outcomes, preflight, restores, step_log
from approvals.execution.poll_schedule import UNKNOWN_AFTER_SILENCE, next_poll
from approvals.models import Execution, Step
from approvals.proposals import reconciliation, withheld
from connectors.jobs.base import Run
from core import leases
from core.errors import Conflict, SpellbookError
from core.locks import try_lock
from core.text import LINE_LIMIT, TEXT_LIMIT, clean_text, printable, shorten
from receipts.proof import events

MAX_CONCURRENT = 20

logger = logging.getLogger(__name__)


def _due() -> QuerySet[Execution]:
    return Execution.objects.filter(lease_until__lte=timezone.now())


def waiting_count() -> int:
    """How many tasks to send. Approved steps need one: each start asks for another sweep."""
    counts = (each[:MAX_CONCURRENT].count() for each in (Step.objects.ready(), _due()))
    return sum(counts) + Step.objects.approved_and_due().exists()


def work_on_one() -> bool:
    """Start a step, or poll one that is due. Return False if there was nothing to do."""
    restores.catch_up()
    # Shuffled, so that workers side by side do not all wait for one case's lock.
    for step in Step.objects.ready().select_related("proposal").order_by("?")[:MAX_CONCURRENT]:
        if restores.may_start(step) and preflight.passes(step) and (started := claim(step)):
            start(started)
            return True
    if due := _claim_poll():
        _record(due, _call(due, _poll))
        return True
    return _take_approved()


def _take_approved() -> bool:
    """Claim a newly approved step without marking it ready first, which would reconcile twice."""
    for pk in Step.objects.approved_and_due().values_list("pk", flat=True)[:MAX_CONCURRENT]:
        with transaction.atomic():
            if not try_lock(f"approved:{pk}"):
                continue
            step = Step.objects.select_related("proposal").get(pk=pk)
            if step.runner.has_preflight(step) or not restores.may_start(step):
                advancement.advance(step.proposal.case_id)
                return True
            started = claim(step)
        if started:
            start(started)
        return True
    return False


@transaction.atomic
def claim(step: Step) -> Step | None:
    """Pass every guard again, and commit the start with its attempt id."""
    step = reconciliation.lock_step(step)
    proposal = step.proposal
    if not (step.is_ready or proposal.is_due) or step.status != Step.Status.WAITING:
        return None
    current = advancement.advance_proposal(proposal, claiming=step.pk)
    advancement.advance_case(proposal.case, proposal)
    step = next((each for each in current if each == step), step)
    if step.status != Step.Status.RUNNING:
        return None
    execution = Execution(
        step=step, machine=socket.gethostname(), lease_until=timezone.now() + leases.LEASE
    )
    step.runner.on_start(step)
    execution.save()
    return step


def start(step: Step) -> None:
    _record(step, _call(step, step.runner.start))


@transaction.atomic
def _claim_poll() -> Step | None:
    execution = leases.take_first(_due().order_by("lease_until"))
    if execution and not execution.step.is_under_way:
        # Once a person has settled it, there is nothing left to ask.
        Execution.objects.filter(pk=execution.pk).update(lease_until=None)
        return None
    return execution.step if execution else None


def _poll(step: Step) -> Run:
    execution = step.execution
    if execution.cancel_asked_by and execution.run_id and not execution.is_cancel_sent:
        try:
            step.runner.cancel(step)
            Execution.objects.filter(pk=execution.pk).update(is_cancel_sent=True)
        except SpellbookError as error:
            outcomes.note_on_step(step, f"It could not be cancelled. {error}")
    return step.runner.poll(step)


def _call(step: Step, call: Callable[[Step], Run]) -> Run | str:
    """Return how the run stands, or why that could not be learned."""
    with leases.renewing(Execution.objects.filter(pk=step.execution.pk).exclude(lease_until=None)):
        try:
            return call(step)
        except SpellbookError as error:
            return str(error)
        except OperationalError:
            raise
        except Exception as error:
            # Its text could quote a row, so only its type is kept (rule 13).
            logger.error("Step %s raised %s", step.pk, type(error).__name__)
            return f"Spellbook met an unexpected {type(error).__name__}."


@transaction.atomic
def _record(step: Step, answer: Run | str) -> None:
    step = reconciliation.lock_step(step)
    execution, now = step.execution, timezone.now()
    if not step.is_under_way:
        if isinstance(answer, Run) and answer.status not in (step.status, "unknown"):
            said = withheld.result_for_the_log(step, answer.summary)
            outcomes.note_on_step(step, f"Its own system says {answer.status}. {said}")
        return
    execution.silent_since = None if isinstance(answer, Run) else execution.silent_since or now
    run = (
        answer
        if isinstance(answer, Run)
        else _silence(answer, now - (execution.silent_since or now))
    )
    summary = shorten(printable(run.summary), TEXT_LIMIT)
    if run.id and not execution.run_id:
        execution.run_id, step.link = run.id, run.link
        step_log.record(
            WORKER, step, events.StepLaunched, run=shorten(run.id, LINE_LIMIT), link=run.link
        )
    execution.lease_until = next_poll(step.started_at)
    if run.status == "done" or run.status == "failed":
        execution.lease_until = None
        if run.status == "failed" and execution.cancel_asked_by:
            summary = f"{execution.cancel_asked_by} asked to cancel it. {summary}"
        if run.status == "failed" and not run.id and restores.was_in_backup(step):
            summary += " It may have run earlier, in the time that a restore lost."
        step.runner.record_ending(step, run)
        outcomes.finish(WORKER, step, run.status, withheld.result_for_the_log(step, summary))
    else:
        _note_progress(step, summary, is_unknown=run.status == "unknown")
    execution.save(update_fields=["run_id", "silent_since", "lease_until"])


def _silence(reason: str, lasted: timedelta) -> Run:
    if lasted < UNKNOWN_AFTER_SILENCE:
        return Run("running", f"Spellbook is finding out how it went. {reason}")
    return Run("unknown", f"Spellbook cannot find out how it went. {reason}")


def _note_progress(step: Step, summary: str, *, is_unknown: bool) -> None:
    """An unknown step stays so until it is known to have ended, or a person settles it."""
    step.progress = summary
    is_news = is_unknown and step.status != Step.Status.UNKNOWN
    if is_news:
        step.status = Step.Status.UNKNOWN
        step_log.record(WORKER, step, events.StepUnknown, summary)
    step.save(update_fields=["progress", "link", "status"])
    if is_news:
        reconciliation.reconcile(step.proposal)


def can_cancel(step: Step) -> bool:
    if not step.is_automatic or not step.is_under_way:
        return False
    return not step.execution.cancel_asked_by and step.runner.can_cancel(step)


@transaction.atomic
def cancel_run(actor: Actor, step: Step, reason: str = "") -> None:
    """Ask the other system to end the run. The step ends only when that system says so."""
    person = actor.require_person("cancel a run")
    reason = clean_text(reason, "The reason", required=False)
    step = reconciliation.lock_step(step)
    if not step.is_automatic or not step.is_under_way:
        raise Conflict(f"Spellbook is not running “{step.title}”.")
    if step.execution.cancel_asked_by:
        return
    if not can_cancel(step):
        raise Conflict(f"“{step.title}” runs where Spellbook cannot cancel it. End it there.")
    step_log.record(actor, step, events.CancelAsked, reason)
    execution = Execution.objects.filter(step=step)
    execution.update(cancel_asked_by=person.name)
    # Without a run id, its worker may still be starting it, and must keep its lease.
    execution.exclude(run_id="").update(lease_until=timezone.now())
