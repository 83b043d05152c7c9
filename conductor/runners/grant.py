from django.utils import timezone

from approvals.models import Grant
from conductor.runners.base import NEVER_RAN, Runner, approved_connection
from connectors import grants
from connectors.jobs.base import Run
from connectors.postgres import PostgresConnection
from connectors.sql_changes import NotApplied
from core.durations import parse_duration


class GrantRunner(Runner):
    def prepare(self) -> None:
        deadline = timezone.now() + parse_duration(self.work["lasts"])
        Grant.objects.create(step=self.step, expires_at=deadline, due_at=deadline)

    def start(self) -> Run:
        work, warehouse = self.work, approved_connection(self.step, PostgresConnection)
        access = grants.Access(work["role"], [work["table"]], work["privileges"].split(", "))
        try:
            grants.grant(warehouse, access, self.step.attempt)
        except NotApplied as error:
            return Run("failed", str(error))
        return self._granted()

    def look(self) -> Run:
        warehouse = approved_connection(self.step, PostgresConnection)
        return self._granted() if grants.find_out_grant(warehouse, self.step.attempt) else NEVER_RAN

    def _granted(self) -> Run:
        until = f"{self.step.grant.expires_at:%Y-%m-%d %H:%M} UTC"
        return Run("done", f"{self.work['role']} has the access until {until}.")
