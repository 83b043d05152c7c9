"""Walks of a graph that is held in memory. Cycles are allowed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """All that is one step or more from any of `starts`."""
    found, queue = set[Node](), list(starts)
    while queue:
        new = set(neighbours(queue.pop())) - found
        found |= new
        queue += new
    return found


def children_of(parents: Mapping[Node, Iterable[Node]]) -> defaultdict[Node, list[Node]]:
    children = defaultdict(list)
    for node, its_parents in parents.items():
        for parent in its_parents:
            children[parent].append(node)
    return children


def depths(parents: Mapping[Node, Collection[Node]]) -> dict[Node, int]:
    """Each node's is greater than its parents', except within a cycle."""
    children, waiting = children_of(parents), {node: len(its) for node, its in parents.items()}
    found, ready = dict.fromkeys(parents, 0), [node for node in parents if not waiting[node]]
    for node in ready:
        for child in children[node]:
            found[child], waiting[child] = max(found[child], found[node] + 1), waiting[child] - 1
            if not waiting[child]:
                ready.append(child)
    return found
