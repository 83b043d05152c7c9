"""Turns a started diff step into a branch and a pull request, and sees when it is merged.

Each call to the repository or to GitHub first looks for its own result, so a repeat after a crash
makes nothing twice. Spellbook never merges.
"""

import re
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals.execution import stop
from approvals.execution.outcomes import note_on_step
from approvals.models import Step
from approvals.proposals import levels
from catalog.commits import repositories
from catalog.commits.repositories import OUR_BRANCHES, BranchHead
from connectors.apps.github import GitHub
from connectors.dbt.commits.diffs import Merged, Tree, find_merge, has_diff
from connectors.errors import ConnectorError, RateLimited, Refused
from core import leases
from core.errors import Conflict, SpellbookError
from core.links import absolute
from core.text import short_listing
from receipts.proof.encoding import digest
from steps.diff.applicability import is_for_project
from steps.diff.merges import complete_merged_diff
from steps.diff.models import DiffBranch

POLL_LOCAL, POLL_GITHUB = timedelta(seconds=2), timedelta(seconds=30)


def due() -> QuerySet[Step]:
    is_followed = Q(diff_branch__project__isnull=False, diff_branch__merged_sha="")
    is_due = Q(diff_branch__lease_until__lte=timezone.now()) & is_followed
    return Step.objects.filter(
        Q(diff_branch=None) | is_due, kind="diff", status=Step.Status.RUNNING
    )


def look_for_merges() -> None:
    """GitHub told of a merge, so do not wait for the next poll."""
    followed = DiffBranch.objects.filter(is_on_github=True, is_offered=True, merged_sha="")
    followed.filter(step__status=Step.Status.RUNNING).update(lease_until=timezone.now())


def follow_due() -> None:
    for step in due().order_by("pk"):
        branch = _branch_of(step)
        row, pause = DiffBranch.objects.filter(pk=branch.pk), POLL_LOCAL
        if branch.project_id is None or not leases.take(row):
            continue
        try:
            with leases.renewing(row):
                branch.refresh_from_db()
                _follow(step, branch)
            pause = POLL_GITHUB if branch.is_on_github else pause
        except SpellbookError as error:
            pause = max(POLL_GITHUB, error.pause) if isinstance(error, RateLimited) else POLL_GITHUB
            note_on_step(step, f"{error} Spellbook keeps trying. You can also merge it by hand.")
        row.update(lease_until=timezone.now() + pause)


def _branch_of(step: Step) -> DiffBranch:
    if found := DiffBranch.objects.filter(step=step).first():
        return found
    project = repositories.project_of(step.touched[0])
    if project and not project.pk:
        project = type(project).objects.get_or_create(origin=project.origin)[0]
    values = {"project": project, "lease_until": timezone.now()}
    return DiffBranch.objects.get_or_create(values, step=step)[0]


def _follow(step: Step, branch: DiffBranch) -> None:
    if (head := _head(step, branch)) is None:
        return
    if head.sha != branch.seen_sha:
        if merged := _find_merge(step, branch, head):
            _complete(step, branch, head, merged)
        _save(branch, seen_sha=head.sha, merged_sha=merged.commit.sha if merged else "")
    if not branch.is_offered and not branch.merged_sha:
        _offer(step, branch, head)


def _save(branch: DiffBranch, **values: object) -> None:
    for name, value in values.items():
        setattr(branch, name, value)
    branch.save(update_fields=list(values))


def _head(step: Step, branch: DiffBranch) -> BranchHead | None:
    """The branch is chosen once, so that checking out another one is not taken for a merge."""
    if (project := branch.project) is None:
        return None
    if branch.base_sha:
        if branch.is_on_github:
            head = repositories.github_head(project)
        else:
            head = repositories.local_head(project, branch.base)
        if head is None:
            raise ConnectorError(f"The branch {branch.base or 'HEAD'} can no longer be read.")
        return head
    head, diff = repositories.head_of(project), step.content.work["diff"]
    if head and is_for_project(Tree.of_commit(head.repository, head.sha), diff, step.touched[0]):
        _save(branch, base=head.branch, base_sha=head.sha, is_on_github=bool(head.github))
        return head
    if head or not project.path or project.path.is_dir():  # Or else another machine has it.
        _save(branch, project=None)
    return None


def _find_merge(step: Step, branch: DiffBranch, head: BranchHead) -> Merged | None:
    diff, repository = step.content.work["diff"], head.repository
    if not has_diff(repository, branch.base_sha, diff):
        return find_merge(repository, diff, branch.base_sha, head.sha)
    # It was there before the first look, so the commit that brought it is further back.
    for earlier in repository.log(branch.base_sha, first_parent=True, limit=20)[1:]:
        if not has_diff(repository, earlier.sha, diff):
            return find_merge(repository, diff, earlier.sha, branch.base_sha)
    return Merged(repository.commit(branch.base_sha), [])


def _complete(step: Step, branch: DiffBranch, head: BranchHead, merged: Merged) -> None:
    assert step.started_at
    commit, work, faults = merged.commit, step.content.work, []
    is_early = commit.committed_at < step.started_at.replace(microsecond=0)
    if is_early and head.repository.contains(branch.base_sha, commit.sha):
        faults.append("That was before this step was approved and started.")
    if merged.other_files:
        faults.append(f"It also changes {short_listing(merged.other_files, 5)}.")
    if work["link"] and head.github:
        return  # The pull request that the step names says who merged it, and what it held.
    _save(branch, merged_sha=commit.sha)
    if faults:
        said = f"Commit {commit.sha[:12]} on {head.name} has the diff, and does not end this step."
        note_on_step(step, " ".join([said, *faults, "Report it done if that is right."]))
        return
    complete_merged_diff(
        step,
        link=branch.link or work["link"],
        merged_by=_merger(branch, head),
        merged_diff_digest=digest(work["diff"]),
        commit=commit.sha,
    )


def _merger(branch: DiffBranch, head: BranchHead) -> str:
    """Empty if it is not known. git records who wrote a commit, and not who moved a branch."""
    if not (head.github and branch.link):
        return ""
    with GitHub(head.github) as github:
        pull = github.pull_from(branch.name)
    return pull.merged_by.login if pull and pull.merged_by else ""


def _offer(step: Step, branch: DiffBranch, head: BranchHead) -> None:
    if step.content.work["link"] or levels.why_not_run(step.touched):
        _save(branch, is_offered=True)
        return
    if not _may_write(step):
        return
    try:
        files = Tree.of_commit(head.repository, head.sha).apply(step.content.work["diff"])
    except Refused as refusal:
        note_on_step(step, f"The diff no longer applies to {head.name}. {refusal}")
        return
    assert step.started_at
    name, proposal = _name(step), step.proposal
    body = f"Approved in Spellbook, {proposal.case}: {absolute(proposal.get_absolute_url())}"
    message = f"{step.title}\n\n{body}"
    sha = head.repository.create_branch(name, head.sha, files, message, step.started_at)
    _save(branch, name=name, own_sha=sha)
    said, link = f"It is on the branch {name}. Merge that into {head.name}.", ""
    if head.github:
        repositories.clone_of(head.github).push(name)
        if not _may_write(step):
            return
        with GitHub(head.github) as github:
            pull = github.pull_from(name, "open")
            pull = pull or github.open_pull(name, head.branch, step.title, body)
        said, link = f"It is pull request #{pull.number}. Merge that.", pull.html_url
        Step.objects.filter(pk=step.pk).update(link=link)
    note_on_step(step, f"{said} Spellbook will see the merge.")
    _save(branch, link=link, is_offered=True)


def _may_write(step: Step) -> bool:
    is_running = Step.objects.filter(pk=step.pk, status=Step.Status.RUNNING).exists()
    return is_running and not stop.current()


def _name(step: Step) -> str:
    """The same in every copy of the database, and never that of another diff."""
    proposal = step.proposal
    words = re.sub(r"[^a-z0-9]+", "-", f"{proposal.case} {step.key}".lower()).strip("-")
    return f"{OUR_BRANCHES}{words}-{digest([proposal.uuid.hex, step.content.work['diff']])[:8]}"


def merge_of(step: Step) -> tuple[BranchHead, str] | None:
    """For a step that is done: its branch's head now, and the commit that brought its diff."""
    branch = _branch_of(step)
    if (head := _head(step, branch)) is None:
        return None
    if not branch.merged_sha and (merged := _find_merge(step, branch, head)):
        _save(branch, merged_sha=merged.commit.sha)
    # If history was rewritten since, the commit is no longer what the branch has.
    is_current = branch.merged_sha and head.repository.contains(head.sha, branch.merged_sha)
    return head, branch.merged_sha if is_current else head.sha


def confirm_merged(step: Step) -> str:
    """Say how a person's report was checked. Raises Conflict if the branch lacks the diff."""
    branch = _branch_of(step)
    try:
        if not branch.merged_sha and (head := _head(step, branch)):
            if (merged := _find_merge(step, branch, head)) is None:
                raise Conflict(
                    f"{head.name} does not have this diff: its newest commit is {head.sha[:12]}. "
                    "Merge it there first. If it has to differ, report this step as failed, "
                    "and revise the proposal."
                )
            _save(branch, merged_sha=merged.commit.sha)
    except ConnectorError as error:
        if branch.base_sha:
            raise Conflict(f"The merge cannot be checked just now. {error}") from None
        return f"The merge was not checked. {error}"
    if branch.merged_sha:
        return f"Checked: commit {branch.merged_sha[:12]} on {branch.base or 'HEAD'} has the diff."
    return "The merge was not checked: the repository is out of reach." if branch.project else ""
