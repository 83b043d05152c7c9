"""dbt_project.yml, for what a manifest leaves out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from connectors.errors import Refused
from connectors.formats.documents import mapping, text, texts


def read_settings(project: Path) -> dict[str, Any]:
    try:
        return mapping(yaml.safe_load((project / "dbt_project.yml").read_bytes()))
    except (yaml.YAMLError, FileNotFoundError):
        raise Refused("The project's dbt_project.yml is missing, or not valid YAML.") from None


def packages_folder(project: Path) -> Path:
    return project / (text(read_settings(project).get("packages-install-path")) or "dbt_packages")


def stated_paths(project: Path) -> Iterator[tuple[str, str]]:
    """Each folder that the project names, with the setting that names it."""
    for name, value in read_settings(project).items():
        if str(name).endswith(("-paths", "-install-path")):
            yield from ((name, path) for path in texts(value))
