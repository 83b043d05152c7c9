"""Maps each OpenLineage dataset to one asset, under all of its names and partitions."""

from collections.abc import Iterable

from catalog.imports.adoption import merge_assets
from catalog.imports.identity import AssetReference, Directory, table_fields
from catalog.imports.import_log import Imported
from catalog.models import Alias, Asset, Definition, Edge
from connectors.dataset_names import Identifier, identify
from connectors.formats.openlineage import Dataset
from core.errors import Invalid

ORIGIN = "openlineage"
LINKED = "openlineage:symlink"
# Each can need a merge, and a year of daily folders must not hold up one import.
MAX_OLD_KEYS_AT_ONCE = 100


def define(datasets: list[Dataset], keys: set[str], imported: Imported) -> dict[str, Definition]:
    """Give each dataset an asset. Return the definitions of those, and of `keys`, by key."""
    groups = [[dataset.identifier, *dataset.links] for dataset in datasets]
    old_keys = _groups_of_old_keys()
    groups += old_keys
    dated = {each.key: each.series for group in groups for each in group if each.series}
    groups += [[series] for series in dated.values()]
    known = _place(groups, keys | {each.key for group in groups for each in group}, imported)
    pairs = {(known[key].asset_id, known[series.key].asset_id) for key, series in dated.items()}
    _link(pairs, imported)
    for today, old in old_keys:
        _rename(old.key, today.table.name if today.table else today.key)
    return known


def _rename(old: str, new: str) -> None:
    """An asset must not stay named after one of its partitions. The old name becomes an alias."""
    alias = Alias.objects.filter(name=new, asset__name=old, asset__is_declared=False).first()
    if alias:
        Alias.objects.filter(pk=alias.pk).update(name=old)
        Asset.objects.filter(pk=alias.asset_id).update(name=new)


def _place(
    groups: list[list[Identifier]], keys: set[str], imported: Imported
) -> dict[str, Definition]:
    known = _stored(keys)
    unsettled = [
        group
        for group in _join_overlapping(groups)
        if not all(each.key in known for each in group)
        or len({known[each.key].asset_id for each in group}) > 1
    ]
    if not unsettled:
        return known
    references = [
        [AssetReference(each.key, each.kind, each.table) for each in group] for group in unsettled
    ]
    directory = Directory([reference for group in references for reference in group])
    ids = directory.place_groups(references, {key: each.asset_id for key, each in known.items()})
    new = [
        Definition(
            origin=ORIGIN,
            key=each.key,
            asset_id=ids[each.key],
            form=each.kind,
            labels={"namespace": [each.namespace]},
            **table_fields(each.table),
        )
        for group in unsettled
        for each in group
        if each.key not in known
    ]
    Definition.objects.bulk_create(new, 1000)
    imported.assets_added += len(directory.new_assets)
    imported.definitions_changed += len(new)
    for group in unsettled:
        if len({ids[each.key] for each in group}) > 1:
            _merge_or_link([each.key for each in group], imported)
    return _stored(keys)


def _stored(keys: Iterable[str]) -> dict[str, Definition]:
    return {each.key: each for each in Definition.objects.filter(origin=ORIGIN, key__in=keys)}


def _join_overlapping(groups: list[list[Identifier]]) -> list[list[Identifier]]:
    """Groups that share a name become one. Tables come first, since they name the asset."""
    joined: dict[str, dict[str, Identifier]] = {}
    for group in groups:
        members = joined.get(group[0].key, {})
        for each in group:
            others = joined.get(each.key, {each.key: each})
            if others is not members:
                members.update(others)
                joined.update(dict.fromkeys(others, members))
    distinct = {id(members): members for members in joined.values()}
    return [sorted(each.values(), key=lambda one: not one.table) for each in distinct.values()]


def _groups_of_old_keys() -> list[list[Identifier]]:
    """Pair the keys that 0.1.0 stored with what they mean today."""
    old = Definition.objects.filter(origin=ORIGIN, has_old_key=True).order_by("pk")
    groups: list[list[Identifier]] = []
    done = []
    for definition in old.only("key", "labels", "table_name", "database", "store", "host"):
        if len(groups) == MAX_OLD_KEYS_AT_ONCE:
            break
        namespace = definition.labels["namespace"][0]
        name = definition.key.removeprefix(f"{namespace}/")
        today = identify(namespace, name, is_table_location=bool(definition.table))
        if today.key != definition.key:
            groups.append([today, Identifier(definition.key, namespace, today.kind, None)])
        elif today.table and not definition.table:
            # Define it anew as a table, which finds the assets that are that table.
            plain = Identifier(f"{namespace}/{today.table.name}", namespace, "table", today.table)
            groups.append([plain, Identifier(definition.key, namespace, "table", None)])
        done.append(definition.pk)
    if done:
        old.filter(pk__in=done).update(has_old_key=False)
    return groups


def _merge_or_link(keys: list[str], imported: Imported) -> None:
    """Merge these keys' assets. Link those that cannot be merged both ways, to keep lineage."""
    defined = Definition.objects.filter(origin=ORIGIN, key__in=keys)
    tables = set(defined.exclude(table_name="").values_list("asset", flat=True))
    kept, *others = sorted(
        Asset.objects.filter(pk__in=defined.values("asset")),
        key=lambda asset: (
            not asset.is_declared,
            not asset.owner_id,
            not asset.domain_id,
            asset.pk not in tables,
            len(asset.name),
            asset.pk,
        ),
    )
    for other in others:
        if _try_merge(other, kept):
            imported.definitions_changed += 1
        elif _link({(kept.pk, other.pk), (other.pk, kept.pk)}, imported):
            imported.notes.append(
                f"“{kept}” and “{other}” are one dataset. They stay two assets that feed each "
                "other, because their settings differ or both have work under way."
            )


def _link(pairs: set[tuple[int, int]], imported: Imported) -> bool:
    """Return whether any edge was new."""
    stored = Edge.objects.filter(origin=LINKED, upstream__in={up for up, _ in pairs})
    missing = pairs - set(stored.values_list("upstream", "downstream"))
    imported.add_edges(LINKED, missing)
    return bool(missing)


def _try_merge(other: Asset, kept: Asset) -> bool:
    # An import must not replace an owner or a domain (rule 3).
    agrees = other.owner_id in (None, kept.owner_id) and other.domain_id in (None, kept.domain_id)
    if other.is_declared or not agrees:
        return False
    try:
        merge_assets(other, kept)
    except Invalid:
        return False
    return True
