from typing import TypeVar

from approvals.models import Step
from catalog.models import Connection
from conductor.models import Execution
from connectors.base import Connector
from connectors.jobs.base import Run
from connectors.registry import CONNECTORS

System = TypeVar("System", bound=Connector)
NEVER_RAN = Run("failed", "Its worker stopped before it took effect, and now it never can.")


class Runner:
    """A ConnectorError from `start` or `look` means that the outcome is not known yet."""

    def __init__(self, execution: Execution) -> None:
        self.execution, self.step = execution, execution.step
        self.work = self.step.content.work

    def prepare(self) -> None:
        """Write whatever has to commit together with the start."""

    def start(self) -> Run:
        """Called once, by the worker that claimed the step (rule 11)."""
        raise NotImplementedError

    def look(self) -> Run:
        """Find out how it stands, starting nothing."""
        raise NotImplementedError

    def can_cancel(self) -> bool:
        return False

    def cancel(self) -> None:
        raise NotImplementedError


def approved_connection(step: Step, kind: type[System]) -> System:
    """The connection as it was approved, whatever the settings say now. Only its timeout is new."""
    frozen = step.content.runs_on or {}
    today = Connection.objects.get(name=frozen["name"]).config
    timeout = {"timeout": today["timeout"]} if "timeout" in today else {}
    system = CONNECTORS[frozen["kind"]].model_validate(frozen | timeout)
    if not isinstance(system, kind):
        raise TypeError(f"“{step.title}” does not run on a {kind.__name__}.")
    return system
