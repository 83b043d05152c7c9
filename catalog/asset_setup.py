"""Creating and changing assets and their lineage, in a number of queries that does not grow.

A refusal is `InvalidFields`, with each problem located at its spec's position.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from django.db.models import Q

from accounts.actors import Actor
from accounts.settings_fields import RowEditor, describe_rows
from accounts.settings_log import Descriptions
from catalog.imports import bulk
from catalog.imports.adoption import adopt_imported
from catalog.models import Alias, Asset, Edge
from catalog.selectors import asset_by_name, assets
from catalog.specs import AssetSpec
from core.errors import Invalid
from core.schemas import at_field, at_positions, each_at_field

_IMPORTS_MAY_FILL = ("kind", "description", "owner", "domain", "acts_at", "connection", "table")
_AlsoApproves = Asset.also_approves.through
# For each field: which end of the edge is the asset, and which is the one that it names.
_ENDS = {"reads": ("downstream", "upstream"), "writes": ("upstream", "downstream")}


def asset_finder(names: Collection[str]) -> Callable[[str], Asset]:
    """`asset_by_name`, with these names read at once."""
    aliased = dict(Alias.objects.filter(name__in=names).values_list("name", "asset"))
    by_id = {a.pk: a for a in assets().filter(Q(name__in=names) | Q(pk__in=aliased.values()))}
    found = {name: by_id[pk] for name, pk in aliased.items()} | {a.name: a for a in by_id.values()}
    return lambda name: found.get(name) or asset_by_name(name)


def save_assets(_: Actor, specs: Sequence[AssetSpec]) -> None:
    """Everything but their lineage, which can name assets that do not exist yet."""
    adopt_imported(specs)
    edits = _AssetEdits(specs)
    at_positions(specs, edits.apply)
    edits.save()


class _AssetEdits:
    """Applies specs in memory, in their order, and then writes what differs."""

    def __init__(self, specs: Sequence[AssetSpec]) -> None:
        self._editor = RowEditor(Asset, AssetSpec)
        self._saved_fields = [*self._editor.model_fields, "is_declared", "is_abandoned", "stated"]
        names = {name for spec in specs for name in (spec.name, *spec.aliases)}
        self._assets = {asset.name: asset for asset in Asset.objects.filter(name__in=names)}
        self._stored_values = {asset.pk: self._values(asset) for asset in self._assets.values()}
        ids = list(self._stored_values)
        aliases = Alias.objects.filter(Q(name__in=names) | Q(asset__in=ids))
        self._stored_aliases: dict[str, str] = {}
        """The name of each alias's asset."""
        self._declared_aliases: dict[str, set[str]] = defaultdict(set)
        for alias, asset, is_imported in aliases.values_list("name", "asset__name", "is_imported"):
            self._stored_aliases[alias] = asset
            if not is_imported:
                self._declared_aliases[asset].add(alias)
        self._aliases = dict(self._stored_aliases)
        self._also_approves: dict[str, set[int]] = {}

    def _values(self, asset: Asset) -> list[Any]:
        return [asset.serializable_value(name) for name in self._saved_fields]

    def apply(self, spec: AssetSpec) -> None:
        if other := self._aliases.get(spec.name):
            with at_field("name"):
                raise Invalid(f"“{spec.name}” is already an alias of “{other}”.")
        asset = self._assets.get(spec.name) or Asset(name=spec.name)
        self._assets[spec.name] = asset
        related = self._editor.edit(asset, spec, spec.model_fields_set)
        if asset.table and not asset.connection_id:
            with at_field("table"):
                raise Invalid("needs a connection to look for the table in.")
        asset.is_declared = True
        if spec.gives("connection") and "connection" not in asset.stated:
            asset.is_abandoned = False  # Binding it by hand says that something else builds it.
        asset.stated = sorted({*asset.stated, *filter(spec.gives, _IMPORTS_MAY_FILL)})
        if spec.gives("also_approves"):
            self._also_approves[spec.name] = {group.pk for group in related["also_approves"]}
        if spec.gives("aliases"):
            for dropped in self._declared_aliases[spec.name] - set(spec.aliases):
                del self._aliases[dropped]
            each_at_field("aliases", spec.aliases, lambda name: self._add_alias(spec.name, name))

    def _add_alias(self, asset: str, name: str) -> None:
        if name in self._assets:
            raise Invalid(f"“{name}” is already an asset's name.")
        if (other := self._aliases.setdefault(name, asset)) != asset:
            raise Invalid(f"“{name}” is already an alias of “{other}”.")

    def save(self) -> None:
        edited = self._assets.values()
        changed = [a for a in edited if a.pk and self._values(a) != self._stored_values[a.pk]]
        bulk.update(changed, self._saved_fields)
        bulk.insert([asset for asset in edited if not asset.pk])
        ids = dict(Asset.objects.filter(name__in=list(self._assets)).values_list("name", "pk"))

        stored, wanted = self._stored_aliases, self._aliases
        Alias.objects.filter(name__in=[n for n in stored if wanted.get(n) != stored[n]]).delete()
        bulk.insert(
            [Alias(name=n, asset_id=ids[a]) for n, a in wanted.items() if stored.get(n) != a]
        )

        pairs = [(ids[name], pk) for name, pks in self._also_approves.items() for pk in pks]
        rows = _AlsoApproves.objects.filter(asset__in=[ids[name] for name in self._also_approves])
        bulk.replace(rows, ("asset_id", "ownergroup_id"), pairs)


def describe_assets(names: Collection[str]) -> Descriptions:
    return describe_rows(Asset.objects.filter(name__in=names), AssetSpec)


def save_lineage(_: Actor, specs: Sequence[AssetSpec]) -> None:
    given = [spec for spec in specs if any(map(spec.gives, _ENDS))]
    if not given:
        return
    find = asset_finder({name for spec in given for name in (spec.name, *spec.reads, *spec.writes)})
    wanted: dict[str, list[tuple[int, int, str]]] = {field: [] for field in _ENDS}

    def collect(spec: AssetSpec) -> None:
        for field in filter(spec.gives, _ENDS):
            ends = each_at_field(field, getattr(spec, field), find)
            wanted[field] += [(find(spec.name).pk, end.pk, field) for end in ends]

    at_positions(specs, collect)
    for field, (own, other) in _ENDS.items():
        ids = [find(spec.name).pk for spec in given if spec.gives(field)]
        stated = Edge.objects.filter(origin=field, **{f"{own}__in": ids})
        bulk.replace(stated, (f"{own}_id", f"{other}_id", "origin"), wanted[field])


def describe_lineage(names: Collection[str]) -> Descriptions:
    described: Descriptions = {name: {field: [] for field in _ENDS} for name in names}
    for field, (own, other) in _ENDS.items():
        edges = Edge.objects.filter(origin=field, **{f"{own}__name__in": names})
        for name, end in sorted(edges.values_list(f"{own}__name", f"{other}__name")):
            described[name][field].append(end)
    return described
