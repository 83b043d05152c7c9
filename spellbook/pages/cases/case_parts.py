"""What an incident's page and its review page have in common."""

from functools import cache
from typing import Any

from django.shortcuts import get_object_or_404

from accounts.actors import Actor
from approvals.cases import records
from approvals.cases.undos import undoable
from approvals.models import Case
from approvals.selectors import proof_states, undos_of
from approvals.verification.verification import check_again
from integrations.models import Delivery
from integrations.verification_status import proof_warnings, verification_waits
from receipts import log, timeline
from receipts.proof import events
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import CheckDefinition
from spellbook.pages import check_notes
from spellbook.pages.common import Action, PageRequest, as_id, posted
from steps.hold import holds
from steps.hold.models import Hold
from steps.job.retests import runner_of


def shared_actions(request: PageRequest, case: Case) -> dict[str, Action]:
    """What can be done from every page about an incident."""

    def comment(actor: Actor) -> str:
        records.comment(actor, case, posted(request, "text"))
        return "Your comment is on the record."

    def verify(actor: Actor) -> str:
        check_again(actor, case)
        return "The checks are running again."

    def release(actor: Actor) -> str:
        hold = get_object_or_404(case.holds, pk=as_id(posted(request, "hold")))
        holds.release_hold(actor, hold, posted(request, "note"))
        return f"The hold on {hold.asset} is recorded as released."

    return {"comment": comment, "verify": verify, "release": release}


def _planned_own_checks(history: CaseHistory) -> list[CheckDefinition]:
    waiting = [step.facts.content for step in history.planned_steps() if step.status == "waiting"]
    carried = (check.definition for content in waiting for check in content.own_checks)
    return list({check.name: check for check in carried}.values())


def shared_context(request: PageRequest, case: Case) -> dict[str, Any]:
    history, checks = log.history(case.log_subject), check_notes.for_case(case, proof_states(case))
    receipt = None if case.is_open else log.latest_receipt(case.log_subject)
    unreleased = case.holds.exclude(status=Hold.Status.RELEASED)
    named = {check.definition.name for check in checks}
    has_reported = any(not check.definition.sources for check in checks)
    standing = list(unreleased.select_related("asset__owner", "placed_by"))
    return {
        "case": case,
        "domain": case.domain,
        "history": history,
        "timeline": timeline.lines(history.logged),
        "context": history.last(events.ContextAttached),
        "verification": history.last(events.Verified),
        "ending": history.last(events.IncidentEnded),
        "signals": history.signals(),
        "diagnosis": history.last(events.Diagnosed),
        "checks": checks,
        # If other tools run every check, Verify is only useful once one has passed.
        "any_runnable": any(
            check.definition.sources or check.passed or runner_of(check.definition)
            for check in checks
        ),
        "any_failing": bool(history.failed_before()) or any(c.status == "failed" for c in checks),
        "checks_passed": [check for check in checks if check.passed],
        "checks_not_passed": [check for check in checks if not check.passed],
        "waits": verification_waits(case),
        "proof_warnings": proof_warnings(case) if has_reported else [],
        "own_checks": [own for own in _planned_own_checks(history) if own.name not in named],
        "confirming": case.deliveries.filter(kind=Delivery.Kind.CONFIRM, finished_at=None),
        "receipt": receipt,
        "undoable": cache(lambda: undoable(case)),  # Read only where a button could show.
        "undos": undos_of(case) if history.last(events.UndoProposed) else [],
        "holds": [(hold, holds.keepers(hold)) for hold in standing],
        "is_live": receipt is None or bool(standing),
    }
