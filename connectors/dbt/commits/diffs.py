"""Trying a proposed diff on a project's files, and finding the commit that merged it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from unidiff.patch import PatchSet

from connectors.dbt import code_text
from connectors.dbt.project_copy import is_source
from connectors.errors import Refused
from connectors.formats import patches
from connectors.git import Commit, Repository

MAX_SEARCHED = 500
Files = dict[str, str | None]
"""Texts by path from the repository's root. None is a file that is deleted."""


@dataclass
class Tree:
    """The files of a commit or a folder, with diffs applied in memory."""

    prefix: str
    exists: Callable[[str], bool]
    """Of a file, a link or a folder."""
    stored: Callable[[str], str | None]
    changed: Files = field(default_factory=dict)

    @classmethod
    def of_commit(cls, repository: Repository, sha: str) -> Self:
        def exists(path: str) -> bool:
            return bool(repository.run("ls-tree", sha, "--", path))

        return cls(repository.prefix, exists, lambda path: repository.read(sha, path))

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        def stored(path: str) -> str | None:
            file = folder / path
            is_code = is_source(file) and file.is_file()
            return patches.decode(file.read_bytes()) if is_code else None

        return cls("", lambda path: (folder / path).exists(), stored)

    def read(self, path: str) -> str | None:
        return self.changed[path] if path in self.changed else self.stored(path)

    def locate(self, written: str) -> str:
        """In a monorepo, a diff can name files from the root or from the project's folder."""
        parts = PurePosixPath(written).parts
        if not parts or parts[0] == "/" or {"..", ".git"} & {part.lower() for part in parts}:
            raise Refused(f"{written} is not a path inside the repository.")
        path = "/".join(parts)
        is_ours = not path.startswith(self.prefix) and not self.exists(path)
        return self.prefix + path if is_ours and self.exists(self.prefix + parts[0]) else path

    def knows(self, diff: str) -> bool:
        """Whether it names a file, or a top folder, that is here."""
        written = {path for file in PatchSet(diff) for path in patches.paths_of(file) if path}
        for path in map(self.locate, written):
            top = path.removeprefix(self.prefix).partition("/")[0]
            if self.exists(path) or (
                path.startswith(self.prefix) and self.exists(self.prefix + top)
            ):
                return True
        return False

    def apply(self, diff: str) -> Files:
        """Return the files that it changes: none, if it is there already. Raises Refused."""
        edits: Files = {}
        for file in PatchSet(diff):
            old, new = (path and self.locate(path) for path in patches.paths_of(file))
            before = edits[old] if old in edits else self.read(old) if old else None
            present = self.read(new) if new and new != old else None
            if before is None and old and new:
                if present is None or patches.apply(present, file) != present:
                    raise Refused(f"It has no file {old}.")
            elif new and new != old and (present is not None or self._is_taken(new)):
                if old or not _is_same(present, patches.apply("", file)):
                    raise Refused(f"It has another {new} already.")
            elif before is not None or not old:
                after = patches.apply(before or "", file)
                if after is None or (new is None and after.strip("\ufeff")):
                    raise Refused(f"The lines that the diff changes in {old} are not there.")
                edits |= {old: None} if old else {}
                edits |= {new: after} if new else {}
        edits = {path: text for path, text in edits.items() if text != self.read(path)}
        self.changed |= edits
        return edits

    def _is_taken(self, path: str) -> bool:
        """By a folder or a link, or because one of its folders is a file."""
        folders = map(str, PurePosixPath(path).parents[:-1])
        is_other = path not in self.changed and self.exists(path)
        return is_other or any(self.stored(folder) is not None for folder in folders)


@dataclass(frozen=True)
class Merged:
    commit: Commit
    other_files: Sequence[str]
    """The project's files in which that commit changes more than the diff does."""


def find_merge(repository: Repository, diff: str, base: str, head: str) -> Merged | None:
    """The branch's first commit since `base` that has the diff.

    It goes by content, so a squash, a rebase and a diff applied by hand all count.
    """
    start = Tree.of_commit(repository, base)
    written = {path for file in PatchSet(diff) for path in patches.paths_of(file) if path}
    paths = sorted(map(start.locate, written))
    try:
        expected = start.apply(diff)
    except Refused:
        expected = {}
    commits = repository.log(head, since=base, paths=paths, limit=MAX_SEARCHED, first_parent=True)
    for commit in reversed(commits):
        tree = Tree.of_commit(repository, commit.sha)
        # A formatter may have run on it as it was committed.
        is_reformatted = expected and all(
            _is_alike(p, t, tree.read(p)) for p, t in expected.items()
        )
        if is_reformatted or has_diff(repository, commit.sha, diff):
            return Merged(commit, _other_files(repository, commit, diff, expected))
    return None


def has_diff(repository: Repository, sha: str, diff: str) -> bool:
    try:
        return not Tree.of_commit(repository, sha).apply(diff)
    except Refused:
        return False


def _other_files(repository: Repository, commit: Commit, diff: str, expected: Files) -> list[str]:
    if not commit.parents:
        return []
    parent = Tree.of_commit(repository, commit.parents[0])
    try:
        parent.apply(diff)
    except Refused:
        parent.changed = expected
    found = []
    for edit in repository.changed_files(commit.parents[0], commit.sha, [repository.prefix]):
        path = PurePosixPath(edit.path.removeprefix(repository.prefix))
        is_code = is_source(path) and not path.parts[0].startswith((".", "target", "logs"))
        if is_code and not _is_alike(edit.path, parent.read(edit.path), edit.after):
            found.append(edit.path)
    return found


def _is_same(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and one.splitlines() == other.splitlines()


def _is_alike(path: str, one: str | None, other: str | None) -> bool:
    if one is None or other is None or not path.endswith((".sql", ".py")):
        return one == other or _is_same(one, other)
    return code_text.checksum(path, one) == code_text.checksum(path, other)
