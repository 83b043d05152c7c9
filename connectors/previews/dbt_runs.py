"""Runs dbt on a private copy of a project, as a preview's role and within its limits."""

import json
import os
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from pydantic import JsonValue

from connectors.dbt import recent_manifests
from connectors.dbt.build_errors import reason_for
from connectors.dbt.project_copy import ProjectCopy
from connectors.dbt.project_settings import stated_paths
from connectors.errors import ConnectorError
from connectors.formats.documents import mappings, text
from connectors.jobs.dbt_commands import output_options
from connectors.jobs.local_run import GRACE_SECONDS, Ending, LocalRun
from connectors.previews import write_guard
from connectors.previews.limits import CannotPreview, ChangeFailed, Limits
from connectors.previews.login import Login
from connectors.previews.project import Project

POLL_SECONDS = 0.1
_PROCESS = "process"  # Not "run", which dbt has in its target folder.
NOT_COMPILED = "dbt cannot compile the project. Run `dbt compile` on it to see why."


class Dbt:
    def __init__(self, program: str, login: Login, limits: Limits, folder: Path) -> None:
        self._program, self._login, self._limits, self._folder = program, login, limits, folder
        (folder / "profiles.yml").write_text(yaml.safe_dump(login.profiles()))

    def parse(self, copy: ProjectCopy, variables: dict[str, JsonValue], key: str) -> Project:
        """With production's names for every table. `key` is one of `recent_manifests`."""
        _require_own_paths(copy)
        if (manifest := recent_manifests.find(key, copy)) is None:
            if self._run(["parse"], copy, variables):
                raise ChangeFailed("dbt cannot read the project. Run `dbt parse` on it to see why.")
            manifest = (_target(copy) / "manifest.json").read_bytes()
            recent_manifests.keep(key, copy, manifest)
        return Project(json.loads(manifest), copy.path)

    def compile(self, copy: ProjectCopy) -> Any:
        """Return the manifest."""
        _require_own_paths(copy)
        if self._run(["compile"], copy, {}):
            raise ChangeFailed(NOT_COMPILED)
        return json.loads((_target(copy) / "manifest.json").read_bytes())

    def build(
        self,
        copy: ProjectCopy,
        selector: str,
        state: dict[str, Any],
        variables: dict[str, JsonValue],
    ) -> dict[str, dict[str, Any]]:
        """Each node's result. What is not selected is read where the manifest `state` says."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        (folder / "manifest.json").write_text(json.dumps(state))
        file = _target(copy) / "run_results.json"
        file.unlink(missing_ok=True)
        options = ["--selector", selector, "--defer", "--favor-state", "--state", str(folder)]
        self._run(["build", *options, "--no-fail-fast"], copy, variables)
        if not file.exists():
            raise CannotPreview("dbt ended before it built anything in the scratch schema.")
        results = mappings(json.loads(file.read_bytes())["results"])
        return {result["unique_id"]: result for result in results}

    def _run(self, arguments: list[str], copy: ProjectCopy, values: dict[str, JsonValue]) -> int:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        options = {
            "--project-dir": copy.path,
            "--profiles-dir": self._folder,
            "--profile": self._login.profile,
            "--target": self._login.target,
            "--log-path": folder,
            "--log-level": "none",
            "--log-level-file": "none",
        }
        command = [self._program, *arguments, *output_options(_target(copy), values)]
        command += [f"{option}={value}" for option, value in options.items()]
        seconds, run = self._limits.seconds_left(), LocalRun(folder / _PROCESS)
        # The run has a watcher of its own, which holds it to the limit even if this process dies.
        run.start(command, copy.path, self._login.environment(seconds), timedelta(seconds=seconds))
        try:
            while (state := run.state()) == "running":
                self._limits.seconds_left()
                time.sleep(POLL_SECONDS)
        finally:
            _end(run)
        self._limits.seconds_left()
        if not isinstance(state, Ending):
            raise CannotPreview(f"dbt {state}.")
        return state.status


def end_runs(folder: Path) -> None:
    """Stop each dbt that a sandbox in this folder started."""
    for each in folder.glob(f"*/*/{_PROCESS}"):
        _end(LocalRun(each))


def _end(run: LocalRun) -> None:
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    with suppress(ConnectorError, OSError):
        while run.state() == "running" and time.monotonic() < deadline:
            run.cancel()
            time.sleep(POLL_SECONDS)


def _target(copy: ProjectCopy) -> Path:
    """One for all runs on a copy, so that dbt parses again only what was edited."""
    return copy.folder.with_name(f"{copy.folder.name}-target")


def _require_own_paths(copy: ProjectCopy) -> None:
    """A diff could point dbt at any folder of this machine, and load its files as seeds."""
    for name, stated in stated_paths(copy.path):
        path = Path(os.path.normpath(copy.path / stated))
        if "{" in stated or not path.resolve().is_relative_to(copy.folder.resolve()):
            raise CannotPreview(
                f"`{name}` in dbt_project.yml must be a plain path relative to the project."
            )


def wrote_outside(result: dict[str, Any]) -> bool:
    message = text(result.get("message"))
    return write_guard.REFUSAL in message or "in a read-only transaction" in message


def why_failed(result: dict[str, Any], code: str) -> str:
    """dbt's message can quote a row, so only a name that is also in `code` is kept (rule 13)."""
    return reason_for(text(result.get("message")), code) or "The warehouse refused it."
