"""A dbt project's recent commits, and its uncommitted edits, as read from its repository."""

import re
from collections.abc import Container, Iterable
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from connectors.dbt import code_text
from connectors.dbt.commits.code_edits import SUFFIXES, Edit, Words, read_edit
from connectors.formats import patches
from connectors.git import HASH, Commit, Repository
from core.text import LINE_LIMIT, Link, shorten

MAX_COMMITS = 100
MAX_MESSAGE = 2000
_PULL_REQUEST = re.compile(r"^Merge pull request #(\d{1,9})\b|\(#(\d{1,9})\)$")
_GITHUB = re.compile(r"(?:^|[@/])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")

Hash = Annotated[str, Field(pattern=HASH)]


class CommitEdits(BaseModel):
    sha: Hash
    author: Annotated[Words, AfterValidator(lambda name: shorten(name, LINE_LIMIT))]
    message: Annotated[Words, AfterValidator(lambda text: shorten(text, MAX_MESSAGE))]
    committed_at: AwareDatetime
    pull_request: int | None = Field(None, gt=0, lt=2**31)
    edits: list[Edit] = []


class History(BaseModel):
    """`spellbook dbt` sends it to the server, beside dbt's own files."""

    spellbook_history: Literal[1] = 1
    prefix: Words = ""
    web_url: Link = ""
    commit: Hash
    """The one that the project's files are at, apart from `uncommitted_files`."""
    cut_off_parent: Hash | None = None
    """That commit's parent, if a shallow clone lacks it. Its edits are then not known."""
    commits: list[CommitEdits] = Field(max_length=MAX_COMMITS + 1)
    """Oldest first."""
    uncommitted_files: list[Words] = []
    uncommitted: list[Edit] = []


class HistoryReader:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository, self.commit = repository, repository.commit(commit)

    def read(
        self, uncommitted: Iterable[patches.FileEdit] = (), known: Container[str] = ()
    ) -> History:
        """The edits of `known` commits are left out."""
        repository, files = self.repository, list(uncommitted)
        listed = repository.log(self.commit.sha, paths=[repository.prefix], limit=MAX_COMMITS)
        # A merge's edits are those of the commits that it brings.
        commits = {each.sha: each for each in reversed(listed) if len(each.parents) < 2}
        commits.setdefault(self.commit.sha, self.commit)
        return History(
            prefix=repository.prefix,
            web_url=web_url(repository),
            commit=self.commit.sha,
            cut_off_parent=self._cut_off_parent(),
            commits=[self._described(each, each.sha in known) for each in commits.values()],
            uncommitted_files=[file.path for file in files],
            uncommitted=self._edits(files),
        )

    def _described(self, commit: Commit, is_known: bool) -> CommitEdits:
        files, folder = [], [self.repository.prefix]
        if len(commit.parents) == 1 and not is_known:
            files = self.repository.changed_files(commit.parents[0], commit.sha, folder, SUFFIXES)
        edits = self._edits(files)
        return CommitEdits(
            sha=commit.sha,
            author=commit.author[:MAX_MESSAGE],
            message=shorten(commit.message, MAX_MESSAGE),
            committed_at=commit.committed_at,
            pull_request=_number(commit) or (self._merged_by.get(commit.sha) if edits else None),
            edits=edits,
        )

    def _edits(self, files: list[patches.FileEdit]) -> list[Edit]:
        found = (read_edit(file, self.repository.prefix, lambda: self._macros) for file in files)
        return [edit for edit in found if edit]

    @cached_property
    def _macros(self) -> dict[str, str]:
        files = self.repository.files(self.commit.sha, self.repository.prefix)
        ids = [each.blob for path, each in files.items() if each.is_file and path.endswith(".sql")]
        texts = map(patches.decode, self.repository.blobs(ids).values())
        return {name: code for text in texts for name, code in code_text.macros_in(text).items()}

    @cached_property
    def _merged_by(self) -> dict[str, int]:
        """The pull request of each commit that came with a merge."""
        log, folder = self.repository.log, [self.repository.prefix]
        merges = log(self.commit.sha, paths=folder, limit=MAX_COMMITS, first_parent=True)
        return {
            commit.sha: number
            for merge in merges
            if len(merge.parents) == 2 and (number := _number(merge))
            for commit in log(merge.parents[1], since=merge.parents[0], paths=folder)
        }

    def _cut_off_parent(self) -> str | None:
        if self.commit.parents:
            return None
        stored = patches.decode(self.repository.run("cat-file", "commit", self.commit.sha))
        found = re.match(r"tree \w+\nparent (\w+)\n", stored)
        return found[1] if found else None


def web_url(repository: Repository) -> str:
    """Only the name is taken from the remote's address, which can hold a token."""
    found = _GITHUB.search(repository.setting("remote.origin.url"))
    return f"https://github.com/{found[1]}" if found else ""


def _number(commit: Commit) -> int | None:
    found = _PULL_REQUEST.search(commit.subject.strip())
    return int(found[1] or found[2]) or None if found else None
