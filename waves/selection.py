"""Choosing assets as dbt does: `orders`, `shop.*`, `+orders` with its inputs, `orders+` with its
readers."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from django.db.models import QuerySet

from catalog import lineage
from catalog.models import Asset
from catalog.selectors import asset_by_name, assets
from connectors.registry import WAREHOUSE_KINDS
from core.errors import Invalid
from core.schemas import at_field, each_at_field

MAX_ASSETS = 500


def select(terms: Sequence[str]) -> list[Asset]:
    """Tables and views, by name. What a `+` or a `*` finds besides is passed over."""
    found = {asset for each in each_at_field("assets", terms, _selected_by) for asset in each}
    if len(found) > MAX_ASSETS:
        with at_field("assets"):
            raise Invalid(f"That is {len(found):,} assets. A migration takes up to {MAX_ASSETS}.")
    return sorted(found, key=lambda asset: asset.name)


def _tables() -> QuerySet[Asset]:
    return assets().filter(connection__kind__in=WAREHOUSE_KINDS)


def _selected_by(term: str) -> list[Asset]:
    name = term.strip("+")
    if "*" in name:
        names = Asset.objects.values_list("pk", "name")
        named = [pk for pk, each in names if fnmatchcase(each.lower(), name.lower())]
    else:
        named = [asset_by_name(name).pk]
    chosen = _tables().filter(pk__in=named)
    if term.startswith("+"):
        chosen |= _tables().filter(pk__in=lineage.reachable(named, is_upstream=True))
    if term.endswith("+"):
        chosen |= _tables().filter(pk__in=lineage.reachable(named))
    if found := list(chosen):
        return found
    raise Invalid(
        f"“{term}” names no table in a warehouse. To move an asset, give it its `connection` in "
        "the settings."
    )
