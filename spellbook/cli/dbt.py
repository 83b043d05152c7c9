"""`spellbook dbt WORDS…`: runs dbt, reports what it did, and exits as it did."""

import gzip
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from connectors.dbt.artifacts import Artifacts, read_folder
from connectors.dbt.commits.checkouts import Checkout
from connectors.dbt.local_project import LocalProject
from connectors.dbt.parse_failures import ParseFailure
from connectors.errors import ConnectorError
from connectors.formats.documents import mapping, mappings, text, texts
from connectors.transport.http import Api
from core.errors import SpellbookError
from spellbook.cli.installation import has_installation, installation
from spellbook.cli.server import server_api

_FILES = ("manifest.json", "run_results.json", "sources.json", "catalog.json")
_TIMEOUT_SECONDS = 300
_FATAL = 2  # dbt's exit status when it did not get to run its nodes.
_BUILDING = frozenset(("build", "run", "seed", "snapshot"))
_PARSING_OPTIONS = ("project-dir", "profiles-dir", "profile", "target", "vars")


def run(words: list[str]) -> int:
    """With SPELLBOOK_TOKEN it reports to a server. Otherwise to this machine's installation."""
    # A failure to report is said, but never hides dbt's own status from the caller.
    given, rest = _options(words)
    project = _project(given)
    target = Path("target") if project is None else project.target_folder
    target = project.folder / given.target_path if project and given.target_path else target
    before = _written(target)
    status = _run_dbt(words)
    files = [file for file, at in _written(target).items() if before.get(file) != at]
    never_began = status == _FATAL and not files and not _BUILDING.isdisjoint(rest)
    try:
        if project and {file.name for file in files} - {"manifest.json"}:
            _report_results(project, {*files, *filter(Path.exists, [target / "manifest.json"])})
        elif project and never_began and (failure := _parse_failure(project, given)):
            checkout = Checkout.at(project.folder)
            history = checkout.now() if checkout else None
            artifacts = Artifacts(parse_failure=failure, history=history)
            _report(artifacts, {"parse_failure.json": failure.model_dump_json().encode()})
        else:
            said = "Spellbook: dbt wrote no results, so there is nothing to report."
            print(said, file=sys.stderr)
    except (SpellbookError, OSError) as error:
        print(f"Spellbook: This run was not reported. {error}", file=sys.stderr)
    return status


def _options(words: list[str]) -> tuple[Namespace, list[str]]:
    """Those that say which project dbt reads and how, and the other words."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for option in (*_PARSING_OPTIONS, "target-path"):
        variable = option.upper().replace("-", "_")
        usual = os.environ.get(f"DBT_ENGINE_{variable}") or os.environ.get(f"DBT_{variable}")
        names = [f"--{option}", *["-t"] * (option == "target")]
        parser.add_argument(*names, nargs="?", default=usual)
    return parser.parse_known_args(words)


def _project(given: Namespace) -> LocalProject | None:
    """Found as dbt finds it."""
    here = Path.cwd()
    above = (each for each in (here, *here.parents) if (each / "dbt_project.yml").exists())
    try:
        return LocalProject.at(Path(given.project_dir or next(above, here)))
    except SpellbookError:  # dbt will say what is wrong, or needs no project.
        return None


def _parse_failure(project: LocalProject, given: Namespace) -> ParseFailure | None:
    """None if the project parses: dbt exits in the same way for a mistyped option."""
    values = {name: getattr(given, name.replace("-", "_")) for name in _PARSING_OPTIONS}
    options = [f"--{name}={value}" for name, value in values.items() if value]
    with tempfile.TemporaryDirectory() as folder:
        command = [_program(), "parse", *options, "--target-path", folder, "--log-path", folder]
        done = subprocess.run(command, env=_environment(), capture_output=True)
    output = done.stdout.decode(errors="replace")
    # Only a mistake on the command line leaves the output empty.
    return ParseFailure.of(project, output) if done.returncode and output else None


def _written(target: Path) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for name in _FILES if (file := target / name).is_file()}


def _program() -> str:
    places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    if (program := shutil.which("dbt", path=places)) is None:
        raise SpellbookError("There is no program dbt on the PATH. Install it with its adapter.")
    return program


def _environment() -> dict[str, str]:
    """A project can print any variable."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SPELLBOOK_")}


def _run_dbt(words: list[str]) -> int:
    with subprocess.Popen([_program(), *words], env=_environment()) as dbt:
        handlers = {
            # The terminal interrupts dbt too, which then cancels its queries and writes results.
            signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: dbt.terminate()),
        }
        status = dbt.wait()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _report_results(project: LocalProject, files: set[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Files from earlier commands stay out. The times say which code dbt read.
        copies = [Path(shutil.copy2(file, folder)) for file in files]
        artifacts = read_folder(Path(folder), project.folder)
        _report(artifacts, {file.name: file.read_bytes() for file in copies})


def _report(artifacts: Artifacts, contents: dict[str, bytes]) -> None:
    if api := server_api(_TIMEOUT_SECONDS):
        with api:
            _send(api, artifacts, contents)
        return
    if not has_installation():
        raise SpellbookError(
            "This machine has no installation. Run `spellbook init`, "
            "or set SPELLBOOK_URL and SPELLBOOK_TOKEN to report to a server."
        )
    with installation():
        pkgutil.resolve_name("spellbook.cli.imports:report")(artifacts)


def _send(api: Api, artifacts: Artifacts, contents: dict[str, bytes]) -> None:
    if artifacts.history:
        contents["history.json"] = artifacts.history.model_dump_json().encode()
    files = {Path(name).stem: (name, gzip.compress(each, 1)) for name, each in contents.items()}
    refusals = (400, 401, 403, 413, 422)
    reply = api.call("POST", "/api/v1/imports/dbt", files=files, repeatable=True, allow=refusals)
    outcome = mapping(reply.json())
    if reply.status in refusals:
        raise ConnectorError(text(outcome.get("detail")) or f"It got HTTP {reply.status}.")
    at = f", at commit {artifacts.history.commit[:12]}" if artifacts.history else ""
    print(f"Reported to {api.address}{at}.")
    for each in mappings(outcome.get("incidents")):
        print(f"Incident {each.get('id')}: {text(each.get('title'))}  {text(each.get('url'))}")
    for note in [*artifacts.notes, *texts(outcome.get("notes"))]:
        print(f"Note: {note}", file=sys.stderr)
