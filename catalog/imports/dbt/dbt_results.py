"""dbt's results as findings."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.utils import timezone

from catalog.findings import Finding, Shape, shape_of_test
from catalog.imports.import_log import FreshnessCoverage, Imported, Report
from catalog.models import DbtTest, DbtTestVersion, Definition
from connectors.dbt.artifacts import Artifacts
from connectors.dbt.manifest import Manifest
from connectors.dbt.results import Freshness, Result
from core import graphs
from core.text import LINE_LIMIT, counted, listing, shorten

_GENERIC: dict[str, tuple[Shape, str]] = {
    "unique": ("duplicates", "{} is unique"),
    "not_null": ("nulls", "{} is never null"),
    "accepted_values": ("bad_values", "{} holds only accepted values"),
    "relationships": ("mismatch", "Each {} is in the table that it refers to"),
}
_STATUSES = {
    "pass", "warn", "fail", "error", "runtime error", "success", "partial success", "skipped",
    "no-op", "reused",
}  # fmt: skip
_BUILD_NO_TABLE = ("operation.", "saved_query.", "function.")
_WARNED = "dbt only warned, which opens no incident and proves no fix."
# dbt dates the newest row of an empty table to the year 1.
_AGE_OF_NO_ROWS = timedelta(days=1900 * 365)


def add_reports(artifacts: Artifacts, imported: Imported, *, is_own_run: bool = False) -> None:
    if not artifacts.run_results and not artifacts.sources:
        return
    imported.run_results = [*(artifacts.run_results or []), *artifacts.source_results]
    project = _Project(imported.source, artifacts.manifest, is_own_run)
    for results, freshness in (
        (artifacts.run_results, None),
        (artifacts.source_results, artifacts.sources),
    ):
        known = [result for result in results or [] if project.knows(result.key)]
        stated = [r for r in results or [] if not r.key.startswith(_BUILD_NO_TABLE)]
        if missed := len(stated) - len(known):
            imported.notes.append(
                f"Left out {counted(missed, 'result')} for nodes that the manifest does not tie to "
                "an asset. Import the manifest of the same run."
            )
        if odd := sorted({result.status for result in known} - _STATUSES):
            named = listing(f"“{shorten(status, 40)}”" for status in odd[:5])
            imported.notes.append(f"Left out results with a status that is not known: {named}.")
        if freshness:
            imported.reports.append(_freshness_report(project, known, freshness))
        elif known:
            imported.reports.append(_report(project, known, project.ran))


def _freshness_report(project: "_Project", results: list[Result], file: Freshness) -> Report:
    report = _report(project, results, project.fresh)
    # Without results, only its time tells one report from the next.
    digest = report.digest if results else f"{report.digest}:{file.generated_at}"
    present = {result.key for result in results}
    absent = [key for key in project.assets if key.startswith("source.") and key not in present]
    coverage = FreshnessCoverage(digest, file.generated_at, sorted(present), absent)
    return replace(report, digest=digest, coverage=coverage)


def _report(
    project: "_Project", results: list[Result], read: Callable[[Result], Finding | None]
) -> Report:
    skipped = {result.key for result in results if result.status == "skipped"}
    findings = [
        finding
        if finding.status in ("passed", "warned")
        else replace(finding, skipped_asset_ids=project.skipped_because_of(finding.check, skipped))
        for finding in filter(None, map(read, results))
    ]
    built = [r.key for r in results if r.status in ("success", "partial success")]
    written = {project.assets[key] for key in built if key in project.assets}
    content = repr([project.origin, sorted(map(repr, results))])
    return Report(hashlib.sha256(content.encode()).hexdigest(), findings, sorted(written))


def _reason(result: Result) -> str:
    return result.reason or "Its log has the reason."


class _Project:
    def __init__(self, origin: str, manifest: Manifest | None, is_own_run: bool) -> None:
        self.has_manifest, self.is_own_run = manifest is not None, is_own_run
        self.origin, self.now = origin, timezone.now()
        self.assets: dict[str, int] = {}
        self.children = defaultdict(list)
        defined = Definition.objects.filter(origin=origin)
        for key, asset, parents in defined.values_list("key", "asset", "parents"):
            self.assets[key] = asset
            for parent in parents:
                self.children[parent].append(key)
        tests = DbtTest.objects.filter(origin=origin)
        self.tests = {test.key: test for test in tests if test.subject in self.assets}
        if manifest:
            self.checksums = {version.key: version.checksum for version in manifest.versions}
        else:
            versions = DbtTestVersion.objects.filter(origin=origin, is_current=True)
            self.checksums = dict(versions.values_list("key", "checksum"))

    def _source_checksum(self, result: Result) -> str:
        """Without the run's manifest it is the last imported, unless a pass gives cause to doubt.

        Spellbook's own run may be of a commit that was never imported, and a test that passes with
        failing rows may have had its threshold raised.
        """
        has_failures = result.key in self.tests and result.value
        if not self.has_manifest and result.status == "pass" and (self.is_own_run or has_failures):
            return ""
        return self.checksums.get(result.key, "")

    def knows(self, key: str) -> bool:
        return key in self.assets or key in self.tests

    def skipped_because_of(self, key: str, skipped: set[str]) -> list[int]:
        starts = self.tests[key].parents if key in self.tests else [key]
        below = graphs.reachable(starts if skipped else [], self.children.__getitem__)
        if key.startswith("unit_test."):  # It runs before its model, and so holds up that too.
            below.update(starts)
        return sorted({self.assets[each] for each in below & skipped})

    def ran(self, result: Result) -> Finding | None:
        if result.key in self.tests:
            return self._tested(result, self.tests[result.key])
        outcome = {
            "success": ("passed", "dbt built it."),
            "warn": ("passed", "dbt built it, with a warning."),
            "error": ("failed", f"dbt could not build it. {_reason(result)}"),
            "fail": ("failed", f"dbt could not build it. {_reason(result)}"),
            "partial success": ("failed", "dbt built only some of its batches."),
        }.get(result.status)
        if not result.key.startswith(("model.", "seed.", "snapshot.")):
            return None
        title = f"{result.key.split('.', 2)[-1]} builds"
        return self._finding(replace(result, value=None), outcome, title, "build_error")

    def _tested(self, result: Result, test: DbtTest) -> Finding | None:
        found = f"dbt found {counted(result.value, 'failing row')}." if result.value else ""
        outcome = {
            "pass": ("passed", "The dbt test passed."),
            "warn": ("warned", f"{found} {_WARNED}".strip()),
            "fail": ("failed", found or "The dbt test failed."),
            "error": ("error", f"dbt could not run the test. {_reason(result)}"),
        }.get(result.status)
        shape = shape_of_test(test.generic)
        title = f"{test.name} passes"
        if test.generic in _GENERIC and test.column:
            shape, title = _GENERIC[test.generic][0], _GENERIC[test.generic][1].format(test.column)
        # A test can be given an expression where a column is expected.
        column = test.column if "(" not in test.column and "|" not in test.column else ""
        return self._finding(result, outcome, title, shape, test.subject, column)

    def fresh(self, result: Result) -> Finding | None:
        age = f"Its newest row was {_span(result.value)} old." if result.value is not None else ""
        if result.value and result.value > _AGE_OF_NO_ROWS.total_seconds():
            result, age = replace(result, value=None), "It has no rows, or none with a load time."
        unmeasured = ("error", f"dbt could not measure its freshness. {_reason(result)}")
        outcome = {
            "pass": ("passed", age or "It is fresh."),
            "warn": ("warned", f"{age} {_WARNED}".strip()),
            "error": ("failed", age or "It is stale."),
            "runtime error": unmeasured,
        }.get(result.status)
        title = f"{result.key.split('.', 2)[-1]} is fresh"
        return self._finding(result, outcome, title, "stale") if result.key in self.assets else None

    def _finding(
        self,
        result: Result,
        outcome: tuple[Any, str] | None,
        title: str,
        shape: Shape,
        subject: str = "",
        column: str = "",
    ) -> Finding | None:
        if outcome is None:
            return None
        checksums = {"source": self._source_checksum(result), "compiled": result.compiled}
        return Finding(
            fingerprint={part: value for part, value in checksums.items() if value},
            check=result.key,
            title=shorten(title, LINE_LIMIT),
            asset_id=self.assets[subject or result.key],
            column=column,
            shape=shape,
            status=outcome[0],
            value=result.value,
            summary=outcome[1],
            started_at=min(result.started_at or self.now, self.now),
        )


def _span(seconds: float) -> str:
    for unit, size in (("day", timedelta(days=1)), ("hour", timedelta(hours=1))):
        if seconds >= 2 * size.total_seconds():
            return counted(seconds // size.total_seconds(), unit)
    return counted(max(seconds, 0) // 60, "minute")
