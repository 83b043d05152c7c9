"""manifest.json, from v7 on. Only the keys that every version shares are relied on."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from connectors.dbt import code_text
from connectors.dbt.monitor_labels import monitor_labels
from connectors.dbt.versions import Version, VersionReader
from connectors.formats.documents import mapping, moment, name, text, texts
from connectors.formats.tables import Table
from connectors.metrics.semantic_manifest import SemanticManifest, read_semantic_manifest
from core.errors import Invalid

EPHEMERAL = "ephemeral"
_ASSETS = ("model", "seed", "snapshot", "source", "exposure")
_SECTIONS = (
    "nodes", "sources", "exposures", "metrics", "semantic_models", "saved_queries", "functions",
    "unit_tests",
)  # fmt: skip


@dataclass(frozen=True)
class Node:
    key: str
    name: str
    resource: str
    form: str
    """How it is materialised, or an exposure's type."""
    table: Table | None
    relation: str
    """The table as compiled SQL spells it."""
    description: str
    column_notes: dict[str, str]
    path: str
    code: str
    compiled_sql: str
    checksums: dict[str, str]
    """Of what else decides its content: each macro that it calls, or a seed's file."""
    parents: list[str]
    labels: dict[str, list[str]]
    """What says whose it is (owner, domain, group, tag, package), and `monitor_labels`."""


@dataclass(frozen=True)
class Test:
    key: str
    name: str
    generic: str
    """Such as not_null. Empty for a test that is written in SQL."""
    column: str
    subject: str
    parents: list[str]


@dataclass(frozen=True)
class Manifest:
    project: str
    adapter: str
    generated_at: datetime | None
    nodes: list[Node]
    tests: list[Test]
    versions: list[Version]
    semantics: SemanticManifest | None = None
    metric_owners: dict[str, list[str]] = field(default_factory=dict)
    disabled: frozenset[str] = frozenset()
    """The keys of what is in the project with `enabled: false`, and so not among the nodes."""


def read_manifest(document: dict[str, Any], label: str) -> Manifest:
    if not isinstance(document.get("nodes"), dict):
        raise Invalid(f"{label} has no “nodes”, so it is not a whole dbt manifest.")
    graph = _Graph(document)
    metadata = mapping(document, "metadata")
    adapter = name(metadata.get("adapter_type"))
    tests = [_test(key, graph) for key in graph.keys("test", "unit_test")]
    reader = VersionReader(mapping(document, "macros"))
    limits = (reader.of_source(key, graph.entries[key]) for key in graph.keys("source"))
    versions = [reader.of_test(t.key, graph.entries[t.key], t.subject, t.column) for t in tests]
    semantics = read_semantic_manifest(document)
    metrics = semantics.entries if semantics else {}
    return Manifest(
        project=_project(metadata, graph),
        adapter=adapter,
        generated_at=moment(metadata.get("generated_at")),
        nodes=[_node(key, graph, adapter) for key in graph.keys(*_ASSETS)],
        tests=tests,
        versions=[*versions, *filter(None, limits)],
        semantics=semantics,
        metric_owners={key: _labels(each, graph).get("owner", []) for key, each in metrics.items()},
        disabled=frozenset(mapping(document, "disabled")),
    )


class _Graph:
    def __init__(self, document: dict[str, Any]) -> None:
        self.entries = {
            name(key): mapping(entry)
            for section in _SECTIONS
            for key, entry in mapping(document, section).items()
        }
        self.parent_map = mapping(document, "parent_map")
        self.groups = {
            text(mapping(group).get("name")): mapping(group, "owner")
            for group in mapping(document, "groups").values()
        }
        self.macros = {
            key: text(mapping(macro).get("macro_sql"))
            for key, macro in mapping(document, "macros").items()
            # An upgrade of dbt is not an edit of every model.
            if not key.startswith("macro.dbt.")
        }

    def resource(self, key: str) -> str:
        return text(self.entries[key].get("resource_type")) or key.partition(".")[0]

    def keys(self, *resources: str) -> list[str]:
        return sorted(key for key in self.entries if self.resource(key) in resources)

    def parents(self, key: str) -> list[str]:
        """The nearest assets above it, through metrics and whatever else is not one."""
        found: list[str] = []
        seen, queue = set(), [key]
        while queue:
            at = queue.pop()
            stated = texts(mapping(self.entries[at], "depends_on").get("nodes"))
            for parent in stated + texts(self.parent_map.get(at)):
                if parent in self.entries and parent not in seen:
                    seen.add(parent)
                    (found if self.resource(parent) in _ASSETS else queue).append(parent)
        return found


@lru_cache(maxsize=1000)
def _checksum(macro_sql: str) -> str:
    return code_text.checksum("", macro_sql)


def _project(metadata: dict[str, Any], graph: _Graph) -> str:
    if stated := name(metadata.get("project_name")):
        return stated
    # Before v10 there is only the MD5 of the name.
    digest = name(metadata.get("project_id"))
    packages = Counter(name(entry.get("package_name")) for entry in graph.entries.values())
    for package in packages:
        if hashlib.md5(package.encode(), usedforsecurity=False).hexdigest() == digest:
            return package
    return digest or max(packages, key=packages.__getitem__, default="") or "project"


def _node(key: str, graph: _Graph, adapter: str) -> Node:
    entry, resource = graph.entries[key], graph.resource(key)
    stated = entry.get("type") or mapping(entry, "config").get("materialized")
    form = name(stated).lower() or resource
    own_name = name(entry.get("name")) or key
    table_name = name(entry.get("identifier")) or name(entry.get("alias")) or own_name
    parts = [name(entry.get("database")), name(entry.get("schema")), table_name]
    relation = text(entry.get("relation_name"))
    if adapter == "postgres" and relation:  # It folds whatever dbt does not quote.
        parts = [part if f'"{part}"' in relation else part.lower() for part in parts]
    is_table = resource != "exposure" and form != EPHEMERAL
    macros = texts(mapping(entry, "depends_on").get("macros"))
    checksums = {m: _checksum(graph.macros[m]) for m in macros if m in graph.macros}
    if resource == "seed":
        checksums = {"file": text(mapping(entry, "checksum").get("checksum"))}
    is_sql = entry.get("language") in (None, "sql") and resource == "model"
    compiled = text(entry.get("compiled_code") or entry.get("compiled_sql")) if is_sql else ""
    return Node(
        key=key,
        name=own_name,
        resource=resource,
        form=form,
        table=Table.of(parts, adapter) if is_table else None,
        relation=f"__dbt__cte__{table_name}" if form == EPHEMERAL else relation,
        description=text(entry.get("description")).strip(),
        column_notes={
            text(column).strip('`"').lower(): text(mapping(about).get("description")).strip()
            for column, about in mapping(entry, "columns").items()
        },
        path=text(entry.get("original_file_path")).replace("\\", "/"),
        code=text(entry.get("raw_code") or entry.get("raw_sql")).replace("\r\n", "\n"),
        compiled_sql=compiled,
        checksums=checksums,
        parents=sorted(graph.parents(key)),
        labels=_labels(entry, graph),
    )


def _labels(entry: dict[str, Any], graph: _Graph) -> dict[str, list[str]]:
    config = mapping(entry, "config")
    meta = mapping(entry, "source_meta") | mapping(entry, "meta") | mapping(config, "meta")
    group = text(entry.get("group") or config.get("group"))
    owners = [meta.get("owner"), meta.get("owners"), entry.get("owner"), graph.groups.get(group)]
    labels = {
        "owner": [handle for owner in owners for handle in _handles(owner)],
        "domain": texts(meta.get("domain")),
        "group": texts(group),
        "tag": sorted({*texts(entry.get("tags")), *texts(config.get("tags"))}),
        "package": texts(entry.get("package_name")),
        **monitor_labels(entry),
    }
    return {label: found for label, found in labels.items() if found}


def _handles(owner: Any) -> list[str]:
    if isinstance(owner, dict):
        return texts(owner.get("email")) + texts(owner.get("name"))
    if isinstance(owner, list):
        return [handle for each in owner for handle in _handles(each)]
    # People write “Finance <finance@example.com>”, and several owners with commas between.
    written = text(owner).strip()
    return re.findall(r"[^\s,;<>()]*@[^\s,;<>()]+", written) or texts(written)


def _test(key: str, graph: _Graph) -> Test:
    entry, parents = graph.entries[key], graph.parents(key)
    generic = mapping(entry, "test_metadata")
    arguments = mapping(generic, "kwargs")
    subject = text(entry.get("attached_node"))
    if subject not in parents:
        # A relationships test has two parents, and only its `model` argument tells them apart.
        model = text(arguments.get("model")).replace('"', "'")
        named = [p for p in parents if f"'{graph.entries[p].get('name')}')" in model]
        subject = (named or parents or [""])[-1]
    column = text(entry.get("column_name") or arguments.get("column_name"))
    return Test(
        key=key,
        name=text(entry.get("name")) or key,
        generic=text(generic.get("name")),
        column=column.strip('`"[] ').lower(),
        subject=subject,
        parents=sorted(parents),
    )
