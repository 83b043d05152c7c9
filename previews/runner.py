"""Makes previews. One changes only its scratch schema, so after a crash it is made again."""

import logging
import shutil
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import OperationalError, transaction
from django.db.models import Exists, F, QuerySet
from django.utils import timezone

from accounts.actors import WORKER
from approvals.cases.locks import lock_case
from approvals.execution import stop
from approvals.models import Case, Stop
from catalog.commits.repositories import head_of, project_at
from catalog.outputs import assets_written
from checks.selectors import checks, freeze
from connectors import git
from connectors.errors import Unreachable
from connectors.jobs.base import Output, Revision
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.previews import sandbox as sandboxes
from connectors.previews.builds import ScratchBuild, names_of
from connectors.previews.limits import ChangeFailed, Interrupted
from connectors.previews.plans import Change
from connectors.previews.reads import tables_read
from core import leases
from core.errors import SpellbookError
from previews.actions import why_an_owner_is_needed
from previews.judging import Judge
from previews.models import TRIAL, SandboxPreview
from previews.outcomes import Outcome
from receipts import log
from receipts.proof import events
from receipts.proof.records import CheckDefinition
from steps.diff import revisions

MAX_ATTEMPTS = 3
ASK_EVERY_SECONDS = 1
CLEAN_UP_AGAIN = timedelta(minutes=5)
Status = SandboxPreview.Status
logger = logging.getLogger(__name__)


def due() -> QuerySet[SandboxPreview]:
    """A project has one scratch schema, so its previews take turns. Fixes go before trials."""
    busy = SandboxPreview.objects.filter(needs_clean_up=True, status=Status.RUNNING)
    waiting = leases.free(SandboxPreview.objects.filter(status=Status.QUEUED))
    waiting = waiting.exclude(Exists(Stop.objects.filter(lifted_at=None)))
    fixes = waiting.exclude(key__startswith=TRIAL).values("connection")
    free = waiting.exclude(connection__in=busy.values("connection"))
    return free.exclude(key__startswith=TRIAL, connection__in=fixes)


def work_on_one() -> bool:
    """Return False if there was none to make."""
    if preview := _claim(due()):
        _make(preview)
    return preview is not None


def run_now(preview: SandboxPreview) -> SandboxPreview:
    """Make it in this process, or wait for the worker that has it. No transaction may be open.

    It is returned unfinished only while the stop is on.
    """
    row = SandboxPreview.objects.filter(pk=preview.pk)
    while not (preview := row.get()).is_finished and not stop.current():
        # A trial helps with what is ahead of it, since no other worker may.
        if claimed := _claim(due().filter(pk=preview.pk)) or (
            preview.is_trial and _claim(due().filter(connection=preview.connection_id))
        ):
            _make(claimed)
        elif not clean_up_one():
            time.sleep(0.2)
    return preview


@transaction.atomic
def _claim(rows: QuerySet[SandboxPreview]) -> SandboxPreview | None:
    stop.lock_shared()
    if not (preview := leases.take_first(rows.order_by("pk"))):
        return None
    preview.status, preview.started_at = Status.RUNNING, timezone.now()
    preview.may_have_leftovers = preview.needs_clean_up
    preview.attempts, preview.needs_clean_up = preview.attempts + 1, True
    preview.save()
    return preview


def _this_run(preview: SandboxPreview) -> QuerySet[SandboxPreview]:
    """Empty once it has been asked for again, or another worker has taken over."""
    rows = SandboxPreview.objects.filter(pk=preview.pk, status=Status.RUNNING)
    return rows.filter(started_at=preview.started_at)


def _make(preview: SandboxPreview) -> None:
    found = dict[str, Any](needs_clean_up=preview.may_have_leftovers, has_unknown_reads=True)
    with leases.renewing(_this_run(preview)):
        try:
            if not preview.case.is_open:
                found |= {"status": Status.NOT_RUN, "reason": f"{preview.case} has ended."}
            elif reason := why_an_owner_is_needed(preview):
                found |= {"status": Status.NEEDS_OWNER, "reason": reason}
            else:
                _try(preview, found)
        except Interrupted:
            found |= {"status": Status.QUEUED, "started_at": None, "attempts": F("attempts") - 1}
        except SpellbookError as error:
            status = Status.FAILED if isinstance(error, ChangeFailed) else Status.NOT_RUN
            found |= {"status": status, "reason": str(error)}
        except OperationalError:
            raise
        except Exception as error:
            # Its text could quote a row, so only its type is kept (rule 13).
            logger.error("A preview raised %s", type(error).__name__)
            reason = f"Spellbook met an unexpected {type(error).__name__}."
            found |= {"status": Status.NOT_RUN, "reason": reason}
        shutil.rmtree(_folder(preview), ignore_errors=True)
    _record(preview, found)


def _try(preview: SandboxPreview, found: dict[str, Any]) -> None:
    """Fills in `found`, the row's new fields, as it goes."""
    connection, change = _connector(preview), Change.model_validate(preview.change)
    proof = {each.name: each for each in _frozen(preview.checks)}
    proof |= {each.name: each for each in preview.case.proof_definitions()}
    (folder := _folder(preview)).mkdir(mode=0o700, parents=True, exist_ok=True)
    with sandboxes.open_sandbox(
        connection,
        is_trusted=preview.is_allowed or not preview.authors,
        is_interrupted=_Interruption(preview),
        folder=folder,
        on_left_behind=lambda: found.update(needs_clean_up=True),
    ) as sandbox:
        found["needs_clean_up"] = False  # Opening it has emptied the schema.
        revision = _revision(preview, change)
        commit = revision.commit if revision else git.head_commit(connection.project_folder())
        found |= {"has_read_rows": True, "commit": commit}
        build = sandbox.try_change(change, revision, tests=tuple(proof))
        built = _assets(f"{table.schema}.{table.name}" for table in build.tables())
        built |= _assets(f"{node.schema}.{node.table}" for node in build.unbuilt)
        read, is_complete = tables_read(sandbox.scratch, build.edited_sql(), change.statements)
        # A monitor has learned from production as it is, so a mended table would look odd to it.
        listed = (
            checks().filter(asset__in=_ids(built), is_retired=False).exclude(rule__kind="monitor")
        )
        judged = Judge(sandbox, build, preview).outcomes(
            list(proof.values()), _frozen(preview.guards), [freeze(check) for check in listed]
        )
        notes = [*preview.notes, *build.notes(), *_not_rebuilt(change, build)]
        outcome = Outcome(checks=judged, tables=build.compare(), notes=notes)
        sandbox.scratch.limits.seconds_left()  # A check that ran into the limit only errored.
    read_assets = _assets(read)
    unknown = not (is_complete and build.is_plain_sql and all(read_assets.values()))
    reason = _why_failed(outcome, build)
    found |= {
        "status": Status.FAILED if reason else Status.DONE,
        "reason": reason,
        "result": outcome.model_dump(mode="json"),
        "built_assets": _ids(built),
        "read_assets": _ids(read_assets),
        "has_unknown_reads": unknown or bool(change.variables),
    }


def _revision(preview: SandboxPreview, change: Change) -> Revision | None:
    """A diff is merged into the branch, so a person's uncommitted edits play no part."""
    project = project_at(preview.connection) if change.diffs or preview.is_trial else None
    if project and (head := head_of(project)):
        return Revision(head.sha, str(head.repository.root), head.repository.prefix)
    return revisions.before_merge([], _connector(preview))


def _why_failed(outcome: Outcome, build: ScratchBuild) -> str:
    """The fix is not blamed for a model that fails in production too, unless the case names it."""
    names = {node.key: node.name for node in build.unbuilt}
    return " ".join(
        f"`{names[each.name]}` does not build. {each.summary}"
        for each in outcome.checks
        if each.name in names and each.after == "failed"
        if each.role == "proof" or not each.was_failing
    )


def _not_rebuilt(change: Change, build: ScratchBuild) -> list[str]:
    named = change.named(build.project)
    left = [n for n in build.nodes if n.key not in named and n.config["materialized"] != "view"]
    if not left or change.refreshes_all:
        return []
    return [f"No step rebuilds {names_of(left)}, so production differs until dbt’s next build."]


def _frozen(definitions: list[dict[str, Any]]) -> list[CheckDefinition]:
    return [CheckDefinition.model_validate(each) for each in definitions]


def _assets(tables: Iterable[str]) -> dict[str, list[int]]:
    found = assets_written([Output(table, table) for table in tables], [])
    return {table: [asset.pk for asset in assets] for table, assets in found.items()}


def _ids(assets: dict[str, list[int]]) -> list[int]:
    return sorted({pk for each in assets.values() for pk in each})


class _Interruption:
    """Whether the stop is on (rule 8), the case has ended, or the run is no longer this one's."""

    def __init__(self, preview: SandboxPreview) -> None:
        self._wanted = _this_run(preview).filter(case__status=Case.Status.OPEN)
        self._asked_at, self._is_interrupted = 0.0, False

    def __call__(self) -> bool:
        if not self._is_interrupted and time.monotonic() > self._asked_at + ASK_EVERY_SECONDS:
            self._is_interrupted = bool(stop.current()) or not self._wanted.exists()
            self._asked_at = time.monotonic()
        return self._is_interrupted


@transaction.atomic
def _record(preview: SandboxPreview, found: dict[str, Any]) -> None:
    case = lock_case(preview.case_id)
    has_ended = found["status"] in (Status.DONE, Status.FAILED, Status.NOT_RUN)
    finished_at = timezone.now() if has_ended else None
    if _this_run(preview).update(**found, finished_at=finished_at, lease_until=None):
        preview.refresh_from_db()
        if has_ended and case.is_open:
            is_withheld = preview.authors and preview.has_read_rows
            answer = "" if is_withheld or preview.is_trial else preview.answer()
            event = events.PreviewEnded(preview=preview.pk, commit=preview.commit, answer=answer)
            log.append(case.log_subject, WORKER.frozen(), event)


def abandoned() -> QuerySet[SandboxPreview]:
    """Those whose worker died, or lost the warehouse, and so may have left tables behind."""
    return leases.free(SandboxPreview.objects.filter(needs_clean_up=True))


def clean_up_one() -> bool:
    """It also runs under the stop. Return False if there was nothing to clean up."""
    if (preview := leases.take_first(abandoned().order_by("pk"))) is None:
        return False
    row, found = SandboxPreview.objects.filter(pk=preview.pk), dict[str, Any](needs_clean_up=False)
    with leases.renewing(row):
        try:
            sandboxes.clean_up(_connector(preview), _folder(preview))
        except SpellbookError as error:
            found["needs_clean_up"] = isinstance(error, Unreachable)
    if preview.status != Status.RUNNING:
        row.update(**found, lease_until=timezone.now() + CLEAN_UP_AGAIN * found["needs_clean_up"])
    elif preview.attempts < MAX_ATTEMPTS:
        _record(preview, found | {"status": Status.QUEUED, "started_at": None})
    else:
        reason = "Its worker stopped each time that it ran."
        _record(preview, found | {"status": Status.NOT_RUN, "reason": reason})
    return True


def _connector(preview: SandboxPreview) -> DbtCoreConnection:
    return DbtCoreConnection.model_validate(preview.connection.config)


def _folder(preview: SandboxPreview) -> Path:
    return Path(settings.RUNS_FOLDER, "previews", str(preview.pk))
