"""What a migration's entries, and a cut-over's, must show. Each function returns what they lack."""

from datetime import datetime, timedelta

from core.durations import parse_duration
from receipts.proof import events
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import StepContent

# A start is logged a moment after its gates were judged, perhaps by another machine's clock.
_LEEWAY = timedelta(minutes=1)


def wave_endings(history: CaseHistory) -> dict[int, events.WaveEnded]:
    """By the id of each wave that stands cut over."""
    latest = {each.event.wave.id: each.event for each in history.ended_waves()}
    return {wave: event for wave, event in latest.items() if event.outcome == "completed"}


def waves_not_cut_over(history: CaseHistory, before: int | None = None) -> list[int]:
    """Their numbers in the latest plan. With `before`, only those ahead of the wave of that id."""
    plan, done, left = history.last(events.WavesPlanned), wave_endings(history), []
    for number, wave in enumerate(plan.event.waves if plan else [], 1):
        if wave.id == before:
            break
        left += [] if wave.id in done else [number]
    return left


def why_not_ended(history: CaseHistory, event: events.WaveEnded) -> str:
    opened = [(each.event.wave.id, each.event.incident) for each in history.all(events.WaveOpened)]
    if (event.wave.id, event.incident) not in opened:
        return "a wave ended that had not been opened"
    return "" if len(event.receipt) == 64 else "a wave ended with no receipt"


def without_parity(content: StepContent) -> list[str]:
    """A cut-over's assets that no gate compares with another table."""
    compared = {
        (gate.sources[0].connection, gate.sources[0].table)
        for gate in content.gates
        if gate.rule.get("kind") == "row_parity" and len(set(gate.sources)) == 2
    }
    return [
        target.asset
        for target in content.targets
        if ((target.connection or {}).get("name"), target.table) not in compared
    ]


def stale_parity(history: CaseHistory, event: events.StepStarted, at: datetime) -> list[str]:
    """The gates whose run is too old, or began before the copy had ended."""
    content = event.step.content
    earlier = [s for s in history.planned_steps() if s.facts.digest in content.after.values()]
    ends = [step.ended.entry.at for step in earlier if step.ended]
    return [
        gate.name
        for gate in content.gates
        for run in event.gates
        if gate.rule.get("kind") == "row_parity" and run.check == gate.name
        if run.started_at < max([*ends, at - parse_duration(gate.rule["max_age"]) - _LEEWAY])
    ]
