"""A private copy of a dbt project, which a commit that lands meanwhile cannot change."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from unidiff.patch import PatchSet

from connectors.dbt.project_settings import packages_folder, stated_paths
from connectors.errors import Refused
from connectors.formats import patches
from connectors.git import Repository

SOURCE_SUFFIXES = {".sql", ".py", ".yml", ".yaml", ".md", ".csv", ".jinja", ".jinja2", ".j2"}
_OUTPUT_FOLDERS = {"target", "logs", "node_modules"}


def place_in(folder: Path, project: Path) -> Path:
    """The whole path is repeated, so that a folder like ../shared has its place too."""
    return folder / project.relative_to(project.anchor)


class ProjectCopy:
    """dbt's source files are copied. Others, such as profiles.yml and keys, are only linked.

    Given a `commit`, its source files replace the working tree's, apart from installed packages.
    It is read from the project's own repository, unless another `repository` is given.
    """

    def __init__(
        self, project: Path, folder: Path, commit: str = "", repository: Repository | None = None
    ) -> None:
        self.project, self.folder, self.path = project, folder, place_in(folder, project)
        self._tops: list[Path] = [project]
        self._copy(project, frozenset())
        for _, stated in stated_paths(self.path):
            outside = Path(os.path.normpath(project / stated))
            if outside.is_dir() and not place_in(folder, outside).exists():
                self._tops.append(outside)
                self._copy(outside, frozenset())
        if commit:
            if (repository := repository or Repository.find(project)) is None:
                raise Refused(f"{project} is in no git repository.")
            for top in self._tops:
                relative = os.path.relpath(top.resolve(), project.resolve())
                inside = Path(os.path.normpath(repository.prefix + relative))
                if ".." not in inside.parts:
                    self._check_out(place_in(folder, top), repository, commit, inside)

    def _check_out(self, top: Path, repository: Repository, commit: str, inside: Path) -> None:
        listed = repository.files(commit, f"{inside}/" if inside.parts else "")
        if not listed and top != self.path:
            return  # Git ignores it, so no commit has another version.
        entries = {top / Path(path).relative_to(inside): each for path, each in listed.items()}
        kept = [packages_folder(self.path), *(path for path, e in entries.items() if not e.is_file)]
        kept = [each for each in kept if not top.is_relative_to(each)]
        for file in list(self.files()):
            if file.is_relative_to(top) and not any(map(file.is_relative_to, kept)):
                file.unlink()
        wanted = {p: e.blob for p, e in entries.items() if e.is_file and is_source(p)}
        contents = repository.blobs(wanted.values())
        for file, blob in wanted.items():
            # A link leads back into the working tree, and a tree can name a folder "..".
            if file.resolve() == top.resolve() / file.relative_to(top):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents[blob])

    def _copy(self, source: Path, above: frozenset[Path]) -> None:
        target, real = place_in(self.folder, source), source.resolve()
        target.mkdir(parents=True)
        is_root = (source / "dbt_project.yml").exists()
        for entry in source.iterdir():
            if entry.is_file() and is_source(entry):
                shutil.copyfile(entry, target / entry.name)
            elif not entry.is_dir():
                (target / entry.name).symlink_to(entry)
            elif entry.name == ".git" or (is_root and entry.name in _OUTPUT_FOLDERS):
                continue
            elif self._is_only_linked(entry, above | {real}):
                (target / entry.name).symlink_to(entry)
            else:
                self._tops += [entry] if entry.is_symlink() else []
                self._copy(entry, above | {real})

    def _is_only_linked(self, folder: Path, above: frozenset[Path]) -> bool:
        """Tools' folders, links that loop, and the folder that holds this copy."""
        is_a_tools = folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()
        holds_copy = self.folder.resolve().is_relative_to(folder.resolve())
        return is_a_tools or holds_copy or folder.resolve() in above

    def digest(self) -> str:
        found = hashlib.sha256()
        for file in sorted(self.files()):
            found.update(os.fsencode(file.relative_to(self.folder)) + b"\0")
            found.update(hashlib.sha256(file.read_bytes()).digest())
        return found.hexdigest()

    def files(self) -> Iterator[Path]:
        """No link is followed: it leads back to a person's working tree."""
        for folder, _, names in os.walk(self.folder):
            yield from (file for name in names if not (file := Path(folder, name)).is_symlink())

    def apply(self, diff: str) -> bool:
        """Apply what the project lacks of a diff. False, with nothing changed, if it cannot fit.

        The diff is not approved yet, so it may only change this copy's own source files.
        """
        edits: dict[Path, str | None] = {}
        for file in PatchSet(diff):
            old, new = self._file_at(file.source_file), self._file_at(file.target_file)
            if old and old.is_file():
                if (patched := patches.apply(patches.decode(old.read_bytes()), file)) is None:
                    return False
                edits[old] = None
                if new:
                    edits[new] = patched
            elif new and file.source_file == "/dev/null" and self._may_add(new):
                edits[new] = "".join(line.value for hunk in file for line in hunk.target_lines())
        for path, content in edits.items():
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(patches.encode(content))
        return True

    def added_by(self, diff: str) -> list[str]:
        """The project's files that the diff creates, whether or not it has been merged."""
        new = [file for file in PatchSet(diff) if file.source_file == "/dev/null" or file.is_rename]
        paths = filter(None, (self._file_at(file.target_file) for file in new))
        return [path.relative_to(self.path).as_posix() for path in paths]

    def _may_add(self, file: Path) -> bool:
        parents = [each for each in file.parents if each.is_relative_to(self.path)]
        return not file.exists() and not any(each.is_file() for each in parents)

    def _file_at(self, name: str) -> Path | None:
        """A diff names files from the repository's root, which may be above the project."""
        stated = PurePosixPath(name.strip('"'))
        parts = stated.parts[1:] if stated.parts[:1] in (("a",), ("b",)) else stated.parts
        if stated.is_absolute() or ".." in parts or not is_source(stated):
            return None
        above = [n for n in range(1, len(parts)) if parts[:n] == self.project.parts[-n:]]
        file = self.path.joinpath(*parts[max(above, default=0) :])
        is_linked = file.resolve() != self.path.resolve() / file.relative_to(self.path)
        return None if is_linked else file


def is_source(file: PurePosixPath | Path) -> bool:
    is_code = file.suffix.lower() in SOURCE_SUFFIXES or file.name == ".dbtignore"
    return is_code and file.name != "profiles.yml"
