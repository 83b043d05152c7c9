"""Importing dbt's artifacts."""

from accounts.actors import Actor
from catalog.commits.builds import tying_to_commits
from catalog.dbt_projects import ORIGIN_PREFIX
from catalog.imports import binding, bulk, column_lineage, ownership
from catalog.imports.code_owners import with_code_owners
from catalog.imports.dbt import dbt_results
from catalog.imports.dbt.dbt_manifest import import_manifest
from catalog.imports.dbt.dbt_parse_failure import as_failed_build
from catalog.imports.differences import set_columns
from catalog.imports.import_log import Imported, record_import, require_importer
from catalog.models import DbtTest, Definition
from connectors.dbt.artifacts import Artifacts, read_artifacts
from connectors.dbt.manifest import Manifest
from connectors.dbt.results import Catalog
from core.errors import Invalid
from core.files import decode
from core.hooks import Hook

save_metrics: Hook[[Manifest, Imported], None] = Hook()


def import_dbt(actor: Actor, artifacts: Artifacts) -> Imported:
    require_importer(actor)
    return import_artifacts(actor, artifacts)


def import_artifacts(actor: Actor, artifacts: Artifacts) -> Imported:
    """Checks no permission."""
    with record_import(actor, "dbt") as imported:
        manifest = artifacts.manifest
        named = manifest or artifacts.parse_failure
        imported.source = ORIGIN_PREFIX + named.project if named else _origin_of(artifacts)
        if artifacts.parse_failure:
            artifacts = as_failed_build(actor, artifacts, imported)
        if manifest:
            with tying_to_commits(actor, artifacts, imported):
                import_manifest(with_code_owners(manifest, imported), imported)
            binding.bind_dbt_tables(actor, imported.source, manifest)
            save_metrics(manifest, imported)
        if artifacts.catalog:
            _import_catalog(artifacts.catalog, imported)
        dbt_results.add_reports(artifacts, imported)
        defined = Definition.objects.filter(origin=imported.source).values_list("asset", flat=True)
        imported.owners_filled = ownership.fill_in(actor, defined)
    return imported


def read_own_results(results: bytes, manifest: bytes) -> Imported:
    """The files of a run that Spellbook started. They change nothing in the catalog."""
    files = {"run_results.json": results, "manifest.json": manifest}
    artifacts = read_artifacts((name, decode(file, name)) for name, file in files.items() if file)
    imported = Imported(_origin_of(artifacts))
    dbt_results.add_reports(artifacts, imported, is_own_run=True)
    return imported


def _origin_of(artifacts: Artifacts) -> str:
    """The other files do not name their project, so it is the one that knows most of their keys."""
    keys = [result.key for result in (artifacts.run_results or []) + artifacts.source_results]
    keys += artifacts.catalog.columns if artifacts.catalog else []
    origins = [
        *Definition.objects.filter(key__in=keys).values_list("origin", flat=True),
        *DbtTest.objects.filter(key__in=keys).values_list("origin", flat=True),
    ]
    if keys and not origins:
        raise Invalid(
            "These files are about a project that is not known yet. Add its manifest.json."
        )
    if artifacts.sources and not keys:
        # An empty freshness report can only be placed where there is one project.
        projects = Definition.objects.filter(origin__startswith=ORIGIN_PREFIX).values_list("origin")
        known = [origin for (origin,) in projects.distinct()[:2]]
        origins = known if len(known) == 1 else []
    return max(sorted(set(origins)), key=origins.count, default="dbt")


def _import_catalog(catalog: Catalog, imported: Imported) -> None:
    described = Definition.objects.filter(origin=imported.source, key__in=catalog.columns)
    stale = [each for each in described if each.columns != catalog.columns[each.key]]
    for definition in stale:
        columns = catalog.columns[definition.key]
        imported.changes += set_columns(definition, columns, catalog.generated_at)
    bulk.update(stale, ["columns", "columns_at"])
    if at := catalog.generated_at:
        # The rest are now known to have been unchanged until then, which dates their next change.
        described.filter(columns_at__lt=at).update(columns_at=at)
    column_lineage.queue_readers_of(imported.source, [definition.key for definition in stale])
    imported.definitions_changed += len(stale)
