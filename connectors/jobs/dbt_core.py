"""dbt Core as a job system: what a command would build, and starting and following its run."""

import json
import shutil
import socket
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from connectors import git
from connectors.dbt import recent_manifests
from connectors.dbt.builds import BUILT_RESOURCES, Build, read_build
from connectors.dbt.project_copy import ProjectCopy, place_in
from connectors.errors import ConnectorError, Refused
from connectors.jobs import dbt
from connectors.jobs.base import (
    Inspection,
    Launch,
    NotStarted,
    Report,
    Revision,
    Run,
    Status,
    preparing,
)
from connectors.jobs.dbt_commands import output_options, selection_options, split_command
from connectors.jobs.dbt_log import listed_ids, progress, unmatched_selectors
from connectors.jobs.dbt_program import DbtProgram, copy_errors
from connectors.jobs.local_run import Ending, LocalRun, tidy
from connectors.warehouses.postgres import Address
from core.durations import Duration, format_duration
from core.text import Line, listing

TEST_SECONDS = 60
_RESOURCES_OF = {
    "build": BUILT_RESOURCES,
    "run": ("model",),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
    "test": (),
}
_COPY, _SOURCE = "project", "source.json"
_NEVER_STARTED = "dbt never started, and now it cannot."


class DbtCoreConnection(DbtProgram, dbt.DbtSystem):
    label = "dbt Core"
    can_inspect = True

    kind: Literal["dbt_core"]
    time_limit: Duration = Field(
        timedelta(hours=1), description="For one run. Then dbt is interrupted."
    )
    project_name: Line | None = Field(
        None, description="As in dbt_project.yml. With it, steps can name models to rebuild."
    )
    warehouse: Line | None = Field(None, description="The connection that holds its tables.")
    preview_url: Address | None = Field(
        None, description="A role that can write only in the schema spellbook_preview."
    )
    preview_time_limit: Duration = Field(
        timedelta(minutes=10), description="For one preview, with its wait for the scratch schema."
    )
    preview_max_gb: float = Field(
        10,
        ge=0,
        le=1e6,
        description="The most that a preview's tables may hold. 0 turns previews off.",
    )

    def test(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            arguments = ["debug", "--connection"]
            done = self.run(arguments, self.project_folder(), Path(folder), seconds=TEST_SECONDS)
        if done.returncode:
            raise ConnectorError(
                "dbt cannot reach its warehouse. Run `dbt debug` in the project to see why, "
                "and check that `env` gives each variable that the profile reads."
            )
        return "runs dbt, and dbt reaches its warehouse."

    def check_listing(self, runs: str, parameters: Collection[str]) -> None:
        split_command(runs)

    def check_only_tests(self, runs: str) -> None:
        command, *options = split_command(runs)
        if command != "test" or "--store-failures" in options:
            raise ValueError(
                "A job that only tests must change nothing, like “test --select orders”. "
                "No other command will do, nor --store-failures."
            )

    def inspect(
        self,
        runs: str,
        parameters: dict[str, JsonValue],
        diffs: Sequence[str] = (),
        revision: Revision | None = None,
        folder: Path | None = None,
    ) -> Inspection:
        with copy_errors(), tempfile.TemporaryDirectory() as own:
            folder = folder or Path(own)
            shutil.rmtree(folder / _COPY, ignore_errors=True)
            # Packages are installed before a diff that nobody has approved can name one.
            commit, copy = self._commit(revision), self.copy_project(folder / _COPY, revision)
            unfit = sum(not copy.apply(diff) for diff in diffs)
            build = self._list(copy, runs, parameters, folder, hides_secrets=bool(diffs))
            added = [path for diff in diffs for path in copy.added_by(diff)]
            edited = [] if revision else _uncommitted(copy, commit, build.paths)
            files = copy.digest()
            return Inspection(build, files, commit, edited, bool(diffs), added, unfit, revision)

    def _commit(self, revision: Revision | None) -> str:
        return revision.commit if revision else git.head_commit(self.project_folder())

    def _list(
        self,
        copy: ProjectCopy,
        runs: str,
        parameters: dict[str, JsonValue],
        target: Path,
        *,
        hides_secrets: bool = False,
    ) -> Build:
        """Let dbt apply the selector. That needs no warehouse."""
        command, *options = split_command(runs)
        arguments = ["list", *selection_options(options), "--output", "json", "--output-keys"]
        arguments += ["unique_id", *output_options(target, parameters), "--log-level-file=none"]
        # A diff that nobody has approved could put a secret into a table's name.
        hidden = self.hidden_secrets() if hides_secrets else {}
        listed = self.run(arguments, copy.path, target, env=hidden)
        if listed.returncode:
            raise Refused(
                "dbt cannot read the project. Run `dbt parse` in it, "
                "with any diff before this job applied, to see why."
            )
        manifest = (target / "manifest.json").read_bytes()
        with suppress(ConnectorError):  # Then there is no preview to use it either.
            recent_manifests.keep(self.parse_key(copy, parameters), copy, manifest)
        selected = {
            key
            for key in listed_ids(listed.stdout.splitlines())
            if key.partition(".")[0] in _RESOURCES_OF[command]
        }
        return read_build(json.loads(manifest), selected, copy.path)

    def recognises_repeat(self, launch: Launch, gap: timedelta) -> bool:
        """A missing folder proves nothing: it may have been lost with the database."""
        return _local(launch).folder.exists()

    def start(self, launch: Launch) -> Run:
        local = _local(launch)
        if local.folder.exists():
            run = replace(self.poll(launch, launch.attempt), is_repeat=True)
        else:
            self._launch(launch, local)
            run = self.poll(launch, launch.attempt)
        if run.summary == _NEVER_STARTED:
            raise NotStarted(_NEVER_STARTED)
        return run

    def _launch(self, launch: Launch, local: LocalRun) -> None:
        with ExitStack() as stack:
            with preparing():
                self.check_values(launch.parameters)
                project, environment = self.project_folder(), self.environment()
                running, inputs = project, []
                if launch.approved or launch.revision:
                    with copy_errors():
                        launch.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                        draft = tempfile.TemporaryDirectory(prefix=".copy-", dir=launch.folder)
                        folder = Path(stack.enter_context(draft))
                        if launch.approved:
                            self._copy_approved(launch, launch.approved, folder)
                        else:
                            self.copy_project(folder / _COPY, launch.revision)
                    running, inputs = place_in(local.folder / _COPY, project), [*folder.iterdir()]
                options = output_options(artifacts_folder(launch), launch.parameters)
                command = self._command(
                    [*split_command(launch.runs), *options], local.folder, running
                )
            tidy(launch.folder)
            try:
                local.start(command, project, environment, self.time_limit, inputs)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", "a value holds a NUL character")
                raise NotStarted(f"dbt could not be started: {reason}.") from None

    def _copy_approved(self, launch: Launch, approved: Inspection, folder: Path) -> None:
        commit = self._commit(approved.revision)
        copy = self.copy_project(folder / _COPY, approved.revision)
        if copy.digest() != approved.files:
            with tempfile.TemporaryDirectory() as target:
                build = self._list(copy, launch.runs, launch.parameters, Path(target))
            if build.code != approved.build.code:
                raise ConnectorError("The project changed just as it was starting.")
        edited = [] if approved.revision else _uncommitted(copy, commit, approved.build.paths)
        source = {"commit": commit, "uncommitted": edited, "code": approved.build.code}
        (folder / _SOURCE).write_text(json.dumps(source))

    def report(self, launch: Launch, run: Run) -> Report:
        file = _local(launch).folder / _SOURCE
        source = json.loads(file.read_bytes()) if file.exists() else {}
        return replace(super().report(launch, run), **source)

    def poll(self, launch: Launch, run_id: str) -> Run:
        with _opened_run(launch, run_id) as local:
            match local.state() if local.folder.exists() else "vanished":
                case Ending() as ending:
                    return self._judge(launch, local, ending)
                case "running":
                    return Run("running", progress(local), launch.attempt)
                case "never started":
                    return Run("failed", _NEVER_STARTED)
        summary = f"dbt vanished from {launch.machine} without an exit status. It may have run."
        return Run("unknown", summary, launch.attempt)

    def cancel(self, launch: Launch, run_id: str) -> None:
        with _opened_run(launch, run_id) as local:
            local.cancel()

    def _judge(self, launch: Launch, local: LocalRun, ending: Ending) -> Run:
        file = artifacts_folder(launch) / "run_results.json"
        content = file.read_bytes() if file.exists() else b""
        results = dbt.read_results(content)
        where = f"Its log is in {local.folder / 'logs'} on {launch.machine}."
        # A run that finished just as it was told to stop has still done its work.
        if ending.status and ending.stopped_by == "cancel":
            fault = "It was cancelled."
        elif ending.status and ending.stopped_by == "limit":
            fault = f"It was stopped at its time limit of {format_duration(self.time_limit)}."
        elif results and dbt.faults(results):
            fault = where
        elif ending.status:
            how = "status" if ending.status > 0 else "signal"
            fault = f"dbt ended with {how} {abs(ending.status)}. {where}"
        elif results is None:
            summary = "dbt reported success, but its results are missing or cut short."
            return Run("unknown", summary, launch.attempt)
        elif dbt.selected_nothing(results):
            fault = dbt.NOTHING_SELECTED
        elif unmatched := unmatched_selectors(launch.runs, local):
            fault = f"dbt found nothing for {listing(f'“{each}”' for each in unmatched)}."
        else:
            fault = ""
        summary = f"{dbt.summarise(results or [])} {fault}".strip()
        status: Status = "failed" if fault else "done"
        run = Run(status, summary, launch.attempt, dbt_results=content if results else b"")
        manifest = file.with_name("manifest.json")
        return replace(run, dbt_manifest=manifest.read_bytes()) if manifest.exists() else run


def artifacts_folder(launch: Launch) -> Path:
    """Holds the run's manifest.json and run_results.json, on the machine that ran it."""
    return _local(launch).folder / "target"


def _local(launch: Launch) -> LocalRun:
    return LocalRun(launch.folder / launch.attempt)


@contextmanager
def _opened_run(launch: Launch, run_id: str) -> Iterator[LocalRun]:
    local = _local(launch)
    try:
        if not local.folder.exists():
            if launch.machine != socket.gethostname():
                raise ConnectorError(f"Only a worker on {launch.machine} can see this dbt run.")
            if not run_id:
                local.fence()
        yield local
    except OSError as error:
        raise ConnectorError(f"Cannot use the folder {local.folder}: {error.strerror}.") from None


def _uncommitted(copy: ProjectCopy, commit: str, paths: list[str]) -> list[str]:
    present = [path for path in paths if (copy.path / path).is_file()]
    return git.uncommitted(copy.project, commit, copy.path, present) if commit else []
