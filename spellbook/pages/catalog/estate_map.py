"""Lays out the estate's lineage from sources to marts, with each table's health."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain, islice
from statistics import fmean

from catalog import lineage
from catalog.models import Edge
from core.graphs import children_of, depths
from incidents.coverage import TableHealth
from spellbook.pages.catalog.lineage_graph import curve

MAX_DRAWN, MAX_LAYERS = 60, 12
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
    """Every table, by its distance from the sources. The last layer holds all that are deeper."""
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


def draw_estate(health: list[TableHealth], wanted: list[TableHealth]) -> EstateMap:
    """If there are too many to draw, it draws the first of `wanted` with their lineage."""
    by_id = {each.asset.pk: each for each in health}
    parents = _parents_among(set(by_id))
    depth_of = depths(parents)
    layers = defaultdict(list)
    for pk, each in by_id.items():
        layers[min(depth_of[pk], MAX_LAYERS - 1)].append(each)
    drawn = list(by_id) if len(by_id) <= MAX_DRAWN else _with_lineage(wanted, parents)
    links = {pk: [up for up in parents[pk] if up in drawn] for pk in drawn}
    names = _short_names({pk: by_id[pk].asset.name for pk in drawn})
    boxes = {pk: Box(by_id[pk], names[pk], *at) for pk, at in _positions(links).items()}
    edges = [
        (_edge(boxes[up], boxes[pk]), by_id[up].state == "failing")
        for pk in drawn
        for up in links[pk]
    ]
    return EstateMap(
        layers=[layers[depth] for depth in sorted(layers)],
        boxes=list(boxes.values()),
        edges=sorted(edges, key=lambda edge: edge[1]),
        undrawn=len(by_id) - len(boxes),
    )


def _short_names(names: dict[int, str]) -> dict[int, str]:
    short = {pk: name.rpartition(".")[2] for pk, name in names.items()}
    uses = Counter(short.values())
    return {pk: name if uses[name] == 1 else names[pk] for pk, name in short.items()}


def _parents_among(tables: set[int]) -> dict[int, list[int]]:
    """The tables that each one reads, past ephemeral models, jobs and the like."""
    direct = defaultdict(list)
    for up, down in Edge.objects.values_list("upstream", "downstream").distinct():
        direct[down].append(up)
    between = {pk: ups for pk, ups in direct.items() if pk not in tables}
    return {
        pk: sorted(
            {far for up in direct[pk] for far in lineage.distances(up, between)} & tables - {pk}
        )
        for pk in tables
    }


def _with_lineage(wanted: list[TableHealth], parents: dict[int, list[int]]) -> list[int]:
    seeds, children = [each.asset.pk for each in wanted[: MAX_DRAWN // 3]], children_of(parents)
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
