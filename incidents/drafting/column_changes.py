"""A planned change to one column: its SQL, the dbt edits that go with it, and the rebuild."""

from dataclasses import dataclass, field

from pydantic import Field

from accounts.actors import Actor
from accounts.models import Scope
from approvals.proposals import levels
from approvals.step_kind import Fields
from catalog import dbt_projects
from catalog.blast_radius import Affected
from catalog.models import Asset
from catalog.selectors import asset_by_name
from connectors.column_changes.scripts import ColumnChange, Script
from connectors.column_changes.types import is_same_family
from connectors.dbt.edits import column_edits, source_edits
from connectors.dbt.edits.model_sql import Relation
from connectors.errors import ConnectorError
from core.schemas import at_field
from core.text import LINE_LIMIT, TEXT_LIMIT, Line, printable, shorten
from incidents.drafting import rebuilds
from incidents.drafting.fixes import Fix
from incidents.drafting.project_files import edit_files
from steps.column.base import ChangesColumn, script_of
from steps.column.kind import ColumnStep
from steps.manual_column.kind import ManualColumnStep

MAX_APPROVERS = 20


class ColumnChangeRequest(ColumnChange):
    asset: Line = Field(description="A table that dbt does not build.")


@dataclass
class DraftedChange:
    step: ChangesColumn
    script: Script
    affected: list[Affected]
    steps: list[Fields] = field(default_factory=list)
    diff: str = ""
    notes: list[str] = field(default_factory=list)
    """On the dbt edits. The script has its own."""

    def proposal(self, cause: str) -> Fields:
        """As a planned change is sent."""
        evidence = [shorten(printable(note), TEXT_LIMIT) for note in self.notes]
        return {"title": self.step.title, "cause": cause, "evidence": evidence, "steps": self.steps}


def draft_column_change(actor: Actor, asked: ColumnChangeRequest) -> DraftedChange:
    """It asks the warehouse and reads the dbt project, and changes nothing."""
    actor.require_contributor("draft a schema change", Scope.PROPOSE)
    with at_field("asset"):
        asset = asset_by_name(asked.asset)
    step = _step(asset, asked)
    drafted = DraftedChange(step, script_of(step.rehearse()), step.affected())
    own = step.model_dump(mode="json", exclude_defaults=True)
    if asked.change == "drop":  # No edit can give its readers the values back.
        owners = dict.fromkeys(each.owner.handle for each in drafted.affected if each.owner)
        own["approvers"] = list(owners)[:MAX_APPROVERS]
    edited = _edit_project(asset, drafted)
    # The edit comes first, because Spellbook then follows the merge within seconds.
    drafted.steps.append(own | {"after": [each["key"] for each in drafted.steps]})
    if edited:
        fix = Fix(step.title, step.title, asset, has_wrong_rows=False)
        rebuild = rebuilds.of_models([model.pk for model in edited], fix, after=[step.key])
        drafted.steps += rebuild.steps
        drafted.notes += rebuild.notes
    drafted.steps = [each | {"title": shorten(each["title"], LINE_LIMIT)} for each in drafted.steps]
    return drafted


def _step(asset: Asset, asked: ColumnChangeRequest) -> ChangesColumn:
    fields = asked.model_dump() | {"key": "column", "asset": asset.name}
    fields["title"] = shorten(asked.in_words(asset.name), LINE_LIMIT)
    can_write = asset.connection and asset.connection.config.get("write_url")
    if can_write and not levels.why_not_run([asset]):
        return ColumnStep(kind="column", **fields)
    return ManualColumnStep(kind="manual_column", **fields)


def _edit_project(source: Asset, drafted: DraftedChange) -> list[Asset]:
    """Add the step that keeps its readers working, and return the models that it edits."""
    change, forward = drafted.step.change, drafted.script.forward
    is_declared = dbt_projects.dbt_definitions().filter(asset=source, key__startswith="source.")
    if change in ("add", "purge") or not source.connection or not is_declared.exists():
        return []
    (column, old_type), *others = forward.before.items()
    dialect = source.connection.kind
    if change == "retype" and is_same_family(old_type, forward.after[column], dialect):
        return []

    def edit_yaml(text: str, relation: Relation) -> str:
        if change == "rename":
            return source_edits.rename_column(text, relation, column, others[0][0])
        return source_edits.remove_column(text, relation, column) if change == "drop" else text

    step = {"key": "edit", "title": f"Edit the dbt models that read {column} of {source}"}
    try:
        if change == "rename":
            read = column_edits.renamed(column, others[0][0], dialect)
        else:
            as_before = column_edits.cast if change == "retype" else column_edits.emptied
            read = as_before(column, old_type, dialect)
        drafted.diff, models = edit_files(source, [read], edit_yaml)
    except (ConnectorError, ValueError) as error:
        drafted.notes.append(
            f"The dbt edits could not be drafted, so they are a manual step. {error}"
        )
        instructions = f"Edit the dbt project for this change, and merge it: {drafted.step.title}."
        by_hand = {"kind": "manual", "instructions": instructions, "undo": "Revert that edit."}
        drafted.steps.append(step | by_hand | {"asset": source.name})
        return []
    if drafted.diff:
        asset = next(iter(models), source).name
        drafted.steps.append(step | {"kind": "diff", "asset": asset, "diff": drafted.diff})
    if models:
        effect = "get NULL in its place" if change == "drop" else "go on reading it as it was"
        drafted.notes.append(f"With the dbt edits, the models that use {column} {effect}.")
    return models
