"""Lays out the estate's lineage from sources to marts, with each table's health."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain, islice
from statistics import fmean

from django.db.models import Q, QuerySet

from catalog import lineage
from catalog.models import Asset, Edge
from core.graphs import children_of, depths
from core.sql import any_of
from incidents.coverage import TableHealth
from incidents.table_states import TableStates
from spellbook.pages.catalog.lineage_graph import curve

MAX_DRAWN, MAX_LAYERS, MAX_IN_LAYERS, MAX_NEAR = 60, 12, 2000, 500
WIDTH, HEIGHT, GAP, ROW, MARGIN = 152, 30, 32, 40, 4


@dataclass(frozen=True)
class Box:
    health: TableHealth
    name: str
    """Without its schema, unless another box has the same name."""
    x: int
    y: int


@dataclass(frozen=True)
class EstateMap:
    layers: list[list[TableHealth]]
    """Every table, by its distance from the sources. The last layer holds all that are deeper.

    It is empty if there are too many tables for a square each."""
    boxes: list[Box]
    edges: list[tuple[str, bool]]
    """Each path, and whether it leaves a failing table."""
    undrawn: int
    box_width: int = WIDTH
    box_height: int = HEIGHT

    @property
    def width(self) -> int:
        return max(box.x for box in self.boxes) + WIDTH + MARGIN

    @property
    def height(self) -> int:
        return max(box.y for box in self.boxes) + ROW


def draw_estate(states: TableStates, wanted: list[int]) -> EstateMap:
    """If there are too many to draw, it draws the first of `wanted` with their lineage."""
    total, seeds = sum(states.counts.values()), wanted[: MAX_DRAWN // 3]
    has_layers = total <= MAX_IN_LAYERS
    edges = _pairs(Edge.objects.all()) if has_layers else _edges_near(seeds)
    by_id = _tables(states, set(states.listed() if has_layers else chain(seeds, *edges)))
    parents = _parents_among(set(by_id), edges)
    depth_of = depths(parents)
    layers = defaultdict(list)
    for pk, each in by_id.items():
        layers[min(depth_of[pk], MAX_LAYERS - 1)].append(each)
    drawn = list(by_id) if total <= MAX_DRAWN else _with_lineage(seeds, parents)
    links = {pk: [up for up in parents[pk] if up in drawn] for pk in drawn}
    names = _short_names({pk: by_id[pk].asset.name for pk in drawn})
    boxes = {pk: Box(by_id[pk], names[pk], *at) for pk, at in _positions(links).items()}
    paths = [
        (_edge(boxes[up], boxes[pk]), by_id[up].state == "failing")
        for pk in drawn
        for up in links[pk]
    ]
    return EstateMap(
        layers=[layers[depth] for depth in sorted(layers)] if has_layers else [],
        boxes=list(boxes.values()),
        edges=sorted(paths, key=lambda path: path[1]),
        undrawn=total - len(boxes),
    )


def _pairs(edges: QuerySet[Edge], limit: int | None = None) -> set[tuple[int, int]]:
    return set(edges.values_list("upstream", "downstream")[:limit])


def _edges_near(seeds: list[int]) -> set[tuple[int, int]]:
    """Two steps up and down, which is about as far as there is room to draw."""
    found, above, below = set[tuple[int, int]](), set(seeds), set(seeds)
    for _ in range(2):
        near = Edge.objects.filter(Q(downstream__in=above) | Q(upstream__in=below))
        found |= _pairs(near, MAX_NEAR)
        above |= {up for up, down in found if down in above}
        below |= {down for up, down in found if up in below}
    return found


def _tables(states: TableStates, ids: set[int]) -> dict[int, TableHealth]:
    """Those of these assets that are tables, with only their names and states."""
    assets = {each.pk: each for each in Asset.objects.filter(pk__in=any_of([*ids])).only("name")}
    return {
        pk: TableHealth(assets[pk], state, "", None, None)
        for state, its in states.ids.items()
        for pk in its
        if pk in assets
    }


def _short_names(names: dict[int, str]) -> dict[int, str]:
    short = {pk: name.rpartition(".")[2] for pk, name in names.items()}
    uses = Counter(short.values())
    return {pk: name if uses[name] == 1 else names[pk] for pk, name in short.items()}


def _parents_among(tables: set[int], edges: set[tuple[int, int]]) -> dict[int, list[int]]:
    """The tables that each one reads, past ephemeral models, jobs and the like."""
    direct = defaultdict(list)
    for up, down in edges:
        direct[down].append(up)
    between = {pk: ups for pk, ups in direct.items() if pk not in tables}
    return {
        pk: sorted(
            {far for up in direct[pk] for far in lineage.distances(up, between)} & tables - {pk}
        )
        for pk in tables
    }


def _with_lineage(seeds: list[int], parents: dict[int, list[int]]) -> list[int]:
    children = children_of(parents)
    near = sorted(
        (distance, pk)
        for seed in seeds
        for neighbours in (parents, children)
        for pk, distance in islice(lineage.distances(seed, neighbours).items(), MAX_DRAWN)
    )
    return list(dict.fromkeys(chain(seeds, (pk for _, pk in near))))[:MAX_DRAWN]


def _positions(parents: dict[int, list[int]]) -> dict[int, tuple[int, int]]:
    """Each table goes right of all that it reads, and as near to level with them as is free."""
    columns, children = defaultdict(list), children_of(parents)
    for pk, depth in depths(dict(sorted(parents.items()))).items():
        columns[depth].append(pk)
    rows: dict[int, int] = {}

    def level(pk: int, neighbours: dict[int, list[int]]) -> float:
        return fmean([rows[each] for each in neighbours[pk] if each in rows] or [rows.get(pk, 0)])

    for _ in range(2):  # The second time, the sources are in the order of their readers.
        rows |= {
            pk: row for row, pk in enumerate(sorted(columns[0], key=lambda pk: level(pk, children)))
        }
        for depth in sorted(columns)[1:]:
            tallest, free = max(map(len, columns.values())), 0
            ordered = sorted(columns[depth], key=lambda pk: level(pk, parents))
            for position, pk in enumerate(ordered):
                lowest = tallest - len(ordered) + position
                rows[pk] = max(free, min(round(level(pk, parents)), lowest))
                free = rows[pk] + 1
    return {
        pk: (MARGIN + depth * (WIDTH + GAP), MARGIN + rows[pk] * ROW)
        for depth in sorted(columns)
        for pk in sorted(columns[depth], key=rows.__getitem__)
    }


def _edge(source: Box, target: Box) -> str:
    start, end = (source.x + WIDTH, source.y + HEIGHT // 2), (target.x, target.y + HEIGHT // 2)
    return curve(start, end, GAP, lane=target.y + (HEIGHT + ROW) // 2)
