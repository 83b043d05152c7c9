"""The kinds of step. Each says what it touches, what its work is and how that is undone."""

from typing import Annotated

from pydantic import Field

from approvals.kinds.base import BaseStep
from approvals.kinds.diff import DiffStep
from approvals.kinds.grant import GrantStep
from approvals.kinds.hold import HoldStep
from approvals.kinds.job import JobStep
from approvals.kinds.manual import ManualStep
from approvals.kinds.restore import RestoreStep
from approvals.kinds.schema import SchemaStep
from approvals.kinds.sql import SqlStep

_Written = ManualStep | HoldStep | DiffStep | JobStep | SqlStep | GrantStep | SchemaStep
StepDraft = Annotated[_Written, Field(discriminator="kind")]
"""What people and agents can write."""
AnyStep = Annotated[_Written | RestoreStep, Field(discriminator="kind")]
KINDS: dict[str, type[BaseStep]] = {
    "manual": ManualStep,
    "hold": HoldStep,
    "diff": DiffStep,
    "job": JobStep,
    "sql": SqlStep,
    "grant": GrantStep,
    "schema": SchemaStep,
}
