"""Spellbook never drafts the reversal of a fix that people approved. They can undo it."""

from approvals.models import Proposal, Step
from incidents.drafting.context import DraftingContext
from incidents.drafting.fixes import CannotDraft, Fix

# A fix's side effects can open the next incident before its own is verified.
_STANDING = (Proposal.Status.VERIFIED, Proposal.Status.VERIFYING, Proposal.Status.RUNNING)
# Jobs and rebuilds only pass on what the code and the sources say.
_EDITING_ROWS = ("sql", "manual")


def refuse_reversal(context: DraftingContext, fix: Fix) -> None:
    steps = Step.objects.filter(
        proposal__case__kind="incident",
        proposal__status__in=_STANDING,
        assets__in=[fix.origin, *fix.edited],
        started_at__isnull=False,
        is_undone=False,
    ).exclude(proposal__case=context.incident)
    step = None
    if fix.diff:
        diffs = steps.filter(kind="diff")
        step = next((s for s in diffs if _takes_back(fix.diff, s.content.work["diff"])), None)
    passes = [each.last_passed_at for each in context.symptoms if each.last_passed_at]
    if not step and passes and (fix.diff or fix.steps):
        # No failing check has passed since that step, so they fail on what it changed.
        failed_at = min(each.failed_at for each in context.symptoms)
        edits = steps.filter(kind__in=_EDITING_ROWS, assets=fix.origin)
        step = edits.filter(started_at__gt=max(passes), started_at__lte=failed_at).first()
    if step:
        raise CannotDraft(
            fix.title,
            f"It would take back “{step.title}”, from the fix of {step.proposal.case}. "
            "If that fix did harm, undo it on its page.",
        )


def _takes_back(diff: str, earlier: str) -> bool:
    removed, added = _lines(diff, "-"), _lines(diff, "+")
    is_within = removed <= _lines(earlier, "+") and added <= _lines(earlier, "-")
    return is_within and removed != added


def _lines(diff: str, sign: str) -> set[str]:
    changed = (line for line in diff.splitlines() if not line.startswith(f"{sign * 3} "))
    return {line[1:].strip() for line in changed if line.startswith(sign)}
