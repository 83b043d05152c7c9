"""The worker's job: try each drafter's fix, and propose the first that its preview bears out."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER
from approvals.check_requests import request_checks
from approvals.execution import stop
from approvals.proposals import submission
from approvals.proposals.previews import preview_steps
from checks.models import CheckRun
from core import leases
from core.errors import Forbidden, SpellbookError
from core.text import LINE_LIMIT, TEXT_LIMIT, printable, shorten
from core.wake import wake
from incidents.drafting import trials
from incidents.drafting.context import DraftingContext
from incidents.drafting.drafters import DRAFTERS
from incidents.drafting.fixes import CannotDraft, Fix
from incidents.drafting.models import DraftedFix, DraftingTask
from incidents.drafting.trials import DRAFTER
from incidents.models import Incident
from incidents.selectors import incident_by_id, lock_incident
from receipts import log
from receipts.proof import events

RETRY_AFTER = [timedelta(minutes=minutes) for minutes in (2, 5, 15, 30, 60, 120)]
Outcome = DraftedFix.Outcome


def request_drafting(incident: Incident) -> None:
    fresh = {"due_at": timezone.now(), "attempts": 0}
    DraftingTask.objects.update_or_create(case_id=incident.pk, defaults=fresh)
    wake()


def count_due() -> int:
    """None while the stop is on."""
    return (due := _due().count()) and (0 if stop.current() else due)


def _due() -> QuerySet[DraftingTask]:
    return leases.free(DraftingTask.objects.filter(due_at__lte=timezone.now()))


def work_on_one() -> bool:
    """Return False if no incident was waiting."""
    if stop.current() or (task := _claim()) is None:
        return False
    row, pauses = DraftingTask.objects.filter(pk=task.pk), RETRY_AFTER[task.attempts - 1 :]
    try:
        with leases.renewing(row):
            if draft_fix(incident_by_id(task.pk)):
                pauses = []
    except trials.Stopped:
        row.update(due_at=timezone.now(), attempts=0)
    except OperationalError:
        pauses = [leases.LEASE] if pauses else []  # As after a crash.
        raise
    finally:
        # Unless it has been asked for again meanwhile, as by a new diagnosis.
        due_at = timezone.now() + pauses[0] if pauses else None
        row.filter(due_at=task.due_at, attempts=task.attempts).update(due_at=due_at)
        row.update(lease_until=None)
    return True


@transaction.atomic
def _claim() -> DraftingTask | None:
    """It stays due, so after a crash another worker takes it as soon as its lease has run out."""
    if task := leases.take_first(_due().order_by("due_at")):
        task.attempts += 1
        if task.attempts > len(RETRY_AFTER):
            task.due_at = None
        task.save(update_fields=["due_at", "attempts"])
    return task


def draft_fix(incident: Incident) -> bool:
    """Return False if trying again later may give a fix. No transaction may be open."""
    if not _wants_draft(incident):
        return True
    context, tried = DraftingContext(incident), list[DraftedFix]()
    may_change = False
    for name, found in _candidates(context):
        attempt = trials.attempt(context, found)
        may_change |= attempt.may_change
        drafted = DraftedFix(
            case=incident,
            drafter=name,
            title=shorten(printable(attempt.title), LINE_LIMIT),
            content=attempt.draft and attempt.draft.model_dump(mode="json"),
            outcome=attempt.outcome,
            reason=attempt.reason,
        )
        tried.append(drafted)
        if drafted.outcome == Outcome.PROPOSED and _propose(context, attempt, tried):
            return True
        # A later drafter's fix is a worse one, so it must not win for needing no query.
        if attempt.is_over_budget or (drafted.outcome == Outcome.SHOWN and not attempt.is_doubtful):
            break
    with transaction.atomic():
        if _wants_draft(lock_incident(incident.pk)):
            _record(incident, tried)
    return not may_change


def _wants_draft(incident: Incident) -> bool:
    """Once a proposal is denied or withdrawn, people take over."""
    return incident.is_open and not incident.error_cause and not incident.proposals.exists()


def _candidates(context: DraftingContext) -> Iterator[tuple[str, Fix | CannotDraft]]:
    for name, drafter in DRAFTERS.items():
        try:
            for fix in drafter(context):
                yield name, fix
        except CannotDraft as refusal:
            yield name, refusal
        except SpellbookError as error:
            title = name.replace("_", " ").capitalize()
            yield name, CannotDraft(title, str(error), may_change=True)


def _propose(context: DraftingContext, attempt: trials.Attempt, tried: list[DraftedFix]) -> bool:
    """Propose the last of `tried`. Return False, with the reason on it, if that is refused."""
    drafted = tried[-1]
    draft = drafted.draft
    try:
        previews = attempt.rehearsals or preview_steps(DRAFTER, draft)
        with transaction.atomic():
            incident = lock_incident(context.incident.pk)
            if stop.current():
                raise trials.Stopped
            latest = log.history(incident.log_subject).last(events.Diagnosed)
            # A newer diagnosis asks for its own draft, and a playbook may fit that one.
            if _wants_draft(incident) and latest == context.history.last(events.Diagnosed):
                _record(incident, tried)
                drafted.proposal = submission.propose_previewed(DRAFTER, incident, draft, previews)
                drafted.save(update_fields=["proposal"])
                # A model's last build may be older than the fault, so dbt tries its query now.
                named = (each for each in incident.proof_definitions() if each.name in draft.checks)
                builds = [each for each in named if each.name.startswith("model.")]
                request_checks(builds, CheckRun.Purpose.BASELINE, incident)
    except SpellbookError as error:
        drafted.outcome = Outcome.SHOWN if isinstance(error, Forbidden) else Outcome.REJECTED
        drafted.reason = str(error)
        return False
    return True


def _record(incident: Incident, tried: list[DraftedFix]) -> None:
    """The caller holds the incident's lock. What has not changed is not logged again."""
    logged = {each.event for each in log.history(incident.log_subject).all(events.DraftTried)}
    known, kept = list(incident.drafted_fixes.all()), []
    for each in tried:
        each.reason = shorten(printable(each.reason), TEXT_LIMIT)
        same = (old.pk for old in known if (old.title, old.content) == (each.title, each.content))
        each.pk = next(same, None)
        each.save()
        kept.append(each.pk)
        facts = {name: getattr(each, name) for name in events.DraftTried.model_fields}
        if (event := events.DraftTried(**facts)) not in logged:
            log.append(incident.log_subject, WORKER.frozen(), event)
    incident.drafted_fixes.exclude(pk__in=kept).delete()
