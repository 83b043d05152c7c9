"""Reviews a branch: compiles it and its base in private copies, and builds what differs."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from connectors.dbt.project_copy import ProjectCopy
from connectors.errors import ConnectorError, Refused
from connectors.git import Repository
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.previews.two_versions import compile_version, diff_versions
from connectors.reviews.comparison import Comparison
from connectors.reviews.markdown import code
from connectors.reviews.readers import Catalog
from connectors.reviews.review import Review
from core.text import shorten


def review_commits(
    connection: DbtCoreConnection,
    repository: Repository,
    base: str,
    head: str,
    catalog: Catalog | None,
    *,
    is_trusted: bool,
    with_data: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> Review:
    """What `head` has that `base` lacks. Later commits on `base` are no part of it.

    Raises ConnectorError if either version cannot be compiled.
    """
    if not (start := repository.merge_base(base, head)):
        raise Refused(
            f"“{shorten(base, 100)}” shares no commit with this branch. "
            "In a shallow clone, fetch the whole history."
        )
    project, ends = connection.project_folder(), (start, repository.resolve(head))
    with tempfile.TemporaryDirectory() as name:
        before, after = (
            ProjectCopy(project, Path(name, side), commit, repository).path
            for side, commit in zip(("base", "head"), ends, strict=True)
        )
        manifests = []
        for folder, commit in zip((before, after), ends, strict=True):
            progress(f"Compiling commit {commit[:7]}…")
            try:
                manifests.append(compile_version(connection, folder, is_trusted=is_trusted))
            except ConnectorError as error:
                raise ConnectorError(f"At commit {commit[:7]}: {error}") from None
        review = Review(Comparison(*manifests), catalog)
        if with_data and (changed := [each.node.key for each in review.comparison.changes]):
            progress("Building what differs in a scratch schema, to compare the data…")
            try:
                review.data = diff_versions(
                    connection, before, after, is_trusted=is_trusted, select=changed
                )
            except ConnectorError as error:
                review.notes.append(f"**No data diff.** {code(error, 400)}")
    return review
