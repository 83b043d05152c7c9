"""What the conductor may ask of a system that runs jobs, and what each answer promises."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import JsonValue

from connectors.base import Connector
from connectors.documents import mapping, text
from connectors.errors import ConnectorError, Refused
from connectors.http import NotSent
from core import secrets

Status = Literal["running", "done", "failed", "unknown"]


@dataclass(frozen=True)
class Launch:
    attempt: str
    """32 hex digits, committed before the call. It is the idempotency key."""
    runs: str
    """Prefect's flow/deployment, a dbt Cloud job's id, an Airflow DAG's id, or a dbt command."""
    parameters: dict[str, JsonValue]
    """Already checked against the job's listing."""
    note: str
    """Shown in the other system."""
    machine: str
    """`socket.gethostname()` of the worker that claimed the attempt."""
    folder: Path
    """Where runs on this machine keep their files."""


@dataclass(frozen=True)
class Run:
    status: Status
    summary: str
    """Safe to store and show: it holds names, counts and statuses, and no system's message."""
    id: str = ""
    link: str = ""
    dbt_results: bytes = b""
    """A finished dbt run's run_results.json. Its messages can quote rows: never store it."""


class NotStarted(ConnectorError):
    """It is certain that nothing ran, and that nothing will."""


class JobSystem(Connector):
    can_cancel: ClassVar[bool]

    def check_listing(self, runs: str, parameters: Collection[str]) -> None:
        """Raise ValueError if this system could never run that. Calls nothing."""
        raise NotImplementedError

    def check_only_tests(self, runs: str) -> None:
        """Raise ValueError unless that may be listed as a job that only runs dbt tests."""
        raise ValueError("Only a job on dbt Core or dbt Cloud returns the results of its tests.")

    def check_values(self, parameters: Mapping[str, JsonValue]) -> None:
        """Raise ValueError for a value that this system would run as code. `start` checks too."""

    def start(self, launch: Launch) -> Run:
        """Call it once for an attempt. It returns without waiting for the run.

        Any ConnectorError but NotStarted means that the run may have begun: `look` finds out.
        """
        raise NotImplementedError

    def look(self, launch: Launch, run_id: str) -> Run:
        """One quick poll, which starts nothing. Raises ConnectorError if it cannot ask.

        Without `run_id` it finds the run by the attempt. If there is none, the answer is failed
        where a slow worker can be kept from starting it later, and unknown elsewhere.
        """
        raise NotImplementedError

    def cancel(self, launch: Launch, run_id: str) -> None:
        """Ask for the run to end; `look` tells when it has. A finished run is left as it is."""
        raise NotImplementedError


@contextmanager
def preparing() -> Iterator[None]:
    """Around what comes before the call that starts a run."""
    try:
        yield
    except (ConnectorError, ValueError) as error:
        raise NotStarted(str(error)) from None


@contextmanager
def starting() -> Iterator[None]:
    """Around that call, which must not be `repeatable`: a no says nothing of an earlier try."""
    try:
        yield
    except (Refused, NotSent) as error:
        raise NotStarted(str(error)) from None


def resolve(template: str) -> str:
    """Fill in secrets. One that is missing is a ConnectorError, as the contract promises."""
    try:
        return secrets.resolve(template)
    except secrets.MissingSecret as error:
        raise ConnectorError(str(error)) from None


def identified(reply: Any, key: str, system: str) -> dict[str, Any]:
    """A reply's object, with the id under `key` as text."""
    found = mapping(reply).get(key)
    if not found or not isinstance(found, str | int):
        raise ConnectorError(f"{system} answered without “{key}”. Check the connection's url.")
    return mapping(reply) | {key: text(str(found))}


def keys_and_texts(value: JsonValue) -> Iterator[str]:
    """Every string in a parameter's value, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from keys_and_texts(part)
