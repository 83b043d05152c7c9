import uuid
from functools import cached_property
from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from accounts.models import OwnerGroup
from approvals.models.cases import Case
from approvals.models.requests import ApprovalRequirement, Request
from approvals.step_kind import STEP_KINDS, AutomaticStep, StepKind
from approvals.targets import Target
from catalog.models import Asset, Domain
from receipts.proof import records
from receipts.timeline import actor_name


class ProposalQuerySet(QuerySet["Proposal"]):
    def due(self) -> Self:
        return self.filter(is_active=True, due_at__lte=timezone.now()).order_by("due_at")


class Proposal(models.Model):
    class Status(models.TextChoices):
        PENDING = "pending", "Awaiting approval"
        RETURNED = "returned", "Denied"
        STALLED = "stalled", "Stalled"
        RUNNING = "running", "Under way"
        FAILED = "failed", "Step failed"
        UNKNOWN = "unknown", "Outcome unknown"
        VERIFYING = "verifying", "Verifying"
        VERIFICATION_FAILED = "verification_failed", "Verification failed"
        VERIFIED = "verified", "Verified"
        WITHDRAWN = "withdrawn", "Withdrawn"
        CLOSED = "closed", "Closed"
        DONE = "done", "Done"  # A change with no checks, an undo, or a reviewed emergency.

    case = models.ForeignKey(Case, models.PROTECT, related_name="proposals")
    # Attempt ids are made from it. After a restore, a new proposal can get a lost one's row id.
    uuid = models.UUIDField(default=uuid.uuid4)
    status = models.TextField(choices=Status, default=Status.PENDING)
    is_active = models.BooleanField(default=True)
    undoes = models.ForeignKey("self", models.PROTECT, null=True, related_name="undos")
    # For an undo, until its end is on the record of what it undoes.
    is_undoing = models.BooleanField(default=False)
    # When the sweep has something to do for it: at once after an action, or at its next deadline.
    due_at = models.DateTimeField(null=True, default=timezone.now)
    looked_at = models.DateTimeField(default=timezone.now)
    settings_seen = models.PositiveIntegerField(default=0)
    reconciled_on = models.TextField(blank=True, db_default="")  # See `settled_steps`.

    objects = ProposalQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                "case", condition=Q(is_active=True), name="one_active_proposal"
            ),
            models.UniqueConstraint(
                "undoes", condition=Q(is_undoing=True), name="one_undo_at_once"
            ),
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(is_active=True), name="proposal_due")
        ]

    def get_absolute_url(self) -> str:
        return reverse("proposal", args=[self.pk])

    @property
    def is_due(self) -> bool:
        return self.is_active and self.due_at is not None and self.due_at <= timezone.now()

    @property
    def is_with_its_author(self) -> bool:
        return self.status in (Proposal.Status.RETURNED, Proposal.Status.FAILED)

    def why_not_revised(self, current_steps: "list[Step] | None" = None) -> str:
        """The refusal, if nobody may revise it."""
        if all(step.draft.is_writable for step in current_steps or self.current_steps()):
            return self.case.behaviour.why_not_revised
        made = "Spellbook wrote its steps, so they cannot be edited. Withdraw it, and ask again."
        return self.case.behaviour.why_not_revised or made

    def writers(self) -> list[records.IdentityRef]:
        """Whoever first proposed it, whom they acted for, and the authors of its steps."""
        first = records.ActorSnapshot.model_validate(self.revisions.earliest("number").author)
        authors = [author for step in self.current_steps() for author in step.authors]
        return [first, *filter(None, [first.acts_for]), *authors]

    def proposer(self, latest: "Revision | None" = None) -> str:
        """Whoever last wrote it, leaving out the revisions that Spellbook made of their work."""
        written = latest
        if written is None or written.author["kind"] == "system":
            by_others = self.revisions.filter(Q(number=1) | ~Q(author__kind="system"))
            written = by_others.latest("number")
        return actor_name(records.ActorSnapshot.model_validate(written.author))

    def is_carried_out(self) -> bool:
        is_running = self.status == Proposal.Status.RUNNING
        return is_running and not any(step.is_unfinished for step in self.current_steps())

    def latest_revision(self) -> "Revision":
        return self.revisions.latest("number")

    def current_steps(self) -> list["Step"]:
        return list(self.steps.filter(is_current=True).with_asset().order_by("position"))


class Revision(models.Model):
    """What was proposed, exactly as it was sent. Never changed."""

    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="revisions")
    number = models.PositiveIntegerField()
    draft = models.JSONField()
    author = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint("proposal", "number", name="revision_numbered_once")]


class StepQuerySet(QuerySet["Step"]):
    def with_asset(self) -> Self:
        return self.select_related("asset__domain", "asset__owner")

    def ready(self) -> Self:
        """Those that a worker may claim now."""
        return self.filter(is_ready=True).exclude(preflight__lease_until__gt=timezone.now())

    def approved_and_due(self) -> Self:
        """The first waiting automatic step of each approved proposal that has news."""
        automatic = [name for name, kind in STEP_KINDS.items() if kind.is_automatic]
        approved = Proposal.objects.due().filter(status=Proposal.Status.RUNNING)
        waiting = self.filter(status=Step.Status.WAITING, is_current=True, kind__in=automatic)
        first = waiting.filter(proposal__in=approved).order_by("proposal_id", "position")
        return first.distinct("proposal_id")


class Step(models.Model):
    """One version of a step. It lasts through revisions for as long as its digest and title do."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        UNKNOWN = "unknown"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="steps")
    key = models.TextField()
    kind = models.TextField()
    title = models.TextField()
    # The first of `assets`. Null if none of its targets is an asset.
    asset = models.ForeignKey(Asset, models.PROTECT, null=True, related_name="+")
    assets = models.ManyToManyField(Asset, related_name="steps")
    read_assets = models.ManyToManyField(Asset, related_name="reading_steps")
    change_class = models.TextField(db_index=True)
    written = models.JSONField()
    frozen_rehearsal = models.JSONField(null=True)
    frozen = models.JSONField()
    digest = models.TextField()
    frozen_authors = models.JSONField()
    added_approvers = models.ManyToManyField(OwnerGroup, related_name="+")
    assignee = models.ForeignKey(OwnerGroup, models.PROTECT, null=True, related_name="+")
    position = models.PositiveSmallIntegerField()
    is_current = models.BooleanField(default=True)
    status = models.TextField(choices=Status, default=Status.WAITING)
    held_up_by = models.TextField(blank=True)
    is_unasked = models.BooleanField(default=False)
    is_ready = models.BooleanField(default=False)  # It waits only for a worker to claim it.
    domains_then = ArrayField(models.TextField(), default=list)  # As they were when it started.
    attempt = models.TextField(blank=True)
    progress = models.TextField(blank=True)
    link = models.TextField(blank=True)
    undo_until = models.DateTimeField(null=True)
    undoes = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    is_undone = models.BooleanField(default=False)
    failed_verification = models.BooleanField(default=False)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    ended_by = models.TextField(blank=True)
    note = models.TextField(blank=True)

    objects = StepQuerySet.as_manager()

    reconciled: list[ApprovalRequirement] | None = None  # As `reconcile` left its requirements.
    is_found_up_to_date = False  # By `reconcile`, in this transaction.
    shows_withheld = False  # See `withheld.reveal`.

    class Meta:
        indexes = [
            models.Index(
                fields=["id"], condition=Q(status__in=["running", "unknown"]), name="step_under_way"
            ),
            models.Index(fields=["id"], condition=Q(is_ready=True), name="step_ready"),
            models.Index(fields=["started_at"], condition=Q(is_unasked=True), name="step_unasked"),
        ]

    @cached_property
    def content(self) -> records.StepContent:
        return records.StepContent.model_validate(self.frozen)

    @cached_property
    def draft(self) -> StepKind:
        """The step as it was written, which has the behaviour of its kind."""
        return STEP_KINDS[self.kind].model_validate(self.written)

    @property
    def runner(self) -> AutomaticStep:
        """`draft`, for a step that Spellbook carries out."""
        assert isinstance(self.draft, AutomaticStep)
        return self.draft

    def is_written_as(self, draft: StepKind) -> bool:
        return self.draft.substance() == draft.substance() and draft.has_same_asset_as(self)

    @property
    def preview(self) -> records.Preview | None:
        found = self.frozen_rehearsal
        if found and self.shows_withheld:
            found = found | {"summary": found["withheld"]}
        return records.Preview.model_validate(found) if found else None

    @cached_property
    def touched(self) -> list[Asset]:
        """The assets that it can change."""
        if self.asset is None:
            return []
        if len(self.content.targets) == 1:
            return [self.asset]
        return list(
            Asset.objects.filter(steps=self.pk).select_related("domain", "owner").order_by("name")
        )

    @cached_property
    def reads(self) -> list[Asset]:
        """The assets that it reads and does not change."""
        if not self.content.reads:
            return []
        return list(self.read_assets.select_related("domain", "owner").order_by("name"))

    def targets(self) -> list[Target]:
        """What it can change, with today's approvers."""
        return self.draft.targets(self.touched)

    @cached_property
    def approvals_needed(self) -> int:
        """The largest quorum among what it touches. What it only reads, it cannot harm for good."""
        changed = (each.quorum(is_irreversible=self.is_irreversible) for each in self.targets())
        return max([1, *changed, *(asset.quorum() for asset in self.reads)])

    @property
    def target_names(self) -> list[str]:
        return [a.name for a in self.touched] or [each.asset for each in self.content.targets]

    @property
    def domains(self) -> list[Domain]:
        """Those of its assets, or the default one if it has none."""
        domains = [asset.governing_domain for asset in self.touched] or [Domain.default()]
        return list({domain.name: domain for domain in domains}.values())

    @property
    def level(self) -> int:
        return min(domain.level for domain in self.domains)

    @property
    def is_automatic(self) -> bool:
        """Whether Spellbook carries it out."""
        return STEP_KINDS[self.kind].is_automatic

    @property
    def is_under_way(self) -> bool:
        return self.status in (Step.Status.RUNNING, Step.Status.UNKNOWN)

    @property
    def authors(self) -> list[records.IdentityRef]:
        return [records.IdentityRef.model_validate(author) for author in self.frozen_authors]

    @property
    def is_hold(self) -> bool:
        return STEP_KINDS[self.kind].is_hold

    @property
    def is_irreversible(self) -> bool:
        return self.content.undo.kind == "irreversible"

    @property
    def is_fixed(self) -> bool:
        """Once started, a step stays in every revision as it is (rule 4)."""
        return self.started_at is not None and self.status != Step.Status.CANCELLED

    @property
    def is_unfinished(self) -> bool:
        return self.status == Step.Status.WAITING or self.is_under_way

    def live_requirements(self) -> list["ApprovalRequirement"]:
        void = ApprovalRequirement.Status.VOID
        if self.reconciled is not None:
            return [each for each in self.reconciled if each.status != void]
        return list(
            self.requirements.exclude(status=void).select_related("owner_group").order_by("pk")
        )

    @cached_property
    def approver_ids(self) -> set[int]:
        """Who can give it no further approval, as of when it was read or last reconciled."""
        approved = Request.objects.filter(requirement__step=self, status=Request.Status.APPROVED)
        return set(approved.values_list("approver", flat=True))

    def is_approved(self) -> bool:
        live = self.live_requirements()
        return bool(live) and all(requirement.is_approved for requirement in live)

    def needs_nobody_more(self) -> bool:
        return self.is_unasked or self.is_approved()

    def facts(self) -> records.StepFacts:
        return records.StepFacts(
            id=self.pk,
            title=self.title,
            digest=self.digest,
            content=self.content,
            authors=self.authors,
            level=self.level,
            domains=sorted(domain.name for domain in self.domains),
            change_class=self.change_class,
            approvals_needed=self.approvals_needed,
            rehearsal=self.preview.summary if self.preview else "",
        )
