"""Lays out a blast radius: in columns for wide screens, and as an indented tree for phones."""

from collections import defaultdict
from dataclasses import dataclass, field

from catalog import lineage
from catalog.models import Asset

MOST_DRAWN = 40
WIDTH, HEIGHT, COLUMN, ROW, MARGIN = 204, 62, 240, 78, 4


@dataclass
class Node:
    asset: Asset
    depth: int
    children: list["Node"] = field(default_factory=list)
    also_reads: list[Asset] = field(default_factory=list)
    y: int = 0

    @property
    def x(self) -> int:
        return MARGIN + self.depth * COLUMN


@dataclass(frozen=True)
class Drawing:
    root: Node
    nodes: list[Node]
    edges: list[str]
    undrawn: list[lineage.Reached]
    node_width: int = WIDTH
    node_height: int = HEIGHT

    @property
    def count(self) -> int:
        return len(self.nodes) - 1 + len(self.undrawn)

    @property
    def width(self) -> int:
        return max(node.x for node in self.nodes) + WIDTH + MARGIN

    @property
    def height(self) -> int:
        return max(node.y for node in self.nodes) + HEIGHT + MARGIN


def draw(asset: Asset) -> Drawing:
    reached = lineage.downstream(asset)
    # Nearest first, so the parent of everything drawn is drawn too.
    drawn = reached[:MOST_DRAWN]
    nodes = {asset.pk: Node(asset, 0)} | {r.asset.pk: Node(r.asset, r.depth) for r in drawn}
    links = []
    for each in drawn:
        node = nodes[each.asset.pk]
        parents = [nodes[pk] for pk in each.parent_ids if pk in nodes]
        parents[0].children.append(node)
        node.also_reads = [parent.asset for parent in parents[1:]]
        links += [(parent, node) for parent in parents]
    _place(nodes[asset.pk], defaultdict(lambda: MARGIN))
    edges = [_curve(*link) for link in links]
    return Drawing(nodes[asset.pk], list(nodes.values()), edges, reached[MOST_DRAWN:])


def _place(node: Node, free: dict[int, int]) -> None:
    """Centre a node on its children. `free` is the first unused height in each column."""
    for child in node.children:
        level_with_parent = free[node.depth] - ROW * (len(node.children) - 1) // 2
        free[child.depth] = max(free[child.depth], level_with_parent)
        _place(child, free)
    centre = (node.children[0].y + node.children[-1].y) // 2 if node.children else 0
    node.y = max(centre, free[node.depth])
    free[node.depth] = node.y + ROW


def _curve(source: Node, target: Node) -> str:
    x1, y1, x2, y2 = source.x + WIDTH, source.y + HEIGHT // 2, target.x, target.y + HEIGHT // 2
    bend = (COLUMN - WIDTH) // 2
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend - 6} {y2} {x2 - 2} {y2}"
