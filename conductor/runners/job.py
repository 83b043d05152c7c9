import json
from dataclasses import replace

from django.conf import settings
from django.utils import timezone

from catalog.models import Job
from conductor.results import import_results
from conductor.runners.base import Runner, approved_connection
from connectors.jobs.base import JobSystem, Launch, NotStarted, Run
from core.durations import format_duration
from core.links import absolute


class JobRunner(Runner):
    @property
    def _system(self) -> JobSystem:
        return approved_connection(self.step, JobSystem)

    @property
    def _launch(self) -> Launch:
        proposal = self.step.proposal
        return Launch(
            attempt=self.step.attempt,
            runs=self.work["runs"],
            parameters=json.loads(self.work["parameters"]),
            note=f"Spellbook {proposal.incident}: {absolute(proposal.get_absolute_url())}",
            machine=self.execution.machine,
            folder=settings.RUNS_FOLDER,
        )

    def start(self) -> Run:
        try:
            return _imported(self._system.start(self._launch))
        except NotStarted as error:
            return Run("failed", f"It did not start. {error}")

    def look(self) -> Run:
        run = self._system.look(self._launch, self.execution.run_id)
        timeout, now = Job.objects.get(name=self.work["job"]).timeout, timezone.now()
        if run.status == "running" and now - (self.step.started_at or now) > timeout:
            said = f"It has not ended in {format_duration(timeout)}. {run.summary}"
            return Run("unknown", said, run.id, run.link)
        return _imported(run)

    def can_cancel(self) -> bool:
        return self._system.can_cancel

    def cancel(self) -> None:
        self._system.cancel(self._launch, self.execution.run_id)


def _imported(run: Run) -> Run:
    """Before the step's ending is recorded, so that a worker's death in between loses neither."""
    return replace(run, summary=import_results(run)[1])
