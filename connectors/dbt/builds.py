"""What a dbt command would build, and a digest of the code behind each table."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from connectors.dbt.manifest import EPHEMERAL
from connectors.dbt.project_settings import packages_folder, read_settings
from connectors.formats.documents import mapping, text, texts
from connectors.formats.tables import Table
from core import graphs

BUILT_RESOURCES = ("model", "seed", "snapshot", "function")
DESCRIPTIVE_CONFIG = {"tags", "meta", "docs", "group", "access", "freshness"}
# What a model works out from these differs at each parse.
_CLOCKS = {"invocation_id", "run_started_at", "datetime"}
_DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*){1,2}")


@dataclass(frozen=True)
class BuiltNode:
    key: str
    """dbt's unique_id."""
    table: str
    """database.schema.name"""
    path: str
    code: str
    """A digest of its SQL, its configuration, and the macros and variables that it uses."""
    parents: dict[str, str] = field(default_factory=dict)
    """The tables that it reads by `ref` or `source`, by unique_id."""
    dotted_names: list[str] = field(default_factory=list)
    """Any of these words of its SQL may be a table that it reads without telling dbt."""


@dataclass(frozen=True)
class Build:
    nodes: list[BuiltNode]
    code: str
    """One digest of every node's table and code, and of the project's hooks."""
    paths: list[str]
    """The project's own files that hold this code."""


def read_build(manifest: dict[str, Any], selected: Collection[str], project: Path) -> Build:
    """`selected` has the unique ids that the command would build in `project`."""
    reader = _CodeReader(manifest, project)
    nodes = [
        BuiltNode(
            key,
            _table(entry),
            text(entry.get("original_file_path")),
            reader.digest(key),
            *reader.inputs(key),
        )
        for key, entry in sorted(reader.nodes.items())
        if key in selected and not _is_ephemeral(entry)
    ]
    hooks = [reader.digest(key) for key in sorted(reader.nodes) if key.startswith("operation.")]
    code = _digest([[node.key, node.table, node.code] for node in nodes] + [hooks])
    return Build(nodes, code, sorted(reader.paths))


class _CodeReader:
    """Finds macros and variables by name, as a manifest omits those used only at run time."""

    def __init__(self, manifest: dict[str, Any], project: Path) -> None:
        self.project, self.paths = project, {"dbt_project.yml"}
        self.name = text(mapping(manifest, "metadata").get("project_name"))
        self.nodes = mapping(manifest, "nodes") | mapping(manifest, "functions")
        self.parents = self.nodes | mapping(manifest, "sources")
        self.settings = read_settings(project)
        self.variables = _variables(project, self.settings)
        self.macros: dict[str, list[dict[str, Any]]] = defaultdict(list)
        adapter = text(mapping(manifest, "metadata").get("adapter_type"))
        every = sorted(mapping(manifest, "macros").items())
        internal = {"dbt", f"dbt_{adapter}"}
        for _, macro in every:
            if macro["package_name"] not in internal:
                self.macros[_called_as(macro["name"])].append(macro)
        # dbt itself calls a macro that replaces one of its own, so no model needs to name it.
        built_in = {
            _called_as(macro["name"])
            for _, macro in every
            if macro["package_name"] in internal and not macro["name"].startswith("test_")
        }
        self.overrides = built_in & self.macros.keys()
        self.macro_words: dict[str, set[str]] = {
            name: _words(macro["macro_sql"] for macro in macros)
            for name, macros in self.macros.items()
        }
        self.digests: dict[str, str] = {}

    def digest(self, key: str) -> str:
        if key not in self.digests:
            self.digests[key] = _digest(self._code(self.nodes[key]))
        return self.digests[key]

    def inputs(self, key: str) -> tuple[dict[str, str], list[str]]:
        """Its parents and dotted names, with those of the ephemeral models that it includes."""
        entry = self.nodes[key]
        parents: dict[str, str] = {}
        source = text(entry.get("raw_code"))
        words = self._with_macros(_words([source]))
        macros = [macro["macro_sql"] for name in words for macro in self.macros.get(name, [])]
        sql = re.sub(r'["`]', "", "\n".join([source, _json(entry.get("config")), *macros]))
        names = set(_DOTTED_NAME.findall(sql.lower()))
        for parent in texts(mapping(entry, "depends_on").get("nodes")):
            if _is_ephemeral(found := mapping(self.parents, parent)):
                more_parents, more_names = self.inputs(parent)
                parents |= more_parents
                names.update(more_names)
            else:
                parents[parent] = text(found.get("relation_name"))
        return parents, sorted(names)

    def _code(self, entry: dict[str, Any]) -> dict[str, Any]:
        source, config = text(entry.get("raw_code")).replace("\r\n", "\n"), mapping(entry, "config")
        settings = {k: v for k, v in config.items() if k not in DESCRIPTIVE_CONFIG}
        written = self._with_macros(_words([source]))
        if written & _CLOCKS:
            # The source, which is in the digest, says how it sets these.
            settings = {k: v for k, v in settings.items() if k.replace("-", "_") not in written}
        implied = {
            f"materialization_{config.get('materialized')}",
            f"get_incremental_{config.get('incremental_strategy')}_sql",
            f"snapshot_{config.get('strategy')}_strategy",
        }
        words = written | self._with_macros(_words([_json(settings)]) | implied | self.overrides)
        macros = [macro for name in sorted(words) for macro in self.macros.get(name, [])]
        self.paths.update(
            Path(each["original_file_path"]).as_posix()
            for each in (entry, *macros)
            if each.get("package_name") == self.name
        )
        parents = sorted(set(texts(mapping(entry, "depends_on").get("nodes"))))
        is_enforced = mapping(config, "contract").get("enforced")
        return {
            "source": source,
            "config": settings | {k: config.get(k) for k in DESCRIPTIVE_CONFIG & written},
            "macros": [macro["macro_sql"].replace("\r\n", "\n") for macro in macros],
            "variables": [pair for pair in self.variables if pair[0] in words],
            "parents": [self._parent(parent) for parent in parents],
            "seed": self._seed(entry),
            "contract": _contract(entry) if is_enforced else None,
            "dispatch": self.settings.get("dispatch") if macros else None,
        }

    def _with_macros(self, words: set[str]) -> set[str]:
        """Add the words of every macro that these name, however indirectly."""
        return words | graphs.reachable(words, lambda word: self.macro_words.get(word, ()))

    def _parent(self, key: str) -> str:
        """An ephemeral model's SQL is pasted into its readers. Other parents are only named."""
        entry = mapping(self.parents, key)
        return self.digest(key) if _is_ephemeral(entry) else text(entry.get("relation_name"))

    def _seed(self, entry: dict[str, Any]) -> str:
        """dbt's own checksum of a seed over 1 MB is only its path."""
        if entry.get("resource_type") != "seed":
            return ""
        file = self.project / (entry.get("root_path") or ".") / entry["original_file_path"]
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _called_as(macro: str) -> str:
    """An adapter's version is called without its prefix, and a materialization by its name."""
    if macro.startswith("materialization_"):
        return macro.rpartition("_")[0]
    return macro.partition("__")[2] or macro


def _words(sources: Iterable[str]) -> set[str]:
    found = {word for source in sources for word in re.findall(r"\w+", source)}
    return found | set(map(_called_as, found))


def _variables(project: Path, settings: dict[str, Any]) -> list[tuple[str, Any]]:
    """Each variable by the last word of its name, also those of packages and for one package."""
    files = sorted(packages_folder(project).glob("*/dbt_project.yml"))
    found = []
    for each in [settings, *(read_settings(file.parent) for file in files)]:
        own = mapping(each, "vars")
        for scope in [own, *map(mapping, own.values())]:
            found += [(re.split(r"\W", str(name))[-1], value) for name, value in scope.items()]
    return found


def _contract(entry: dict[str, Any]) -> list[Any]:
    columns = mapping(entry, "columns").items()
    types = [[name, column.get("data_type"), column.get("constraints")] for name, column in columns]
    return [types, entry.get("constraints")]


def _is_ephemeral(entry: dict[str, Any]) -> bool:
    return mapping(entry, "config").get("materialized") == EPHEMERAL


def _table(entry: dict[str, Any]) -> str:
    table = Table.of([text(entry.get(part)) for part in ("database", "schema", "alias")])
    return table.full_name if table else text(entry.get("alias"))


def _json(value: Any) -> str:
    return json.dumps(value, default=str)


def _digest(value: Any) -> str:
    return hashlib.sha256(_json(value).encode()).hexdigest()
