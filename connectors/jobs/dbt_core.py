"""dbt Core, run on the worker's own machine with no shell."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from connectors.documents import mapping, quantity, text
from connectors.errors import ConnectorError
from connectors.jobs import dbt
from connectors.jobs.base import Launch, NotStarted, Run, Status, preparing, resolve
from connectors.jobs.local_run import Ending, LocalRun, tidy
from core import secrets
from core.durations import Duration, format_duration
from core.text import Line, OptionalLine, listing

TEST_SECONDS = 60
_SELECTING = ("--select", "-s", "--models", "-m")
# Any other option could move the project, the target or the results away from what was approved.
_OPTIONS = (
    *_SELECTING,
    *("--exclude", "--selector", "--resource-type", "--exclude-resource-type"),
    *("--indirect-selection", "--full-refresh", "--fail-fast", "--store-failures", "--threads"),
)
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
_NEVER_STARTED = "dbt never started, and now it cannot."


def _absolute(path: str) -> str:
    if not path.startswith(("/", "${")):
        raise ValueError("must be an absolute path, as workers have no folder to start from.")
    return path


def _variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("takes names made of letters, digits and underscores.")
        is_secret = re.search("PASS(WORD|PHRASE|$)|PWD|SECRET|TOKEN|KEY$", name.upper())
        if is_secret and not secrets.REFERENCE.fullmatch(value):
            raise ValueError(f'holds a secret in {name}. Write "${{VARIABLE}}" for it.')
        if re.search("://[^/:]*:[^/@]+@", secrets.REFERENCE.sub("", value)):
            raise ValueError(f'holds a password in {name}. Write "${{VARIABLE}}" for it.')
    return variables


Place = Annotated[Line, AfterValidator(_absolute)]
# YAML reads a port as a number.
Value = Annotated[
    OptionalLine, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int | float) else v)
]


class DbtCoreConnection(dbt.DbtSystem):
    label = "dbt Core"
    kind: Literal["dbt_core"]
    project: Place
    profiles: Place | None = None
    target: Line | None = None
    executable: Place | None = None
    env: Annotated[dict[str, Value], AfterValidator(_variables)] = {}
    time_limit: Duration = timedelta(hours=1)

    def test(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            try:
                status = subprocess.run(
                    self._command(["debug", "--connection"], Path(folder)),
                    cwd=self._project(),
                    env=self._environment(),
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=TEST_SECONDS,
                ).returncode
            except subprocess.TimeoutExpired:
                raise ConnectorError(f"dbt gave no answer in {TEST_SECONDS} seconds.") from None
            except OSError as error:
                raise ConnectorError(f"dbt cannot be run: {error.strerror}.") from None
        if status:
            raise ConnectorError(
                "dbt cannot reach its warehouse. Run `dbt debug` in the project to see why, "
                "and check that `env` gives each variable that the profile reads."
            )
        return "runs dbt, and dbt reaches its warehouse."

    def check_listing(self, runs: str, parameters: Collection[str]) -> None:
        _arguments(runs)

    def check_only_tests(self, runs: str) -> None:
        command, *options = _arguments(runs)
        if command != "test" or "--store-failures" in options:
            raise ValueError(
                "A job that only tests must change nothing, like “test --select orders”. "
                "No other command will do, nor --store-failures."
            )

    def start(self, launch: Launch) -> Run:
        local = _local(launch)
        if not local.folder.exists():
            with preparing():
                self.check_values(launch.parameters)
                arguments = [*_arguments(launch.runs), "--write-json", "--log-format", "json"]
                arguments += ["--target-path", str(artifacts_folder(launch))]
                if launch.parameters:
                    arguments += ["--vars", dbt.as_vars(launch.parameters)]
                command = self._command(arguments, local.folder)
                project, environment = self._project(), self._environment()
            tidy(launch.folder)
            try:
                local.start(command, project, environment, self.time_limit)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", "a value holds a NUL character")
                raise NotStarted(f"dbt could not be started: {reason}.") from None
        run = self.look(launch, launch.attempt)
        if run.summary == _NEVER_STARTED:
            raise NotStarted(_NEVER_STARTED)
        return run

    def look(self, launch: Launch, run_id: str) -> Run:
        with _following(launch, run_id) as local:
            match local.state() if local.folder.exists() else "vanished":
                case Ending() as ending:
                    return self._judge(launch, local, ending)
                case "running":
                    return Run("running", _progress(local), launch.attempt)
                case "never started":
                    return Run("failed", _NEVER_STARTED)
        summary = f"dbt vanished from {launch.machine} without an exit status. It may have run."
        return Run("unknown", summary, launch.attempt)

    def cancel(self, launch: Launch, run_id: str) -> None:
        with _following(launch, run_id) as local:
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
        elif unmatched := _unmatched(launch.runs, local):
            fault = f"dbt found nothing for {listing(f'“{each}”' for each in unmatched)}."
        else:
            fault = ""
        summary = f"{dbt.summarise(results or [])} {fault}".strip()
        status: Status = "failed" if fault else "done"
        return Run(status, summary, launch.attempt, dbt_results=content if results else b"")

    def _command(self, arguments: list[str], folder: Path) -> list[str]:
        options = {
            "--project-dir": self._project(),
            "--profiles-dir": self.profiles and resolve(self.profiles),
            "--target": self.target and resolve(self.target),
            "--log-path": folder / "logs",
        }
        given = [f"{option}={value}" for option, value in options.items() if value]
        return [self._executable(), *arguments, *given, "--no-use-colors"]

    def _project(self) -> Path:
        project = Path(resolve(self.project)).absolute()
        if not os.access(project / "dbt_project.yml", os.R_OK):
            raise ConnectorError(f"There is no dbt_project.yml to read in {self.project}.")
        return project

    def _executable(self) -> str:
        places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        if found := shutil.which(resolve(self.executable or "dbt"), path=places):
            return found
        raise ConnectorError(
            f"There is no program {self.executable or 'dbt'} on {socket.gethostname()}. "
            "Install dbt with its adapter, and give its path as `executable`."
        )

    def _environment(self) -> dict[str, str]:
        """A project can print any variable, so it gets none of Spellbook's own."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | {name: resolve(v) for name, v in self.env.items()} | _NO_TELEMETRY


def artifacts_folder(launch: Launch) -> Path:
    """Holds the run's manifest.json and run_results.json, on the machine that ran it."""
    return _local(launch).folder / "target"


def _local(launch: Launch) -> LocalRun:
    return LocalRun(launch.folder / launch.attempt)


@contextmanager
def _following(launch: Launch, run_id: str) -> Iterator[LocalRun]:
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


def _arguments(runs: str) -> list[str]:
    try:
        words = shlex.split(runs)
    except ValueError:
        raise ValueError("The dbt command has a quote that is not closed.") from None
    words = words[1:] if words[:1] == ["dbt"] else words
    if not words or words[0] not in dbt.COMMANDS:
        commands = listing(dbt.COMMANDS, "or")
        raise ValueError(f"A dbt command begins with {commands}, like “build --select orders”.")
    for word in words:
        if word.startswith("-") and (option := word.partition("=")[0]) not in _OPTIONS:
            raise ValueError(
                f"The dbt command cannot have {option}. It may have {listing(_OPTIONS)}. "
                "The connection gives the project and the target, and parameters give --vars."
            )
    return words


def _events(local: LocalRun) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and data of each event that dbt has printed."""
    with suppress(FileNotFoundError), local.output.open("rb") as output:
        for line in output:
            with suppress(ValueError):
                event = json.loads(line)
                yield text(mapping(event, "info").get("name")), mapping(event, "data")


def _progress(local: LocalRun) -> str:
    if local.is_cancelling:
        return "Cancelling."
    total, finished = 0.0, set()
    for name, data in _events(local):
        node = mapping(data, "node_info")
        if name == "LogStartLine":
            total = quantity(data.get("total")) or total
        elif re.fullmatch("Log(Model|Test|Seed|Snapshot)Result|SkippingDetails", name):
            finished.add(text(node.get("unique_id")))
    return f"Running: {len(finished):,} of {total:,.0f} finished." if total else "Starting."


def _unmatched(runs: str, local: LocalRun) -> list[str]:
    """dbt only warns of a misspelt name, and succeeds with the rest of the selection."""
    selected, option = [], ""
    for word in " ".join(_arguments(runs)).split():
        if word.startswith("-"):
            option, _, word = word.partition("=")
        if option in _SELECTING:
            selected.append(word)
    missed = [
        data.get("spec_raw")
        for name, data in _events(local)
        if name == "NoNodesForSelectionCriteria"
    ]
    return [word for word in selected if word in missed]
