"""Walking the lineage graph. Cycles and self-edges are ordinary."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from catalog.models import Asset, Edge
from catalog.selectors import assets, assets_by_id
from core.sql import any_of, execute

# UNION drops assets that were already reached, which is what ends a cycle.
_REACHABLE = """
    WITH RECURSIVE reached (id) AS (
        SELECT unnest(%s::bigint[])
        UNION SELECT edge.{far} FROM catalog_edge edge JOIN reached ON edge.{near} = reached.id
    )
    SELECT id FROM reached
"""
# With thousands of ids, this join is up to three times as fast as `= ANY`.
_NEXT_TO = """
    SELECT array(SELECT {far} FROM catalog_edge WHERE {near} IN (SELECT unnest(%s::bigint[])))
"""


@dataclass(frozen=True)
class Reached:
    asset: Asset
    depth: int
    """The number of edges on the shortest path to it."""
    parent_ids: list[int]
    """The assets that it is reached from, the one on that path first."""


def id_array(ids: Iterable[int]) -> str:
    """For `%s::bigint[]` with very many ids, which psycopg is slow to write from a list."""
    return "{" + ",".join(map(str, ids)) + "}"


def ends(is_upstream: bool) -> tuple[str, str]:
    """The end of an edge that a walk comes from, and the end that it goes to."""
    return ("downstream", "upstream") if is_upstream else ("upstream", "downstream")


def reachable(asset_ids: list[int], *, is_upstream: bool = False) -> RawSQL:
    """For an `__in` filter: these assets and all below, or above. The walk stays in PostgreSQL."""
    return RawSQL(_for_direction(_REACHABLE, is_upstream), [asset_ids])


def at_or_below(asset_ids: list[int]) -> QuerySet[Asset]:
    return assets().filter(pk__in=reachable(asset_ids))


def acting_on(asset_ids: list[int]) -> QuerySet[Asset]:
    """The assets at or downstream of these that have an `acts_at` schedule."""
    return at_or_below(asset_ids).exclude(acts_at="")


def depths(*origins: Asset, is_upstream: bool = False) -> dict[int, int]:
    """The distance to everything else that they reach, by id, nearest first.

    It takes a query for each depth. One recursive query could not both count its steps and drop
    the assets that it has met before.
    """
    query, found = _for_direction(_NEXT_TO, is_upstream), {asset.pk: 0 for asset in origins}
    frontier, depth = set(found), 0
    while frontier:
        [(neighbours,)] = execute(query, id_array(sorted(frontier)))
        frontier, depth = set(neighbours).difference(found), depth + 1
        found |= dict.fromkeys(frontier, depth)
    return {pk: depth for pk, depth in found.items() if depth}


def walk(asset: Asset, *, is_upstream: bool = False) -> list[Reached]:
    """Everything that reads from `asset`, or that feeds it, nearest first. It loads them all."""
    return _load([asset], list(depths(asset, is_upstream=is_upstream)), is_upstream)


def furthest_upstream(among: list[Asset]) -> list[Asset]:
    """The fewest of these from which all of them are reached, in the order given."""
    if len(among) < 2:
        return among
    above, chosen = ancestors({asset.pk for asset in among}), set[int]()
    for pk in sorted((asset.pk for asset in among), key=lambda pk: len(above[pk])):
        if chosen.isdisjoint(above[pk]):
            chosen.add(pk)
    return [asset for asset in among if asset.pk in chosen]


def nearest_below(origins: list[Asset], limit: int) -> tuple[list[Reached], int]:
    """The nearest `limit` downstream assets, and how many there are in all."""
    found = depths(*origins)
    return nearest(origins, found, limit), len(found)


def nearest(origins: list[Asset], found: dict[int, int], limit: int) -> list[Reached]:
    """The nearest `limit` of `found`, which is what `depths` gave for these origins."""
    near = list(found)
    if len(found) > limit:
        last = found[near[limit - 1]]
        close = Asset.objects.filter(pk__in=any_of([pk for pk in found if found[pk] <= last]))
        ranked = sorted((found[pk], name, pk) for pk, name in close.values_list("pk", "name"))
        near = [pk for _, _, pk in ranked[:limit]]
    return _load(origins, near, is_upstream=False)


def parents_above(asset_ids: Iterable[int]) -> dict[int, list[int]]:
    """What each of these assets reads, and so on up to the sources, which have no entry."""
    parents: dict[int, list[int]] = {}
    edges = Edge.objects.filter(downstream__in=reachable(list(asset_ids), is_upstream=True))
    for up, down in sorted(set(edges.values_list("upstream", "downstream"))):
        if up != down:
            parents.setdefault(down, []).append(up)
    return parents


def distances(origin: int, neighbours: Mapping[int, list[int]]) -> dict[int, int]:
    """Breadth-first distances from `origin` over the given edges, nearest first."""
    found, queue = {origin: 0}, deque([origin])
    while queue:
        near = queue.popleft()
        for far in neighbours.get(near, ()):
            if far not in found:
                found[far] = found[near] + 1
                queue.append(far)
    return found


def ancestors(asset_ids: set[int]) -> dict[int, dict[int, int]]:
    """For each asset, the distance to everything upstream of it. It is 0 from itself."""
    parents = parents_above(asset_ids) if asset_ids else {}
    return {origin: distances(origin, parents) for origin in asset_ids}


def _load(origins: list[Asset], found: list[int], is_upstream: bool) -> list[Reached]:
    if not found:
        return []
    starts = [asset.pk for asset in origins]
    wanted, children, parents = set(found), defaultdict(list), defaultdict(list)
    edges = Edge.objects.filter(downstream__in=any_of([*starts, *found]))
    for up, down in sorted(set(edges.values_list("upstream", "downstream"))):
        parent, child = (down, up) if is_upstream else (up, down)
        if parent != child and child in wanted:
            children[parent].append(child)
    # Recompute depths from these edges, in case an import changed one since the walk. No asset has
    # the id 0, so it serves as a common parent of the origins.
    depth_of = {pk: depth - 1 for pk, depth in distances(0, children | {0: starts}).items() if pk}
    for parent in depth_of:
        for child in children[parent]:
            parents[child].append(parent)
    reached = [Reached(a, depth_of[a.pk], parents[a.pk]) for a in assets_by_id(list(parents))]
    return sorted(reached, key=lambda each: (each.depth, each.asset.name))


def _for_direction(query: str, is_upstream: bool) -> str:
    near, far = ends(is_upstream)
    return query.format(near=f"{near}_id", far=f"{far}_id")
