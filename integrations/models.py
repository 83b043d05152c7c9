from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import OwnerGroup, Person
from approvals.models import Case
from catalog.models import Asset, Connection
from checks.models import Check

SERVICE_NAMES = {
    "slack": "Slack",
    "pagerduty": "PagerDuty",
    "email": "email",
    "kibana": "Kibana",
    "github": "GitHub",
    "webhook": "webhook",
}


class Cursor(models.Model):
    """How many of the log's entries have been turned into deliveries. There is one row."""

    position = models.BigIntegerField(default=0)


class Service(models.Model):
    """A connection that messages go through. One worker at a time sends for it."""

    connection = models.OneToOneField(Connection, models.PROTECT, related_name="service")
    lease_until = models.DateTimeField(null=True)
    paused_until = models.DateTimeField(null=True)
    remembered = models.JSONField(default=dict)
    problem = models.TextField(blank=True)  # An error of the service as a whole.

    @property
    def kind(self) -> str:
        return self.connection.kind

    @property
    def label(self) -> str:
        return SERVICE_NAMES[self.kind]

    @classmethod
    def of_kind(cls, kind: str) -> "Service | None":
        return Service.objects.select_related("connection").filter(connection__kind=kind).first()


class Delivery(models.Model):
    """One queued message. Its text is rendered when it is sent."""

    class Kind(models.TextChoices):
        ASK = "ask", "Request for approval"
        REMINDER = "reminder", "Reminder"
        TASK = "task", "Step to carry out"
        RELEASE = "release", "Hold to release"
        NEWS = "news", "News of a fix"
        THREAD = "thread", "Channel thread"
        REFRESH = "refresh", "Update of a message"
        NOTICE = "notice", "Answer to a click"
        PAGE = "page", "Page"
        RESOLVE = "resolve", "Resolution of a page"
        NOTE = "note", "Note on a page"
        WEBHOOK = "webhook", "Reading a webhook"
        INSTEAD = "instead", "Email in place of a page or thread"
        CASE = "case", "Comment on a case"
        CONFIRM = "confirm", "Confirming a recovery"
        PULL_REQUEST = "pull_request", "Reading a pull request"
        STOP = "stop", "News of the stop"
        ACCESS = "access", "News of an orphan grant"
        LOGIN_LINK = "login_link", "Sign-in link"
        PASSKEYS = "passkeys", "Change of passkeys"
        AGENT = "agent", "Call to an agent"
        TEST = "test", "Test"

    class Status(models.TextChoices):
        QUEUED = "queued"
        SENDING = "sending"
        SENT = "sent"
        SKIPPED = "skipped"  # It was outdated when it became due.
        FAILED = "failed"

    service = models.ForeignKey(Service, models.PROTECT, related_name="deliveries")
    kind = models.TextField(choices=Kind)
    case = models.ForeignKey(Case, models.PROTECT, null=True, related_name="deliveries")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")
    about = models.JSONField(default=dict)
    # A lane is one subject and one recipient. Its messages go out strictly in order.
    lane = models.TextField()
    once = models.TextField(null=True, unique=True)  # Null for those that may repeat.
    status = models.TextField(choices=Status, default=Status.QUEUED)
    failures = models.PositiveIntegerField(default=0)
    is_overdue = models.BooleanField(default=False)  # Email has been tried beside it.
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    was_tried = False  # Set for its sender: an earlier try failed, or its worker died.

    class Meta:
        indexes = [
            models.Index(
                fields=["service", "lane", "id"], condition=Q(finished_at=None), name="delivery_due"
            ),
            models.Index(fields=["id"], condition=Q(status="failed"), name="delivery_failed"),
            models.Index(fields=["service", "-finished_at"], name="delivery_by_service"),
        ]

    def report(self) -> str:
        service = self.service.label
        if self.error and self.finished_at:
            return f"Could not be sent by {service}. {self.error}"
        if self.error:
            return f"Still trying to send it by {service}. {self.error}"
        return f"Sent by {service}." if self.finished_at else f"Being sent by {service}."


class Post(models.Model):
    """A message that went out. In Slack it is kept up to date until nothing more can happen."""

    service = models.ForeignKey(Service, models.PROTECT, related_name="posts")
    case = models.ForeignKey(Case, models.PROTECT, related_name="+")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")
    kind = models.TextField(choices=Delivery.Kind)
    shows = ArrayField(models.BigIntegerField(), default=list)  # Its requests, step or hold.
    channel = models.TextField(blank=True)
    ts = models.TextField(blank=True)
    digest = models.TextField(blank=True)
    is_final = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]


class Page(models.Model):
    """One alert in PagerDuty."""

    service = models.ForeignKey(Service, models.PROTECT, related_name="pages")
    case = models.ForeignKey(Case, models.PROTECT, related_name="pages")
    reason = models.TextField()  # "opened", or the phase that it is about.
    is_urgent = models.BooleanField()
    dedup_key = models.TextField(unique=True)
    # Set before the first try: PagerDuty may have taken an event whose reply never came.
    summary = models.TextField(blank=True)
    digest = models.TextField(blank=True)
    their_id = models.TextField(blank=True, db_index=True)
    is_resolved = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]


class Rota(models.Model):
    """Makes a team's members whoever is on call in a PagerDuty schedule."""

    team = models.OneToOneField(OwnerGroup, models.PROTECT, related_name="rota")
    service = models.ForeignKey(Service, models.PROTECT, related_name="rotas")
    schedule = models.TextField()
    due_at = models.DateTimeField(default=timezone.now)
    shift_ends_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)


class AlertRule(models.Model):
    """Where the alerts that match it belong. With neither asset nor check, they are ignored."""

    name = models.TextField(unique=True)
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    asset = models.ForeignKey(Asset, models.PROTECT, null=True, related_name="+")
    through = models.ForeignKey(Check, models.PROTECT, null=True, related_name="+")
    written = models.JSONField()  # As the settings give it.

    @property
    def conditions(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.written.get("when", {}).items()]


class Alert(models.Model):
    """The latest state of another monitor's rule, for one segment."""

    class Status(models.TextChoices):
        FIRING = "firing"
        RECOVERED = "recovered"
        SILENT = "silent", "Ended without data"
        UNCONFIRMED = "unconfirmed", "Ended, not confirmed"

    connection = models.ForeignKey(Connection, models.PROTECT, related_name="alerts")
    key = models.TextField()
    name = models.TextField(db_index=True)  # The name of its own check, if it needs one.
    title = models.TextField()
    segment = models.TextField(blank=True)
    labels = ArrayField(models.TextField())  # Each as name=value.
    names_asset = models.TextField(blank=True)
    status = models.TextField(choices=Status)
    at = models.DateTimeField()  # By the sender's clock.
    severity = models.TextField(blank=True)
    value = models.FloatField(null=True)
    link = models.TextField(blank=True)
    about = models.JSONField(default=dict)
    heard_at = models.DateTimeField(db_index=True)
    followed_at = models.DateTimeField(null=True)  # Its last turn to have its history read.
    has_fired = models.BooleanField(default=False)
    counts_as = models.ForeignKey(Check, models.PROTECT, null=True, related_name="+")
    problem = models.TextField(blank=True)  # Why it matches no asset.
    catalog_seen = models.BigIntegerField(default=0)
    is_dismissed = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint("connection", "key", name="alert_kept_once")]
        indexes = [models.Index(fields=["id"], condition=~Q(problem=""), name="alert_unplaced")]

    @property
    def is_firing(self) -> bool:
        return self.status == Alert.Status.FIRING

    @property
    def label(self) -> str:
        return f"{self.title} ({self.segment})" if self.segment else self.title

    @property
    def history_series(self) -> str:
        """That of the points which its sender measured, where they can be read."""
        return f"alert/{self.pk}"


class Firing(models.Model):
    """One firing of an alert whose sender is told how its incident ended."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="firings")
    counts_as = models.ForeignKey(Check, models.PROTECT, related_name="+")
    about = models.JSONField()
    heard_at = models.DateTimeField()


class PullRequest(models.Model):
    """What was already done for a pull request, so that reading it again repeats nothing."""

    service = models.ForeignKey(Service, models.PROTECT, related_name="pull_requests")
    repository = models.TextField()  # In lower case.
    number = models.PositiveIntegerField()
    version = models.TextField(blank=True)  # As it was last read.
    comment = models.BigIntegerField(null=True)
    comment_digest = models.TextField(blank=True)
    is_merge_recorded = models.BooleanField(default=False)
    # With `data_diffs`: the commit, base and projects to build, and the Markdown that came of it.
    review_of = models.JSONField(null=True)
    review = models.JSONField(null=True)
    is_review_due = models.BooleanField(default=False, db_index=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint("service", "repository", "number", name="pull_request_once")
        ]
