"""What the two kinds share that change a column: by Spellbook, and by a person."""

from collections.abc import Sequence

from django.utils import timezone
from pydantic.json_schema import SkipJsonSchema

from accounts.actors import WORKER, Actor
from approvals.models import Step
from approvals.step_kind import Fields, Plan, PreviewContext, StepKind, new_preview, previewing
from catalog import dbt_projects
from catalog.blast_radius import Affected, blast_radius
from catalog.columns import ColumnPath, columns_of
from catalog.models import Asset, AssetChange, Connection
from catalog.table_assets import assets_among
from checks.planned_columns import relearn_columns
from connectors.column_changes import hosted, postgres
from connectors.column_changes.scripts import Alteration, ColumnChange, Script
from connectors.errors import Refused
from connectors.sql_changes import Table
from connectors.warehouses.hosted import HostedWarehouse
from connectors.warehouses.postgres import PostgresConnection
from core.errors import Invalid
from core.schemas import at_field
from core.text import LINE_LIMIT, OptionalLine, counted, listing, short_listing, shorten
from receipts import log
from receipts.proof.records import Preview, Undo
from steps import warehouse

MAX_NAMED = 5
_KINDS_OF_CHANGE = {
    "add": AssetChange.Kind.COLUMN_ADDED,
    "rename": AssetChange.Kind.COLUMN_RENAMED,
    "retype": AssetChange.Kind.COLUMN_RETYPED,
}


def script_of(preview: Preview | None) -> Script:
    assert preview
    return Script.model_validate_json(preview.found["script"])


def _is_built_by_dbt(assets: Sequence[Asset]) -> bool:
    return dbt_projects.built_definitions().filter(asset__in=assets).exists()


class ChangesColumn(ColumnChange, StepKind):
    rolls_back: SkipJsonSchema[OptionalLine] = ""
    """In an undo, the digest of the step whose recorded rollback this one runs."""

    def generated_title(self) -> str:
        return shorten(
            "Roll back: " * bool(self.rolls_back) + self.in_words(self.asset), LINE_LIMIT
        )

    def needs_preview(self) -> bool:
        return True

    def warehouse(self) -> tuple[Connection, PostgresConnection | HostedWarehouse]:
        asset = self.named_asset()
        connection = asset.connection
        with at_field("asset"):
            config = connection and connection.connector
            if not connection or not isinstance(config, PostgresConnection | HostedWarehouse):
                raise Invalid(f"{asset} is not a table in a warehouse. Give it a `connection`.")
        return connection, config

    def _recorded_rollback(self) -> Alteration:
        """Its own fields must be that step's, since they are what approvers read first."""
        standing = Step.objects.filter(status=Step.Status.DONE, is_undone=False)
        for done in standing.filter(digest=self.rolls_back):
            draft = done.draft
            if (
                isinstance(draft, ChangesColumn)
                and draft.in_words("") == self.in_words("")
                and draft.named_asset() == self.named_asset()
                and (rollback := script_of(done.preview).rollback)
            ):
                return rollback
        raise Invalid("It names no such change to this table that can be rolled back.")

    def _write_script(self) -> Script:
        asset, (_, config) = self.named_asset(), self.warehouse()
        if isinstance(config, PostgresConnection):
            writes = self.is_automatic
            if self.rolls_back:
                return postgres.script_for_rollback(
                    config, self._recorded_rollback(), writes=writes
                )
            return postgres.write_script(config, asset.table_name, self, writes=writes)
        if not self.rolls_back:
            return hosted.write_script(config, asset.table_name, self)
        rollback = self._recorded_rollback()
        if changed := hosted.compare(config, rollback.table, rollback.before):
            raise Refused(f"{rollback.table} has changed: {listing(changed)}.")
        return hosted.script_for_rollback(rollback)

    def preview(self, context: PreviewContext) -> Preview:
        return self.rehearse()

    def rehearse(self) -> Preview:
        """It reads no row, so there is nothing to log or to withhold."""
        asset, (connection, _) = self.named_asset(), self.warehouse()
        with at_field("asset"):
            if _is_built_by_dbt([asset]):
                raise Invalid(f"dbt builds {asset}, and would undo this. Edit it in its project.")
        with previewing("column"):
            script = self._write_script()
            for view in script.stale_views:
                if not _is_built_by_dbt(_listed(connection, [view])):
                    raise Refused(f"The view {view} reads it. Change or drop that view first.")
        said = [script.forward.loss or "It loses no data.", *script.notes, self._reach()]
        summary = " ".join(filter(None, said))
        return new_preview(connection, summary, script=script.model_dump_json())

    def affected(self) -> list[Affected]:
        """If the catalog does not know the column, all that the table reaches (rule 12)."""
        if self.change in ("add", "purge"):  # Nothing reads it by name.
            return []
        asset = self.named_asset()
        if self.column.lower() in (column.name for column in columns_of(asset)):
            return blast_radius(asset, self.column)
        assumed = ColumnPath(None, is_assumed=True)
        return [each._replace(path=assumed) for each in blast_radius(asset)]

    def _reach(self) -> str:
        if not (names := [each.name for each in self.affected()]):
            return ""
        return f"It can reach {counted(len(names), 'asset')}: {short_listing(names, MAX_NAMED)}."

    def plan(self, preview: Preview | None) -> Plan:
        asset, (connection, config) = self.named_asset(), self.warehouse()
        warehouse.findings(preview, connection)
        script = script_of(preview)
        table, assets = script.forward.table, [asset]
        if isinstance(config, PostgresConnection):
            assets += warehouse.assets_of(connection, table)
            assets += _listed(connection, script.also_changes)
        work = {"change": self.generated_title(), "table": table, "statement": script.sql}
        work |= {"rollback": script.rollback_sql} if script.rollback else {}
        work |= {"instructions": " ".join(script.notes)} if not self.is_automatic else {}
        return Plan(
            list(dict.fromkeys(assets)),
            work,
            self._undo(script),
            f"{self.kind}:{connection.name}/{table}",
            connection if self.is_automatic else None,
        )

    def effect(self, work: dict[str, str]) -> dict[str, str]:
        """It is the same act whichever views are rebuilt around it."""
        return {name: work[name] for name in ("change", "table")}

    def _undo(self, script: Script) -> Undo:
        if script.rollback:
            who = "Spellbook runs" if self.is_automatic else "Run"
            text = f"{who} the rollback SQL. {script.rollback.loss}".strip()
            return Undo(kind="reverse_step", text=text)
        if script.forward.loss:
            return Undo(kind="irreversible", text=script.forward.loss)
        return Undo(kind="instructions", text="Propose the change again.")

    def on_ended(self, actor: Actor, step: Step) -> None:
        """Recorded, so that the diagnosis of anything that it breaks can name it."""
        if step.status != Step.Status.DONE or not (asset := step.asset):
            return
        case, names = step.proposal.case, list(script_of(step.preview).forward.after)
        kind = _KINDS_OF_CHANGE.get(self.change, AssetChange.Kind.COLUMN_REMOVED)
        change = asset.changes.create(
            summary=f"{self.generated_title()}, in {case}.",
            kind=AssetChange.Kind.OTHER if self.rolls_back else kind,
            columns=[name.lower() for name in names],
            happened_at=timezone.now(),
            recorded_by=WORKER.identity().name,
        )
        log.append(asset.log_subject, WORKER.frozen(), change.as_event())
        if not case.is_alarm:  # An incident's checks have to pass as they are (rule 9).
            relearn_columns(asset, names)

    def undo_step(self, done: Step, earlier: Sequence[Step]) -> Fields:
        return self.model_dump(include={"kind", *ColumnChange.model_fields}) | {
            "rolls_back": done.digest
        }


def _listed(connection: Connection, names: list[str]) -> list[Asset]:
    """The assets among views and partitions, which need not be listed."""
    return assets_among(connection, [Table(name=name, is_view=True) for name in names], "changing")
