import logging

from django.utils import timezone

from approvals.kinds.warehouse import DID, in_words
from conductor.models import Execution
from conductor.runners.base import NEVER_RAN, Runner, approved_connection
from connectors import sql_changes
from connectors.errors import ConnectorError
from connectors.jobs.base import Run
from connectors.postgres import PostgresConnection

logger = logging.getLogger(__name__)


class _ChangingRows(Runner):
    @property
    def warehouse(self) -> PostgresConnection:
        return approved_connection(self.step, PostgresConnection)

    def change(self) -> sql_changes.Counts:
        raise NotImplementedError

    def start(self) -> Run:
        try:
            return _done(self.change())
        except sql_changes.NotApplied as error:
            return Run("failed", str(error))

    def look(self) -> Run:
        counts = sql_changes.find_out(self.warehouse, self.step.attempt)
        return NEVER_RAN if counts is None else _done(counts)


def _done(counts: sql_changes.Counts) -> Run:
    return Run("done", f"It {in_words(counts, DID)}.")


class SqlRunner(_ChangingRows):
    def prepare(self) -> None:
        if not self.step.is_irreversible:
            self.step.undo_until = timezone.now() + self.step.asset.governing_domain.undo_lasts
            self.step.save(update_fields=["undo_until"])
            self.execution.has_images = True

    def change(self) -> sql_changes.Counts:
        return sql_changes.apply(
            self.warehouse,
            sql_changes.parse_statement(self.work["statement"]),
            self.step.attempt,
            table=self.work["table"],
            row_limit=int(self.work["row_limit"]),
            keep_images_until=self.step.undo_until,
        )


class RestoreRunner(_ChangingRows):
    def change(self) -> sql_changes.Counts:
        return sql_changes.restore(self.warehouse, self.work["of_attempt"], self.step.attempt)


def forget_expired_images() -> None:
    expired = Execution.objects.filter(has_images=True, step__undo_until__lt=timezone.now())
    for execution in expired.select_related("step"):
        try:
            sql_changes.forget_expired_images(SqlRunner(execution).warehouse)
        except ConnectorError as error:
            logger.warning("Expired row images could not be removed. %s", error)
        else:
            expired.filter(pk=execution.pk).update(has_images=False)
