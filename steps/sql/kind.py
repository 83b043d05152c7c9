from collections.abc import Sequence
from typing import Annotated, Literal

from django.db import transaction
from django.utils import timezone
from pydantic import AfterValidator, Field

from approvals.models import Step
from approvals.proposals import levels, withheld
from approvals.step_kind import Fields, Plan, PreviewContext, StepKind, new_preview, previewing
from catalog.models import Asset, Connection
from catalog.query_permissions import forbidden_assets
from catalog.table_assets import assets_among
from connectors import sql_changes
from connectors.sql_changes.preview import undo_risks
from connectors.warehouses.postgres import PostgresConnection
from core.durations import format_duration
from core.errors import Forbidden, Invalid
from core.schemas import InvalidFields, at_field
from core.text import Text, counted, listing
from receipts import log
from receipts.proof import events
from receipts.proof.records import IdentityRef, Preview, Undo
from steps import warehouse
from steps.sql import runner
from steps.sql.rehearsals import Rehearsals

# It is part of a step's digest, so new wording would void approvals.
DEFAULT_LIMIT = "a tenth more than in the rehearsal"


def _one_statement(text: str) -> str:
    sql_changes.parse_statement(text)
    return text


class SqlStep(runner.ChangesRows):
    """Spellbook runs one INSERT, UPDATE, DELETE or MERGE on the connection of `asset`."""

    label = "SQL"
    may_be_auto_approved = True
    kind: Literal["sql"]
    statement: Annotated[Text, AfterValidator(_one_statement)]
    row_limit: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Above this it rolls back. By default, a tenth more than in the dry run.",
    )

    @classmethod
    def preview_session(cls) -> Rehearsals:
        return Rehearsals()

    def preview(self, context: PreviewContext) -> Preview:
        """Its count, or its error, tells its author something of the rows (rule 13).

        So it runs only on the record (rule 10), and never in a dry run, which records nothing.
        """
        # What the done steps did is in the table already.
        earlier = [step for step in context.earlier if step.key not in context.done]
        if context.is_dry_run:
            return self._examine(earlier, context.session)
        with transaction.atomic():
            event = events.Rehearsed(statement=self.statement)
            log.append(self.named_asset().log_subject, context.proposer, event)
        return self._preview_for(context.proposer, earlier, context.session)

    def _examine(self, earlier: Sequence[StepKind], shared: Rehearsals) -> Preview:
        """Check the statement without reading a row."""
        connection, config = warehouse.writable(self.named_asset())
        with previewing("statement"):
            found = shared.on(config).examine(self._parsed(), _statements(earlier, config, shared))
        summary = f"It is valid for {found.table}. Its rows are counted only when it is proposed."
        return self._new_preview(connection, summary, found, rows=0)

    def _preview_for(
        self, viewer: IdentityRef, earlier: Sequence[StepKind], shared: Rehearsals
    ) -> Preview:
        """`earlier` are the steps that it comes after and that are not done yet, in order."""
        # No row is read for a step that nobody could approve, or that Spellbook may not run.
        plan = self.plan(examined := self._examine(earlier, shared))
        if reason := levels.why_not_run(plan.assets):
            raise Forbidden(reason)
        if viewer.kind == "system":  # A playbook's statement comes from the settings.
            return self._count(plan, earlier, shared)
        may_query = not forbidden_assets(viewer, [*plan.assets, *plan.reads])
        try:
            counted_rows = self._count(plan, earlier, shared)
            said = counted_rows.summary
        except Invalid as failure:
            if may_query:
                raise
            # A refusal would tell the proposer that some row met their condition.
            reason = (
                failure.problems[0].message if isinstance(failure, InvalidFields) else str(failure)
            )
            counted_rows, said = examined, f"It is likely to fail. {reason}"
        found = dict(counted_rows.found)
        if not may_query:
            # The kind of undo is public, so it must not follow from the trial on the rows.
            tried, found["irreversible"] = found["irreversible"], self._why_no_promise(examined)
            if tried and not found["irreversible"]:
                found["refusal"] = f"Its undo failed when it was tried: {tried}."
                said += f" It will not run. {found['refusal']}"
        summary = f"{said} Its limit is {counted(int(found['row_limit']), 'row')}."
        whole = counted_rows.model_copy(update={"summary": summary, "found": found})
        return warehouse.withhold(whole, f"It is valid for {examined.found['table']}.")

    def _why_no_promise(self, examined: Preview) -> str:
        """Why no undo can be promised without reading a row, as a clause, or nothing."""
        if reason := examined.found["irreversible"]:
            return reason
        _, config = warehouse.writable(self.named_asset())
        with previewing("statement"):
            risks = undo_risks(config, self._parsed(), is_one_row=self.row_limit == 1)
        if not risks:
            return ""
        return (
            f"the undo could break {listing(risks, 'or')}, which depends on rows that its"
            " proposer may not query"
        )

    def assets_in_condition(self, preview: Preview) -> list[Asset]:
        connection, _ = warehouse.writable(self.named_asset())
        named = preview.found["table"]
        reads = warehouse.footprint_of(preview, named).reads
        others = [table for table in reads if named not in (table.name, *table.parents)]
        return assets_among(connection, others, "reading")

    def _count(self, plan: Plan, earlier: Sequence[StepKind], shared: Rehearsals) -> Preview:
        connection, config = warehouse.writable(self.named_asset())
        with previewing("statement"):
            found = shared.on(config).preview(self._parsed(), _statements(earlier, config, shared))
        rows, unseen = found.counts.total, _not_previewed(earlier, plan, found)
        summary = _summary(found, unseen)
        with at_field("row_limit"):
            if self.row_limit and rows > self.row_limit:
                raise Invalid(
                    f"The dry run touched {counted(rows, 'row')}, which is more. {summary}"
                )
            if unseen and not rows and not self.row_limit:
                raise Invalid(f"Give a row limit, or it would be 0. {summary}")
        # Most triggers write one row for each row changed.
        expected = rows * (1 + len(found.footprint.triggered))
        return self._new_preview(connection, summary, found, expected)

    def _parsed(self) -> sql_changes.Statement:
        return sql_changes.parse_statement(self.statement)

    def _new_preview(
        self, connection: Connection, summary: str, found: sql_changes.Examination, rows: int
    ) -> Preview:
        # Its count follows from whatever the statements before it read, so it reads those too.
        sources = [t for each in found.depends_on.values() for t in (*each.reads, each.writes[0])]
        reads = tuple(dict.fromkeys([*found.footprint.reads, *sources]))
        footprint = found.footprint.model_copy(update={"reads": reads})
        return new_preview(
            connection,
            summary,
            table=found.table,
            row_limit=str(self.row_limit or rows + rows // 10),
            key=", ".join(found.key),
            irreversible=found.irreversible,
            footprint=footprint.model_dump_json(exclude_defaults=True),
        )

    def plan(self, preview: Preview | None) -> Plan:
        connection, _ = warehouse.writable(self.named_asset())
        with at_field("statement"):
            found = warehouse.findings(preview, connection)
            footprint = warehouse.footprint_of(preview, found["table"])
            assets, reads = warehouse.assets_used(connection, footprint)
        if not found["irreversible"]:
            lasts = format_duration(assets[0].governing_domain.undo_lasts)
            matched_by = found["key"] or "all their values"
            text = (
                f"Spellbook puts back exactly the rows that it changed, by {matched_by}, unless "
                f"one has been written since. Their images stay in the warehouse for {lasts}."
            )
            undo = Undo(kind="row_images", text=text)
        else:
            undo = Undo(kind="irreversible", text=f"That is because {found['irreversible']}.")
        commitment = warehouse.commitment_to(preview)
        limit = DEFAULT_LIMIT if commitment and not self.row_limit else found["row_limit"]
        work = {"statement": self.statement, "table": found["table"], "row_limit": limit}
        change_class = f"sql:{connection.name}/{found['table']}"
        return Plan(assets, work, undo, change_class, connection, reads, commitment)

    def has_same_asset_as(self, step: Step) -> bool:
        """The statement names its own table. Its asset says only where it runs."""
        return self.named_asset().connection_id == step.draft.named_asset().connection_id

    def effect(self, work: dict[str, str]) -> dict[str, str]:
        """A statement is the same act under any row limit."""
        return {name: work[name] for name in ("statement", "table")}

    @classmethod
    def class_label(cls, name: str) -> str:
        return f"SQL on {name.rpartition('/')[2]}"

    def on_start(self, step: Step) -> None:
        if step.asset and not step.is_irreversible:
            step.undo_until = timezone.now() + step.asset.governing_domain.undo_lasts
            step.save(update_fields=["undo_until"])
            step.execution.has_images = True

    def change(self, step: Step) -> sql_changes.Counts:
        return runner.apply_statement(step)

    def why_past_undoing(self, done: Step) -> str:
        if done.undo_until and done.undo_until <= timezone.now():
            return f"Its row images were kept until {done.undo_until:%Y-%m-%d %H:%M} UTC."
        for later in done.proposal.current_steps():
            is_rebuild = later.kind == "rebuild" and later.status == Step.Status.DONE
            if is_rebuild and done.key in later.content.after and done.asset in later.touched:
                return f"“{later.title}” has built its table since."
        return ""

    def undo_step(self, done: Step, earlier: Sequence[Step]) -> Fields:
        return {
            "kind": "restore",
            "of_attempt": done.attempt,
            "table": done.content.work["table"],
            "ran_on": done.content.runs_on,
            "is_overlaid": any(done.asset in other.touched for other in earlier),
            "is_withheld": not withheld.is_public(done),
        }


def _statements(
    steps: Sequence[StepKind], config: PostgresConnection, shared: Rehearsals
) -> list[sql_changes.Statement]:
    written = [(step.asset, step.statement) for step in steps if isinstance(step, SqlStep)]
    return shared.statements(written, config)


def _not_previewed(
    earlier: Sequence[StepKind], plan: Plan, found: sql_changes.Preview
) -> list[str]:
    """What may change its tables before it runs, and cannot be tried on a copy."""
    used = {*plan.assets, *plan.reads}
    steps = [
        f"the step “{step.key}”"
        for step in earlier
        if step.changes_rows and not isinstance(step, SqlStep)
        if not used.isdisjoint(step.claimed_assets())
    ]
    triggered = {table for each in found.depends_on.values() for table in each.triggered}
    return steps + [
        f"a trigger that writes {t}" for t in sorted(triggered & found.footprint.names())
    ]


def _summary(found: sql_changes.Preview, unseen: list[str]) -> str:
    lead = "After the statements before it, it" if found.depends_on else "It"
    said = [f"{lead} would {warehouse.in_words(found.counts, warehouse.WOULD)} in {found.table}."]
    if cascades := warehouse.indirect_in_words(found.counts, warehouse.WOULD):
        said.append(f"By cascade, it would also {cascades}.")
    if triggered := found.footprint.triggered:
        said.append(
            f"Triggers or rules also write {listing(triggered)}. Those rows count towards the"
            " limit, and are counted only when it runs."
        )
    if unseen:
        said.append(f"That leaves out {listing(unseen)}, which has no dry run and runs first.")
    return " ".join(said)
