"""A wave's steps. People carry them out, and each covers all of the wave's assets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from approvals.models import Step
from approvals.step_kind import Fields, Plan, StepKind
from catalog.models import Asset, Connection
from catalog.selectors import asset_by_name, connection_by_name
from checks.kinds.row_parity import RowParity
from checks.selectors import source_of, states
from connectors.base import Readable
from connectors.registry import WAREHOUSE_KINDS
from core.durations import Duration
from core.errors import Invalid
from core.schemas import Input
from core.text import LINE_LIMIT, OptionalLine, listing, shorten
from receipts.proof.records import CheckDefinition, Preview, Source, Undo
from steps.by_hand import same_assignee
from waves import locations, ordering
from waves.models import WaveAsset

MAX_WAVE_SIZE = 50


class WaveTask(StepKind):
    """Creating or filling the new tables, or taking back any step of a wave."""

    label = "Task"
    is_writable = needs_its_asset = changes_rows = False
    # A copy can take days, and leaves its source as it is.
    locks_targets = False

    kind: Literal["wave_task"]
    asset: OptionalLine = ""
    assets: list[str]
    connection: str
    instructions: str
    statement: str = ""
    undo: str
    assignee: OptionalLine = ""

    def claimed_assets(self) -> list[Asset]:
        return list(dict.fromkeys(map(asset_by_name, self.assets)))

    def plan(self, preview: Preview | None) -> Plan:
        work = {"instructions": self.instructions, "statement": self.statement}
        return Plan(
            assets=self.claimed_assets(),
            work={name: text for name, text in work.items() if text},
            undo=Undo(kind="instructions", text=self.undo),
            change_class=f"{self.kind}:{self.connection}",
            runs_on=connection_by_name(self.connection, *WAREHOUSE_KINDS),
        )

    def undo_step(self, done: Step, earlier: Sequence[Step]) -> Fields:
        return {
            "kind": "wave_task",
            "assets": self.assets,
            "connection": self.connection,
            "instructions": self.undo,
            "undo": "Propose the wave again.",
            "assignee": same_assignee(done),
        }

    def why_past_undoing(self, done: Step) -> str:
        """Another wave may use its tables by now, as their reader or as a second attempt."""
        case, ours = done.proposal.case, {asset.pk for asset in done.touched}
        members = list(WaveAsset.objects.filter(wave__plan=case.parent_id).select_related("wave"))
        inputs = ordering.inputs_among({member.asset_id for member in members})
        for member in reversed(members):
            is_elsewhere = member.wave.case_id not in (None, case.pk)
            if is_elsewhere and ours & {member.asset_id, *inputs[member.asset_id]}:
                return (
                    f"{member.asset} needs its tables, in wave {member.wave.number}. Undo or "
                    "withdraw that first."
                )
        return ""


class ComparedTable(Input):
    asset: str
    table: str
    """Its copy, on the step's connection."""
    key: list[str] = Field([], max_length=32)
    ignore: list[str] = []


class CutoverStep(WaveTask):
    """Points readers at a wave's new tables.

    Its gates come from its tables, so no proposal can have it without them.
    """

    label = "Cut-over"
    locks_targets = True

    kind: Literal["cutover"]  # type: ignore[assignment]
    tables: list[ComparedTable]
    max_age: Duration

    def plan(self, preview: Preview | None) -> Plan:
        plan = super().plan(preview)
        assert plan.runs_on
        return replace(plan, gates=[self._parity(each, plan.runs_on) for each in self.tables])

    def _parity(self, compared: ComparedTable, connection: Connection) -> CheckDefinition:
        asset, connector = asset_by_name(compared.asset), connection.connector
        if locations.is_same_table(asset, connection, compared.table):
            raise Invalid(f"{asset} is now the new table itself, so nothing could be compared.")
        assert isinstance(connector, Readable)
        spec = RowParity(
            kind="row_parity",
            name="-",
            asset=asset.name,
            other=shorten(f"{compared.table} on {connection.name}", LINE_LIMIT),
            key=compared.key,
            ignore=compared.ignore,
            max_age=self.max_age,
        )
        copy = Source(connection=connection.name, address=connector.address, table=compared.table)
        return CheckDefinition(
            name=f"parity:{asset}",
            asset=asset.name,
            sources=[source_of(asset), copy],
            rule=spec.rule(),
        )

    def confirm_done(self, step: Step) -> str:
        """It has happened, so it is recorded. The tables may rightly differ from then on."""
        latest = states(step.content.gates)
        if failing := [state.definition.asset for state in latest if not state.passed]:
            return f"Since it was handed over, parity had stopped passing for {listing(failing)}."
        return "Parity was still passing."
