"""Runs the jobs of `core.worker_jobs` on Celery. Tasks carry no payload."""

import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from celery import Celery, signals
from django.db import OperationalError, connection
from django.urls import reverse

from core.sweeps import OneAtATime
from core.wake import SWEEP_TASK
from core.worker_jobs import SWEEP_STAGES, QueuedJob, Stage, queued_jobs, run_stage
from spellbook.worker.scheduler import broker_tls

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "spellbook.settings")
# Django's checks are for whoever changes the code, and would slow every start.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

logger = logging.getLogger(__name__)
# Celery puts the current folder first on the path. That is often a user's project, whose files
# would then be imported in place of libraries, also by each process that `up` forks.
_import_path = sys.path.copy()
app = Celery("spellbook", broker_use_ssl=broker_tls())
sys.path[:] = _import_path
app.config_from_object("django.conf:settings", namespace="CELERY")

# Celery imports this module before Django is ready, so models are imported inside functions.


@signals.worker_init.connect
def register_jobs(**_: object) -> None:
    for job in queued_jobs():
        if job.task_name not in app.tasks:
            app.task(name=job.task_name, shared=False, lazy=False)(job.run)
    reverse("inbox")  # Imports every view, which the first message's link would wait for.


@signals.worker_init.connect
def shorten_thread_turns(**_: object) -> None:
    """After each statement, a step waits for the interpreter behind any scan or message."""
    sys.setswitchinterval(0.0005)


def _send(job: QueuedJob, count: int) -> None:
    if job.queue == "slow" and _is_slow_queue_unserved():
        return
    for _ in range(count):
        app.send_task(job.task_name, queue=job.queue, expires=10)


def _is_slow_queue_unserved() -> bool:
    """Only a worker drops an expired task, so without one they would fill Redis within days."""
    from spellbook.models import Heartbeat

    # Without the scheduler there are no pulses, so their absence says nothing.
    return not Heartbeat.is_beating("slow") and Heartbeat.is_beating("scheduler")


def _run_later_stage(stage: Stage) -> None:
    try:
        run_stage(stage, _send)
    except OperationalError as error:
        logger.warning("The sweep could not reach the database: %s", type(error).__name__)
    finally:
        connection.close()  # Celery does this only for its own threads.


# Every commit asks for a sweep. Approved work moves at once. The later stages have threads of their
# own and rest between runs, so that a burst of commits leaves the interpreter to approved work.
_REST_SECONDS = {Stage.FOLLOW_UP: 0.3, Stage.WATCH: 0.75, Stage.PUBLISH: 0.4, Stage.REVIEW: 2.0}
_advance = OneAtATime(partial(run_stage, Stage.ADVANCE, _send))
_later_stages = [
    OneAtATime(partial(_run_later_stage, stage), rest=_REST_SECONDS[stage])
    for stage in SWEEP_STAGES[1:]
]
stage_threads = ThreadPoolExecutor(2 * len(_later_stages), "sweep")


@app.task(name=SWEEP_TASK)
def sweep() -> None:
    _advance()
    for stage in _later_stages:
        stage_threads.submit(stage)


@app.task(name="spellbook.scheduled_sweep")
def scheduled_sweep() -> None:
    from spellbook.models import Heartbeat

    Heartbeat.beat("scheduler")  # Sweeps that a commit asked for would hide a dead scheduler.
    sweep()


@app.task(name="spellbook.pulse")
def pulse() -> None:
    """The scheduler sends it to the slow queue, to show that the queue is being served."""
    from spellbook.models import Heartbeat

    Heartbeat.beat("slow")


@app.task(name="spellbook.tidy")
def tidy() -> None:
    run_stage(Stage.HOURLY, _send)
