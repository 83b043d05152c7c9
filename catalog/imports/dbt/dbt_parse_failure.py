"""A project that dbt could not parse, as a failed build of one model.

No model was built. One of them stands for that, so that it opens one incident.
"""

from dataclasses import replace

from accounts.actors import Actor
from catalog.commits.builds import save_project
from catalog.commits.recording import HistoryRecorder
from catalog.imports.import_log import Imported
from catalog.models import Definition
from connectors.dbt.artifacts import Artifacts
from connectors.dbt.manifest import EPHEMERAL
from connectors.dbt.results import Result
from core.errors import Invalid
from core.text import short_listing


def as_failed_build(actor: Actor, artifacts: Artifacts, imported: Imported) -> Artifacts:
    """It also records the commits, as not yet built. Use it inside an import."""
    failure, history = artifacts.parse_failure, artifacts.history
    assert failure
    defined = Definition.objects.filter(origin=imported.source, key__startswith="model.")
    models = list(defined.exclude(form=EPHEMERAL).only("key", "asset", "path", "depth"))
    if not models:
        raise Invalid(f"The project {failure.project} is not known yet. Import its manifest.json.")
    reached = set[int]()
    if history:
        recorder = HistoryRecorder(actor, imported, save_project(imported.source, history), history)
        recorder.record()
        reached = recorder.assets_reached_by([history.prefix + path for path in failure.files])
    # The model that dbt names, or else one that uses the file, such as through a macro.
    blamed = min(
        models,
        key=lambda m: (m.path not in failure.files, m.asset_id not in reached, m.depth, m.key),
    )
    where = f" Its error names {short_listing(failure.files, 3)}." if failure.files else ""
    reason = f"dbt cannot parse the project or its profile, so it built nothing.{where}"
    results = [Result(each.key, "skipped", None, failure.at) for each in models if each != blamed]
    failed = Result(blamed.key, "error", None, failure.at, reason=reason)
    return replace(artifacts, run_results=[failed, *results])
