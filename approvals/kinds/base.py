import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from core.schemas import Input
from core.text import Line
from receipts.proof.records import Undo

MOST_STEPS = 50


def _key(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", key):
        raise ValueError("must be up to 64 letters, digits, dots, hyphens or underscores.")
    return key


Key = Annotated[str, AfterValidator(_key)]


class BaseStep(Input):
    key: Key
    title: Line
    asset: Line
    after: list[Key] = Field([], max_length=MOST_STEPS, description="Steps to be done first.")
    gates: list[Line] = Field([], max_length=20, description="Checks that must pass first.")
    approvers: list[Line] = Field([], max_length=20, description="Besides the catalog's.")

    def work(self) -> dict[str, str]:
        """What is to be done, as the approver reads it."""
        raise NotImplementedError

    def undo_recipe(self) -> Undo:
        raise NotImplementedError

    def substance(self) -> dict[str, Any]:
        """Whoever changes any of this becomes an author of the step."""
        written = self.model_dump(mode="json", exclude={"title", "approvers", "asset"})
        return written | {"after": sorted(set(self.after)), "gates": sorted(set(self.gates))}
