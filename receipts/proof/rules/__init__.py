"""Replays an incident's entries against the rules.

The checks here are written apart from the ones that guard the actions. A fault in one of those
then shows as a receipt that fails, however well it is signed.
"""

from collections.abc import Sequence

from receipts.proof import events, signatures
from receipts.proof.case_history import CaseHistory, LoggedEvent
from receipts.proof.encoding import NotVerified
from receipts.proof.rules import migration_rules, outcome_rules, step_rules
from receipts.proof.violations import RuleBroken, require


def replay(entries: Sequence[events.Entry]) -> CaseHistory:
    history = CaseHistory()
    for entry in entries:
        event = entry.read()
        try:
            _judge(history, entry, event)
        except RuleBroken as broken:
            raise NotVerified(
                f"Entry {entry.number} breaks rule {broken.rule}: {broken.how}."
            ) from None
        history.add(entry, event)
    return history


def _judge(history: CaseHistory, entry: events.Entry, event: events.Event) -> None:
    if entry.rules > events.RULES_VERSION:
        raise NotVerified(f"Entry {entry.number} follows later rules. Verify with a newer version.")
    earlier = history.logged[-1].entry.rules if history.logged else 1
    require(entry.rules >= earlier, 10, "it claims older rules than the entry before it")
    match event:
        case events.Proposed():
            for facts in event.steps:
                step_rules.judge_proposed_step(history, entry, facts)
        case events.Decided():
            step_rules.judge_decision(history, entry, event)
            signatures.judge(history, LoggedEvent(entry, event))
        case events.RequirementEvent():
            step_rules.planned_step(history, event.step)
        case events.StepStarted():
            step_rules.judge_start(history, entry, event)
        case events.StepEnded():
            step_rules.judge_step_end(history, entry, event)
        case events.RunReported():
            step_rules.judge_report(history, entry, event)
        case events.StepEvent():
            require(event.step in history.steps, 6, f"“{event.title}” was not recorded beforehand")
        case events.UndoEnded():
            done = {step.facts.id for step in history.steps.values() if step.status == "done"}
            require(done.issuperset(event.steps), 6, "a step was undone that had not been done")
        case events.ChecksMeasured():
            step_rules.judge_own_checks(history, event)
        case events.CheckEditApproved():
            outcome_rules.judge_edit(history, event)
        case events.ChangeAccepted():
            outcome_rules.judge_acceptance(history, event)
        case events.FixedByHand():
            require(
                step_rules.is_by_a_person(entry),
                1,
                "someone other than a person recorded an emergency",
            )
        case events.IncidentEnded():
            outcome_rules.judge_ending(history, entry, event)
        case events.WaveOpened():
            is_early = migration_rules.waves_not_cut_over(history, before=event.wave.id)
            require(not is_early, 4, f"wave {event.wave.number} was opened before its turn")
        case events.WaveEnded():
            fault = migration_rules.why_not_ended(history, event)
            require(not fault, 10, fault)
        case events.ErrorCleared():
            outcome_rules.judge_cleared_error(history, event)
        case events.SplitOff():
            require(
                step_rules.is_by_a_person(entry),
                1,
                "checks were split off by someone other than a person",
            )
            require(
                not history.started_steps(), 9, "checks were split off after a step had started"
            )
