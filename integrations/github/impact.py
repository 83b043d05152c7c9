"""What a pull request's files are in the catalog, by their dbt paths."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from catalog.dbt_projects import ORIGIN_PREFIX, dbt_definitions
from catalog.models import Asset, Definition
from connectors.apps.github import File
from connectors.dbt.commits.code_edits import SUFFIXES

# They can change any model, and the catalog does not know which.
_SHARED = ("macros", "dbt_project.yml", "packages.yml", "dependencies.yml")


@dataclass
class Impact:
    edited: dict[Asset, File] = field(default_factory=dict)
    unknown: list[File] = field(default_factory=list)
    """Those in a dbt project that define no known asset, such as a new model or a macro."""
    columns: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The columns that are already known, by file."""
    projects: set[str] = field(default_factory=set)
    """The dbt projects that it touches."""

    @property
    def files(self) -> list[File]:
        return list(
            {each.filename: each for each in [*self.edited.values(), *self.unknown]}.values()
        )


def impact_of(files: list[File], projects: dict[str, str]) -> Impact:
    by_path, folders = defaultdict(list), dict[PurePosixPath, str]()
    defined = dbt_definitions().exclude(path="")
    for pk, origin, key, path in defined.values_list("pk", "origin", "key", "path"):
        project = origin.removeprefix(ORIGIN_PREFIX)
        # An installed package's paths are in another repository.
        if key.split(".")[1:2] == [project] and (not projects or project in projects):
            root = PurePosixPath(projects.get(project, "").strip("/"))
            by_path[root / path].append(pk)
            folders |= {root / top: project for top in (path.partition("/")[0], *_SHARED)}
    impact = Impact()
    for file in files:
        paths = [PurePosixPath(name) for name in (file.filename, file.previous_filename) if name]
        ids = [pk for path in paths for pk in by_path.get(path, [])]
        for each in Definition.objects.filter(pk__in=ids).select_related("asset").order_by("key"):
            impact.edited.setdefault(each.asset, file)
            impact.columns[file.filename].update(each.column_names)
        read = [each for p in paths if p.suffix in SUFFIXES for each in (p, *p.parents)]
        touched = {folders[each] for each in read if each in folders}
        impact.projects |= touched
        if touched and not ids:
            impact.unknown.append(file)
    return impact
