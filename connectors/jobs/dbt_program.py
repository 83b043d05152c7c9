"""The dbt program on this machine, with one project, profile and environment. It gets no shell."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from connectors import git
from connectors.base import Connector
from connectors.dbt import packages
from connectors.dbt.local_project import LocalProject, find_profiles
from connectors.dbt.project_copy import ProjectCopy
from connectors.errors import ConnectorError
from connectors.jobs.base import (
    Revision,
    resolve,
)
from core import secrets
from core.dbt_profiles import Target
from core.errors import Invalid
from core.text import Line, OptionalLine

RUN_SECONDS = 300
_SECRET_NAME = re.compile("PASS(WORD|PHRASE|$)|PWD|SECRET|TOKEN|KEY$", re.IGNORECASE)
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


def _absolute(path: str) -> str:
    if not path.startswith(("/", "${")):
        raise ValueError("must be an absolute path, as workers have no folder to start from.")
    return path


def _variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("takes names made of letters, digits and underscores.")
        if value and _SECRET_NAME.search(name) and not secrets.REFERENCE.fullmatch(value):
            raise ValueError(f'holds a secret in {name}. Write "${{VARIABLE}}" for it.')
        if re.search("://[^/:]*:[^/@]+@", secrets.REFERENCE.sub("", value)):
            raise ValueError(f'holds a password in {name}. Write "${{VARIABLE}}" for it.')
    return variables


def _holds_secret(name: str, value: str) -> bool:
    is_address = "://" in resolve(value) and secrets.REFERENCE.search(value)
    return bool(_SECRET_NAME.search(name) or is_address)


AbsolutePath = Annotated[Line, AfterValidator(_absolute)]


# YAML reads a port as a number.
Value = Annotated[
    OptionalLine, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int | float) else v)
]


class DbtProgram(Connector):
    project: AbsolutePath = Field(
        description="The absolute path of the folder with dbt_project.yml. Steps run a copy of it."
    )
    profiles: AbsolutePath | None = Field(
        None, description="The folder with profiles.yml. By default the project, then ~/.dbt."
    )
    target: Line | None = Field(None, description="By default the profile's own.")
    executable: AbsolutePath | None = Field(
        None, description="By default the dbt beside Spellbook's Python, then the one on PATH."
    )
    env: Annotated[dict[str, Value], AfterValidator(_variables)] = Field(
        {}, description="Variables for dbt. A password, secret, token or key must be a reference."
    )

    def project_folder(self) -> Path:
        project = Path(resolve(self.project)).resolve()
        if not os.access(project / "dbt_project.yml", os.R_OK):
            raise ConnectorError(f"There is no dbt_project.yml to read in {self.project}.")
        return project

    def profile_target(self) -> Target:
        """The output of profiles.yml that dbt builds with, as the connection's `env` renders it."""
        try:
            project = LocalProject.at(self.project_folder())
            file = find_profiles(project.folder, self.profiles and resolve(self.profiles))
            return Target(file, project.profile, resolve(self.target or ""), self.environment())
        except Invalid as error:
            raise ConnectorError(str(error)) from None

    def program(self) -> str:
        places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        if found := shutil.which(resolve(self.executable or "dbt"), path=places):
            return found
        raise ConnectorError(
            f"There is no program {self.executable or 'dbt'} on {socket.gethostname()}. "
            "Install dbt with its adapter, and give its path as `executable`."
        )

    def environment(self) -> dict[str, str]:
        """A project can print any variable, so it gets none of Spellbook's own."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | {name: resolve(v) for name, v in self.env.items()} | _NO_TELEMETRY

    def hidden_secrets(self) -> dict[str, str]:
        """An `env` for `run` that keeps the connection's secrets from the project's code."""
        return {name: "hidden" for name, value in self.env.items() if _holds_secret(name, value)}

    def run(
        self,
        arguments: list[str],
        project: Path,
        folder: Path,
        *,
        env: Mapping[str, str] | None = None,
        seconds: int = RUN_SECONDS,
    ) -> subprocess.CompletedProcess[bytes]:
        """Run dbt on `project` and wait. Its log goes to `folder`, and `env` adds variables."""
        try:
            return subprocess.run(
                self._command(arguments, folder, project),
                cwd=self.project_folder(),
                env={**self.environment(), **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise ConnectorError(f"dbt gave no answer in {seconds} seconds.") from None
        except OSError as error:
            raise ConnectorError(f"dbt cannot be run: {error.strerror}.") from None

    def _command(self, arguments: list[str], folder: Path, project: Path) -> list[str]:
        options = {
            "--project-dir": project,
            "--profiles-dir": self.profiles and resolve(self.profiles),
            "--target": self.target and resolve(self.target),
            "--log-path": folder / "logs",
        }
        given = [f"{option}={value}" for option, value in options.items() if value]
        return [self.program(), *arguments, *given, "--no-use-colors"]

    def copy_project(self, folder: Path, revision: Revision | None = None) -> ProjectCopy:
        """Of the working tree or of a commit, with its packages installed."""
        if revision:
            repository = git.Repository(Path(revision.root), revision.prefix)
            copy = ProjectCopy(self.project_folder(), folder, revision.commit, repository)
            packages.remove_if_outdated(copy.path, copy.project)
        else:
            copy = ProjectCopy(self.project_folder(), folder)
        self.install_packages(copy.path)
        return copy

    def install_packages(self, project: Path) -> None:
        """Into a copy of the project, if it lacks them."""
        if not packages.are_missing(project):
            return
        packages.link_local(project, self.project_folder())
        with tempfile.TemporaryDirectory() as folder:
            if self.run(["deps"], project, Path(folder)).returncode:
                raise ConnectorError(
                    "The project's packages are not installed, and `dbt deps` failed. "
                    "Run it in the project to see why."
                )
        packages.copy_linked(project)

    def parse_key(self, copy: ProjectCopy, variables: dict[str, JsonValue]) -> str:
        """A digest of all that decides the manifest of `copy`, apart from secrets."""
        target = self.profile_target()
        profile = target.name, target.file.read_bytes()
        inputs = self.program(), profile, self.environment() | self.hidden_secrets(), variables
        return hashlib.sha256(f"{copy.digest()} {inputs!r}".encode()).hexdigest()


@contextmanager
def copy_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConnectorError(f"Cannot copy the project: {error}.") from None
