"""The Merkle tree of RFC 6962: hashes, proofs and their checks."""

import hashlib
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

EMPTY_ROOT = hashlib.sha256().digest()
HASH_SIZE = 32


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Subtree(NamedTuple):
    """The 2**height leaves that end at `last`. Its hash never changes as the log grows."""

    last: int
    height: int


Span = tuple[int, int]
Lookup = Callable[[Subtree], bytes]


def subtrees(start: int, end: int) -> list[Subtree]:
    """Split the leaves start..end-1 into perfect subtrees, largest first."""
    found = []
    while start < end:
        height = (end - start).bit_length() - 1
        start += 1 << height
        found.append(Subtree(start - 1, height))
    return found


def _join(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    return reduce(lambda right, left: node_hash(left, right), reversed(hashes))


def span_hash(span: Span, lookup: Lookup) -> bytes:
    return _join([lookup(subtree) for subtree in subtrees(*span)])


class Frontier:
    """The right edge of a tree: all that is needed to append to it."""

    def __init__(self, size: int = 0, edge: Sequence[bytes] = ()) -> None:
        self.size = size
        self._edge = list(edge)

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf hash. Return the hashes of the subtrees that end at it, by height."""
        completed = [leaf]
        for _ in range(_trailing_ones(self.size)):
            completed.append(node_hash(self._edge.pop(), completed[-1]))
        self._edge.append(completed[-1])
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _join(self._edge)


def _trailing_ones(value: int) -> int:
    return (value ^ (value + 1)).bit_length() - 1


def _middle(start: int, end: int) -> int:
    return start + (1 << ((end - start - 1).bit_length() - 1))


def inclusion_path(index: int, size: int) -> list[Span]:
    """The spans whose hashes prove leaf `index`, nearest to the leaf first."""
    path, start, end = [], 0, size
    while end - start > 1:
        middle = _middle(start, end)
        if index < middle:
            path.append((middle, end))
            end = middle
        else:
            path.append((start, middle))
            start = middle
    return path[::-1]


def proves_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_SIZE:
        return False
    path = inclusion_path(index, size)
    if len(path) != len(proof):
        return False
    for (start, _), sibling in zip(path, proof, strict=True):
        leaf = node_hash(leaf, sibling) if start > index else node_hash(sibling, leaf)
    return leaf == root
