"""The kinds of step. Each says what its work is and how that is undone (rule 6)."""

from typing import Annotated

from pydantic import Field

from approvals.kinds.base import BaseStep
from approvals.kinds.diff import DiffStep
from approvals.kinds.hold import HoldStep
from approvals.kinds.manual import ManualStep

StepDraft = Annotated[ManualStep | HoldStep | DiffStep, Field(discriminator="kind")]
KINDS: dict[str, type[BaseStep]] = {"manual": ManualStep, "hold": HoldStep, "diff": DiffStep}
