from typing import Literal, Self

from pydantic import Field, model_validator

from approvals.kinds.base import PersonsStep
from core.text import OptionalLine, OptionalText, Text
from receipts.proof.records import Undo


class ManualStep(PersonsStep):
    """A person does it in their own system, and reports it done."""

    kind: Literal["manual"]
    instructions: Text
    assignee: OptionalLine = ""
    undo: OptionalText = ""
    irreversible: OptionalText = Field("", description="Why it cannot be undone.")

    @model_validator(mode="after")
    def _undo_comes_first(self) -> Self:
        if self.undo and self.irreversible:
            raise ValueError("gives an undo and also says it is irreversible. Keep one.")
        if not self.undo and not self.irreversible:
            raise ValueError("needs an undo, or under irreversible the reason why there is none.")
        return self

    def work(self) -> dict[str, str]:
        return {"instructions": self.instructions}

    def undo_recipe(self) -> Undo:
        if self.irreversible:
            return Undo(kind="irreversible", text=self.irreversible)
        return Undo(kind="instructions", text=self.undo)
