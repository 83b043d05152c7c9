"""Compiles and builds a pull request for its comment, if the connection has `data_diffs`.

Nobody has approved that code, so it runs only with the confined role of previews.
"""

from typing import cast

from django.db import OperationalError, transaction
from django.db.models import QuerySet

from approvals.execution import stop
from catalog.blast_radius import readers_of
from catalog.commits.repositories import clone_of
from catalog.dbt_projects import ORIGIN_PREFIX, connection_for_origin
from catalog.sync.sync_runs import explain
from connectors.apps.github import GitHubConnection, Pull
from connectors.errors import ConnectorError
from connectors.git import Repository
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.reviews.commits import review_commits
from connectors.reviews.markdown import code
from core import leases
from core.wake import wake
from integrations.github.triggers import read_soon
from integrations.models import PullRequest


def request_review(known: PullRequest, pull: Pull, projects: set[str]) -> None:
    wanted = {"head": pull.head.sha, "base": pull.base.ref, "projects": sorted(projects)}
    if known.review_of != wanted:
        known.review_of, known.review, known.is_review_due = wanted, None, True
        known.save(update_fields=["review_of", "review", "is_review_due"])
        wake()


def due_reviews() -> QuerySet[PullRequest]:
    due = leases.free(PullRequest.objects.filter(is_review_due=True))
    return due.none() if due.exists() and stop.current() else due


def review_next() -> None:
    if (known := leases.take_first(due_reviews())) is None:
        return
    held = PullRequest.objects.filter(pk=known.pk)
    try:
        with leases.renewing(held):
            review = {"paragraphs": _paragraphs(known)}
    except OperationalError:
        raise
    except Exception as error:
        review = {"notes": [f"**Not built.** {code(explain(error), 400)}"]}
    with transaction.atomic():
        # A push meanwhile has asked for another review, which stays due.
        if held.filter(review_of=known.review_of).update(review=review, is_review_due=False):
            read_soon(known.service, known.number)
        held.update(lease_until=None)


def _paragraphs(known: PullRequest) -> list[str]:
    clone = clone_of(cast(GitHubConnection, known.service.connection.connector))
    wanted = known.review_of
    assert wanted
    base, paragraphs = clone.fetch_pull(known.number, wanted["base"]), []
    for project in wanted["projects"]:
        if (connection := connection_for_origin(ORIGIN_PREFIX + project)) is None:
            raise ConnectorError(f"No dbt_core connection has the project {project}.")
        dbt, repository = cast(DbtCoreConnection, connection.connector), Repository(clone.folder)
        review = review_commits(dbt, repository, base, wanted["head"], readers_of, is_trusted=False)
        paragraphs += review.paragraphs()
    return paragraphs
