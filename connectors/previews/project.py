"""What a preview needs of a parsed dbt project."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from connectors.dbt.builds import read_build
from connectors.dbt.manifest import EPHEMERAL
from connectors.formats.documents import mapping, mappings, text, texts
from core import graphs


@dataclass(frozen=True)
class Node:
    """A model, seed, snapshot, source or test."""

    key: str
    entry: dict[str, Any]

    @property
    def kind(self) -> str:
        return self.key.partition(".")[0]

    @property
    def name(self) -> str:
        return text(self.entry.get("name"))

    @property
    def config(self) -> dict[str, Any]:
        return mapping(self.entry, "config")

    @property
    def schema(self) -> str:
        return text(self.entry.get("schema"))

    @property
    def table(self) -> str:
        return text(self.entry.get("identifier") or self.entry.get("alias"))

    @property
    def parents(self) -> list[str]:
        return texts(mapping(self.entry, "depends_on").get("nodes"))

    @property
    def is_table(self) -> bool:
        is_ephemeral = self.config.get("materialized") == EPHEMERAL
        return self.kind in ("model", "seed", "snapshot", "source") and not is_ephemeral

    @property
    def is_buildable(self) -> bool:
        """A snapshot is not: it holds history that no build could make again."""
        return self.is_table and self.kind in ("model", "seed")

    @property
    def is_incremental(self) -> bool:
        return self.config.get("materialized") == "incremental"

    @property
    def hooks(self) -> list[str]:
        listed = [*mappings(self.config.get("pre-hook")), *mappings(self.config.get("post-hook"))]
        return [text(hook.get("sql")) for hook in listed]


class Project:
    def __init__(self, manifest: dict[str, Any], folder: Path) -> None:
        self.manifest, self.folder = manifest, folder
        entries = mapping(manifest, "sources") | mapping(manifest, "nodes")
        found = {key: Node(key, entry) for key, entry in entries.items()}
        self._parents = {
            key: [p for p in each.parents if p in found] for key, each in found.items()
        }
        # A project can read its own seed as a source, which dbt does not see as a dependency.
        seeds = {
            (each.schema, each.table): key for key, each in found.items() if each.kind == "seed"
        }
        self.seeds_by_source = {
            key: seeds[each.schema, each.table]
            for key, each in found.items()
            if each.kind == "source" and (each.schema, each.table) in seeds
        }
        self._parents |= {source: [seed] for source, seed in self.seeds_by_source.items()}
        self._children = graphs.children_of(self._parents)
        self.nodes = {key: found[key] for key in TopologicalSorter(self._parents).static_order()}
        """Upstream first."""

    def code(self) -> dict[str, str]:
        """A digest of what decides each table's rows, and each test's result."""
        tables = [
            key for key, node in self.nodes.items() if node.kind != "source" and node.is_table
        ]
        built = read_build(self.manifest, set(tables), self.folder).nodes
        tests = {
            key: json.dumps([node.entry.get("raw_code"), node.config], sort_keys=True)
            for key, node in self.nodes.items()
            if node.kind == "test"
        }
        return {node.key: f"{node.table} {node.code}" for node in built} | {
            key: hashlib.sha256(source.encode()).hexdigest() for key, source in tests.items()
        }

    def below(self, keys: Iterable[str]) -> set[str]:
        """Everything that reads these, however indirectly. A snapshot passes no change on."""
        starts = set(keys)
        ends = {key for key in self.nodes if key.startswith("snapshot.")} - starts
        return graphs.reachable(starts, lambda key: () if key in ends else self._children[key])

    def inputs(self, key: str) -> set[str]:
        """The tables that it reads itself, or through ephemeral models."""
        found = set()
        for parent in self._parents[key]:
            found |= {parent} if self.nodes[parent].is_table else self.inputs(parent)
        return found

    def in_order(self, keys: Iterable[str]) -> list[Node]:
        wanted = set(keys)
        return [node for key, node in self.nodes.items() if key in wanted]
