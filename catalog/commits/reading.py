"""Reads what a project's folder and repository say, for a team that reports none of its builds.

Its `target` folder tells of the latest build, and its repository of the commits since then.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

from django.db.models import Max

from accounts.actors import WORKER
from catalog.commits.builds import known_commits, record_build, save_project
from catalog.commits.models import DbtBuild, DbtProject
from catalog.commits.recording import HistoryRecorder, Run
from catalog.commits.repositories import github_head, local_head
from catalog.imports.dbt import import_artifacts
from catalog.imports.import_log import Imported, record_import
from catalog.models import Definition
from connectors.dbt.artifacts import Artifacts, read_folder
from connectors.dbt.commits.checkouts import Checkout
from connectors.dbt.commits.history import History, HistoryReader
from connectors.dbt.local_project import LocalProject
from connectors.dbt.manifest import Manifest
from connectors.git import Repository

_RESULTS = ("run_results.json", "sources.json")


def version_of_target(project: DbtProject) -> str:
    """Changes when a dbt command ends. The manifest would change when one begins."""
    files = [_target(project) / name for name in _RESULTS] if project.path else []
    return " ".join(str(file.stat().st_mtime_ns) for file in files if file.is_file())


def import_target(project: DbtProject) -> Imported | None:
    """Import the folder's last run, if it is news about the tables that the catalog has.

    The caller passes its results on.
    """
    artifacts = read_folder(_target(project), project.path, known_commits)
    manifest, defined = artifacts.manifest, Definition.objects.filter(origin=project.origin)
    if not manifest or not _builds_the_same_tables(manifest, project):
        return None
    described_at = defined.aggregate(at=Max("described_at"))["at"]
    ended_at = artifacts.invocation and artifacts.invocation.ended_at
    if described_at and manifest.generated_at and manifest.generated_at < described_at:
        # It would take the catalog back, but it still says which commits had been built.
        _record_older(project, artifacts)
        return None
    if described_at and ended_at and ended_at < described_at and not project.builds.exists():
        _record_older(project, artifacts)
        artifacts = replace(artifacts, run_results=None)
    return import_artifacts(WORKER, artifacts)


def _target(project: DbtProject) -> Path:
    return LocalProject.at(Path(project.folder)).target_folder


def _builds_the_same_tables(manifest: Manifest, project: DbtProject) -> bool:
    """False for a developer's own target, which names other schemas."""
    defined = Definition.objects.filter(origin=project.origin, key__startswith="model.")
    known = dict(defined.exclude(relation="").values_list("key", "relation"))
    same = [n.relation == known[n.key] for n in manifest.nodes if n.key in known and n.table]
    return 2 * sum(same) > len(same)


def _record_older(project: DbtProject, artifacts: Artifacts) -> None:
    with record_import(WORKER, project.origin) as imported:
        if artifacts.history and (run := record_build(WORKER, project, artifacts)):
            project = save_project(project.origin, artifacts.history)
            HistoryRecorder(WORKER, imported, project, artifacts.history, run).record()


def read_commits(project: DbtProject, *, is_needed: bool) -> None:
    """Record the commits that no build is known to have run.

    Only if they are needed now does it look at uncommitted edits, and at GitHub.
    """
    if not Definition.objects.filter(origin=project.origin).exists():
        return
    local, on_github = local_head(project), cache(lambda: github_head(project))
    for build in project.builds.exclude(pending_nodes=None).order_by("built_at"):
        head = local if local and local.repository.resolve(build.sha) else on_github()
        if head and head.repository.resolve(build.sha):
            _record_build(project, head.repository, build)
        project.builds.filter(pk=build.pk).update(pending_nodes=None)
    if (head := local or (on_github() if is_needed else None)) is None:
        return
    known = known_commits(project.name)
    if is_needed and head.folder and not head.github and head.repository.branch() == head.branch:
        _record(project, Checkout(head.folder, head.repository).now(known))
    elif head.sha not in known:
        _record(project, HistoryReader(head.repository, head.sha).read(known=known))


def _record_build(project: DbtProject, repository: Repository, build: DbtBuild) -> None:
    # A shallow clone may have told of this commit, but not of its edits.
    project.commits.filter(sha=build.sha, changes=None).delete()
    known = known_commits(project.name)
    history = HistoryReader(repository, build.sha).read(known=known)
    _record(project, history, Run(build, build.pending_nodes or []))


def _record(project: DbtProject, history: History, run: Run | None = None) -> None:
    with record_import(WORKER, project.origin) as imported:
        project = save_project(project.origin, history)
        HistoryRecorder(WORKER, imported, project, history, run).record()
