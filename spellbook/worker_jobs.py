from datetime import timedelta

from django.utils import timezone

from core.worker_jobs import InlineJob, QueuedJob, Stage
from spellbook.diagnostics import connection_checks
from spellbook.models import Allowance, FormSubmission, Heartbeat, IdempotentReply
from spellbook.telemetry import export

KEEP_IDEMPOTENCY_KEYS = timedelta(hours=24)
KEEP_FORM_SUBMISSIONS = timedelta(days=30)  # Longer than a sign-in.


def delete_expired_request_records() -> None:
    now = timezone.now()
    IdempotentReply.objects.filter(created_at__lt=now - KEEP_IDEMPOTENCY_KEYS).delete()
    FormSubmission.objects.filter(created_at__lt=now - KEEP_FORM_SUBMISSIONS).delete()
    Allowance.objects.filter(full_at__lt=now).delete()


JOBS = [
    # The highest app's jobs run last, so a heartbeat shows that its stage got to the end.
    InlineJob(Stage.ADVANCE, lambda: Heartbeat.beat("advance")),
    InlineJob(Stage.FOLLOW_UP, lambda: Heartbeat.beat("follow_up")),
    InlineJob(Stage.WATCH, lambda: Heartbeat.beat("sweep")),
    QueuedJob(
        Stage.WATCH,
        "visit_connection",
        connection_checks.visit_one,
        due=lambda: len(connection_checks.due()),
    ),
    QueuedJob(Stage.PUBLISH, "export_spans", export.export_spans, due=export.is_due),
    InlineJob(Stage.HOURLY, delete_expired_request_records),
]
