"""What an edit of a file means to a dbt project: which models, macros and settings it reaches."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, Field

from connectors.dbt import code_text
from connectors.dbt.builds import DESCRIPTIVE_CONFIG
from connectors.dbt.packages import PACKAGE_FILES
from connectors.formats.column_lineage import edited_columns
from connectors.formats.documents import mapping, mappings
from connectors.formats.patches import FileEdit, unified
from core.text import counted, printable

SUFFIXES = (".sql", ".py", ".csv", ".yml", ".yaml")
MAX_DIFF = 20_000
_RESOURCES = {"models": "model", "seeds": "seed", "snapshots": "snapshot"}
_DESCRIPTIVE = {*DESCRIPTIVE_CONFIG, "persist_docs", "description"}
# In dbt_project.yml, any other key without a plus that holds a mapping is a folder.
_MAPPING_SETTINGS = {"column_types", "partition_by", "grants", "labels", "contract", "quoting"}
_PACKAGE_ADDRESSES = ("package", "git", "private", "local", "tarball")
_TABLE_NAMING = ("database", "schema", "identifier", "quoting")

# Before validation, which would refuse the bytes of a file that is not UTF-8.
_PRINTABLE = BeforeValidator(lambda value: printable(value) if isinstance(value, str) else value)
Words = Annotated[str, Field(max_length=MAX_DIFF + 1000), _PRINTABLE]


class Edit(BaseModel):
    """One file's edit that can change what dbt builds."""

    path: Words
    """From the repository's root."""
    diff: Words
    before: Words
    """A checksum of what matters in the file."""
    after: Words
    file: Words = ""
    """From the project's folder, if it may be a model's, seed's or snapshot's own file."""
    columns: list[Words] = []
    """Of that model, those that it makes differently. Empty if more changed, or it is unclear."""
    only_adds_columns: bool = False
    macros: list[Words] = []
    """Those that changed, and those that use one of them or a changed variable."""
    variables: list[Words] = []
    scopes: list[list[Words]] = []
    """Where settings changed: a resource type, then a package, folders and a name."""
    sources: list[Words] = []
    """Those that now name another table, each as SOURCE.TABLE."""
    packages: list[Words] = []
    """Those whose version or address changed, by the names that they may have in dbt."""

    def reaches(self, node: "NodeCode") -> bool:
        file, own = PurePosixPath(self.file), PurePosixPath(node.path)
        # By its name too, since the file may have been moved later.
        is_moved = (file.name, file.parts[:1]) == (own.name, own.parts[:1])
        return bool(
            (self.file and (self.file == node.path or is_moved))
            or node.macros.intersection(self.macros)
            or node.variables.intersection(self.variables)
            or any(node.is_in(scope) for scope in self.scopes)
            or node.sources.intersection(self.sources)
            or node.packages.intersection(self.packages)
        )


class NodeCode:
    """What a model, seed or snapshot is made from."""

    def __init__(self, key: str, path: str, code: str, depends_on: list[str]) -> None:
        self.key, self.path, self.variables = key, path, code_text.variables(code)
        names = [each.split(".", 2) for each in depends_on]
        self.macros = code_text.calls(code) | {n[-1] for n in names if n[0] == "macro"}
        self.sources = {n[-1] for n in names if n[0] == "source"}
        self.packages = code_text.namespaces(code) | {n[1] for n in names if n[0] == "macro"}
        self.packages.update(key.split(".")[1:2])

    def is_in(self, scope: list[str]) -> bool:
        resource, package, name = [*self.key.split("."), "", ""][:3]
        place = "/".join(["", *PurePosixPath(self.path).parts[1:-1], name, ""])
        return (
            scope[:1] == [resource]
            and scope[1:2] in ([], [""], [package])
            and "/".join(["", *scope[2:], ""]) in place
        )


def read_edit(file: FileEdit, prefix: str, all_macros: Callable[[], dict[str, str]]) -> Edit | None:
    """None if it only changed comments, formatting, descriptions or tests."""
    name = file.path.removeprefix(prefix)
    if name.lower().endswith((".yml", ".yaml")):
        found = _settings_edit(name, file)
    elif code_text.macros_in(f"{file.before}{file.after}"):
        found = _macro_edit(file)
    elif file.before is not None and file.after is not None:
        before, after = (code_text.checksum(name, text) for text in (file.before, file.after))
        found = {"before": before, "after": after, "file": name}
        if before != after and name.lower().endswith(".sql"):
            found |= _edited_columns(file.before, file.after)
    else:
        return None
    if not found or found["before"] == found["after"]:
        return None
    edit = Edit(path=file.path, diff=_shown(file), **found)
    if edit.macros or edit.variables or edit.packages:
        edit.macros = _with_callers(edit, all_macros())
    return edit


def _edited_columns(before: str, after: str) -> dict[str, Any]:
    """An estimate, since what a macro reads is not seen."""
    (old, old_rest), (new, new_rest) = map(code_text.as_plain_sql, (before, after))
    columns = edited_columns(old, new, "") if old_rest == new_rest else []
    if not columns or any(code_text.JINJA_NAME in name for name in columns):
        return {}
    words = set(re.findall(r"\w+", before.lower()))
    return {"columns": columns, "only_adds_columns": words.isdisjoint(columns)}


def _shown(file: FileEdit) -> str:
    if file.path.lower().endswith(".csv"):
        old, new = (Counter((text or "").splitlines()) for text in (file.before, file.after))
        added, removed = counted((new - old).total(), "row"), (old - new).total()
        return f"{file.path}: {added} added and {removed:,} removed. A seed's rows are not kept.\n"
    before, after = (text and text.replace("\r\n", "\n") for text in (file.before, file.after))
    return cut(unified(file.path, before, after), MAX_DIFF)


def cut(diff: str, limit: int) -> str:
    """End a long diff after a whole line, and say how much is left out."""
    if len(diff) <= limit:
        return diff
    kept = diff[: diff.rfind("\n", 0, limit) + 1]
    return f"{kept}… and {counted(len(diff[len(kept) :].splitlines()), 'more line')}\n"


def _macro_edit(file: FileEdit) -> dict[str, Any]:
    old, new = (
        {name: code_text.checksum("", code) for name, code in code_text.macros_in(text).items()}
        for text in (file.before or "", file.after or "")
    )
    return _checksums(old, new) | {"macros": _differing(old, new)}


def _with_callers(edit: Edit, macros: dict[str, str]) -> list[str]:
    found = set(edit.macros)
    found |= {n for n, code in macros.items() if code_text.variables(code) & {*edit.variables}}
    found |= {n for n, code in macros.items() if code_text.namespaces(code) & {*edit.packages}}
    called = {name: code_text.calls(code) for name, code in macros.items()}
    while True:
        # An adapter's version of a macro is called without its prefix.
        more = {name.partition("__")[2] or name for name in found}
        more |= {name for name, calls in called.items() if calls & found}
        if more <= found:
            return sorted(found)
        found |= more


def _settings_edit(name: str, file: FileEdit) -> dict[str, Any]:
    readers = {"dbt_project.yml": _project_settings} | dict.fromkeys(PACKAGE_FILES, _packages)
    read = readers.get(name, _properties)
    try:
        old, new = (
            dict(read(mapping(yaml.load(printable(text or ""), yaml.CSafeLoader))))
            for text in (file.before, file.after)
        )
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    changed = _differing(old, new)
    return _checksums(old, new) | {
        "variables": [key[-1] for key in changed if key[0] == "var"],
        # A source that is only added changes nothing by itself.
        "sources": [key[1] for key in changed if key[0] == "source" and key in old],
        "packages": [key[1] for key in changed if key[0] == "package" and key in old],
        "scopes": [list(key[:-1]) for key in changed if key[0] in _RESOURCES.values()],
    }


Settings = Iterator[tuple[tuple[str, ...], Any]]


def _project_settings(document: dict[str, Any]) -> Settings:
    for name, value in mapping(document, "vars").items():
        yield ("var", str(name)), value
        # It may be a package's name, with that package's variables below it.
        yield from ((("var", str(name), str(key)), each) for key, each in mapping(value).items())
    for section, resource in _RESOURCES.items():
        yield from _scoped((resource,), mapping(document, section))


def _scoped(scope: tuple[str, ...], tree: dict[str, Any]) -> Settings:
    for key, value in tree.items():
        setting = str(key).removeprefix("+")
        if setting in _DESCRIPTIVE or value is None:
            continue
        if isinstance(value, dict) and setting == key and key not in _MAPPING_SETTINGS:
            yield from _scoped((*scope, key), value)
        else:
            yield (*scope, setting), value


def _packages(document: dict[str, Any]) -> Settings:
    """Only a newer lock file has a package's name in dbt. Otherwise its address suggests it."""
    for entry in mappings(document.get("packages")):
        stated = (entry.get(key) for key in ("name", "subdirectory", *_PACKAGE_ADDRESSES))
        last = PurePosixPath(str(next(filter(None, stated), ""))).name
        name = last.removesuffix(".git").lower().replace("-", "_").removeprefix("dbt_")
        source = [entry.get(key) for key in (*_PACKAGE_ADDRESSES, "version", "revision")]
        yield from ((("package", each), source) for each in (name, f"dbt_{name}"))


def _properties(document: dict[str, Any]) -> Settings:
    for section, resource in _RESOURCES.items():
        for entry in mappings(document.get(section)):
            stated = mapping(entry, "config") | {"relation": entry.get("relation")}
            scope = (resource, "", str(entry.get("name")))
            yield from _scoped(scope, {f"+{key}": value for key, value in stated.items()})
    for source in mappings(document.get("sources")):
        for table in mappings(source.get("tables")):
            naming = [table.get(field, source.get(field)) for field in _TABLE_NAMING]
            yield ("source", f"{source.get('name')}.{table.get('name')}"), naming


def _differing(old: dict[Any, Any], new: dict[Any, Any]) -> list[Any]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def _checksums(old: dict[Any, Any], new: dict[Any, Any]) -> dict[str, Any]:
    before, after = (code_text.digest(sorted(each.items())) for each in (old, new))
    return {"before": before, "after": before if old == new else after}
