import sys
from argparse import Namespace

from django.db.models import QuerySet

from accounts.actors import COMMAND
from catalog.commits.builds import known_commits
from catalog.imports import column_lineage
from checks.models import ProofCheck
from connectors.dbt.artifacts import Artifacts, read_folder
from connectors.formats.documents import read_file
from connectors.formats.openlineage import read_events
from core.text import counted, short_listing
from incidents.models import Incident
from incidents.selectors import open_incidents
from spellbook import imports
from spellbook.models import Heartbeat


def dbt(arguments: Namespace) -> None:
    outcome = report(read_folder(arguments.folder, known=known_commits))
    if not outcome.models_to_trace:
        return
    models = counted(outcome.models_to_trace, "model")
    if arguments.no_wait or Heartbeat.is_beating("sweep"):
        print(f"Column lineage for {models} is queued for the workers of `spellbook up`.")
        return
    print(f"Tracing the columns of {models}. If you stop this, `spellbook up` does the rest.")
    column_lineage.trace_pending_columns(_show_progress)
    _show_progress(end="\n")


def report(artifacts: Artifacts) -> imports.Outcome:
    outcome = imports.from_dbt(COMMAND, artifacts)
    if not outcome.findings:
        # The server also reads the target folder, and may have taken these results first.
        outcome.incidents = [*map(imports.IncidentLink.of, _open_incidents_about(artifacts))]
    _print(outcome)
    if history := artifacts.history:
        edited = short_listing(history.uncommitted_files, 5)
        edits = f", with uncommitted edits to {edited}" if edited else ""
        print(f"The project was at commit {history.commit[:12]}{edits}.")
    return outcome


def _open_incidents_about(artifacts: Artifacts) -> QuerySet[Incident]:
    failed = [each.key for each in artifacts.run_results or [] if each.status in ("fail", "error")]
    signals = ProofCheck.objects.filter(name__in=failed, is_signal=True)
    return open_incidents().filter(pk__in=signals.values("case")).order_by("pk")


def openlineage(arguments: Namespace) -> None:
    events = read_events(read_file(arguments.file), str(arguments.file))
    _print(imports.from_openlineage(COMMAND, events))


def _print(outcome: imports.Outcome) -> None:
    print(outcome.summary(), flush=True)
    for incident in outcome.incidents:
        print(f"Incident {incident.id}: {incident.title}  {incident.url}")
    for note in outcome.notes:
        print(f"Note: {note}", file=sys.stderr)


def _show_progress(end: str = "\r") -> None:
    if end == "\n" or sys.stdout.isatty():
        progress = column_lineage.progress()
        print(f"Column lineage: {progress.done:,} of {progress.total:,} done.", end=end, flush=True)
