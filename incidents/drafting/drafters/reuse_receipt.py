"""A verified receipt fits: its steps, with their dates moved to this incident."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from approvals.models import Proposal, Step
from approvals.step_kind import Fields
from catalog.selectors import asset_by_name
from core.text import counted
from incidents.drafting.context import DraftingContext, spanning
from incidents.drafting.fixes import Fix
from receipts import log
from receipts.models import Receipt
from receipts.proof import events
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import Cause

_DATE = re.compile(r"(?<![\w-])\d{4}-\d\d-\d\d(?!\d)")
_DATED = ("title", "statement", "instructions", "undo", "parameters")


def draft(context: DraftingContext) -> Iterator[Fix]:
    if not context.causes:
        return
    cause = context.causes[0]
    ids = [each.receipt for each in context.precedents]
    for receipt in Receipt.objects.filter(pk__in=ids).defer("file").order_by("-pk"):
        past = log.history(receipt.subject)
        if _signature(past) == _signature(context.history) and (done := _steps(receipt, past)):
            shift = _began(context.history) - _began(past)
            kept = {step.key for step in done}
            steps = [_adapted(step, kept, shift) for step in done]
            moved = f"Their dates are {counted(shift.days, 'day')} later."
            yield Fix(
                title=f"Repeat the fix of {receipt.reference}",
                cause=cause.title,
                origin=asset_by_name(cause.asset),
                steps=steps,
                needs_rebuild=not any(step.kind == "job" for step in done),
                period=spanning([getattr(each, "period", None) for each in cause.evidence]),
                # A statement may name rows that only that incident had.
                needs_preview=any(step.kind == "sql" for step in done),
                notes=[f"These steps verifiably fixed {receipt.reference}. {moved}"],
            )
            return


def _signature(history: CaseHistory) -> tuple[Any, ...]:
    """The same table at fault, in the same way, with the same symptoms."""
    cause: Cause | None = history.diagnosed_cause()
    found = cause.evidence if cause else []
    details = {"kind", "column", "key", "damage", "segment", "old", "new"}
    faults = sorted(each.model_dump_json(include=details) for each in found)
    shapes = {(each.asset, each.shape, each.column) for each in history.symptoms()}
    return cause and asset_by_name(cause.asset).pk, faults or shapes


def _steps(receipt: Receipt, past: CaseHistory) -> list[Step]:
    """None of them if it was undone, or if part of the fix was one that cannot be repeated."""
    if any(
        isinstance(each.event, events.UndoProposed | events.FixedByHand) for each in past.logged
    ):
        return []
    proposal = Proposal.objects.filter(case=receipt.subject_id, status="verified").last()
    steps = [step for step in proposal.current_steps() if not step.is_hold] if proposal else []
    # The tests that it added are there now.
    steps = [step for step in steps if step.kind != "diff" or _edits_a_file(step)]
    can_repeat = all(step.kind in ("manual", "sql", "job", "rebuild") for step in steps)
    # Spellbook's own drafts are made afresh, from this incident's evidence.
    is_own = all(author.kind == "system" for step in steps for author in step.authors)
    return steps if can_repeat and not is_own else []


def _edits_a_file(step: Step) -> bool:
    return bool(re.search(r"^--- (?!/dev/null)", step.content.work["diff"], re.MULTILINE))


def _began(history: CaseHistory) -> date:
    cause = history.diagnosed_cause()
    periods = (getattr(each, "period", None) for each in (cause.evidence if cause else []))
    starts = [each.start for each in periods if each] or [
        each.began_at or each.failed_at for each in history.symptoms()
    ]
    return min(starts, default=history.logged[0].entry.at).date()


def _adapted(step: Step, kept: set[str], shift: timedelta) -> Fields:
    written = {name: value for name, value in step.written.items() if name != "row_limit"}
    dated = {name: _moved(written[name], shift) for name in _DATED if name in written}
    return written | dated | {"after": [key for key in step.draft.after if key in kept]}


def _moved(value: Any, shift: timedelta) -> Any:
    def later(found: re.Match[str]) -> str:
        try:
            return (date.fromisoformat(found[0]) + shift).isoformat()
        except (ValueError, OverflowError):
            return found[0]

    if isinstance(value, dict):
        return {name: _moved(each, shift) for name, each in value.items()}
    return _DATE.sub(later, value) if isinstance(value, str) else value
