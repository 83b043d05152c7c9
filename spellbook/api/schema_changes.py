from typing import Self

from ninja import Router
from pydantic import BaseModel, Field

from approvals.cases.planned_changes import ChangeDraft
from approvals.step_kind import StepDraft
from core.schemas import parse
from incidents.drafting.column_changes import (
    ColumnChangeRequest,
    DraftedChange,
    draft_column_change,
)
from spellbook.api.blast_radius import DownstreamOut
from spellbook.api.conventions import ApiRequest

router = Router(tags=["proposals"])
MAX_LISTED = 100


class SchemaChangeOut(BaseModel):
    title: str
    sql: str
    loses: str = Field(description="Empty if it loses no data.")
    rollback_sql: str = Field(description="Empty if it cannot be undone.")
    rollback_loses: str
    notes: list[str]
    reaches: int = Field(description="How many assets the column can reach.")
    downstream: list[DownstreamOut] = Field(description=f"The nearest {MAX_LISTED} of them.")

    @classmethod
    def of(cls, drafted: DraftedChange) -> Self:
        script = drafted.script
        return cls(
            title=drafted.step.title,
            sql=script.sql,
            loses=script.forward.loss,
            rollback_sql=script.rollback_sql,
            rollback_loses=script.rollback.loss if script.rollback else "",
            notes=[*script.notes, *drafted.notes],
            reaches=len(drafted.affected),
            downstream=[DownstreamOut.of(each) for each in drafted.affected[:MAX_LISTED]],
        )


class DraftedSchemaChange(BaseModel):
    steps: list[StepDraft] = Field(description="To send as a planned change.")
    schema_change: SchemaChangeOut | None = None

    @classmethod
    def of(cls, drafted: DraftedChange) -> Self:
        steps = parse(ChangeDraft, drafted.proposal(drafted.step.title)).steps
        return cls(steps=steps, schema_change=SchemaChangeOut.of(drafted))


@router.post("/schema-changes/draft", response=DraftedSchemaChange)
def draft_schema_change(request: ApiRequest, asked: ColumnChangeRequest) -> DraftedSchemaChange:
    """A column's forward and rollback SQL, blast radius and dbt edits. It proposes nothing."""
    return DraftedSchemaChange.of(draft_column_change(request.auth, asked))
