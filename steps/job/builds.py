"""What a job on dbt Core would build, kept as its rehearsal, and what that adds to its plan."""

import json
from collections.abc import Sequence

from django.utils import timezone
from pydantic import TypeAdapter

from approvals.targets import frozen_connection
from catalog.models import Asset
from catalog.outputs import assets_written
from connectors.dbt.builds import Build
from connectors.jobs.base import Inspection, Output
from core.errors import Invalid
from core.text import counted, short_listing
from receipts.proof.encoding import digest
from receipts.proof.records import Preview
from steps.job.commands import Command

MAX_NAMED = 10
_INSPECTION = TypeAdapter(Inspection)


def preview_of(
    command: Command,
    diffs: Sequence[str],
    found: Inspection,
    inputs: dict[str, str],
) -> Preview:
    """`inputs` are what its diffs make it read, as `new_inputs` gives them."""
    tables = [node.table for node in found.build.nodes]
    sentences = [f"dbt would build {_named(tables)}." if tables else "dbt would build nothing."]
    if found.commit:
        edits = f", with uncommitted edits to {_named(found.uncommitted)}"
        has_own_edits = found.uncommitted and not found.has_diffs
        sentences.append(f"That is at commit {found.commit[:12]}{edits if has_own_edits else ''}.")
    if found.unfit_diffs:
        sentences.append(
            f"It leaves out {counted(found.unfit_diffs, 'diff')} that the project does not fit."
        )
    elif found.has_diffs:
        sentences.append("It includes the earlier steps’ edits.")
    return Preview(
        summary=" ".join(sentences),
        at=timezone.now(),
        connection=frozen_connection(command.connection),
        found={
            "inspection": _INSPECTION.dump_json(found).decode(),
            "command": _command(command),
            "diffs": digest(list(diffs)),
            "inputs": json.dumps(inputs),
        },
    )


def not_inspected(command: Command, reason: str) -> Preview:
    summary = (
        f"What dbt would build is not known yet. {reason} "
        "A worker finds out before it starts, and then asks again."
    )
    connection = frozen_connection(command.connection)
    return Preview(summary=summary, at=timezone.now(), connection=connection)


def inspection_in(preview: Preview | None) -> Inspection | None:
    stored = preview.found.get("inspection") if preview else None
    return _INSPECTION.validate_json(stored) if stored else None


def is_of(preview: Preview, command: Command) -> bool:
    """A changed listing may select other models."""
    return preview.found.get("command") == _command(command)


def follows(preview: Preview, diffs: Sequence[str]) -> bool:
    return preview.found.get("diffs") == digest(list(diffs))


def work(found: Inspection) -> dict[str, str]:
    """The commit is left out, so that one which changes none of this keeps the approval."""
    lines = [f"{node.table} from {node.path}, code {node.code[:8]}" for node in found.build.nodes]
    return {"builds": "\n".join(lines) or "Nothing", "code": found.build.code}


def assets(found: Inspection, listed: list[Asset]) -> list[Asset]:
    nodes = found.build.nodes
    written = assets_written([Output(node.key, node.table) for node in nodes], listed)
    unknown = [
        node.table for node in nodes if not written[node.key] and node.path not in found.added_files
    ]
    if unknown:
        raise Invalid(
            f"dbt would build {_named(unknown)}, which no asset is, so nobody could approve it. "
            "Import the project's manifest, or add it under `assets` in the settings."
        )
    touched = {*listed, *(asset for each in written.values() for asset in each)}
    return sorted(touched, key=lambda asset: asset.name)


def new_inputs(before: Build | None, after: Build) -> dict[str, str]:
    """What a model reads in `after` only: parents' tables by unique_id, and dotted names."""
    known = {node.key: node for node in before.nodes} if before else {}
    built, found = {node.key for node in after.nodes}, {}
    for node in after.nodes:
        old = known.get(node.key)
        for key, table in node.parents.items():
            if key not in built and not (old and old.parents.get(key) == table):
                found[key] = table
        for name in sorted(set(node.dotted_names).difference(old.dotted_names if old else [])):
            found.setdefault(name, name)
    return found


def inputs_in(preview: Preview | None) -> dict[str, str]:
    return dict(json.loads(preview.found.get("inputs", "{}"))) if preview else {}


def assets_read(preview: Preview, written: list[Asset]) -> list[Asset]:
    inputs = inputs_in(preview)
    read = assets_written([Output(key, table) for key, table in inputs.items()], [])
    # Most dotted names are columns, so only a parent has to be an asset.
    if unknown := [table or key for key, table in inputs.items() if key != table and not read[key]]:
        raise Invalid(
            f"A diff makes dbt read {_named(unknown)}, which no asset is, so nobody could approve "
            "it. Import the project's manifest, or add it under `assets` in the settings."
        )
    others = {asset for each in read.values() for asset in each}.difference(written)
    return sorted(others, key=lambda asset: asset.name)


def _command(command: Command) -> str:
    return json.dumps([command.connection.kind, command.runs, command.values], sort_keys=True)


def _named(names: list[str]) -> str:
    return short_listing(names, MAX_NAMED)
