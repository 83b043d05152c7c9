from django.conf import settings

from checks.queue import queue_due_checks, waiting_scans
from checks.retention import forget_old_results, roll_up_scans
from checks.runner import run_waiting_checks
from core.sweeps import ThreadLimit
from core.worker_jobs import InlineJob, QueuedJob, Stage

JOBS = [
    # Gates and verification have their own threads, so that they never wait for routine checks.
    QueuedJob(
        Stage.ADVANCE,
        "run_urgent_checks",
        lambda: run_waiting_checks(["urgent"]),
        due=lambda: len(waiting_scans("urgent")),
        limit=ThreadLimit(3),
    ),
    InlineJob(Stage.WATCH, queue_due_checks, is_first=True),
    QueuedJob(
        Stage.WATCH,
        "run_checks",
        run_waiting_checks,
        due=lambda: len(waiting_scans("urgent") + waiting_scans("routine")),
    ),
    # Each reads two whole tables, so a warehouse gets few at once.
    QueuedJob(
        Stage.WATCH,
        "run_slow_checks",
        lambda: run_waiting_checks(["slow"]),
        due=lambda: len(waiting_scans("slow")),
        limit=ThreadLimit(2),
    ),
    InlineJob(Stage.HOURLY, roll_up_scans),
    InlineJob(Stage.HOURLY, lambda: forget_old_results(settings.KEEP_RESULTS)),
]
