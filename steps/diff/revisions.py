"""The commit that a step's dbt run is made from. None means the project's working tree."""

from collections.abc import Sequence
from pathlib import Path

from django.db.models import QuerySet

from approvals.models import Step
from catalog.commits.models import DbtBuild
from catalog.commits.repositories import BranchHead, branch_head, head_of
from checks.models import CheckRun
from connectors.dbt.commits.diffs import Tree
from connectors.git import Repository
from connectors.jobs.base import JobSystem, Revision
from connectors.jobs.dbt_core import DbtCoreConnection
from steps.diff.applicability import is_for_project
from steps.diff.branches import merge_of
from steps.diff.kind import DiffStep


def before_merge(steps: Sequence[DiffStep], system: JobSystem) -> Revision | None:
    """The head of the branch that they will be merged into, if they are for its project."""
    if not isinstance(system, DbtCoreConnection):
        return None
    for step in steps:
        head = branch_head(asset := step.named_asset())
        if head and head.folder == system.project_folder():
            tree = Tree.of_commit(head.repository, head.sha)
            if is_for_project(tree, step.diff, asset):
                return _revision(head, head.sha)
    return _built_ahead(system.project_folder())


def after_merge(steps: Sequence[Step], system: JobSystem) -> Revision | None:
    """The last of their merges. If a later commit has been built, that: no table goes back."""
    if not isinstance(system, DbtCoreConnection):
        return None
    project = system.project_folder()
    merges = [found for found in map(merge_of, steps) if found and found[0].folder == project]
    if not merges:
        return _built_ahead(project)
    head, sha = merges[0]
    for other in [*(merged for _, merged in merges), *(each.sha for each in _last_build(project))]:
        is_on_branch = head.repository.contains(head.sha, other)
        sha = other if is_on_branch and head.repository.contains(other, sha) else sha
    return _revision(head, sha)


def for_tests(runs: QuerySet[CheckRun], system: JobSystem) -> Revision | None:
    """A fix is tested as it was merged, with any test that it added."""
    done = Step.objects.filter(kind="diff", status=Step.Status.DONE, is_current=True)
    steps = done.filter(proposal__case__in=runs.values("case")).order_by("pk")
    return after_merge(list(steps), system)


def _last_build(project: Path) -> QuerySet[DbtBuild]:
    return DbtBuild.objects.filter(project__folder=str(project)).order_by("-built_at")[:1]


def _built_ahead(project: Path) -> Revision | None:
    """The last build's commit, if the working tree is behind it and so would undo a merged fix."""
    for build in _last_build(project):
        local = Repository.find(project)
        if local is None or local.contains("HEAD", build.sha):
            return None
        head = head_of(build.project)
        if head and all(
            head.repository.contains(newer, older)
            for newer, older in ((head.sha, build.sha), (build.sha, local.resolve()))
        ):
            return _revision(head, build.sha)
    return None


def _revision(head: BranchHead, sha: str) -> Revision:
    return Revision(sha, str(head.repository.root), head.repository.prefix)
