"""Live pages. A poll names the version that its page shows, and gets no page until that changes."""

from django.http import HttpRequest, HttpResponse

from approvals.execution import stop
from approvals.models import Case
from catalog.models import Asset
from checks.models import Check
from checks.selectors import is_overdue
from core.sql import execute
from receipts.proof.encoding import digest

MAX_ASSET_INCIDENTS = 10

# Every open page asks these every two seconds, so each is one statement that is already written.
_CASE_STATE = """
    SELECT
        status = 'open', progress, ending,
        (SELECT max(number) FROM receipts_entry WHERE subject = %(subject)s),
        (SELECT count(*) FROM receipts_receipt WHERE subject = %(subject)s),
        ARRAY(
            SELECT (held_up_by, progress, (
                SELECT (error, interruption) FROM steps_grant WHERE step_id = step.id
            ))::text
            FROM approvals_step AS step
            WHERE is_current AND proposal_id = ANY(proposals) ORDER BY id
        ),
        ARRAY(
            SELECT (status, finished_at IS NULL, failures)::text FROM integrations_delivery
            WHERE case_id = %(pk)s ORDER BY id
        ),
        ARRAY(
            SELECT (progress, ending)::text FROM approvals_case WHERE id = ANY(ARRAY(
                SELECT case_id FROM approvals_proposal WHERE undoes_id = ANY(proposals)
            )) ORDER BY id
        ),
        CASE WHEN progress = 'needs_fix' THEN (
            SELECT (needs_diagnosis, needs_measuring, awaits_playbook, (
                SELECT (due_at <= now(), lease_until > now()) FROM incidents_draftingtask
                WHERE case_id = %(pk)s
            ))::text FROM incidents_incident WHERE case_ptr_id = %(pk)s
        ) END,
        CASE WHEN %(with_changes)s THEN (SELECT max(id) FROM catalog_change) END
    FROM approvals_case,
        (SELECT array_agg(id) AS proposals FROM approvals_proposal WHERE case_id = %(pk)s) AS its
    WHERE id = %(pk)s
"""
# For each check: its last result, and whether it is running, however long its history.
_LATEST_RUNS = """
    SELECT
        run.finished_at, run.timeout, every, learned_silence, run.id, wanted.also,
        EXISTS(SELECT FROM checks_checkrun WHERE {its_runs} AND finished_at IS NULL)
    FROM ({wanted}) AS wanted LEFT JOIN checks_check USING (name) LEFT JOIN LATERAL (
        SELECT id, finished_at, timeout FROM checks_checkrun
        WHERE {its_runs} AND finished_at IS NOT NULL
        ORDER BY started_at DESC, id DESC LIMIT 1
    ) AS run ON true
    ORDER BY wanted.name
"""
_PROOF_RUNS = _LATEST_RUNS.format(
    wanted="SELECT name, digest, '' AS also FROM checks_proofcheck WHERE case_id = %s",
    its_runs="name = wanted.name AND digest = wanted.digest",
)
_ASSET_RUNS = _LATEST_RUNS.format(
    wanted="""
        SELECT name, (is_requested, skipped)::text AS also FROM checks_check AS listed
        LEFT JOIN checks_monitor ON listed_check_id = listed.id WHERE asset_id = %s
    """,
    its_runs="name = wanted.name",
)


def is_unchanged(request: HttpRequest, version: str) -> bool:
    """Whether this is a poll from a page that is still up to date."""
    return bool(getattr(request, "htmx", False)) and request.GET.get("seen") == version


def nothing_new() -> HttpResponse:
    return HttpResponse(status=204)


def version_of(*shown: object) -> str:
    """Every page shows some of the settings, and the stop."""
    return digest(repr((stop.version_with_settings(), shown)))[:16]


def asset_version(asset: Asset) -> str:
    incidents = asset.cases.order_by("-pk").values_list(
        "pk", "progress", "ending", "incident__severity", "title"
    )
    return version_of(_latest_runs(_ASSET_RUNS, asset.pk), list(incidents[:MAX_ASSET_INCIDENTS]))


def case_version(pk: int, *, with_changes: bool = False) -> str:
    """Changes whenever a page about the case would. Read it before what the page shows.

    The inbox's count and the incidents to merge into are left out: they come with the next news.
    `with_changes` is for a page that lists recorded changes, which are not in the case's log.
    """
    state = execute(_CASE_STATE, pk=pk, subject=Case(pk=pk).log_subject, with_changes=with_changes)
    is_open = state and state[0][0]
    return version_of(state, _latest_runs(_PROOF_RUNS, pk) if is_open else [])


def _latest_runs(query: str, pk: int) -> list[tuple]:
    """With whether each is overdue, which changes with the clock alone."""
    found = []
    for finished_at, timeout, every, learned, *shown in execute(query, pk):
        silence = Check(every=every, learned_silence=learned).longest_silence
        found.append((finished_at and is_overdue(finished_at, timeout, silence), *shown))
    return found
