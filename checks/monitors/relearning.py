"""When a monitor starts again, because all that it knows was learned during an incident."""

from dataclasses import dataclass
from datetime import datetime

from checks.models import Check
from checks.monitors.history import History
from checks.monitors.judging import Judgement
from core.hooks import Hook


@dataclass(frozen=True)
class Fault:
    """An incident that is still open, or that ended with its checks passing."""

    incident: str
    is_mending: bool
    """Whether its fix has begun, or its checks pass again."""
    ended_at: datetime | None


faults_at_first_scan: Hook[[Check, datetime], list[Fault]] = Hook()


def _faults(check: Check, known: History) -> list[Fault]:
    # A monitor that is failing has told the fault from the normal, so what it knows stands.
    if known.failure or not known.first_scan_at:
        return []
    return faults_at_first_scan(check, known.first_scan_at)


def open_fault(check: Check, known: History) -> Fault | None:
    return next((each for each in _faults(check, known) if not each.ended_at), None)


def mended_fault(check: Check, known: History, judged: Judgement) -> Fault | None:
    """The fault whose repair explains why the table is no longer as the monitor learned it."""
    has_changed = judged.periods != known.periods or judged.types != known.layout.types
    if not (has_changed and judged.periods):  # No repair empties a table.
        return None
    inputs = judged.context.inputs
    is_behind = bool(inputs and inputs.restated_at and inputs.restated_at > known.changed_at)

    def explains(fault: Fault) -> bool:
        if fault.ended_at is None:
            return fault.is_mending
        # A model that the fix did not rebuild loses the fault at its next build.
        return (known.changed_at if is_behind else known.read_at) < fault.ended_at

    return next(filter(explains, _faults(check, known)), None)
