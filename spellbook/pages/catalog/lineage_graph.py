"""Lays out a blast radius: in columns for wide screens, and as an indented tree for phones."""

from collections import defaultdict
from dataclasses import dataclass, field

from catalog import lineage
from catalog.models import Asset

MAX_DRAWN, MAX_LISTED = 40, 500
WIDTH, HEIGHT, COLUMN, ROW, MARGIN = 204, 62, 240, 78, 4


@dataclass(eq=False)
class Node:
    asset: Asset
    depth: int
    children: list["Node"] = field(default_factory=list)
    also_reads: list[Asset] = field(default_factory=list)
    column: int = 0
    y: int = 0

    @property
    def x(self) -> int:
        return MARGIN + self.column * COLUMN


@dataclass(frozen=True)
class Drawing:
    root: Node
    nodes: list[Node]
    edges: list[str]
    undrawn: list[lineage.Reached]
    """The nearest of them."""
    downstream_ids: list[int]
    node_width: int = WIDTH
    node_height: int = HEIGHT

    @property
    def count(self) -> int:
        return len(self.downstream_ids)

    @property
    def undrawn_count(self) -> int:
        return self.count - (len(self.nodes) - 1)

    @property
    def width(self) -> int:
        return max(node.x for node in self.nodes) + WIDTH + MARGIN

    @property
    def height(self) -> int:
        return max(node.y for node in self.nodes) + ROW


def draw(asset: Asset) -> Drawing:
    depths = lineage.depths(asset)
    reached = lineage.nearest([asset], depths, MAX_DRAWN + MAX_LISTED)
    # Nearest first, so the parent of everything drawn is drawn too.
    drawn = reached[:MAX_DRAWN]
    nodes = {asset.pk: Node(asset, 0)} | {r.asset.pk: Node(r.asset, r.depth) for r in drawn}
    links = []
    for each in drawn:
        node = nodes[each.asset.pk]
        parents = [nodes[pk] for pk in each.parent_ids if pk in nodes]
        parents[0].children.append(node)
        node.also_reads = [parent.asset for parent in parents[1:]]
        links += [(parent, node) for parent in parents]
    _arrange(nodes[asset.pk], links)
    edges = [_curve(*link) for link in links]
    return Drawing(nodes[asset.pk], list(nodes.values()), edges, reached[MAX_DRAWN:], list(depths))


def _arrange(root: Node, links: list[tuple[Node, Node]]) -> None:
    """Put each node right of all that it reads, so that only a cycle's edge points back."""
    readers = defaultdict(list)
    for parent, child in links:
        readers[parent].append(child)
    finished: list[Node] = []

    def visit(node: Node, seen: set[Node]) -> None:
        seen.add(node)
        for reader in readers[node]:
            if reader not in seen:
                visit(reader, seen)
        finished.append(node)

    visit(root, set())
    nearest_parent = {}
    for node in reversed(finished):
        for reader in readers[node]:
            if finished.index(reader) < finished.index(node) and reader.column <= node.column:
                reader.column, nearest_parent[reader] = node.column + 1, node
    beside = {
        node: [r for r in readers[node] if nearest_parent.get(r) is node] for node in finished
    }
    _place(root, beside, defaultdict(lambda: MARGIN))


def _place(node: Node, beside: dict[Node, list[Node]], free: dict[int, int]) -> None:
    """Centre a node on those beside it. `free` is the first unused height in each column."""
    children = beside[node]
    for child in children:
        level_with_parent = free[node.column] - ROW * ((len(children) - 1) // 2)
        free[child.column] = max(free[child.column], level_with_parent)
        _place(child, beside, free)
    # Always on a whole row, which leaves a clear lane between the rows for longer edges.
    centre = children[(len(children) - 1) // 2].y if children else 0
    node.y = max(centre, free[node.column])
    free[node.column] = node.y + ROW


def _curve(source: Node, target: Node) -> str:
    start, end = (source.x + WIDTH, source.y + HEIGHT // 2), (target.x, target.y + HEIGHT // 2)
    return curve(start, end, COLUMN - WIDTH, lane=target.y + (HEIGHT + ROW) // 2)


def curve(start: tuple[int, int], end: tuple[int, int], gap: int, lane: int) -> str:
    """An SVG path between two boxes. `gap` is the space between neighbouring columns."""
    (x1, y1), (x2, y2), bend = start, end, gap // 2
    if x2 - x1 == gap:
        return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend - 6} {y2} {x2 - 2} {y2}"
    # A longer edge runs in the lane under a row, or it would seem to come from the last box.
    return (
        f"M{x1} {y1}C{x1 + bend} {y1} {x1 + bend} {lane} {x1 + 2 * bend} {lane}H{x2 - 2 * bend}"
        f"C{x2 - bend} {lane} {x2 - bend - 6} {y2} {x2 - 2} {y2}"
    )
