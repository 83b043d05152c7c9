"""A merge is a change to its assets, and the end of a `diff` step if it is what was approved."""

from datetime import datetime

from django.utils import timezone

from accounts.actors import Actor
from catalog.imports.recording import recording
from catalog.models import Change
from connectors.github import File, GitHubConnection, Pull
from integrations.github.impact import Impact
from integrations.models import PullRequest

GITHUB = Actor("worker", system_name="GitHub")


def record(
    config: GitHubConnection, known: PullRequest, pull: Pull, files: list[File], impact: Impact
) -> None:
    merged_at = pull.merged_at or timezone.now()
    branch = config.branch or pull.base.repo.default_branch
    if pull.base.ref == branch and not known.is_merge_recorded:
        _record_changes(known, pull, impact, merged_at)


def _merger(pull: Pull) -> str:
    return pull.merged_by.login if pull.merged_by else "a deleted user"


def _record_changes(known: PullRequest, pull: Pull, impact: Impact, merged_at: datetime) -> None:
    with recording(GITHUB, "github") as imported:
        unrecorded = PullRequest.objects.filter(pk=known.pk, is_merge_recorded=False)
        if not unrecorded.update(is_merge_recorded=True):
            return
        imported.changes = [
            Change(
                asset=asset,
                kind=Change.Kind.SQL_EDITED
                if file.filename.endswith(".sql")
                else Change.Kind.OTHER,
                summary=f"{_merger(pull)} merged #{pull.number}, “{pull.title}”, "
                f"which changed {file.filename}.",
                link=pull.html_url,
                happened_at=min(merged_at, timezone.now()),
            )
            for asset, file in impact.edited.items()
        ]
