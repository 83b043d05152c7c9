"""Runs checks and dbt tests on what a sandbox built. No run is stored, so none can verify a fix."""

from collections.abc import Iterator, Sequence
from typing import Literal

from django.utils import timezone

from catalog.models import AssetChange
from catalog.schemas import schema_changes
from checks.kinds.base import Measured, Readings, Verdict, error_verdict, verdict
from checks.models import Check
from checks.monitors.runs import judge_copy
from checks.monitors.selectors import is_monitor
from checks.scan import measure
from checks.selectors import latest_runs
from checks.tables import opened
from checks.verdicts.daily_history import judge_days
from checks.verdicts.series_history import SeriesHistory
from connectors.errors import ConnectorError
from connectors.formats.sql import table_parts
from connectors.previews.builds import ScratchBuild
from connectors.previews.dbt_tests import TestResult
from connectors.previews.project import Node
from connectors.previews.sandbox import Sandbox
from connectors.previews.scratch import SCHEMA
from connectors.sql_changes.statements import references_in, substitute
from previews.models import SandboxPreview
from previews.outcomes import CheckOutcome
from receipts.proof.records import CheckDefinition, Source

Role = Literal["proof", "guard", "test"]


class Judge:
    def __init__(self, sandbox: Sandbox, build: ScratchBuild, preview: SandboxPreview) -> None:
        self._sandbox, self._build, self._preview = sandbox, build, preview
        self._warehouse = preview.connection.config.get("warehouse")
        self._copies = {
            (table.schema.lower(), table.name.lower()): f"{SCHEMA}.{name}"
            for table, name in build.tables().items()
        }
        self._unbuilt = {(node.schema.lower(), node.table.lower()) for node in build.unbuilt}

    def outcomes(
        self,
        proof: Sequence[CheckDefinition],
        guards: Sequence[CheckDefinition],
        others: Sequence[CheckDefinition],
    ) -> list[CheckOutcome]:
        """`others` are the listed checks of the tables that it built."""
        latest = latest_runs([*proof, *others])
        known = {run.name: run.status for run in latest.values()}
        found = {}
        for each in proof:
            role: Role = "test" if each.name in self._preview.accepted else "proof"
            found[each.name] = self._check(each, role, known.get(each.name))
        found |= {each.name: self._check(each, "guard", None) for each in guards}
        for each in others:
            if each.sources and each.name not in found:
                found[each.name] = self._check(each, "test", known.get(each.name))
        return [
            *map(
                self._allow_for_left_out, [*found.values(), *self._dbt_outcomes(set(found), known)]
            )
        ]

    def _allow_for_left_out(self, outcome: CheckOutcome) -> CheckOutcome:
        """A check that still fails says nothing of a fix that was previewed only in part."""
        if self._preview.left_out and outcome.was_failing and outcome.after in ("failed", "error"):
            summary = "It depends on a step that cannot be previewed."
            return outcome.model_copy(update={"after": "not_run", "summary": summary})
        return outcome

    def _dbt_outcomes(self, judged: set[str], known: dict[str, str]) -> Iterator[CheckOutcome]:
        build = self._build
        for node in build.unbuilt:
            if node.key not in judged and (after := build.build_result(node)).status == "failed":
                before = known.get(node.key, "not_run")
                yield _outcome(node.key, f"the build of {node.name}", "test", before, after)
        for test in build.tests:
            if test.key not in judged:
                role: Role = "guard" if test.key in build.added else "test"
                after = build.test_result(test)
                before = known.get(test.key, "not_run")
                if role == "guard" or after.status in ("failed", "error"):
                    before = build.test_result(test, on_production=True).status
                yield _outcome(test.key, test.name, role, before, after)

    def _check(self, definition: CheckDefinition, role: Role, before: str | None) -> CheckOutcome:
        node = self._build.project.nodes.get(definition.name)
        if definition.is_own and self._preview.authors:
            after = TestResult("not_run", "A proposal's own check runs only after approval.")
        elif definition.sources:
            after = self._measure(definition)
            before = before or self._measure(definition, on_production=True).status
        elif node:
            after = self._dbt_result(node, before)
        elif definition.name in self._build.removed:
            after = TestResult("not_run", "The fix removes it, or changes its arguments.")
        else:
            after = TestResult("not_run", "Another tool measures it, and only in production.")
        return _outcome(definition.name, definition.label, role, before or "not_run", after)

    def _dbt_result(self, node: Node, before: str | None) -> TestResult:
        if node.kind == "test":
            return self._build.test_result(node)
        if node in self._build.nodes:
            return self._build.build_result(node)
        if node.kind == "source":
            return TestResult("not_run", "A source's freshness is measured only in production.")
        return TestResult(before or "not_run", "The fix does not rebuild it.")

    def _measure(self, definition: CheckDefinition, *, on_production: bool = False) -> TestResult:
        try:
            moved = definition if on_production else self._moved(definition)
        except LookupError:
            return TestResult("not_run", "Its table did not build.")
        except ValueError:
            return TestResult("not_run", "Its query cannot be pointed at the scratch schema.")
        seconds = self._sandbox.scratch.limits.seconds_left()
        if is_monitor(definition):
            judged = _monitor(definition, moved.sources[0], seconds)
        else:
            [measured] = measure([moved], seconds).values()
            judged = _judge(definition, measured)
        return TestResult(judged.status, judged.summary)

    def _moved(self, definition: CheckDefinition) -> CheckDefinition:
        """The same check, reading the scratch schema wherever that has its table."""
        rule, sources = dict(definition.rule), [self._moved_source(s) for s in definition.sources]
        if rule.get("sql") and sources[0].connection == self._warehouse:
            copies = {ref: self._copy_of(ref.name) for ref in references_in(rule["sql"])}
            if moved := {ref: table for ref, table in copies.items() if table}:
                rule["sql"] = substitute(rule["sql"], moved)
                sources[0] = sources[0].model_copy(update={"address": self._sandbox.login.url})
        return definition.model_copy(update={"sources": sources, "rule": rule})

    def _moved_source(self, source: Source) -> Source:
        if source.connection != self._warehouse or not (table := self._copy_of(source.table)):
            return source
        return Source(connection=source.connection, address=self._sandbox.login.url, table=table)

    def _copy_of(self, table: str) -> str | None:
        """Raises LookupError if it should have been built, and was not."""
        parts = tuple(part.lower() for part in table_parts(table)[-2:])
        if any(each[-len(parts) :] == parts for each in self._unbuilt):
            raise LookupError
        return next((c for each, c in self._copies.items() if each[-len(parts) :] == parts), None)


def _monitor(definition: CheckDefinition, source: Source, seconds: int) -> Verdict:
    try:
        with opened(source, seconds) as table:
            return judge_copy(definition, table)[0]
    except ConnectorError as error:
        return error_verdict(error, source)


def _judge(definition: CheckDefinition, measured: Measured) -> Verdict:
    if isinstance(measured, Verdict):
        return measured
    if isinstance(measured, Readings):
        # As an own check it need not be listed, which a guard is not yet.
        unlisted, now = definition.model_copy(update={"is_own": True}), timezone.now()
        if measured.days is not None:
            return judge_days(unlisted, now, measured.days, is_kept=False)
        return SeriesHistory(unlisted, now).judge(now, measured)[0]
    memory = Check.objects.get(name=definition.name).memory.get(definition.sources[0].table, {})
    changes = schema_changes(memory.get("accepted", measured.types), measured.types)
    broken = [each.summary for each in changes if each.kind != AssetChange.Kind.COLUMN_ADDED]
    return verdict(not broken, len(broken), " ".join(broken) or "Its columns are as accepted.")


def _outcome(name: str, label: str, role: Role, before: str, after: TestResult) -> CheckOutcome:
    return CheckOutcome(
        name=name, label=label, role=role, before=before, after=after.status, summary=after.summary
    )
