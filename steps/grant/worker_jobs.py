"""Revoking and re-applying grants have deadlines, so they use the quick queue."""

from core.worker_jobs import InlineJob, QueuedJob, Stage
from steps.grant import access, enforcement, orphans, revocation

# A warehouse that hangs must leave the quick worker threads for sweeps and messages.
MAX_REVOCATIONS_PER_SWEEP = 6

JOBS = [
    QueuedJob(
        Stage.FOLLOW_UP,
        "revoke",
        revocation.revoke_one,
        due=lambda: revocation.due_grants()[:MAX_REVOCATIONS_PER_SWEEP].count(),
        queue="quick",
        limit=None,
    ),
    InlineJob(Stage.WATCH, access.end_access_of_deactivated),
    InlineJob(Stage.WATCH, orphans.end_orphans_of_deactivated),
    QueuedJob(
        Stage.WATCH,
        "revoke_orphan",
        orphans.revoke_one,
        due=lambda: orphans.due_orphans().exists(),
        queue="quick",
        limit=None,
    ),
    QueuedJob(
        Stage.WATCH,
        "check_grants",
        enforcement.check_due_grants,
        due=lambda: enforcement.due_checks().exists(),
        queue="quick",
        limit=None,
    ),
    QueuedJob(
        Stage.WATCH,
        "scan_grants",
        orphans.scan_one,
        due=lambda: orphans.due_scans().exists(),
        limit=None,
    ),
]
