from approvals.execution import step_runs
from approvals.execution.advancement import advance_cases, conclude_cases, look_over_proposals
from approvals.proposals import previews
from core.worker_jobs import InlineJob, QueuedJob, Stage

JOBS = [
    InlineJob(Stage.ADVANCE, advance_cases),
    QueuedJob(
        Stage.ADVANCE,
        "run_steps",
        step_runs.work_on_one,
        due=step_runs.waiting_count,
        limit=None,
        repeats=True,
    ),
    QueuedJob(
        Stage.ADVANCE, "make_previews", previews.work_on_one, due=lambda: previews.due().count()
    ),
    InlineJob(Stage.FOLLOW_UP, conclude_cases),
    InlineJob(Stage.HOURLY, lambda: previews.expired().delete()),
    InlineJob(Stage.REVIEW, look_over_proposals),
]
