"""Domains and assets: who owns what, and what may be done to it."""

from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.urls import reverse

from accounts.models import Agent, OwnerGroup, Person
from catalog.models.connections import Connection
from catalog.schedules import next_time
from receipts.proof.events import ChangeRecorded

DEFAULT_DOMAIN = "default"
ANSWER_WITHIN = timedelta(hours=1)
APPROVAL_LASTS = timedelta(hours=24)
UNDO_LASTS = timedelta(days=14)
UNASKED_PER_HOUR = 5


class Level(models.IntegerChoices):
    MANUAL = 0, "L0 manual"
    OBSERVE = 1, "L1 observe"
    PROPOSE = 2, "L2 propose"
    ACT_REVERSIBLY = 3, "L3 act reversibly"
    AUTONOMOUS = 4, "L4 autonomous"


class Severity(models.TextChoices):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"

    @classmethod
    def rank(cls, severity: str) -> int:
        return cls.values.index(severity)


class QuorumSettings(models.Model):
    """How many different people approve a step. An asset can only raise its domain's numbers."""

    approvals_needed = models.PositiveSmallIntegerField(default=1, db_default=1)
    approvals_needed_if_irreversible = models.PositiveSmallIntegerField(default=1, db_default=1)

    class Meta:
        abstract = True

    def quorum(self, *, is_irreversible: bool = False) -> int:
        final = self.approvals_needed_if_irreversible if is_irreversible else 1
        return max(self.approvals_needed, final)


class Domain(QuorumSettings):
    name = models.TextField(unique=True)
    level = models.PositiveSmallIntegerField(choices=Level, default=Level.OBSERVE)
    answer_within = models.DurationField(default=ANSWER_WITHIN)
    approval_lasts = models.DurationField(default=APPROVAL_LASTS)
    undo_lasts = models.DurationField(default=UNDO_LASTS)  # How long row images are kept.
    unasked_per_hour = models.PositiveIntegerField(default=UNASKED_PER_HOUR)
    signed_decisions = models.BooleanField(default=False, db_default=False)
    chain = ArrayField(models.BigIntegerField(), default=list)  # OwnerGroup ids, in order.
    channel = models.TextField(blank=True)
    page = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="+")
    page_from = models.TextField(choices=Severity, default=Severity.HIGH)

    def get_absolute_url(self) -> str:
        return reverse("domain", args=[self.name])

    @staticmethod
    def default() -> "Domain":
        """The domain of assets that have none. Unsaved if the settings omit it (rule 7)."""
        return Domain.objects.filter(name=DEFAULT_DOMAIN).first() or Domain(name=DEFAULT_DOMAIN)

    def fallback_people(self) -> list[Person]:
        """Who is notified about unowned work: the chain's first non-empty level, or the admins."""
        levels = (group.people() for group in self.escalation_groups())
        return next(filter(None, levels), None) or list(Person.objects.admins())

    def escalation_groups(self) -> list[OwnerGroup]:
        owner_groups = OwnerGroup.objects.in_bulk(self.chain)
        return [owner_groups[pk] for pk in self.chain]


class Asset(QuorumSettings):
    name = models.TextField(unique=True)
    kind = models.TextField(default="table")
    description = models.TextField(blank=True)
    domain = models.ForeignKey(Domain, models.PROTECT, null=True, related_name="assets")
    owner = models.ForeignKey(OwnerGroup, models.PROTECT, null=True, related_name="assets")
    also_approves = models.ManyToManyField(OwnerGroup, related_name="+")
    connection = models.ForeignKey(Connection, models.PROTECT, null=True, related_name="assets")
    table = models.TextField(blank=True)
    acts_at = models.TextField(blank=True)
    # False while only imports have named it.
    is_declared = models.BooleanField(default=True)
    # dbt stopped building it. This matters only while no import defines it.
    is_abandoned = models.BooleanField(default=False, db_default=False)
    # The fields that the settings gave, even as empty. Imports leave those alone.
    stated = ArrayField(models.TextField(), default=list)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("asset", args=[self.pk])

    @property
    def log_subject(self) -> str:
        return f"asset/{self.pk}"

    @property
    def table_name(self) -> str:
        return (self.table or self.name) if self.connection_id else ""

    @property
    def governing_domain(self) -> Domain:
        return self.domain or Domain.default()

    def quorum(self, *, is_irreversible: bool = False) -> int:
        own = super().quorum(is_irreversible=is_irreversible)
        return max(own, self.governing_domain.quorum(is_irreversible=is_irreversible))

    def owners(self) -> list[Person]:
        return self.owner.people() if self.owner else []

    def next_acts_at(self) -> datetime | None:
        return next_time(self.acts_at)


class Alias(models.Model):
    asset = models.ForeignKey(Asset, models.CASCADE, related_name="aliases")
    name = models.TextField(unique=True)
    is_imported = models.BooleanField(default=False)


class QueryPermission(models.Model):
    """An owner lets one person or agent count rows under conditions of their own."""

    given_by = models.ForeignKey(Person, models.PROTECT, related_name="+")
    # Null for every asset that `given_by` answers for.
    asset = models.ForeignKey(Asset, models.CASCADE, null=True, related_name="+")
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+")

    @property
    def grantee(self) -> Person | Agent:
        grantee = self.person or self.agent
        assert grantee
        return grantee


class Job(models.Model):
    """Something that an admin has listed for Spellbook to start. Nothing else can be."""

    name = models.TextField(unique=True)
    description = models.TextField(blank=True)
    connection = models.ForeignKey(Connection, models.PROTECT, related_name="jobs")
    runs = models.TextField()
    parameters = models.JSONField(default=dict)
    writes = models.ManyToManyField(Asset, related_name="jobs")
    # A job has these or `writes`. With these it changes nothing, and is never a step.
    tests = models.ManyToManyField(Asset, related_name="test_jobs")
    is_rerunnable = models.BooleanField(default=False)
    undo = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    irreversible = models.TextField(blank=True)
    timeout = models.DurationField()
    is_retired = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name


class AssetChange(models.Model):
    """Something that was done to an asset, kept as evidence for later incidents."""

    class Kind(models.TextChoices):
        OTHER = "other"
        SQL_EDITED = "sql_edited"
        COLUMN_ADDED = "column_added"
        COLUMN_REMOVED = "column_removed"
        COLUMN_RETYPED = "column_retyped"
        COLUMN_RENAMED = "column_renamed"
        STOPPED = "stopped"

    kind = models.TextField(choices=Kind, default=Kind.OTHER)
    # In lower case, both names of a renamed one. Empty if it could have touched any.
    columns = ArrayField(models.TextField(), default=list)
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="changes", db_index=False)
    summary = models.TextField()
    link = models.TextField(blank=True)
    happened_at = models.DateTimeField()
    # For a change found by a sync: the previous sync's time. It happened between the two.
    happened_after = models.DateTimeField(null=True)
    recorded_by = models.TextField()
    is_new = models.BooleanField(default=True, db_default=True)  # Until L4 has checked below it.

    class Meta:
        db_table = "catalog_change"
        indexes = [
            models.Index(fields=["asset", "-happened_at"], name="change_by_asset"),
            models.Index(fields=["id"], condition=models.Q(is_new=True), name="change_is_new"),
        ]

    def as_event(self) -> ChangeRecorded:
        return ChangeRecorded(
            asset=self.asset.name,
            summary=self.summary,
            happened_at=self.happened_at,
            link=self.link,
            kind=self.kind,
            columns=self.columns,
        )


class OwnershipRule(models.Model):
    name = models.TextField(unique=True)
    conditions = models.JSONField(default=dict)
    owner = models.ForeignKey(OwnerGroup, models.PROTECT, null=True, related_name="+")
    domain = models.ForeignKey(Domain, models.PROTECT, null=True, related_name="+")
