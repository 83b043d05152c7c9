"""What differs between two compiled versions of a dbt project, by model and column."""

import re
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from connectors.dbt.manifest import Manifest, Node
from connectors.formats.column_lineage import Relation, parse_query, spelling, trace
from core import graphs

# What run_started_at and invocation_id compile to, which differs from run to run.
_RUN_VALUES = (
    r"{day}[ T]\d\d:\d\d:\d\d\.\d{{6}}|\b[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}\b"
)


@dataclass
class NodeChange:
    node: Node
    status: str = "edited"
    """Or "new", or "removed"."""
    added: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    may_change_rows: bool = False
    """A filter, a join or a grouping differs, or its query could not be followed."""
    is_indirect: bool = False
    """Its own file is the same, so a macro or a setting changed it."""
    previous_name: str = ""
    """Set if it is built under another name."""

    @property
    def columns(self) -> list[str]:
        return sorted([*self.added, *self.dropped, *self.edited])


class _Version:
    def __init__(self, manifest: Manifest) -> None:
        self.adapter, self._manifest = manifest.adapter, manifest
        self.nodes = {node.key: node for node in manifest.nodes}
        self.traced: dict[str, Relation] = {}

    def sql(self, key: str) -> str:
        day = f"{self._manifest.generated_at or ''}"[:10]
        sql = self.nodes[key].compiled_sql
        written = self.nodes[key].code
        pattern = _RUN_VALUES.format(day=day)
        return re.sub(pattern, lambda found: found[0] if found[0] in written else "run", sql)

    def follow_columns(self, keys: set[str]) -> None:
        """Trace these and all above them, parents first, so that `*` can be expanded."""
        parents = {key: node.parents for key, node in self.nodes.items()}
        own = keys & self.nodes.keys()
        wanted = own | graphs.reachable(own, parents.__getitem__)
        for key in TopologicalSorter({key: parents[key] for key in wanted}).static_order():
            tables = {spelling(self.nodes[parent].relation): parent for parent in parents[key]}
            known = {
                parent: list(found.columns)
                for parent in parents[key]
                if (found := self.traced.get(parent)) and self.is_complete(parent)
            }
            sql = self.sql(key)
            if sql and (relation := trace(sql, self.adapter, tables, known)):
                relation.starred -= known.keys()
                self.traced[key] = relation

    def is_complete(self, key: str) -> bool:
        """False if it passes on the columns of a source, which a manifest does not list."""
        return key in self.traced and not self.traced[key].starred

    def columns(self, key: str) -> list[str]:
        if key in self.traced:
            return list(self.traced[key].columns)
        return list(self.nodes[key].column_notes) if key in self.nodes else []


class Comparison:
    def __init__(self, before: Manifest, after: Manifest) -> None:
        self._old, self._new = _Version(before), _Version(after)
        self.nodes = self._old.nodes | self._new.nodes
        keys = {key for key in self.nodes if self._differs(key)}
        self._children = graphs.children_of({node.key: node.parents for node in after.nodes})
        below = graphs.reachable(keys, self._children.__getitem__) - keys
        self.downstream = [self.nodes[key] for key in sorted(below)]
        for version in (self._old, self._new):
            version.follow_columns(keys | below)
        self.changes = [self._change(key) for key in sorted(keys)]

    def _differs(self, key: str) -> bool:
        old, new = self._old.nodes.get(key), self._new.nodes.get(key)
        if self.nodes[key].resource == "exposure":
            return False
        if old is None or new is None or (old.table, old.form) != (new.table, new.form):
            return True
        if not (old.compiled_sql and new.compiled_sql):
            return (old.code.split(), old.checksums) != (new.code.split(), new.checksums)
        before, after = self._old.sql(key), self._new.sql(key)
        if before == after:
            return False
        # Syntax trees are equal whatever the comments and the formatting.
        tree = parse_query(before, self._old.adapter)
        return tree is None or tree != parse_query(after, self._new.adapter)

    def _change(self, key: str) -> NodeChange:
        was, now = self._old.nodes.get(key), self._new.nodes.get(key)
        if now is None:
            return NodeChange(self.nodes[key], "removed", dropped=self._old.columns(key))
        if was is None:
            return NodeChange(now, "new", added=self._new.columns(key))
        change = NodeChange(now, is_indirect=bool(now.code) and now.code == was.code)
        if was.table and was.table != now.table:
            change.previous_name = was.table.name
        old, new = self._old.traced.get(key), self._new.traced.get(key)
        if old is None or new is None:
            change.may_change_rows = True
            return change
        # A column that stops or starts being named may still come through a source's `*`.
        change.added = [c for c in new.columns if c not in old.columns]
        change.dropped = [c for c in old.columns if c not in new.columns and not new.starred]
        change.edited = [
            c
            for c in old.columns
            if old.columns[c] != new.columns.get(c) and c not in change.dropped
        ]
        change.may_change_rows = (old.rows, old.starred) != (new.rows, new.starred)
        return change

    def still_reading(self, key: str, column: str) -> list[Node]:
        """The models that name a column which `key` has dropped, also through a `select *`."""
        found = []
        for child in self._children[key]:
            if traced := self._new.traced.get(child):
                flows = [*traced.columns.values(), traced.rows]
                if any((key, column) in flow.sources for flow in flows):
                    found.append(self.nodes[child])
                elif column in self._old.columns(child) and column not in traced.columns:
                    found += self.still_reading(child, column)
        return list({node.key: node for node in found}.values())
