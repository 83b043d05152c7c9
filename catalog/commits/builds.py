"""Ties an imported dbt run to its commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from accounts.actors import Actor
from catalog.commits.models import CodeChange, Commit, DbtBuild, DbtProject
from catalog.commits.recording import BUILDABLE, HistoryRecorder, Run, summary
from catalog.dbt_projects import ORIGIN_PREFIX, connection_for_origin, dbt_definitions
from catalog.imports.import_log import SUBJECT, Imported
from catalog.models import AssetChange, Definition
from connectors.dbt.artifacts import Artifacts
from connectors.dbt.commits.checkouts import Checkout
from connectors.dbt.commits.code_edits import MAX_DIFF, cut
from connectors.dbt.commits.history import History
from connectors.errors import ConnectorError
from connectors.formats import patches
from connectors.git import HASH
from connectors.jobs.base import Report
from receipts import log
from receipts.proof.events import BuildRecorded

_RAN = ("success", "partial success", "warn", "error", "fail")


def known_commits(project_name: str) -> set[str]:
    commits = Commit.objects.filter(project__origin=ORIGIN_PREFIX + project_name)
    return set(commits.values_list("sha", flat=True))


def with_local_history(artifacts: Artifacts) -> Artifacts:
    """Give an upload the history of this machine's checkout, if one of its commits fits."""
    if artifacts.history or not (manifest := artifacts.manifest):
        return artifacts
    project = DbtProject.objects.filter(origin=ORIGIN_PREFIX + manifest.project).first()
    with suppress(ConnectorError):
        known = known_commits(manifest.project) if project else set()
        checkout = project and project.path and Checkout.at(project.path)
        return replace(artifacts, history=checkout.matching(manifest, known) if checkout else None)
    return artifacts


@contextmanager
def tying_to_commits(actor: Actor, artifacts: Artifacts, imported: Imported) -> Iterator[None]:
    """Wrap the import of a manifest, so that the edits which it shows get their commits."""
    history = artifacts.history
    imported.notes += artifacts.notes
    if history is None:
        yield
        return
    project = save_project(imported.source, history, str(artifacts.project_folder or ""))
    previous = project.builds.order_by("built_at").last()
    is_next = previous and previous.sha == history.cut_off_parent and not previous.uncommitted
    defined = Definition.objects.filter(origin=project.origin)
    code_before = dict(defined.values_list("key", "code")) if is_next else {}
    described_at = dict(defined.values_list("asset", "described_at"))
    yield
    run = record_build(actor, project, artifacts)
    HistoryRecorder(actor, imported, project, history, run, described_at).record()
    if code_before:
        _attribute_to_head(imported, project, history, run, code_before)


def save_project(origin: str, history: History, folder: str = "") -> DbtProject:
    """A connection's folder is not given up for that of an import, which may be a passing one."""
    found = {"folder": "" if connection_for_origin(origin) else folder, "web_url": history.web_url}
    values = {"prefix": history.prefix} | {name: value for name, value in found.items() if value}
    return DbtProject.objects.update_or_create(values, origin=origin)[0]


def record_build(actor: Actor, project: DbtProject, artifacts: Artifacts) -> Run | None:
    """None if it wrote no table, or is not known to be of the code that its history describes."""
    results, invocation, history = artifacts.run_results, artifacts.invocation, artifacts.history
    keys = [r.key for r in results or [] if r.key.startswith(BUILDABLE) and r.status in _RAN]
    if not (keys and invocation and history and artifacts.is_run_of_manifest):
        return None
    # When it began, so that it comes before each of its own results.
    times = [timezone.now(), invocation.ended_at, *(each.started_at for each in results or [])]
    values = {
        "built_at": min(filter(None, times)),
        "sha": history.commit,
        "uncommitted": history.uncommitted_files,
        "pending_nodes": keys if history.cut_off_parent else None,
    }
    build, is_new = DbtBuild.objects.get_or_create(
        values, project=project, invocation=invocation.id
    )
    if is_new:
        event = BuildRecorded(
            source=project.origin, commit=build.sha, uncommitted=build.uncommitted
        )
        log.append(SUBJECT, actor.frozen(), event)
    return Run(build, keys) if build.sha == history.commit else None


def record_own_build(invocation: str, began: datetime, report: Report) -> None:
    """Of a step's run, whose case logs the commit. The project's next read finds its history."""
    keys = [output.key for output in report.outputs or []]
    defined = dbt_definitions().filter(key__in=keys[:100]).values("origin")
    project = DbtProject.objects.filter(origin__in=defined).first()
    if project and re.fullmatch(HASH, report.commit):
        edited = [project.prefix + path for path in report.uncommitted]
        values = {"built_at": began, "sha": report.commit, "uncommitted": edited}
        project.builds.get_or_create(
            invocation=invocation, defaults=values | {"pending_nodes": keys}
        )


def _attribute_to_head(
    imported: Imported, project: DbtProject, history: History, run: Run | None, old: dict[str, str]
) -> None:
    """A shallow clone has no diffs. But if the last build was of the parent, the manifests do."""
    commit = project.commits.get(sha=history.commit)
    explained = {code.change.asset_id for code in imported.code}
    edits = {c.asset_id: c for c in imported.changes if c.kind == AssetChange.Kind.SQL_EDITED}
    edited = Definition.objects.filter(origin=project.origin, asset__in=edits.keys() - explained)
    for definition in edited:
        path, change = history.prefix + definition.path, edits[definition.asset_id]
        diff = patches.unified(path, f"{old.get(definition.key, '')}\n", f"{definition.code}\n")
        if diff and old.get(definition.key):
            change.summary, change.link = summary(commit, [path], change.columns), commit.link
            build = run.build if run and definition.key in run.keys else None
            imported.code.append(
                CodeChange(
                    change=change,
                    project=project,
                    commit=commit,
                    build=build,
                    paths=[path],
                    diff=cut(diff, MAX_DIFF),
                )
            )
