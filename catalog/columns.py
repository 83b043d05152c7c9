"""An asset's columns, and the blast radius of one of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from catalog import lineage
from catalog.models import Asset, ColumnEdge
from core.errors import NotFound, suggest


@dataclass
class Column:
    name: str
    type: str = ""
    description: str = ""


def columns_of(asset: Asset) -> list[Column]:
    """From every tool that lists, documents or reads any."""
    found: dict[str, Column] = {}
    definitions = list(asset.definitions.order_by("origin", "key").defer("code", "compiled_sql"))
    for definition in definitions:
        types = dict(definition.columns)
        for name in [*definition.column_names, *definition.column_notes]:
            column = found.setdefault(name, Column(name))
            column.type = column.type or types.get(name, "")
            column.description = column.description or definition.column_notes.get(name, "")
    read = ColumnEdge.objects.filter(upstream=asset).values_list("upstream_column", flat=True)
    made = asset.column_sources.values_list("downstream_column", flat=True)
    for name in sorted({*read, *made} - {ColumnEdge.EVERY_COLUMN}):
        found.setdefault(name, Column(name))
    return list(found.values())


@dataclass(frozen=True)
class Affected:
    reached: lineage.Reached
    columns: list[str] | None
    """None for the whole table."""
    is_assumed: bool


def blast_radius(asset: Asset, *names: str) -> list[Affected]:
    """With columns, only what those can reach."""
    return narrow(asset, names, lineage.downstream(asset), is_upstream=False)


def narrow(
    asset: Asset, names: Iterable[str], reached: list[lineage.Reached], *, is_upstream: bool
) -> list[Affected]:
    """Those of `reached` that are on a path from the named columns. With none, all of them."""
    names = [name for name in names if name]
    if not names:
        return [Affected(each, None, False) for each in reached]
    known = [each.name for each in columns_of(asset)]
    for name in names:
        # A misspelt column would otherwise seem to reach next to nothing (rule 12).
        if known and name.lower() not in known:
            raise NotFound(f"No column “{name[:300]}” is known in {asset}.{suggest(name, known)}")
    paths = lineage.follow_columns(asset, names, reached, is_upstream=is_upstream)
    return [
        Affected(each, sorted(path.columns) if path.columns else None, path.is_assumed)
        for each in reached
        if (path := paths.get(each.asset.pk))
    ]
