"""What changed in a table's columns."""

from datetime import datetime
from difflib import SequenceMatcher

from catalog.imports.recording import happened_at
from catalog.models import Change, Definition
from connectors.tables import Columns

Kind = Change.Kind
_ALIKE = 0.7


def set_columns(definition: Definition, columns: Columns, at: datetime | None) -> list[Change]:
    """The first sight of a table's columns is not a change."""
    found = _differences(dict(map(_pair, definition.columns)), dict(map(_pair, columns)))
    when = happened_at(at, definition.columns_at)
    changes = [
        Change(
            asset_id=definition.asset_id, kind=kind, columns=names, summary=text, happened_at=when
        )
        for kind, names, text in (found if definition.columns else [])
    ]
    definition.columns, definition.columns_at = columns, at
    return changes


def _pair(column: list[str]) -> tuple[str, str]:
    return column[0], column[1]


def _differences(old: dict[str, str], new: dict[str, str]) -> list[tuple[str, list[str], str]]:
    found: list[tuple[str, list[str], str]] = []
    added = [name for name in new if name not in old]
    for name, was in old.items():
        if name in new:
            if was and new[name] and was != new[name]:
                text = f"The column {name} changed from {was} to {new[name]}."
                found.append((Kind.COLUMN_RETYPED, [name], text))
        elif successor := _successor(name, old, new, added):
            added.remove(successor)
            text = f"The column {name} was probably renamed to {successor}."
            found.append((Kind.COLUMN_RENAMED, [name, successor], text))
        else:
            found.append((Kind.COLUMN_REMOVED, [name], f"The column {name} was removed."))
    return found + [(Kind.COLUMN_ADDED, [n], f"The column {n} was added.") for n in added]


def _successor(name: str, old: dict[str, str], new: dict[str, str], added: list[str]) -> str | None:
    """A new column of the same type, with a like name or else in the same place."""
    likeness = {c: SequenceMatcher(None, name, c).ratio() for c in added if new[c] == old[name]}
    nearest = max(likeness, key=likeness.__getitem__, default=None)
    if nearest is None or likeness[nearest] >= _ALIKE:
        return nearest
    place = list(old).index(name)
    return next((column for column in list(new)[place : place + 1] if column in likeness), None)
