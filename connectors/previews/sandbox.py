"""Builds a dbt project's changed tables in the scratch schema, and compares them with production.

    with open_sandbox(connection, is_trusted=True) as sandbox:
        build = sandbox.try_change(Change(diffs=[diff]))
        build.test_results(), build.compare()

dbt runs up to three times: it parses the project without the change and with it, and then builds.
A parse is left out if the same files were just parsed here, such as for a step's rehearsal.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import JsonValue

from connectors.dbt.packages import PACKAGE_FILES
from connectors.dbt.project_copy import ProjectCopy
from connectors.errors import ConnectorError
from connectors.jobs.base import Revision
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.jobs.dbt_program import copy_errors
from connectors.previews.builds import ScratchBuild
from connectors.previews.dbt_runs import Dbt, end_runs
from connectors.previews.limits import CannotPreview, ChangeFailed, Limits
from connectors.previews.login import Login, login_for
from connectors.previews.plans import Change, to_build
from connectors.previews.project import Node, Project
from connectors.previews.reads import edits_only_sql
from connectors.previews.scratch import Scratch, empty_if_free, held_scratch
from connectors.sql_changes.statements import parse_statement
from connectors.sql_changes.targets import Relation, find
from core.text import number

GIGABYTE = 10**9


class Sandbox:
    def __init__(
        self, connection: DbtCoreConnection, login: Login, scratch: Scratch, dbt: Dbt, folder: Path
    ) -> None:
        self._connection, self._folder, self._numbers = connection, folder, count()
        self.login, self.scratch, self.dbt = login, scratch, dbt

    def copy_project(self, project: Path) -> ProjectCopy:
        with copy_errors():
            return ProjectCopy(project, self._new_folder())

    def _new_folder(self) -> Path:
        return self._folder / f"project-{next(self._numbers)}"

    def try_change(
        self, change: Change, at: Revision | None = None, tests: tuple[str, ...] = ()
    ) -> ScratchBuild:
        """On the project's folder, or on one of its commits. `tests` are run whatever changes."""
        with copy_errors():
            copy = self._connection.copy_project(self._new_folder(), at)
        build = self._parse_with_diffs(copy, change)
        project = build.project
        tables = [node for node in project.nodes.values() if node.is_table]
        if change.statements:
            self.require_within_size(self._written_by(change.statements))
            watched = [
                n for n in tables if n.kind == "source" or n.config.get("materialized") != "view"
            ]
            build.use_copies(self.scratch.run_statements(change.statements, self.existing(watched)))
        changed = {*build.edited, *change.named(project)}
        nodes = to_build(project, changed, list(build.names), self.exists)
        inputs = project.in_order(key for node in nodes for key in project.inputs(node.key))
        self.require_within_size(self.existing([*nodes, *inputs]))
        refreshed = change.named(project, only_full_refresh=True)
        for node in filter(lambda node: node.is_incremental, nodes):
            stated = node.config.get("full_refresh")
            if not (change.refreshes_all or node.key in refreshed if stated is None else stated):
                build.start_from_production(node)
            else:
                build.start_from_nothing(node)
        build.run(nodes, tests, change.variables)
        return build

    def _parse_with_diffs(self, copy: ProjectCopy, change: Change) -> ScratchBuild:
        files = _contents(copy)
        before = self._code_without_diffs(copy, change) if change.diffs else {}
        if not all(copy.apply(diff) for diff in change.diffs):
            raise ChangeFailed("Its diff does not apply to the project as it is now.")
        if (edited := _contents(copy)) == files and not (change.statements or change.rebuilds):
            raise CannotPreview("Its diff changes no file of the dbt project, as that is now.")
        if any(edited.get(copy.path / n) != files.get(copy.path / n) for n in PACKAGE_FILES):
            raise CannotPreview("Its diff changes the project's packages, which it cannot install.")
        try:
            project = self.parse(copy, change.variables)
        except ChangeFailed as error:
            if before:
                raise
            raise CannotPreview(str(error)) from None  # It is no better without the change.
        before = before if change.diffs else project.code()
        build = ScratchBuild(self.scratch, self.dbt, copy, project, before)
        build.is_plain_sql = edits_only_sql(files, edited)
        return build

    def _code_without_diffs(self, copy: ProjectCopy, change: Change) -> dict[str, str]:
        try:
            return self.parse(copy, change.variables).code()
        except ChangeFailed:
            return {}  # The diffs may mend that. Then anything may have changed.

    def parse(self, copy: ProjectCopy, variables: dict[str, JsonValue]) -> Project:
        """Code that is not trusted gets no manifest that was made with more of the environment."""
        key = self._connection.parse_key(copy, variables)
        return self.dbt.parse(copy, variables, key if self.login.is_trusted else f"hidden {key}")

    def exists(self, node: Node) -> bool:
        return bool(self.existing([node]))

    def existing(self, nodes: list[Node]) -> set[Relation]:
        return set(filter(None, (self.scratch.in_production(n.schema, n.table) for n in nodes)))

    def _written_by(self, statements: list[str]) -> set[Relation]:
        with self.scratch.transaction() as db:
            return {find(db, parse_statement(each).table) for each in statements}

    def require_within_size(self, tables: set[Relation]) -> None:
        size, limit = self.scratch.bytes_of(tables) / GIGABYTE, self._connection.preview_max_gb
        if size > limit:
            raise CannotPreview(
                f"The tables that it would read and build hold {number(float(f'{size:.3g}'))} GB. "
                f"The dbt connection's `preview_max_gb` allows {number(limit)}."
            )


def _contents(copy: ProjectCopy) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in copy.files()}


def clean_up(connection: DbtCoreConnection, folder: Path) -> None:
    """Remove what a sandbox in `folder` left behind when its process died."""
    end_runs(folder)
    shutil.rmtree(folder, ignore_errors=True)
    empty_if_free(login_for(connection, is_trusted=True))


@contextmanager
def open_sandbox(
    connection: DbtCoreConnection,
    *,
    is_trusted: bool,
    is_interrupted: Callable[[], bool] = lambda: False,
    folder: Path | None = None,
    on_left_behind: Callable[[], object] = lambda: None,
) -> Iterator[Sandbox]:
    """Files go to a new folder in `folder`. They and the scratch tables are removed afterwards.
    If the tables may not have been, `on_left_behind` is called.

    `is_trusted` says that the code may have the profile's role and secrets. Whatever is done with
    the sandbox raises Interrupted once `is_interrupted`, and otherwise only ConnectorError.
    """
    login = login_for(connection, is_trusted=is_trusted)
    limits, program = Limits(connection.preview_time_limit, is_interrupted), connection.program()
    with (
        held_scratch(login, limits, on_left_behind) as scratch,
        tempfile.TemporaryDirectory(dir=folder) as own,
    ):
        try:
            yield Sandbox(
                connection, login, scratch, Dbt(program, login, limits, Path(own)), Path(own)
            )
        except ConnectorError:
            limits.seconds_left()  # A query that ran into the limit is reported as that.
            raise
