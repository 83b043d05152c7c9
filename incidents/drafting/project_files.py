"""A dbt project's files on the branch that a diff will be merged into."""

from collections.abc import Callable, Sequence

import yaml

from catalog import dbt_projects
from catalog.commits.repositories import BranchHead, branch_head
from catalog.models import Asset, Definition
from connectors.dbt.edits import column_edits
from connectors.dbt.edits.model_sql import Relation
from connectors.errors import Refused
from connectors.formats import patches
from connectors.formats.documents import mapping, texts
from core.text import listing
from incidents.drafting.context import table_of
from incidents.drafting.fixes import Fix


class ProjectFiles:
    """Paths are from the project's folder, and diffs from the repository's root."""

    def __init__(self, asset: Asset) -> None:
        if not (head := branch_head(asset)):
            raise Refused(f"Spellbook knows no git repository with the dbt project of {asset}.")
        self.head: BranchHead = head

    def read(self, path: str) -> str | None:
        return self.head.repository.read(self.head.sha, self.head.repository.prefix + path)

    def diff(self, path: str, before: str | None, after: str) -> str:
        return patches.unified(self.head.repository.prefix + path, before, after)

    def tests_folder(self) -> str:
        try:
            settings = mapping(yaml.safe_load(self.read("dbt_project.yml") or ""))
        except yaml.YAMLError:
            settings = {}
        return next(iter(texts(settings.get("test-paths"))), "tests").removeprefix("./").rstrip("/")


def edit_readers(
    title: str,
    source: Asset,
    changes: list[str],
    reads: Sequence[column_edits.ColumnRead],
    edit_yaml: Callable[[str, Relation], str],
) -> Fix:
    """Edit each model that reads the source itself, and the source's own file.

    `changes` say what happened there. Raises Refused rather than leave a model out.
    """
    diff, models = edit_files(source, reads, edit_yaml)
    if not models:
        raise Refused(f"No model reads that column of {source}.")
    return Fix(title, f"In {source}, {listing(changes)}.", source, diff=diff, edited=models)


def edit_files(
    source: Asset,
    reads: Sequence[column_edits.ColumnRead],
    edit_yaml: Callable[[str, Relation], str],
) -> tuple[str, list[Asset]]:
    """The diff of `edit_readers`, and the models that it changes. Either may be empty."""
    with table_of(source) as table:
        columns, dialect = list(table.types), table.reader.dialect
    defined = dbt_projects.dbt_definitions()
    declarations = list(defined.filter(asset=source, key__startswith="source.").order_by("key"))
    if len({each.origin for each in declarations}) != 1:
        raise Refused(f"{source} is not the source of exactly one dbt project.")
    files = ProjectFiles(source)
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    models: list[Asset] = []
    for declared in declarations:
        relation = Relation.of(declared.key)
        if (text := after.get(declared.path) or files.read(declared.path)) is not None:
            before.setdefault(declared.path, text)
            after[declared.path] = edit_yaml(text, relation)
        readers = defined.filter(origin=declared.origin, parents__contains=[declared.key])
        for reader in readers.filter(key__regex=r"^(model|snapshot)\.").order_by("key"):
            code = after.get(reader.path) or _sql_of(reader, files)
            before.setdefault(reader.path, code)
            try:
                after[reader.path] = column_edits.edit(code, relation, reads, columns, dialect)
            except Refused as error:
                raise Refused(f"{reader.path} cannot be edited. {error}") from None
            if after[reader.path] != code:
                models.append(reader.asset)
    diff = "".join(files.diff(path, before[path], after[path]) for path in sorted(after))
    return diff, list(dict.fromkeys(models))


def _sql_of(model: Definition, files: ProjectFiles) -> str:
    is_own = model.key.split(".")[1] == model.origin.removeprefix(dbt_projects.ORIGIN_PREFIX)
    code = files.read(model.path) if is_own and model.path.endswith(".sql") else None
    if code is None:
        raise Refused(f"{model.key} reads it, and is no SQL file in the project's repository.")
    return code
