"""Which OpenLineage job states each edge, so that an edge goes once no job has it any more.

An edge ages by its job's completed runs and never by the clock alone, so a job that runs rarely
keeps its edges.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from catalog.imports import bulk
from catalog.imports.import_log import Imported
from catalog.models import ColumnEdge, Edge, JobEdge

Pair = tuple[int, int]
MISSED_RUNS = 3
# One job name can serve many tables in turn, so runs about other tables say little.
UNRELATED_FOR = timedelta(days=35)
# 0.1.0 did not record an edge's job, which may be one that runs once a year.
UNATTRIBUTED_FOR = timedelta(days=400)


@dataclass(frozen=True)
class Statement:
    """The edges that one run, or one job event, gives its job."""

    job: str
    at: datetime
    pairs: set[Pair]
    is_complete: bool
    is_declaration: bool = False
    """A job event lists all that the job reads and writes, so it replaces the rest at once."""


def update_edges(origin: str, statements: list[Statement], imported: Imported) -> set[Pair]:
    """Return the pairs that these statements concern and that are retired."""
    outputs = {down for each in statements for _, down in each.pairs}
    jobs = {each.job for each in statements} - {""}
    stored = list(JobEdge.objects.filter(Q(job__in=jobs) | Q(job="", downstream__in=outputs)))
    before = {edge.pk: _state(edge) for edge in stored}
    by_job: dict[str, list[JobEdge]] = defaultdict(list)
    for edge in stored:
        by_job[edge.job].append(edge)
    for statement in sorted(statements, key=lambda each: each.at):
        _apply(statement, by_job[statement.job], by_job[""])
    edges = [edge for listed in by_job.values() for edge in listed]
    bulk.insert([edge for edge in edges if edge.pk is None])
    bulk.update([edge for edge in stored if _state(edge) != before[edge.pk]])
    return _save(origin, edges, imported)


def _state(edge: JobEdge) -> tuple[object, ...]:
    return edge.seen_at, edge.counted_at, edge.is_retired


def _apply(statement: Statement, own: list[JobEdge], unattributed: list[JobEdge]) -> None:
    at, pairs = statement.at, statement.pairs
    inputs, outputs = {up for up, _ in pairs}, {down for _, down in pairs}
    for up, down in pairs - {edge.pair for edge in own}:
        own.append(
            JobEdge(
                job=statement.job, upstream_id=up, downstream_id=down, seen_at=at, counted_at=at
            )
        )
    for edge in own:
        if edge.pair in pairs:
            _mark_seen(edge, at)
        elif pairs and statement.is_complete and at > edge.counted_at:
            is_related = edge.upstream_id in inputs or edge.downstream_id in outputs
            _mark_missed(edge, at, timedelta(0) if is_related else UNRELATED_FOR)
            edge.is_retired |= statement.is_declaration
    for edge in unattributed:
        if edge.pair in pairs:
            edge.is_retired = True  # The job has a row of its own now.
        elif statement.is_complete and edge.downstream_id in outputs and at > edge.counted_at:
            _mark_missed(edge, at, UNATTRIBUTED_FOR)


def _mark_seen(edge: JobEdge, at: datetime) -> None:
    """Ignore older events, so that replaying them restores no retired edge."""
    if at > edge.seen_at:
        edge.longest_absence = max(edge.longest_absence, edge.missed_runs)
        edge.seen_at, edge.counted_at = at, max(at, edge.counted_at)
        edge.missed_runs, edge.is_retired = 0, False


def _mark_missed(edge: JobEdge, at: datetime, grace: timedelta) -> None:
    """An edge that has come back before, as from a monthly branch, is given twice as long."""
    edge.missed_runs, edge.counted_at = edge.missed_runs + 1, at
    allowed = MISSED_RUNS + 2 * edge.longest_absence
    edge.is_retired |= edge.missed_runs >= allowed and at - edge.seen_at >= grace


def _save(origin: str, edges: list[JobEdge], imported: Imported) -> set[Pair]:
    live = {edge.pair for edge in edges if not edge.is_retired}
    retired = {edge.pair for edge in edges} - live
    of_other_jobs = JobEdge.objects.filter(is_retired=False, downstream__in={d for _, d in retired})
    retired -= set(of_other_jobs.values_list("upstream", "downstream"))
    stored = Edge.objects.filter(origin=origin, downstream__in={d for _, d in live | retired})
    present = {
        (up, down): pk for up, down, pk in stored.values_list("upstream", "downstream", "pk")
    }
    imported.add_edges(origin, live - present.keys())
    if gone := retired & present.keys():
        imported.edges_removed += Edge.objects.filter(pk__in=map(present.get, gone)).delete()[0]
        columns = ColumnEdge.objects.filter(origin=origin, downstream__in={d for _, d in gone})
        rows = columns.values_list("upstream", "downstream", "pk")
        columns.filter(pk__in=[pk for up, down, pk in rows if (up, down) in gone]).delete()
    return retired
