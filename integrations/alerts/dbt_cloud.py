"""dbt Cloud's job runs. A failed run fires, and the job's next good run is its recovery."""

from pydantic import AwareDatetime

from core.schemas import parse
from integrations.alerts.notices import Body, Name, Notice, Word


class _Run(Body):
    jobId: Name
    jobName: Word = ""
    environmentName: Word = ""
    projectName: Word = ""
    runStatus: Word = ""
    runStartedAt: AwareDatetime | None = None


class _Event(Body):
    eventType: Word
    timestamp: AwareDatetime
    data: _Run


def read(data: object) -> list[Notice]:
    event = parse(_Event, data)
    run = event.data
    has_failed = event.eventType == "job.run.errored" or run.runStatus in ("Errored", "Error")
    if not has_failed and (event.eventType, run.runStatus) != ("job.run.completed", "Success"):
        return []
    notice = Notice(
        rule=run.jobId,
        title=run.jobName or f"Job {run.jobId}",
        status="firing" if has_failed else "recovered",
        # A failure comes as both "errored" and "completed". And only a run begun after a fix
        # says anything about it.
        at=run.runStartedAt or event.timestamp,
        labels=[("environment", run.environmentName), ("project", run.projectName)],
        asset=run.jobName,
    )
    return [notice]
