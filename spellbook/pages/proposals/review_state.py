"""A proposal as one person sees it: their part first, and then the whole."""

import difflib
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects

from accounts.actors import Actor
from accounts.models import OwnerGroup, Person
from approvals import selectors
from approvals.execution.dispatch import STOPPED
from approvals.execution.step_runs import can_cancel
from approvals.models import ApprovalRequirement, Proposal, Request, Revision, Step
from approvals.proposals import submission, withheld
from approvals.requests import deadlines, delegation, eligibility, quorum
from approvals.requests.decisions import why_closed
from catalog.models import Asset
from integrations.messages import RequestBatch
from integrations.models import Delivery
from integrations.selectors import deliveries_for
from steps.grant.access import live_grants
from steps.grant.models import Grant


@dataclass(frozen=True)
class StepRow:
    step: Step
    number: int
    after: list[int]
    requests: list[Request]
    is_mine: bool
    tally: quorum.Tally

    @property
    def state(self) -> tuple[str, str]:
        """A status for the colour, and the words."""
        if self.step.status == Step.Status.RUNNING:
            return "running", "In progress"
        if self.step.is_undone:
            return "undone", "Undone"
        if self.step.is_unasked and self.step.status == Step.Status.WAITING:
            return "unasked", "Auto-approved"
        if self.step.status != Step.Status.WAITING:
            return self.step.status, self.step.get_status_display()
        requirements = {each.requirement.status for each in self.requests} - {
            ApprovalRequirement.Status.VOID
        }
        if ApprovalRequirement.Status.DENIED in requirements:
            return "denied", "Denied"
        if self.tally.stalled:
            return "stalled", f"Stalled at {self.tally}" if self.tally.is_partial else "Stalled"
        if self.tally.is_partial:
            return "pending", f"{self.tally} approvals"
        if requirements == {ApprovalRequirement.Status.APPROVED}:
            return "approved", "Approved"
        awaiting = "review" if self.step.proposal.case.kind == "emergency" else "approval"
        return ("pending", f"Awaiting {awaiting}") if requirements else ("waiting", "Not approved")


class Review:
    def __init__(self, person: Person, proposal: Proposal, asked: Request | None) -> None:
        self.person, self.proposal, self.asked = person, proposal, asked
        # On someone else's request nothing can be pressed, so nobody thinks they answer for them.
        self.is_anothers = asked is not None and asked.approver_id != person.pk
        # Read once, so that the digests in the forms are those of the steps on the page.
        self.steps = proposal.current_steps()
        self._requests = _requests_about(self.steps)
        approved = [each for each in self._requests if each.status == Request.Status.APPROVED]
        for step in self.steps:
            step.approver_ids = {
                a.approver_id for a in approved if a.requirement.step_id == step.pk
            }
        self._own = [each for each in self._requests if each.approver == self.person]
        _read_together(self.steps)
        withheld.reveal(self.steps, person.identity())
        self._first_alike: dict[object, Step] = {}
        self._doers = cache(eligibility.doers)
        self._may_report = cache(partial(eligibility.may_report, person))

    def _alike(self, step: Step) -> Step:
        """The first step that the same people answer for, so that they are looked up once."""
        approvals = frozenset(
            (each.requirement.owner_group_id, each.approver_id)
            for each in self._requests
            if each.requirement.step_id == step.pk and each.status == Request.Status.APPROVED
        )
        if step.asset is None:
            return step
        owners = tuple(asset.owner_id for asset in (step.asset, *step.touched, *step.reads))
        people = step.assignee_id, owners, step.asset.domain_id, approvals
        return self._first_alike.setdefault(people, step)

    @cached_property
    def revision(self) -> Revision:
        return self.proposal.latest_revision()

    @cached_property
    def proposer(self) -> str:
        return self.proposal.proposer(self.revision)

    @cached_property
    def why_not_revised(self) -> str:
        return self.proposal.why_not_revised(self.steps)

    @cached_property
    def rows(self) -> list[StepRow]:
        numbers = {step.key: number for number, step in enumerate(self.steps, start=1)}
        mine = {each.requirement.step_id for each in self.to_decide} | {
            step.pk for step in self.to_do
        }
        tallies = quorum.tallies(self.steps)
        return [
            StepRow(
                step=step,
                number=numbers[step.key],
                after=sorted(numbers[key] for key in step.content.after),
                requests=[each for each in self._requests if each.requirement.step_id == step.pk],
                is_mine=step.pk in mine,
                tally=tallies[step.pk],
            )
            for step in self.steps
        ]

    @property
    def approvals(self) -> list[tuple[StepRow, Request, list[Delivery]]]:
        """Every request, with the messages that were to tell its approver."""
        logged = deliveries_for(self._requests)
        shown = quorum.without_twins
        return [(row, each, logged[each.pk]) for row in self.rows for each in shown(row.requests)]

    @property
    def partly_approved(self) -> list[StepRow]:
        """The waiting steps that need several approvals, and lack some."""
        waiting = (row for row in self.rows if row.step.status == Step.Status.WAITING)
        return [row for row in waiting if row.tally.is_partial]

    @cached_property
    def to_decide(self) -> list[Request]:
        pending = [each for each in self._own if each.status == Request.Status.PENDING]
        return [] if self.is_anothers else pending

    @cached_property
    def steps_to_decide(self) -> list[Step]:
        wanted = {each.requirement.step_id for each in self.to_decide}
        return [step for step in self.steps if step.pk in wanted]

    @property
    def irreversible(self) -> list[Step]:
        return [
            s for s in self.steps_to_decide if s.is_irreversible and not self.is_of_an_emergency
        ]

    @property
    def is_of_an_emergency(self) -> bool:
        return self.proposal.case.behaviour.is_after_the_fact

    @cached_property
    def runs(self) -> list[tuple[Step, bool]]:
        """What Spellbook has under way, and whether each can be cancelled."""
        return [(s, can_cancel(s)) for s in self.steps if s.is_automatic and s.is_under_way]

    @property
    def has_done_steps(self) -> bool:
        return any(step.status == Step.Status.DONE for step in self.steps)

    @property
    def has_auto_approved(self) -> bool:
        return any(step.is_unasked for step in self.steps)

    @property
    def to_settle(self) -> list[Step]:
        unknown = [step for step, _ in self.runs if step.status == Step.Status.UNKNOWN]
        return [step for step in unknown if self._may_report(self._alike(step))]

    @property
    def settlers(self) -> list[Person]:
        unknown = [step for step, _ in self.runs if step.status == Step.Status.UNKNOWN]
        return [person for step in unknown for person in self._doers(self._alike(step))]

    @property
    def grants(self) -> list[Grant]:
        given = [step for step in self.steps if step.is_automatic and step.ended_at]
        return list(live_grants().filter(step__in=given)) if given else []

    @property
    def _with_people(self) -> list[Step]:
        return [s for s in self.steps if s.status == Step.Status.RUNNING and not s.is_automatic]

    @property
    def why(self) -> str:
        return RequestBatch(self.to_decide).why

    @property
    def hand_off_notes(self) -> list[str]:
        return RequestBatch(self.to_decide).hand_off_notes

    @property
    def obstacles(self) -> list[str]:
        """What holds steps up, each said once. The stop has its own banner."""
        reasons = dict.fromkeys(step.held_up_by for step in self.steps)
        return [reason for reason in reasons if reason not in ("", STOPPED)]

    @cached_property
    def most_urgent(self) -> Request:
        return min(self.to_decide, key=lambda each: each.expires_at)

    @property
    def next_in_chain(self) -> OwnerGroup | None:
        return eligibility.next_in_chain(self.most_urgent.requirement)

    @cached_property
    def next_use(self) -> tuple[datetime, Asset] | None:
        case, touched = self.proposal.case, (a for s in self.steps for a in s.touched)
        return deadlines.next_use(*case.all_assets(), *touched) if case.is_urgent else None

    @cached_property
    def to_do(self) -> list[Step]:
        mine = [step for step in self._with_people if self._may_report(self._alike(step))]
        return [] if self.is_anothers else mine

    @cached_property
    def to_take_back(self) -> list[Request]:
        missed = {each.requirement_id: each for each in self._own if delegation.can_take_back(each)}
        asked_now = {each.requirement_id for each in self.to_decide}
        return [] if self.is_anothers else [r for s, r in missed.items() if s not in asked_now]

    @property
    def hand_off_choices(self) -> list[Person]:
        steps, requirements = self.steps_to_decide, [each.requirement for each in self.to_decide]
        standing = (Request.Status.PENDING, Request.Status.APPROVED)
        asked = {
            each.approver_id
            for each in self._requests
            if each.requirement in requirements
            or (each.requirement.step in steps and each.status in standing)
        }
        others = Person.objects.deciders().exclude(pk__in=asked).order_by("name")
        return [each for each in others if all(eligibility.may_decide(each, s) for s in steps)]

    @property
    def notice(self) -> str:
        """Why the request that the reader followed takes no answer."""
        if self.asked is None or self.is_anothers or self.to_decide:
            return ""
        self.asked.refresh_from_db()
        closed = self.asked.status in (Request.Status.EXPIRED, Request.Status.WITHDRAWN)
        return why_closed(self.asked) if closed else ""

    @property
    def awaited(self) -> list[str]:
        return selectors.awaited(
            each for each in self._requests if each.status == Request.Status.PENDING
        )

    @property
    def denials(self) -> list[Request]:
        denied = [
            e for e in self._requests if e.status == e.requirement.status == Request.Status.DENIED
        ]
        return list({(each.approver_id, each.reason): each for each in denied}.values())

    @property
    def working(self) -> list[Person]:
        return [person for step in self._with_people for person in self._doers(self._alike(step))]

    @property
    def may_withdraw(self) -> bool:
        return submission.may_withdraw(Actor("browser", person=self.person), self.proposal)

    @property
    def changes(self) -> list[tuple[Step, str]]:
        """How the steps that await the reader differ from those they were last asked about."""
        if self.revision.number == 1:
            return []
        earlier = self.proposal.steps.filter(
            is_current=False, requirements__requests__approver=self.person
        )
        last_seen = {step.key: step for step in earlier.order_by("pk")}
        return [
            (step, _difference(last_seen[step.key], step))
            for step in self.steps_to_decide
            if step.key in last_seen
        ]


def _requests_about(steps: list[Step]) -> list[Request]:
    """They share the steps that the page has read, and all that those have cached."""
    by_id = {step.pk: step for step in steps}
    asked = Request.objects.filter(requirement__step__in=by_id)
    found = list(asked.select_related("approver", "requirement__owner_group"))
    for request in found:
        request.requirement.step = by_id[request.requirement.step_id]
    return found


def _read_together(steps: list[Step]) -> None:
    """What each step would otherwise fetch for itself."""
    prefetch_related_objects([step for step in steps if step.assignee_id], "assignee")
    runs = [step for step in steps if step.is_automatic and step.is_under_way]
    prefetch_related_objects(runs, "execution")
    if wide := [step for step in steps if len(step.content.targets) > 1]:
        assets = Asset.objects.select_related("domain", "owner").order_by("name")
        prefetch_related_objects(wide, Prefetch("assets", assets))
        for step in wide:
            step.touched = list(step.assets.all())


def _difference(old: Step, new: Step) -> str:
    lines = difflib.unified_diff(_as_lines(old), _as_lines(new), "before", "now", lineterm="", n=1)
    return "\n".join(list(lines)[2:])


def _in_words(connection: dict[str, Any] | None) -> str:
    return ", ".join(f"{name} {value}" for name, value in sorted((connection or {}).items()))


def _as_lines(step: Step) -> list[str]:
    content = step.content
    parts = {
        "title": step.title,
        "kind": content.kind,
        **content.work,
        "undo": "the reverse diff" if content.undo.kind == "reverse_diff" else content.undo.text,
        "irreversible": "yes" if step.is_irreversible else "",
        "assignee": content.assignee,
        "runs on": _in_words(content.runs_on),
        "target": "\n".join(
            f"{t.asset} {t.table} {_in_words(t.connection)}" for t in content.targets
        ),
        "reads": "\n".join(f"{t.asset} {t.table}" for t in content.reads),
        "waits for checks": ", ".join(gate.name for gate in content.gates),
        "after": "\n".join(f"{key} (version {d[:8]})" for key, d in sorted(content.after.items())),
    }
    return [f"{name}: {line}" for name, text in parts.items() for line in text.splitlines()]
