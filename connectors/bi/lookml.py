"""Follows a LookML view to its tables. No SQL from Looker shows those of a persisted one."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from connectors.bi.looker_sql import Inputs, inputs_of
from connectors.formats.documents import mapping, mappings, texts


class Project:
    """A refinement or an extension adds to what it overrides, so no table is ever left out."""

    def __init__(self, files: Iterable[str], default_schema: str) -> None:
        import lkml

        self._default_schema = default_schema
        self._blocks: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for text in files:
            # What a broken file defines stays unknown.
            with suppress(SyntaxError, KeyError, IndexError, RecursionError):
                parsed = lkml.load(text)
                for kind in ("views", "explores", "constants"):
                    for block in mappings(parsed.get(kind)):
                        self._blocks[kind, block["name"].lstrip("+")].append(block)

    def resolve(self, inputs: Inputs) -> Inputs:
        """Return `inputs` with each view replaced by the tables behind it, however deep."""
        found, seen = Inputs(), set[str]()
        found.add(inputs)
        while waiting := found.views - seen:
            seen |= waiting
            for view in waiting:
                found.add(self._view(view))
        return Inputs(found.tables, is_complete=found.is_complete)

    def _view(self, name: str) -> Inputs:
        blocks = self._definitions("views", name)
        sources = [each for each in blocks if each.keys() & {"sql_table_name", "derived_table"}]
        inputs = Inputs(is_complete=bool(blocks))
        if blocks and not sources:
            inputs.add(self._sql(f"SELECT 1 FROM {name}"))
        for block in sources:
            derived = mapping(block, "derived_table")
            if table := block.get("sql_table_name"):
                inputs.add(self._sql(f"SELECT 1 FROM {table}"))
            elif sql := derived.get("sql"):
                inputs.add(self._sql(sql))
            elif explore := mapping(derived, "explore_source").get("name"):
                inputs.add(self._explore(explore))
            elif derived.keys() & {"sql_create", "create_process"}:
                inputs.is_complete = False
        return inputs

    def _explore(self, name: str) -> Inputs:
        blocks = self._definitions("explores", name)
        bases = {view for each in blocks for view in texts(each.get("from", each.get("view_name")))}
        joins = [join for block in blocks for join in mappings(block.get("joins"))]
        joined = {view for join in joins for view in texts(join.get("from", join.get("name")))}
        return Inputs(views=(bases or {name}) | joined, is_complete=bool(blocks))

    def _definitions(self, kind: str, name: str) -> list[dict[str, Any]]:
        """Its own blocks, and those of everything that it extends."""
        names, blocks = [name], []
        for each in names:
            for block in self._blocks.get((kind, each), []):
                blocks.append(block)
                parents = (one for group in block.get("extends__all", []) for one in texts(group))
                names += [parent for parent in parents if parent not in names]
        return blocks

    def _sql(self, sql: str) -> Inputs:
        def constant(found: re.Match[str]) -> str:
            blocks = self._blocks.get(("constants", found[1]), [{}])
            return str(blocks[0].get("value", found[0]))

        return inputs_of(re.sub(r"@\{(\w+)\}", constant, sql), self._default_schema)
