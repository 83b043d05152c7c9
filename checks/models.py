from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from catalog.models import Asset, Severity
from checks.kinds.base import Verdict
from checks.monitors.models import Monitor, MonitorHistory, ScanUsage
from receipts.proof.records import CheckDefinition, Measurement

__all__ = [
    "Check",
    "CheckRun",
    "FrozenCheck",
    "MetricPoint",
    "Monitor",
    "MonitorHistory",
    "ProofCheck",
    "ScanUsage",
]


class Check(models.Model):
    name = models.TextField(unique=True)
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="checks")
    rule = models.JSONField()
    every = models.DurationField(null=True)
    timeout = models.DurationField(null=True)
    severity = models.TextField(choices=Severity, default=Severity.HIGH)
    # Its next run or, where another tool sends its results, when the next is overdue.
    due_at = models.DateTimeField(null=True, db_index=True)
    is_blind = models.BooleanField(default=False, db_index=True)  # Its last run could not tell.
    is_retired = models.BooleanField(default=False, db_default=False)  # Gone from its dbt project.
    # How long a result counts, for one without `every`. Learned from the gaps between its results.
    learned_silence = models.DurationField(null=True)
    muted_until = models.DateTimeField(null=True)
    memory = models.JSONField(default=dict)  # A schema check's columns, by table.

    @staticmethod
    def note_results(runs: "list[CheckRun]") -> None:
        """Call it with each monitoring run, once that is saved."""
        # Kept on the check, because every page counts the blind ones for the inbox.
        blind = {run.name for run in runs if run.status in ("error", "no_data")}
        seeing = {run.name for run in runs} - blind
        Check.objects.filter(name__in=blind, is_blind=False).update(is_blind=True)
        Check.objects.filter(name__in=seeing, is_blind=True).update(is_blind=False)
        # An error may have lasted long enough to raise an alarm, or one that did may be over.
        erroring = ProofCheck.objects.filter(is_error_signal=True, case__status="open")
        is_news = Q(status="error") | Q(name__in=erroring.values("name"))
        CheckRun.objects.filter(is_news, pk__in=[run.pk for run in runs]).update(awaits_signal=True)

    @property
    def label(self) -> str:
        return CheckDefinition(name=self.name, asset="", sources=[], rule=self.rule).label

    @property
    def longest_silence(self) -> timedelta | None:
        """How long its last result counts. One result may be late, or lost."""
        return 2 * self.every if self.every else self.learned_silence

    def await_push(self) -> None:
        self.due_at = timezone.now() + self.longest_silence if self.longest_silence else None

    @property
    def is_muted(self) -> bool:
        return self.muted_until is not None and self.muted_until > timezone.now()


class MetricPoint(models.Model):
    # A digest of what is measured, so that a new meaning starts afresh.
    series = models.TextField()
    segment = models.TextField(blank=True)
    at = models.DateTimeField()
    value = models.FloatField()
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    is_anomalous = models.BooleanField(default=False)
    is_trusted = models.BooleanField(default=True)  # Whether a baseline may learn from it.

    class Meta:
        constraints = [
            models.UniqueConstraint("series", "at", "segment", name="point_recorded_once")
        ]


class FrozenCheck(models.Model):
    """A check's definition as it stood at one moment. Later edits do not reach it (rule 9)."""

    name = models.TextField()
    frozen = models.JSONField()
    digest = models.TextField()

    class Meta:
        abstract = True

    @property
    def definition(self) -> CheckDefinition:
        return CheckDefinition.model_validate(self.frozen)

    @staticmethod
    def fields_for(definition: CheckDefinition) -> dict[str, object]:
        return {
            "name": definition.name,
            "frozen": definition.json_form(),
            "digest": definition.digest(),
        }


class ProofCheck(FrozenCheck):
    """A check that must pass before its incident is resolved."""

    case = models.ForeignKey("approvals.Case", models.PROTECT, related_name="proof")
    is_signal = models.BooleanField(default=False)
    # Set once it has signalled or a step has started. From then on nobody can drop it.
    is_binding = models.BooleanField(default=False)
    # It signalled because it could not be measured, and not because it failed.
    is_error_signal = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint("name", "case", name="proof_check_once")]


class CheckRun(FrozenCheck):
    class Purpose(models.TextChoices):
        MONITOR = "monitor"  # Only these open incidents.
        BASELINE = "baseline"
        GATE = "gate"
        VERIFICATION = "verification"
        PROBE = "probe"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        PASSED = "passed"
        FAILED = "failed"
        WARNED = "warned"  # It opens no incident, and proves nothing.
        ERROR = "error"
        NO_DATA = "no_data"
        LEARNING = "learning"

    purpose = models.TextField(choices=Purpose)
    case = models.ForeignKey("approvals.Case", models.PROTECT, null=True, related_name="runs")
    # Runs with the same key read the same table under the same timeout, and share one scan.
    scan = models.TextField()
    timeout = models.PositiveIntegerField()  # In seconds.
    status = models.TextField(choices=Status, default=Status.QUEUED)
    value = models.FloatField(null=True)
    summary = models.TextField(blank=True)
    profile = models.JSONField(default=dict)  # What it adds to its signal's Symptom.
    anomalies = models.JSONField(default=list, db_default=[])  # What a monitor found.
    fingerprint = models.JSONField(default=dict, db_default={})  # See Measurement.
    is_relayed = models.BooleanField(default=False, db_default=False)  # See Measurement.
    cause = models.TextField(blank=True, default="", db_default="")  # See Verdict.
    awaits_signal = models.BooleanField(default=False)
    attempts = models.PositiveSmallIntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["name", "-started_at", "-id"], name="run_by_check"),
            models.Index(fields=["scan"], condition=Q(finished_at=None), name="run_unfinished"),
            models.Index(fields=["name"], condition=Q(finished_at=None), name="run_under_way"),
            models.Index(fields=["id"], condition=Q(awaits_signal=True), name="run_awaits_signal"),
        ]

    @classmethod
    def from_outside(
        cls, definition: CheckDefinition, verdict: Verdict, at: datetime
    ) -> "CheckRun":
        return cls(
            **cls.fields_for(definition),
            **verdict._asdict(),
            purpose=cls.Purpose.MONITOR,
            timeout=0,
            started_at=at,
            finished_at=timezone.now(),
            awaits_signal=verdict.status == "failed",
        )

    def note_vanished(self, segments: list[str]) -> None:
        if segments:
            self.profile = {"shape": "missing_segment", "detail": f"{segments[0]} is at zero."}

    @property
    def passed(self) -> bool:
        return self.status == CheckRun.Status.PASSED

    def measurement(self) -> Measurement:
        return Measurement.model_validate(
            {
                "check": self.name,
                "definition": self.digest,
                "status": self.status,
                "value": self.value,
                "summary": self.summary,
                "started_at": self.started_at,
                "fingerprint": self.fingerprint,
                "is_relayed": self.is_relayed,
            }
        )
