"""The registry of background work.

An app, or a folder directly inside one, lists its jobs as `JOBS` in a module named `worker_jobs`.
Jobs find their work in the database, and must be safe to run twice at once.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Literal

from django.apps import apps

from core.sweeps import ThreadLimit, UrgentWork, for_each

# Routine work shares these of a worker's threads, which keeps the rest free for steps. A task over
# the limit returns at once, so nothing queues behind it, and the next sweep finds its work again.
ROUTINE = ThreadLimit(12)
# This process's queued jobs of the stage ADVANCE.
APPROVED_WORK = UrgentWork(patience=2)


class Stage(Enum):
    """When a job runs. A stage that is busy holds up no other."""

    ADVANCE = auto()
    """Moves approved work on. Nothing routine belongs here."""
    FOLLOW_UP = auto()
    """Follows work that has started: retests, diffs, verdicts and revocations."""
    WATCH = auto()
    """Queues what is due, and turns failures into diagnosed incidents."""
    PUBLISH = auto()
    """Signs the log, and queues its messages."""
    REVIEW = auto()
    """Re-examines what is open, for changes that no deadline announces."""
    HOURLY = auto()
    """Deletes what has expired. It is not part of the sweep."""


SWEEP_STAGES = (Stage.ADVANCE, Stage.FOLLOW_UP, Stage.WATCH, Stage.PUBLISH, Stage.REVIEW)


@dataclass(frozen=True)
class InlineJob:
    """Quick work that the stage does itself. It must not wait for another system."""

    stage: Stage
    work: Callable[[], object]
    is_first: bool = False
    """Runs ahead of the jobs of lower apps, which otherwise go first."""


@dataclass(frozen=True)
class QueuedJob:
    """Work that may wait for another system, and so runs as a Celery task of its own."""

    stage: Stage
    name: str
    work: Callable[[], object]
    due: Callable[[], int]
    """How many tasks there is work for. True counts as one."""
    queue: Literal["quick", "slow"] = "slow"
    limit: ThreadLimit | None = ROUTINE
    repeats: bool = False
    """Whether a task calls `work` again for as long as it returns true."""

    @property
    def task_name(self) -> str:
        return f"spellbook.{self.name}"

    def run(self) -> None:
        if self.limit:
            self.limit.run(self._work)
        else:
            self._work()

    def _work(self) -> None:
        while True:
            with APPROVED_WORK.running() if self.stage is Stage.ADVANCE else nullcontext():
                if not (self.work() and self.repeats):
                    return


@cache
def all_jobs() -> list[InlineJob | QueuedJob]:
    """Every app's jobs, from the lowest app to the highest."""
    jobs = []
    for app in reversed(list(apps.get_app_configs())):
        root = Path(app.path)
        for file in [*root.glob("worker_jobs.py"), *sorted(root.glob("*/worker_jobs.py"))]:
            module = ".".join([app.name, *file.relative_to(root).with_suffix("").parts])
            jobs += import_module(module).JOBS
    return jobs


def queued_jobs() -> list[QueuedJob]:
    return [job for job in all_jobs() if isinstance(job, QueuedJob)]


def run_stage(stage: Stage, send: Callable[[QueuedJob, int], object]) -> None:
    """Run the stage's inline jobs, then call `send` with each due job and its number of tasks."""

    def run_inline(job: InlineJob) -> None:
        job.work()

    def send_if_due(job: QueuedJob) -> None:
        if count := min(job.due(), (job.limit or ROUTINE).threads):
            send(job, count)

    inline = [job for job in all_jobs() if isinstance(job, InlineJob) and job.stage is stage]
    for_each(sorted(inline, key=lambda job: not job.is_first), run_inline)
    for_each([job for job in queued_jobs() if job.stage is stage], send_if_due)
