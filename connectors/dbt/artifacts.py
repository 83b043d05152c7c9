"""Whichever of dbt's four files there are. Each is known by what it says it is."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from connectors.dbt import results
from connectors.dbt.commits.checkouts import Checkout
from connectors.dbt.commits.history import History
from connectors.dbt.manifest import Manifest, read_manifest
from connectors.dbt.parse_failures import ParseFailure
from connectors.errors import ConnectorError
from connectors.formats import documents
from core.errors import Invalid

MIN_MANIFEST_VERSION = 7
_READERS: dict[str, Callable[[dict[str, Any], str], Any]] = {
    "manifest": read_manifest,
    "catalog": results.read_catalog,
    "run_results": results.read_run_results,
    "sources": results.read_freshness,
}
_OWN_FILES: dict[str, type[BaseModel]] = {"history": History, "parse_failure": ParseFailure}
_FILES = "manifest.json, catalog.json, run_results.json or sources.json"
Known = Callable[[str], Container[str]]
"""Given a project's name, the hashes of commits."""


@dataclass(frozen=True)
class Artifacts:
    manifest: Manifest | None = None
    catalog: results.Catalog | None = None
    run_results: list[results.Result] | None = None
    sources: results.Freshness | None = None
    invocation: results.Invocation | None = None
    """Of `run_results`."""
    history: History | None = None
    """Of the code that the manifest describes."""
    parse_failure: ParseFailure | None = None
    is_run_of_manifest: bool = True
    """False if the code was edited between the run and a later command that wrote the manifest."""
    project_folder: Path | None = None
    """Only where these were read from this machine, so that no upload can name a folder."""
    notes: tuple[str, ...] = ()

    @property
    def source_results(self) -> list[results.Result]:
        return self.sources.results if self.sources else []


def read_folder(path: Path, project: Path | None = None, known: Known = lambda _: ()) -> Artifacts:
    """`path` is a target folder, a project that holds one, or one file.

    The history is read too, if `path` is in the project's repository or `project` is given.
    `known` saves reading the edits of commits that the caller has.
    """
    if not path.exists():
        raise Invalid(f"There is no folder {path}. Give dbt's target folder.")
    files = [path] if not path.is_dir() else _files_in(path) or _files_in(path / "target")
    if not files:
        raise Invalid(f"{path} holds no {_FILES}. Run `dbt build` or `dbt parse` first.")
    artifacts = read_artifacts((str(file), documents.read_file(file)) for file in files)
    try:
        return _with_history(artifacts, files, project, known)
    except (ConnectorError, OSError) as error:
        return replace(artifacts, notes=(f"The project's commits could not be read. {error}",))


def _with_history(
    artifacts: Artifacts, files: list[Path], project: Path | None, known: Known
) -> Artifacts:
    manifest, written = artifacts.manifest, files[0]
    checkout = manifest and Checkout.near(project or written, manifest.project)
    if not manifest or not checkout:
        return artifacts
    run = next((file for file in files if file.name.startswith("run_results.")), written)
    return replace(
        artifacts,
        history=checkout.when_read(manifest, written, known(manifest.project)),
        is_run_of_manifest=not checkout.was_edited_between(run, written),
        project_folder=checkout.folder,
    )


def _files_in(folder: Path) -> list[Path]:
    spellings = ([folder / f"{kind}.json", folder / f"{kind}.json.gz"] for kind in _READERS)
    present = ([file for file in files if file.is_file()] for files in spellings)
    return [max(files, key=lambda file: file.stat().st_mtime) for files in present if files]


def read_artifacts(files: Iterable[tuple[str, str]]) -> Artifacts:
    """Takes each file's label and text."""
    found: dict[str, Any] = {}
    for label, content in files:
        document, *more = documents.values(content, label)
        if more:
            raise Invalid(f"{label} holds more than one JSON value. Give it as dbt wrote it.")
        own = [name for name in _OWN_FILES if f"spellbook_{name}" in documents.mapping(document)]
        if own:
            found[own[0]] = _own_file(_OWN_FILES[own[0]], document, label)
            continue
        kind = _kind(document, label)
        if kind in found:
            raise Invalid(f"{label} is a second {kind}.json. Import one dbt run at a time.")
        found[kind] = _READERS[kind](document, label)
        if kind == "run_results":
            found["invocation"] = results.read_invocation(document)
    if "parse_failure" in found and found.keys() & _READERS.keys():
        raise Invalid("A run that could not parse its project has none of dbt's files.")
    if not found.keys() & {*_READERS, "parse_failure"}:
        raise Invalid(f"No file was given. Send {_FILES}.")
    return Artifacts(**found)


def _own_file(shape: type[BaseModel], document: Any, label: str) -> BaseModel:
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise Invalid(f"{label} is not as `spellbook dbt` writes it: see “{field}”.") from None


def _kind(document: Any, label: str) -> str:
    schema = documents.text(documents.mapping(document, "metadata").get("dbt_schema_version"))
    stated = re.search(r"/(manifest|catalog|run[-_]results|sources)/v(\d{1,4})", schema)
    if not stated:
        raise Invalid(f"{label} is not dbt's {_FILES}: its dbt_schema_version names none of them.")
    if stated[1] == "manifest" and int(stated[2]) < MIN_MANIFEST_VERSION:
        raise Invalid(f"{label} is a v{stated[2]} manifest. Write it with dbt 1.3 or later.")
    return stated[1].replace("-", "_")
