"""Updates the catalog from a dbt manifest, and records what changed since the last one."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from catalog.imports import bulk, column_lineage
from catalog.imports.adoption import join_to_declared
from catalog.imports.dbt.dbt_versions import save_versions
from catalog.imports.identity import AssetReference, Directory, describe_assets, table_fields
from catalog.imports.import_log import Imported, happened_at
from catalog.models import Asset, AssetChange, ColumnEdge, DbtTest, Definition, Edge
from connectors.dbt import code_text
from connectors.dbt.manifest import EPHEMERAL, Manifest, Node
from connectors.formats.column_lineage import edited_columns
from core import graphs
from core.text import listing

# Comparing SQL takes far longer than storing it. Further edits are recorded without their columns.
MAX_COMPARED = 200
_AS_STATED = (
    "form",
    "relation",
    "path",
    "description",
    "labels",
    "column_notes",
    "code",
    "parents",
)
_TRACED_FROM = {"asset_id", "compiled_sql", "parents", "adapter"}


def import_manifest(manifest: Manifest, imported: Imported) -> None:
    before = {each.key: each for each in Definition.objects.filter(origin=imported.source)}
    references = [_named(node) for node in manifest.nodes]
    join_to_declared([reference for reference in references if reference.key not in before])
    directory = Directory(references)
    ids = directory.place(before)
    imported.assets_added += len(directory.new_assets)
    _record_edits(manifest, before, ids, imported)
    _save_definitions(manifest, before, ids, imported)
    _remove([each for key, each in before.items() if key not in ids], manifest, imported)
    _save_edges(manifest, ids, imported)
    _save_tests(manifest, imported)
    save_versions(imported.source, manifest.versions)
    # If a model and a source are the same table, the model's description wins.
    nodes = sorted(manifest.nodes, key=lambda node: node.resource != "source")
    describe_assets({ids[node.key]: node.description for node in nodes if node.description})


def _named(node: Node) -> AssetReference:
    if node.table:
        kind = "view" if node.form == "view" else "table"
        return AssetReference(node.key, kind, node.table, is_spelled_exactly=True)
    kind = node.form if node.resource == "exposure" or node.form == EPHEMERAL else "table"
    return AssetReference(node.key, kind, None, f"{node.name} ({kind})")


def _record_edits(
    manifest: Manifest, before: dict[str, Definition], ids: dict[str, int], imported: Imported
) -> None:
    for node in manifest.nodes:
        if (old := before.get(node.key)) and (summary := _edit(old, node)):
            may_compare = node.compiled_sql and len(imported.changes) < MAX_COMPARED
            texts = (old.compiled_sql, node.compiled_sql)
            change = AssetChange(
                asset_id=ids[node.key],
                kind=AssetChange.Kind.SQL_EDITED if node.code else AssetChange.Kind.OTHER,
                columns=edited_columns(*texts, manifest.adapter) if may_compare else [],
                summary=summary,
                happened_at=happened_at(manifest.generated_at, old.described_at),
            )
            if change.columns:
                change.summary += f" It changed {listing(change.columns)}."
            imported.changes.append(change)


def _edit(old: Definition, node: Node) -> str:
    """Describe the edit, if any. Compiled SQL is ignored, since it can contain the run's time."""
    texts = {old.code, node.code}
    if len(texts) > 1 and all(texts) and len({code_text.checksum(node.path, t) for t in texts}) > 1:
        return f"The SQL in {node.path or node.key} was edited."
    pairs = {key: (old.checksums.get(key, new), new) for key, new in node.checksums.items()}
    # A macro's checksum from 0.1.0 is shorter, and cannot be compared: it included comments.
    edited = [key for key, (was, new) in pairs.items() if was != new and len(was) == len(new)]
    if edited and node.resource == "seed":
        return f"The seed file {node.path} was edited."
    if edited:
        return f"A macro that it calls was edited: {listing(k.rpartition('.')[2] for k in edited)}."
    return ""


def _values(node: Node, old: Definition | None) -> dict[str, Any]:
    values = {name: getattr(node, name) for name in _AS_STATED} | table_fields(node.table)
    values |= {"compiled_sql": node.compiled_sql, "checksums": node.checksums}
    if old and _edit(old, node):
        values["previous_code"] = {"source": old.code, "compiled_sql": old.compiled_sql}
    elif old and not node.compiled_sql:  # A run compiles only the models that it selects.
        values |= {"compiled_sql": old.compiled_sql, "checksums": old.checksums | node.checksums}
        values["relation"] = node.relation or old.relation
    return values


def _save_definitions(
    manifest: Manifest, before: dict[str, Definition], ids: dict[str, int], imported: Imported
) -> None:
    now, outdated = timezone.now(), []
    depths = graphs.depths({node.key: node.parents for node in manifest.nodes})
    new: list[Definition] = []
    stale: list[Definition] = []
    for node in manifest.nodes:
        old = before.get(node.key)
        values = _values(node, old) | {"asset_id": ids[node.key], "adapter": manifest.adapter}
        differing = {name for name in values if not old or getattr(old, name) != values[name]}
        if not differing and old and old.depth == depths[node.key]:
            continue
        values |= {"depth": depths[node.key], "described_at": manifest.generated_at}
        if differing & _TRACED_FROM:
            values["trace_asked_at"] = now if values["compiled_sql"] else None
            outdated += [old.asset_id] if old else []
            if not values["compiled_sql"]:
                values["traced_columns"] = []
        definition = old or Definition(origin=imported.source, key=node.key)
        for name, value in values.items():
            setattr(definition, name, value)
        (stale if old else new).append(definition)
    bulk.insert(new)
    bulk.update(stale)
    # Their column lineage is unknown until they are traced again.
    ColumnEdge.objects.filter(origin=imported.source, downstream__in=outdated).delete()
    unsure = set(outdated)
    column_lineage.queue_readers_of(imported.source, [d.key for d in stale if d.asset_id in unsure])
    imported.definitions_changed += len(new) + len(stale)


def _remove(gone: list[Definition], manifest: Manifest, imported: Imported) -> None:
    """Their assets stay, because incidents and receipts point at them."""
    for definition in gone:
        when = happened_at(manifest.generated_at, definition.described_at)
        summary = f"{definition.key} was removed from the dbt project."
        imported.changes.append(
            AssetChange(asset_id=definition.asset_id, summary=summary, happened_at=when)
        )
    assets = [definition.asset_id for definition in gone if definition.compiled_sql]
    ColumnEdge.objects.filter(origin=imported.source, downstream__in=assets).delete()
    Definition.objects.filter(pk__in=[definition.pk for definition in gone]).delete()
    # If the settings bind the table of a deleted model, another tool may have taken it over.
    disabled = [each.asset_id for each in gone if each.key in manifest.disabled]
    is_abandoned = Q(pk__in=disabled) | ~Q(stated__contains=["connection"])
    Asset.objects.filter(pk__in=[each.asset_id for each in gone]).update(is_abandoned=is_abandoned)


def _save_edges(manifest: Manifest, ids: dict[str, int], imported: Imported) -> None:
    wanted = {(ids[parent], ids[node.key]) for node in manifest.nodes for parent in node.parents}
    stored = Edge.objects.filter(origin=imported.source).values_list("upstream", "downstream", "pk")
    present = {(up, down): pk for up, down, pk in stored}
    unwanted = [pk for pair, pk in present.items() if pair not in wanted]
    imported.edges_removed += Edge.objects.filter(pk__in=unwanted).delete()[0]
    imported.add_edges(imported.source, wanted - set(present))


def _save_tests(manifest: Manifest, imported: Imported) -> None:
    stored = DbtTest.objects.filter(origin=imported.source)
    fields = ("key", "name", "generic", "column", "subject", "parents")
    present = {row[0]: row for row in stored.values_list(*fields)}
    new = [test for test in manifest.tests if present.get(test.key) != tuple(vars(test).values())]
    keys = {test.key for test in new} | (set(present) - {test.key for test in manifest.tests})
    stored.filter(key__in=keys & set(present)).delete()
    bulk.insert([DbtTest(origin=imported.source, **vars(t)) for t in new])
    imported.definitions_changed += len(keys)
