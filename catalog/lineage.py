"""Walking the lineage graph. Cycles and self-edges are ordinary."""

from collections import defaultdict, deque
from dataclasses import dataclass

from django.db import connection

from catalog.models import Asset
from catalog.selectors import assets

# UNION drops assets that were already reached, which is what ends a cycle.
_REACHABLE_EDGES = """
    WITH RECURSIVE reached (id) AS (
        SELECT %s::bigint
        UNION SELECT edge.{to} FROM catalog_edge edge JOIN reached ON edge.{start} = reached.id
    )
    SELECT DISTINCT edge.{start}, edge.{to}
    FROM catalog_edge edge JOIN reached ON edge.{start} = reached.id
    ORDER BY 1, 2
"""


@dataclass(frozen=True)
class Reached:
    asset: Asset
    depth: int
    """The number of edges on the shortest path to it."""
    parent_ids: list[int]
    """The assets that it is reached from, the one on that path first."""


def downstream(asset: Asset) -> list[Reached]:
    """The blast radius: everything that reads from `asset`, nearest first."""
    return _walk(asset, _REACHABLE_EDGES.format(start="upstream_id", to="downstream_id"))


def upstream(asset: Asset) -> list[Reached]:
    return _walk(asset, _REACHABLE_EDGES.format(start="downstream_id", to="upstream_id"))


def _walk(origin: Asset, query: str) -> list[Reached]:
    children = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(query, [origin.pk])
        for parent, child in cursor.fetchall():
            if parent != child:
                children[parent].append(child)
    depths, parents, queue = {origin.pk: 0}, defaultdict(list), deque([origin.pk])
    while queue:
        parent = queue.popleft()
        for child in children[parent]:
            parents[child].append(parent)
            if child not in depths:
                depths[child] = depths[parent] + 1
                queue.append(child)
    del depths[origin.pk]
    reached = [Reached(a, depths[a.pk], parents[a.pk]) for a in assets().filter(pk__in=depths)]
    return sorted(reached, key=lambda item: (item.depth, item.asset.name))
