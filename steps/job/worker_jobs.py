from core.worker_jobs import QueuedJob, Stage
from steps.job import retests

JOBS = [
    QueuedJob(
        Stage.FOLLOW_UP,
        "run_retests",
        retests.work_on_one,
        due=lambda: retests.due().exists(),
        limit=None,
        repeats=True,
    )
]
