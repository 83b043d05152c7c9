"""Walking the lineage graph. Cycles and self-edges are ordinary."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from django.db import connection

from catalog.models import Asset, ColumnEdge, Edge
from catalog.selectors import assets

# UNION drops assets that were already reached, which is what ends a cycle.
_REACHABLE_EDGES = """
    WITH RECURSIVE reached (id) AS (
        SELECT unnest(%s::bigint[])
        UNION SELECT edge.{to} FROM catalog_edge edge JOIN reached ON edge.{start} = reached.id
    )
    SELECT DISTINCT edge.{start}, edge.{to}
    FROM catalog_edge edge JOIN reached ON edge.{start} = reached.id
    ORDER BY 1, 2
"""
_DOWN = _REACHABLE_EDGES.format(start="upstream_id", to="downstream_id")
_UP = _REACHABLE_EDGES.format(start="downstream_id", to="upstream_id")


@dataclass(frozen=True)
class Reached:
    asset: Asset
    depth: int
    """The number of edges on the shortest path to it."""
    parent_ids: list[int]
    """The assets that it is reached from, the one on that path first."""


def downstream(asset: Asset) -> list[Reached]:
    """The blast radius: everything that reads from `asset`, nearest first."""
    return _walk(asset, _DOWN)


def upstream(asset: Asset) -> list[Reached]:
    return _walk(asset, _UP)


@dataclass(frozen=True)
class ColumnPath:
    columns: frozenset[str] | None
    """The asset's columns that are on the path, or None for all of them."""
    is_assumed: bool
    """Whether the whole table is taken because column lineage is unknown on the way to it."""


def follow_columns(
    asset: Asset, columns: Iterable[str], reached: list[Reached], *, is_upstream: bool
) -> dict[int, ColumnPath]:
    """Narrow `upstream(asset)` or `downstream(asset)` to what those columns touch, by asset id."""
    ids, children = [asset.pk, *(each.asset.pk for each in reached)], defaultdict(list)
    links: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
    known = ColumnEdge.objects.filter(upstream__in=ids, downstream__in=ids).values_list(
        "upstream", "upstream_column", "downstream", "downstream_column"
    )
    for up, up_column, down, down_column in known:
        if is_upstream:
            links[down, up].append((down_column, up_column))
        else:
            links[up, down].append((up_column, down_column))
    # Read again, because `reached` leaves out the edges that lead back to `asset` in a cycle.
    edges = Edge.objects.filter(upstream__in=ids, downstream__in=ids)
    for up, down in set(edges.values_list("upstream", "downstream")):
        if up != down or (up, down) in links:
            children[down if is_upstream else up].append(up if is_upstream else down)
    paths = {asset.pk: ColumnPath(frozenset(column.lower() for column in columns) or None, False)}
    queue = deque([asset.pk])
    while queue:
        near = queue.popleft()
        for far in children[near]:
            step = _cross(paths[near], links.get((near, far)), is_upstream)
            if step and (widened := _union(paths.get(far), step)) != paths.get(far):
                paths[far] = widened
                queue.append(far)
    return paths


def _cross(
    path: ColumnPath, links: list[tuple[str, str]] | None, is_upstream: bool
) -> ColumnPath | None:
    if links is None:
        return ColumnPath(None, is_assumed=True)
    if path.columns is None and not is_upstream:
        return path  # Wrong rows also reach what is made from no column, such as a count.
    every = ColumnEdge.EVERY_COLUMN
    far = {to for at, to in links if path.columns is None or at in path.columns or at == every}
    return ColumnPath(None if every in far else frozenset(far), path.is_assumed) if far else None


def _union(old: ColumnPath | None, new: ColumnPath) -> ColumnPath:
    if old is None:
        return new
    is_whole = old.columns is None or new.columns is None
    columns = None if is_whole else frozenset([*(old.columns or ()), *(new.columns or ())])
    return ColumnPath(columns, old.is_assumed or new.is_assumed)


def ancestors(asset_ids: set[int]) -> dict[int, dict[int, int]]:
    """For each asset, the distance to everything upstream of it. It is 0 from itself."""
    neighbours = _neighbours(asset_ids, _UP)
    return {origin: _depths(origin, neighbours) for origin in asset_ids}


def descendants(asset_ids: set[int]) -> set[int]:
    """Everything downstream of any of them."""
    return {pk for reached in _neighbours(asset_ids, _DOWN).values() for pk in reached}


def at_or_below(asset_ids: set[int]) -> set[int]:
    return asset_ids | descendants(asset_ids)


def _walk(origin: Asset, query: str) -> list[Reached]:
    neighbours = _neighbours({origin.pk}, query)
    depths, parents = _depths(origin.pk, neighbours), defaultdict(list)
    for parent in depths:
        for child in neighbours[parent]:
            parents[child].append(parent)
    del depths[origin.pk]
    reached = [Reached(a, depths[a.pk], parents[a.pk]) for a in assets().filter(pk__in=depths)]
    return sorted(reached, key=lambda item: (item.depth, item.asset.name))


def _neighbours(origins: set[int], query: str) -> dict[int, list[int]]:
    """Every edge that can be reached from `origins`, by the end that it is reached from."""
    neighbours = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(query, [list(origins)])
        for near, far in cursor.fetchall():
            if near != far:
                neighbours[near].append(far)
    return neighbours


def _depths(origin: int, neighbours: dict[int, list[int]]) -> dict[int, int]:
    """Shortest distances, nearest first."""
    depths, queue = {origin: 0}, deque([origin])
    while queue:
        near = queue.popleft()
        for far in neighbours[near]:
            if far not in depths:
                depths[far] = depths[near] + 1
                queue.append(far)
    return depths
