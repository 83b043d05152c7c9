from core.worker_jobs import QueuedJob, Stage
from steps.diff import abandoned_branches, branches

JOBS = [
    QueuedJob(
        Stage.FOLLOW_UP,
        "follow_diffs",
        branches.follow_due,
        due=lambda: branches.due().exists(),
        limit=None,
    ),
    QueuedJob(
        Stage.REVIEW,
        "remove_branches",
        abandoned_branches.remove_one,
        due=lambda: abandoned_branches.due().exists(),
        repeats=True,
    ),
]
