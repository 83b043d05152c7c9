"""run_results.json, sources.json and catalog.json. Messages can quote rows, so none is kept."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from connectors.dbt.build_errors import reason_for
from connectors.dbt.versions import compiled_checksum
from connectors.formats.documents import mapping, mappings, moment, name, quantity, text
from connectors.formats.tables import Columns
from core.errors import Invalid

# The others, such as `docs generate`, report success for every node without running any.
_COMMANDS_THAT_RUN = ("", "build", "run", "test", "seed", "snapshot", "retry")


@dataclass(frozen=True)
class Result:
    key: str
    status: str
    value: float | None
    """A test's failing rows, or a source's age in seconds."""
    started_at: datetime | None
    compiled: str = field(default="", repr=False)
    """A checksum of a test's SQL. A report's digest is of the repr, and must not change."""
    reason: str = field(default="", repr=False)
    """Why it errored, if its message is of a known kind."""
    seconds: float = field(default=0, repr=False)
    query_id: str = field(default="", repr=False)
    """The warehouse's id for its main query."""


@dataclass(frozen=True)
class Invocation:
    """One dbt command."""

    id: str
    ended_at: datetime | None


@dataclass(frozen=True)
class Freshness:
    generated_at: datetime | None
    results: list[Result]


@dataclass(frozen=True)
class Catalog:
    generated_at: datetime | None
    columns: dict[str, Columns]


def read_run_results(document: dict[str, Any], label: str) -> list[Result]:
    results, arguments = _results(document, label, "failures"), mapping(document, "args")
    return results if text(arguments.get("which")).lower() in _COMMANDS_THAT_RUN else []


def read_invocation(document: dict[str, Any]) -> Invocation:
    metadata = mapping(document, "metadata")
    ended_at = moment(metadata.get("generated_at"))
    return Invocation(name(metadata.get("invocation_id")) or str(ended_at), ended_at)


def read_freshness(document: dict[str, Any], label: str) -> Freshness:
    generated_at = moment(mapping(document, "metadata").get("generated_at"))
    return Freshness(generated_at, _results(document, label, "max_loaded_at_time_ago_in_s"))


def _results(document: dict[str, Any], label: str, measure: str) -> list[Result]:
    if not isinstance(document.get("results"), list):
        raise Invalid(f"{label} has no “results”, so it is not a whole file from dbt.")
    generated_at = moment(mapping(document, "metadata").get("generated_at"))
    results = []
    for position, entry in enumerate(map(mapping, document["results"]), 1):
        key, status = name(entry.get("unique_id")), text(entry.get("status")).strip().lower()
        if not key or not status:
            raise Invalid(f"{label}: Result {position} lacks its unique_id or its status.")
        starts = [moment(phase.get("started_at")) for phase in mappings(entry.get("timing"))]
        started_at = max(filter(None, starts), default=generated_at)
        sql = text(entry.get("compiled_code"))
        checksum = compiled_checksum(sql if key.startswith("test.") else "")
        reason = reason_for(text(entry.get("message")), sql) if "error" in status else ""
        value = quantity(entry.get(measure))
        seconds = quantity(entry.get("execution_time")) or 0
        response = mapping(entry, "adapter_response")
        query_id = name(response.get("query_id") or response.get("job_id"))
        results.append(Result(key, status, value, started_at, checksum, reason, seconds, query_id))
    return results


def read_catalog(document: dict[str, Any], label: str) -> Catalog:
    if not isinstance(document.get("nodes"), dict):
        raise Invalid(f"{label} has no “nodes”, so it is not a whole dbt catalog.")
    tables = mapping(document, "nodes") | mapping(document, "sources")
    return Catalog(
        generated_at=moment(mapping(document, "metadata").get("generated_at")),
        columns={name(key): found for key, table in tables.items() if (found := _columns(table))},
    )


def _columns(table: Any) -> Columns:
    columns = [(text(key), mapping(about)) for key, about in mapping(table, "columns").items()]
    columns.sort(key=lambda column: quantity(column[1].get("index")) or 0)
    return [[key.lower(), text(about.get("type")).lower()] for key, about in columns]
