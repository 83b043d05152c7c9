"""The packages that a dbt project depends on."""

import os
import shutil
from pathlib import Path

from connectors.dbt.project_settings import packages_folder
from connectors.formats.documents import mappings, text
from core.dbt_profiles import read_yaml
from core.errors import Invalid

PACKAGE_FILES = ("packages.yml", "dependencies.yml", "package-lock.yml")
_NOT_SOURCE = (".*", "target", "logs", "dbt_packages")


def are_missing(project: Path) -> bool:
    """Whether dbt would refuse to start without `dbt deps`. It counts them in the same way."""
    return len(_listed(project)) > len(list(packages_folder(project).glob("*/dbt_project.yml")))


def remove_if_outdated(copy: Path, project: Path) -> None:
    """From a copy of a commit that asks for other packages than the working tree has installed."""
    installed = packages_folder(copy)
    is_the_copys = installed.resolve().is_relative_to(copy.resolve())
    # A lock file that git ignores is in no commit.
    stated = [name for name in PACKAGE_FILES if (copy / name).exists()]
    if is_the_copys and any(_listed_in(copy / n) != _listed_in(project / n) for n in stated):
        shutil.rmtree(installed, ignore_errors=True)


def link_local(copy: Path, project: Path) -> None:
    """Make `local: ../shared` lead from the copy to where it leads from the project."""
    for path in filter(None, (text(package.get("local")) for package in _listed(copy))):
        link = Path(os.path.normpath(copy / path))
        if not link.exists() and (project / path).is_dir():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((project / path).resolve())


def copy_linked(project: Path) -> None:
    """dbt installs a local package as a link, which breaks when the project's copy is moved."""
    for link in [each for each in packages_folder(project).iterdir() if each.is_symlink()]:
        source = link.resolve()
        link.unlink()
        shutil.copytree(source, link, symlinks=True, ignore=shutil.ignore_patterns(*_NOT_SOURCE))


def _listed(project: Path) -> list[dict[str, object]]:
    return _listed_in(project / "packages.yml") or _listed_in(project / "dependencies.yml")


def _listed_in(file: Path) -> list[dict[str, object]]:
    try:
        return mappings(read_yaml(file).get("packages"))
    except Invalid:  # It is absent or empty, or dbt will say what is wrong with it.
        return []
