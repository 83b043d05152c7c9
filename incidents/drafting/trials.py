"""Trying one fix in the sandbox, and deciding whether Spellbook may propose it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from accounts.actors import WORKER, Actor
from approvals.proposals.drafts import ProposalDraft
from approvals.proposals.previews import Previews, preview_steps
from catalog.models import Level
from connectors.errors import Unreachable
from core.errors import SpellbookError
from incidents.drafting.assembly import assemble
from incidents.drafting.context import DraftingContext
from incidents.drafting.fixes import CannotDraft, Fix, Guard, OverBudget
from incidents.drafting.models import DraftedFix
from incidents.drafting.reversals import refuse_reversal
from previews.actions import request_preview
from previews.models import SandboxPreview
from previews.runner import run_now

DRAFTER = Actor("worker", system_name="Spellbook’s drafter")
Outcome = DraftedFix.Outcome
NO_GUARD = "No check fails on the first bad table, and Spellbook has no test to catch this again."


class Stopped(Exception):
    """The stop was pulled while a fix was being drafted."""


@dataclass(frozen=True)
class Attempt:
    title: str
    outcome: DraftedFix.Outcome
    reason: str = ""
    draft: ProposalDraft | None = None
    is_doubtful: bool = False
    """Nothing shows that it would help, so a later drafter's fix is better."""
    may_change: bool = False
    """What stood in its way may pass."""
    is_over_budget: bool = False
    rehearsals: Previews | None = None
    """Of the draft's steps, if they were made."""


def attempt(context: DraftingContext, found: Fix | CannotDraft) -> Attempt:
    if isinstance(found, CannotDraft):
        return _rejected(found.title, found)
    try:
        refuse_reversal(context, found)
        return _attempt(context, found)
    except SpellbookError as error:
        return _rejected(found.title, error)


def _rejected(title: str, error: SpellbookError) -> Attempt:
    may_change = error.may_change if isinstance(error, CannotDraft) else False
    return Attempt(
        title,
        Outcome.REJECTED,
        str(error),
        may_change=may_change or isinstance(error, Unreachable),
        is_over_budget=isinstance(error, OverBudget),
    )


def _attempt(context: DraftingContext, fix: Fix) -> Attempt:
    assembled = assemble(context, fix)
    if not any(step["kind"] != "hold" for step in assembled.values["steps"]):
        raise CannotDraft(fix.title, "Spellbook knows no dbt project or job to build it with.")
    domain = context.incident.asset.governing_domain
    may_propose = domain.level >= Level.PROPOSE
    rehearsals = preview = None
    if may_propose:
        # First, so that the preview can use what dbt parses for them. Proposing reports a refusal.
        with suppress(SpellbookError):
            rehearsals = preview_steps(DRAFTER, assembled.draft())
        preview = _preview(context, assembled.draft())
    guard = assembled.guard
    if preview and preview.refutes:
        said = preview.outcome.verdict() if preview.result else preview.answer()
        is_rerun = not (fix.diff or fix.steps)
        return Attempt(fix.title, Outcome.REJECTED, said, assembled.draft(), may_change=is_rerun)
    is_judged = bool(preview and preview.status == SandboxPreview.Status.DONE)
    # A test that the preview has not borne out could stop the rebuild, and every later build.
    if guard and guard.diff and not (preview and is_judged and preview.outcome.guards_hold):
        return _attempt(context, replace(fix, guard=None))
    draft = assembled.draft(_guard_note(guard, preview if is_judged else None))
    is_doubtful = fix.needs_preview and not (
        preview and any(each.passes for each in preview.outcome.failing)
    )
    if not may_propose:
        reason = f"The domain “{domain.name}” is at L{domain.level}, where only people propose."
    elif is_doubtful:
        reason = "Only a preview could show that it helps. "
        reason += preview.answer() if preview and not is_judged else "None could judge it."
    else:
        return Attempt(fix.title, Outcome.PROPOSED, draft=draft, rehearsals=rehearsals)
    return Attempt(fix.title, Outcome.SHOWN, reason, draft, is_doubtful)


def _preview(context: DraftingContext, draft: ProposalDraft) -> SandboxPreview | None:
    """None if there is no sandbox for it, or the repair is a person's."""
    if any(step.kind == "manual" for step in draft.steps):
        return None
    if (preview := request_preview(WORKER, context.incident, draft)) is None:
        return None
    if not (preview := run_now(preview)).is_finished:
        raise Stopped
    return preview


def _guard_note(guard: Guard | None, preview: SandboxPreview | None) -> str:
    if guard is None:
        return NO_GUARD
    judged = preview.outcome.checks if preview else []
    if guard.diff or any(e.name == guard.check and e.was_failing and e.passes for e in judged):
        shown = "It fails before the fix, and passes after it in the preview."
    else:
        shown = "It fails now, and has to pass after the fix."
    return f"To catch this again: {guard.label}. {shown}"
