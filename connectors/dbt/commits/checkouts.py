"""Which commit a working tree was at when dbt read it, and what differed from that commit.

dbt records neither, and the tree may have moved on since. So the manifest's own copy of the code
is compared with recent commits. For other files, such as settings, the time of the last write says
whether dbt read what is there now.
"""

import os
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from connectors import git
from connectors.dbt.commits.code_edits import SUFFIXES
from connectors.dbt.commits.history import History, HistoryReader
from connectors.dbt.manifest import Manifest
from connectors.dbt.project_settings import read_settings
from connectors.errors import Refused
from connectors.formats import patches
from connectors.formats.documents import texts
from core.text import printable

MAX_SEARCHED = 30
_SETTINGS = "dbt_project.yml"
_CODE_FOLDERS = ("model", "macro", "seed", "snapshot")


class Checkout:
    """A dbt project in a git working tree."""

    def __init__(self, folder: Path, repository: git.Repository) -> None:
        self.folder, self.repository = folder, repository

    @classmethod
    def at(cls, folder: Path) -> Self | None:
        """None unless the project's dbt_project.yml is committed."""
        repository = git.Repository.find(folder)
        if repository and repository.resolve():
            is_tracked = repository.files("HEAD", repository.prefix + _SETTINGS)
            return cls(folder.resolve(), repository) if is_tracked else None
        return None

    @classmethod
    def near(cls, path: Path, name: str) -> Self | None:
        """The project of that name, in the repository that holds `path`."""
        start = path.resolve() if path.is_dir() else path.resolve().parent
        for folder in (start, *start.parents):
            if project_name(folder) == name:
                return cls.at(folder)
        repository = git.Repository.find(start)
        if repository and repository.resolve():
            for file in map(Path, repository.files("HEAD")):
                if file.name == _SETTINGS and project_name(repository.root / file.parent) == name:
                    return cls.at(repository.root / file.parent)
        return None

    def now(self, known: Container[str] = ()) -> History:
        head = self.repository.resolve()
        return HistoryReader(self.repository, head).read(self._edits(head, self._files), known)

    def when_read(self, manifest: Manifest, written: Path, known: Container[str] = ()) -> History:
        """As it was when dbt wrote the file `written`, which holds `manifest`."""
        moment, prefix = written.stat().st_mtime_ns, self.repository.prefix
        later = {
            path: content
            for path, content in self._files.items()
            if (self.repository.root / path).stat().st_mtime_ns > moment
        }
        read = {path: content for path, content in self._files.items() if path not in later}
        for path, code in self._models_of(manifest).items():
            content = self._files.get(path)
            is_current = content is not None and _trimmed(content) == code.strip()
            read[path] = content if content and is_current else patches.encode(f"{code}\n")
            later.pop(path, None)
        found = []
        for commit in self._recent():
            entries = self.repository.files(commit, prefix)
            # A file that was written later was probably different before.
            too_new = sum(git.is_same(entries.get(path), each) for path, each in later.items())
            edits = self._edits(commit, read, entries)
            found.append((len(edits) + too_new, commit, edits))
            if not found[-1][0]:
                break
        _, commit, edits = min(found, key=lambda each: each[0])
        return HistoryReader(self.repository, commit).read(edits, known)

    def matching(self, manifest: Manifest, known: Container[str] = ()) -> History | None:
        """For a manifest from another machine: the commit that last made its models what they are.

        Later commits to macros, seeds or settings may have been built too, but that is not known.
        """
        models = {path: patches.encode(code) for path, code in self._models_of(manifest).items()}
        folder = [self.repository.prefix]
        for commit in self.repository.log(paths=folder, limit=MAX_SEARCHED, first_parent=True):
            parent = commit.parents[:1]
            is_first = not parent or self._edits(parent[0], models)
            if is_first and not self._edits(commit.sha, models):
                return HistoryReader(self.repository, commit.sha).read(known=known)
        return None

    def _models_of(self, manifest: Manifest) -> dict[str, str]:
        return {
            self.repository.prefix + node.path: node.code
            for node in manifest.nodes
            if node.key.startswith(f"model.{manifest.project}.") and node.code
        }

    def was_edited_between(self, first: Path, second: Path) -> bool:
        """Between the writing of these two files."""
        start, end = (file.stat().st_mtime_ns for file in (first, second))
        times = ((self.repository.root / path).stat().st_mtime_ns for path in self._files)
        return any(start < time <= end for time in times)

    def _recent(self) -> Iterator[str]:
        """HEAD, then the commit before each of the project's latest changes."""
        yield self.repository.resolve()
        folder = [self.repository.prefix]
        for commit in self.repository.log(paths=folder, limit=MAX_SEARCHED, first_parent=True):
            yield from commit.parents[:1]

    def _edits(
        self, commit: str, files: dict[str, bytes], entries: dict[str, git.Entry] | None = None
    ) -> list[patches.FileEdit]:
        entries = entries or self.repository.files(commit, self.repository.prefix)
        other = [path for path, each in files.items() if not git.is_same(entries.get(path), each)]
        stored = self.repository.blobs(
            entries[path].blob for path in other if path in entries and entries[path].is_file
        )
        edits = []
        for path in sorted(other):
            before = stored.get(entries[path].blob) if path in entries else None
            if path not in entries:
                edits.append(patches.FileEdit(path, None, patches.decode(files[path])))
            elif before is not None and _trimmed(before) != _trimmed(files[path]):
                old, new = (patches.decode(each) for each in (before, files[path]))
                edits.append(patches.FileEdit(path, *(t.replace("\r\n", "\n") for t in (old, new))))
        return edits

    @cached_property
    def _files(self) -> dict[str, bytes]:
        """The project's code as it is now, by its path from the repository's root."""
        settings = read_settings(self.folder)
        found = [self.folder / name for name in (_SETTINGS, "packages.yml", "dependencies.yml")]
        for kind in _CODE_FOLDERS:
            for stated in texts(settings.get(f"{kind}-paths")) or [f"{kind}s"]:
                found += Path(os.path.normpath(self.folder / stated)).rglob("*")
        return {
            file.relative_to(self.repository.root).as_posix(): file.read_bytes()
            for file in found
            if file.suffix.lower() in SUFFIXES and file.name != "profiles.yml"
            if file.is_relative_to(self.folder) and file.is_file() and not file.is_symlink()
        }


def project_name(folder: Path) -> str:
    """Empty if the folder holds no dbt project that can be read."""
    try:
        return str(read_settings(folder).get("name") or "")
    except (Refused, OSError):
        return ""


def _trimmed(content: bytes) -> str:
    """As a manifest holds it."""
    return printable(patches.decode(content)).replace("\r\n", "\n").strip()
