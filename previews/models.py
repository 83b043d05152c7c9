from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from approvals.models import Case
from catalog.models import Connection
from previews.outcomes import Outcome

TRIAL = "trial:"
"""Starts the key of a preview that tests a cause, and is of no fix."""


class SandboxPreview(models.Model):
    """One change, tried in the scratch schema for one case. It never verifies a fix (rule 9)."""

    class Status(models.TextChoices):
        QUEUED = "queued", "Waiting to run"
        NEEDS_OWNER = "needs_owner", "Waiting for an owner"
        RUNNING = "running", "Running"
        DONE = "done", "Done"
        FAILED = "failed", "Failed"  # The change does not apply, parse or build.
        NOT_RUN = "not_run", "Could not run"  # Nothing was learned about the change.

    case = models.ForeignKey(Case, models.PROTECT, related_name="+", db_index=False)
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    # A digest of what the steps do, by which a proposal finds the preview of its draft.
    key = models.TextField()
    change = models.JSONField()
    # Frozen definitions: those to run besides the case's own, and the guards that a draft adds.
    checks = models.JSONField(default=list)
    guards = models.JSONField(default=list)
    # Checks whose new normal a step accepts, and that therefore need not pass.
    accepted = ArrayField(models.TextField(), default=list)
    # On the steps that change rows, and that the change has to leave out.
    notes = ArrayField(models.TextField(), default=list)
    # Those that the steps name. The ids stay if an asset goes, which then counts as unknown.
    step_assets = ArrayField(models.BigIntegerField())
    authors = models.JSONField(default=list)  # Empty if it holds no text that a proposer wrote.
    is_allowed = models.BooleanField(default=False)  # By an owner's click.
    status = models.TextField(choices=Status, default=Status.QUEUED)
    reason = models.TextField(blank=True)
    result = models.JSONField(null=True)
    commit = models.TextField(blank=True)
    # What decides who sees the result. See `visibility`.
    has_read_rows = models.BooleanField(default=False)
    built_assets = ArrayField(models.BigIntegerField(), default=list)
    read_assets = ArrayField(models.BigIntegerField(), default=list)
    has_unknown_reads = models.BooleanField(default=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    needs_clean_up = models.BooleanField(default=False)
    lease_until = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    may_have_leftovers = False  # Set for its worker: an earlier run's tables may still be there.

    class Meta:
        constraints = [models.UniqueConstraint("case", "key", name="previewed_once")]
        indexes = [
            models.Index(
                fields=["id"],
                condition=Q(status="queued") | Q(needs_clean_up=True),
                name="preview_due",
            )
        ]

    @property
    def outcome(self) -> Outcome:
        """Empty unless it got as far as building."""
        return Outcome.model_validate(self.result or {})

    @property
    def left_out(self) -> bool:
        return bool(self.notes)

    @property
    def is_trial(self) -> bool:
        return self.key.startswith(TRIAL)

    @property
    def is_finished(self) -> bool:
        """Nothing more happens unless a person asks."""
        return self.status not in (self.Status.QUEUED, self.Status.RUNNING)

    @property
    def mends(self) -> bool:
        return self.status == self.Status.DONE and self.outcome.mends

    @property
    def refutes(self) -> bool:
        """It shows that the fix would not work. One that could not run shows nothing."""
        return self.status == self.Status.FAILED or self.outcome.refutes

    def answer(self) -> str:
        """What it found, or why it has found nothing. Names are in backticks."""
        match self.status:
            case self.Status.DONE:
                return self.outcome.answer()
            case self.Status.FAILED:
                return f"The fix failed in the preview. {self.reason}"
            case self.Status.NOT_RUN:
                return f"The preview could not run. {self.reason}"
            case self.Status.NEEDS_OWNER:
                return f"The preview waits for an owner. {self.reason}"
        return "The preview is running." if self.started_at else "The preview has not started yet."


class CommitTrials(models.Model):
    """Suspect commits that are to be told apart by previews. The diagnosis works on it."""

    case = models.ForeignKey(Case, models.PROTECT, related_name="+")
    commits = ArrayField(models.TextField())
    lease_until = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True, db_index=True)
