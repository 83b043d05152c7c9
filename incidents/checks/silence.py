"""A pushed metric that has stopped arriving must not go on showing its last pass (rule 12)."""

from django.utils import timezone

from core.durations import format_duration
from incidents.checks.kinds.base import no_data
from incidents.checks.selectors import freeze, latest_run
from incidents.models import Check, CheckRun


def note_silence(check: Check) -> None:
    """Once, until it is pushed again. The caller holds the check's row."""
    check.due_at = None
    check.save(update_fields=["due_at"])
    if not check.longest_silence:
        return
    definition = freeze(check)
    verdict = no_data(f"Nothing has been pushed for over {format_duration(check.longest_silence)}.")
    # Dated as the last point was, so that the next one replaces it however late that comes.
    last = latest_run(definition)
    since = (last and last.started_at) or timezone.now() - check.longest_silence
    run = CheckRun.from_outside(definition, verdict, since)
    run.save()
    Check.note_results([run])
