"""An asset's columns, and the blast radius of one of them."""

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


def blast_radius(asset: Asset, column: str = "") -> list[Affected]:
    """With a column, only what that column can reach."""
    reached = lineage.downstream(asset)
    if not column:
        return [Affected(each, None, False) for each in reached]
    known = [each.name for each in columns_of(asset)]
    # A misspelt column would otherwise seem to reach next to nothing (rule 12).
    if known and column.lower() not in known:
        raise NotFound(f"No column “{column[:300]}” is known in {asset}.{suggest(column, known)}")
    paths = lineage.follow_columns(asset, [column], reached, is_upstream=False)
    return [
        Affected(each, sorted(path.columns) if path.columns else None, path.is_assumed)
        for each in reached
        if (path := paths.get(each.asset.pk))
    ]
