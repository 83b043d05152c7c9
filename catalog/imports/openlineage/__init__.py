"""Importing OpenLineage events."""

from collections import defaultdict
from datetime import datetime
from itertools import product

from django.utils import timezone

from accounts.actors import Actor
from catalog.imports import bulk, ownership
from catalog.imports.differences import set_columns
from catalog.imports.identity import AssetReference, Directory, describe_assets
from catalog.imports.import_log import Imported, begin_import
from catalog.imports.openlineage import openlineage_results
from catalog.imports.openlineage.dataset_identity import ORIGIN, define
from catalog.imports.openlineage.job_edges import Pair, Statement, update_edges
from catalog.imports.openlineage.openlineage_results import RUNS_KEPT, job_key
from catalog.models import ColumnEdge, Definition, LineageRun, SeenReport
from connectors.formats.openlineage import Dataset, Event
from core.errors import TooLarge

MAX_EDGES_IN_A_RUN = 100_000
DatedDataset = tuple[datetime, Dataset]


def import_events(actor: Actor, events: list[Event]) -> Imported:
    events = sorted(events, key=lambda event: event.at)
    with begin_import(actor, ORIGIN) as imported:
        runs = _merge_runs(events)
        seen = [(event.at, each) for event in events for each in event.inputs + event.outputs]
        keys = {key for run in runs for key in run.inputs + run.outputs}
        keys |= {key for _, dataset in seen for key, _, _ in dataset.column_sources}
        written = {run.run_id: openlineage_results.written_by(run) for run in runs if run.job}
        keys |= {key for outputs in written.values() for key in outputs}
        keys |= {job_key(run) for run in runs if run.job}
        definitions = define([dataset for _, dataset in seen], keys, imported)
        unplaced = [
            run
            for run in runs
            if run.job and run.failed_at and not (written[run.run_id] or run.has_failed_part)
        ]
        definitions |= _define_jobs(
            [run for run in unplaced if job_key(run) not in definitions], imported
        )
        _describe(events, definitions, imported)
        ids = {key: definition.asset_id for key, definition in definitions.items()}
        retired = update_edges(ORIGIN, _statements(events, runs, ids), imported)
        _add_column_edges(seen, ids, retired, imported)
        imported.reports = openlineage_results.reports(events, runs, written, ids)
        imported.owners_filled = ownership.fill_in(actor, set(ids.values()))
    return imported


def forget_old_runs() -> None:
    LineageRun.objects.filter(heard_at__lt=timezone.now() - RUNS_KEPT).delete()
    SeenReport.objects.filter(forget_at__lt=timezone.now()).delete()


def _merge_runs(events: list[Event]) -> list[LineageRun]:
    failures = [event for event in events if event.type == "FAIL"]
    parent_ids = {event.parent_run_id for event in failures} - {""}
    run_ids = {event.run_id for event in events} | parent_ids
    runs = LineageRun.objects.in_bulk(run_ids, field_name="run_id")
    for run_id in parent_ids:
        parent = runs.setdefault(run_id, LineageRun(run_id=run_id, heard_at=timezone.now()))
        parent.has_failed_part = True
    without_run = []
    for event in events:
        if event.run_id:
            run = runs.setdefault(event.run_id, LineageRun(run_id=event.run_id))
            _note_progress(run, event)
        else:
            without_run.append(run := LineageRun())
        run.inputs = sorted({*run.inputs, *(dataset.key for dataset in event.inputs)})
        run.outputs = sorted({*run.outputs, *(dataset.key for dataset in event.outputs)})
        run.heard_at = timezone.now()
        if len(run.inputs) * len(run.outputs) > MAX_EDGES_IN_A_RUN:
            raise TooLarge(
                f"One run joins more than {MAX_EDGES_IN_A_RUN:,} pairs of datasets. "
                "Report its tasks as runs of their own."
            )
    fields = [
        "inputs", "outputs", "is_complete", "heard_at", "job", "started_at", "failed_at",
        "aborted_at", "has_failed_part",
    ]  # fmt: skip
    LineageRun.objects.bulk_create(
        runs.values(), 1000, update_conflicts=True, unique_fields=["run_id"], update_fields=fields
    )
    return [*runs.values(), *without_run]


def _note_progress(run: LineageRun, event: Event) -> None:
    run.job = run.job or event.job
    run.started_at = min(run.started_at or event.at, event.at)
    run.is_complete |= event.type == "COMPLETE"
    if event.type == "FAIL":
        run.failed_at = run.failed_at or event.at
    if event.type == "ABORT":
        run.aborted_at = run.aborted_at or event.at
    assertions = [each for dataset in event.inputs + event.outputs for each in dataset.assertions]
    run.has_failed_part |= any(each.outcome == "failed" for each in assertions)


def _define_jobs(runs: list[LineageRun], imported: Imported) -> dict[str, Definition]:
    """Create an asset for each failed job with no known outputs, so it can have an incident."""
    jobs = {job_key(run): run.job for run in runs}
    if not jobs:
        return {}
    directory = Directory([AssetReference(key, "process", None, job) for key, job in jobs.items()])
    new = Definition.objects.bulk_create(
        Definition(origin=ORIGIN, key=key, asset_id=asset_id, form="process")
        for key, asset_id in directory.place({}).items()
    )
    imported.assets_added += len(directory.new_assets)
    imported.definitions_changed += len(new)
    return {definition.key: definition for definition in new}


def _describe(events: list[Event], definitions: dict[str, Definition], imported: Imported) -> None:
    """Apply columns, descriptions and owners, ignoring events older than what is stored."""
    touched, changed, now = {}, set(), timezone.now()
    for event in events:
        sides = [(d, True) for d in event.outputs] + [(d, False) for d in event.inputs]
        for dataset, is_output in sides:
            definition = definitions[dataset.key]
            before = (definition.columns, definition.description, definition.labels)
            is_news = definition.columns_at is None or event.at > definition.columns_at
            # A reader may list only the columns that it read, so only a writer can change them.
            if dataset.columns and is_output and is_news:
                was_written = definition.columns_at is not None
                changes = set_columns(definition, dataset.columns, event.at)
                imported.changes += changes if was_written else []
            elif not definition.columns:
                definition.columns = dataset.columns
            is_described = dataset.description or dataset.owners
            if is_described and (not definition.described_at or event.at > definition.described_at):
                definition.description = dataset.description or definition.description
                definition.labels = definition.labels | (
                    {"owner": dataset.owners} if dataset.owners else {}
                )
                definition.described_at = min(event.at, now)
            touched[dataset.key] = definition
            if before != (definition.columns, definition.description, definition.labels):
                changed.add(dataset.key)
    bulk.update(list(touched.values()))
    imported.definitions_changed = max(imported.definitions_changed, len(changed))
    undescribed = Definition.objects.filter(origin=ORIGIN, key__in=changed, asset__description="")
    describe_assets(dict(undescribed.values_list("asset", "description")))


def _statements(
    events: list[Event], runs: list[LineageRun], ids: dict[str, int]
) -> list[Statement]:
    def pairs(inputs: list[str], outputs: list[str]) -> set[Pair]:
        return {(ids[up], ids[down]) for up, down in product(inputs, outputs)}

    found = []
    for run in runs:
        if run.job and run.started_at:
            outputs = [*run.outputs, job_key(run)] if job_key(run) in ids else run.outputs
            stated = pairs(run.inputs, outputs)
            found.append(Statement(run.job, run.started_at, stated, run.is_complete))
    for event in events:
        if event.job and not event.run_id:
            stated = pairs([d.key for d in event.inputs], [d.key for d in event.outputs])
            found.append(
                Statement(event.job, event.at, stated, is_complete=True, is_declaration=True)
            )
    return found


def _add_column_edges(
    seen: list[DatedDataset], ids: dict[str, int], retired: set[Pair], imported: Imported
) -> None:
    links = defaultdict(set)
    for _, dataset in seen:
        for key, source, column in dataset.column_sources:
            if key in ids and (ids[key], ids[dataset.key]) not in retired:
                links[ids[dataset.key]].add((ids[key], source, column))
    stored = ColumnEdge.objects.filter(origin=ORIGIN, downstream__in=links)
    fields = ("downstream", "upstream", "upstream_column", "downstream_column")
    for down, up, source, column in stored.values_list(*fields):
        links[down].discard((up, source, column))
    new = [
        ColumnEdge(
            upstream_id=up,
            upstream_column=source,
            downstream_id=down,
            downstream_column=column,
            origin=ORIGIN,
        )
        for down, found in links.items()
        for up, source, column in sorted(found)
    ]
    bulk.insert(new)
    gained = len({edge.downstream_id for edge in new})
    imported.definitions_changed = max(imported.definitions_changed, gained)
