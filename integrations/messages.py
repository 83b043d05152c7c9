"""The content of messages, from the current state. Each service only formats it."""

from dataclasses import dataclass
from datetime import datetime

from django.urls import reverse

from accounts import settings_log
from accounts.models import Person
from approvals import selectors
from approvals.execution import stop
from approvals.models import ApprovalRequirement, Case, Proposal, Request, Step
from approvals.proposals import withheld
from approvals.requests import eligibility, quorum
from connectors.dbt.commits.code_edits import cut
from core.links import absolute
from core.text import counted, listing
from integrations.errors import NotYet
from integrations.models import Delivery, Post
from previews.selectors import preview_of_steps
from receipts import log, timeline
from receipts.models import Entry, Receipt
from receipts.proof import events
from receipts.proof.case_history import CaseHistory, LoggedEvent
from receipts.timeline import MAX_SIGNALS_SHOWN
from steps.hold import holds
from steps.hold.models import Hold

MAX_DIFF_SHOWN = 900
MAX_NAMED = 8


def case_of(delivery: Delivery) -> Case:
    if delivery.case is None:
        raise ValueError(f"Delivery {delivery.pk} is about no incident.")
    return delivery.case


def recipient(delivery: Delivery) -> Person:
    if delivery.person is None:
        raise ValueError(f"Delivery {delivery.pk} is to no person.")
    return delivery.person


@dataclass(frozen=True)
class Summary:
    """An incident in a few lines. What is not known yet is empty."""

    case: Case
    url: str
    measured: list[str]
    cause: str
    """A full sentence that names who claimed or diagnosed it."""
    cause_diff: str
    """The lines of the commit that was diagnosed, if the cause is that."""
    blast_radius: str
    owners: list[str]
    failures: list[str]
    history: CaseHistory

    @classmethod
    def of(cls, case: Case) -> "Summary":
        history = log.history(case.log_subject)
        context, verification = history.last(events.ContextAttached), history.last(events.Verified)
        owners = [asset.owner.name for asset in case.affected_assets() if asset.owner]
        owners += [each.owner for each in context.event.downstream] if context else []
        return cls(
            case=case,
            url=absolute(case.get_absolute_url()),
            measured=_measured(history),
            cause=_cause(history),
            cause_diff=_cause_diff(history),
            blast_radius=_blast_radius(context.event if context else None),
            owners=list(dict.fromkeys(filter(None, owners))),
            failures=timeline.failures(verification),
            history=history,
        )

    @property
    def headline(self) -> str:
        return f"{self.case}: {self.case.title}"


def _measured(history: CaseHistory) -> list[str]:
    said = [
        # A monitor's sentences leave out its table.
        f"{each.symptom.asset}: {each.measurement.summary}"
        if each.symptom.evidence
        else each.measurement.summary
        for each in (logged.event for logged in history.signals())
    ]
    if (rest := len(said) - MAX_SIGNALS_SHOWN) > 0:
        said[MAX_SIGNALS_SHOWN:] = [f"{counted(rest, 'more check')} failed."]
    if skipped := history.skipped():
        said.append(f"{counted(len(skipped), 'model')} did not build because of it.")
    return said


def _cause(history: CaseHistory) -> str:
    if history.cause and (claimant := history.claimant()):
        lead = "Cause, as claimed by" if history.kind == "incident" else "Why, says"
        return f"{lead} {timeline.actor_name(claimant)}: {history.cause.event.cause}"
    if found := history.diagnosed_cause():
        code = found.code
        grade = "Proved" if code and code.is_proved else found.confidence.capitalize()
        doubt = " It is not known to have been built." if code and not code.is_built else ""
        return f"{grade} cause, as diagnosed by Spellbook: {found.title}{doubt}"
    return "No cause found." if history.last(events.Diagnosed) else ""


def _cause_diff(history: CaseHistory) -> str:
    found = None if history.cause and history.claimant() else history.diagnosed_cause()
    return cut(found.code.diff, MAX_DIFF_SHOWN) if found and found.code else ""


def _blast_radius(context: events.ContextAttached | None) -> str:
    if context is None:
        return "Not attached, because the domain is at L0."
    if not context.downstream_count:
        return "The catalog lists nothing downstream. Its lineage may be incomplete."
    named = [each.name for each in context.downstream[:MAX_NAMED]]
    if rest := context.downstream_count - len(named):
        named.append(f"{rest:,} more")
    return f"{counted(context.downstream_count, 'asset')} downstream: {listing(named)}."


def receipt_for(case: Case) -> Receipt:
    """Resolution messages carry the receipt, so they wait until it is sealed."""
    if receipt := log.latest_receipt(case.log_subject):
        return receipt
    raise NotYet


def ending(receipt: Receipt) -> str:
    if target := Case.objects.get(pk=receipt.subject_id).merged_into:
        return f"It was merged into {target}."
    return {
        "verified": "The fix is verified.",
        "recovered": "The checks came back by themselves.",
        "expected": "An owner accepted the data as the new normal.",
        "completed": "It was carried out.",
        "undone": "It was undone.",
        "withdrawn": "It was withdrawn.",
        "reviewed": "It was not approved beforehand, and has now been reviewed.",
        "disputed": "It was not approved beforehand, and its reviewer objects.",
    }.get(receipt.outcome, "It was closed without proof.")


@dataclass(frozen=True)
class RequestBatch:
    """The approval requests that one message asks of one person."""

    requests: list[Request]

    def __post_init__(self) -> None:
        for request in self.requests:
            withheld.reveal([request.requirement.step], request.approver.identity())

    @classmethod
    def of(cls, ids: list[int]) -> "RequestBatch":
        found = selectors.requests().filter(pk__in=ids)
        return cls(list(found.order_by("requirement__step__position")))

    @classmethod
    def pending_for(cls, delivery: Delivery, *, only_unsent: bool) -> "RequestBatch":
        proposal = Proposal(pk=delivery.about["proposal"])
        found = selectors.open_requests(proposal).filter(approver=recipient(delivery))
        if only_unsent:
            sent = [pk for post in posts(delivery, Delivery.Kind.ASK) for pk in post.shows]
            found = found.exclude(pk__in=sent)
        return cls(list(found.order_by("requirement__step__position")))

    @property
    def ids(self) -> list[int]:
        return [each.pk for each in self.requests]

    @property
    def pending(self) -> list[Request]:
        return [each for each in self.requests if each.status == Request.Status.PENDING]

    @property
    def steps(self) -> list[Step]:
        return list(dict.fromkeys(each.requirement.step for each in self.requests))

    @property
    def proposal(self) -> Proposal:
        return self.steps[0].proposal

    @property
    def preview(self) -> str:
        """What the fix did in a scratch schema, as its approver may see that. Or nothing."""
        shown = preview_of_steps(
            self.requests[0].approver.identity(), self.proposal.current_steps()
        )
        return shown.sentence if shown else ""

    @property
    def url(self) -> str:
        return absolute((self.pending or self.requests)[0].get_absolute_url())

    @property
    def ask(self) -> str:
        titles = list(
            dict.fromkeys(each.requirement.step.title for each in self.pending or self.requests)
        )
        return titles[0] if len(titles) == 1 else f"{len(titles)} steps: {listing(titles)}"

    @property
    def is_review(self) -> bool:
        """Whether it reviews work that was done by hand in an emergency."""
        return self.proposal.case.behaviour.is_after_the_fact

    @property
    def why(self) -> str:
        """Why this person is asked, with assets that share a reason listed together."""
        alike: dict[tuple[str, str], list[str]] = {}
        for request in self.requests:
            said = [f" {target.asset}." for target in request.requirement.step.content.targets]
            asset = next((each for each in said if each in request.why), said[0])
            before, named, after = request.why.partition(asset)
            alike.setdefault((before, after), []).append(named[1:-1])
        return " ".join(
            f"{before} {listing(names)}.{after}" if any(names) else before
            for (before, after), names in alike.items()
        )

    @property
    def tallies(self) -> list[str]:
        """A sentence for each waiting step that needs several approvals, and lacks some."""
        waiting = [step for step in self.steps if step.status == Step.Status.WAITING]
        found = quorum.tallies(waiting)
        return [
            f"“{step.title}” has {found[step.pk]} approvals."
            for step in waiting
            if found[step.pk].is_partial
        ]

    @property
    def hand_off_notes(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (each.hand_off_note for each in self.pending))))

    @property
    def deadline(self) -> datetime:
        return min(each.expires_at for each in self.pending)

    @property
    def if_silent(self) -> str:
        soonest = min(self.pending, key=lambda request: request.expires_at)
        following, noun = eligibility.next_in_chain(soonest.requirement), self.proposal.case.noun
        then = f"the request goes to {following}" if following else f"the {noun} stalls"
        return f"If you do nothing, nothing is approved and {then}."

    @property
    def is_settled(self) -> bool:
        """Whether nothing more can happen to any of these requests."""
        over = (ApprovalRequirement.Status.VOID, ApprovalRequirement.Status.DENIED)
        return all(
            each.requirement.status in over or each.requirement.step.status != Step.Status.WAITING
            for each in self.requests
        )


def posts(delivery: Delivery, kind: str) -> list[Post]:
    """What this service has already sent to this recipient about this incident."""
    sent = delivery.service.posts.filter(case=delivery.case, person=delivery.person)
    return list(sent.filter(kind=kind))


def step_to_do(delivery: Delivery) -> Step | None:
    step = Step.objects.get(pk=delivery.about["step"])
    is_running = step.status == Step.Status.RUNNING
    return step if is_running and recipient(delivery) in eligibility.doers(step) else None


def hold_to_release(delivery: Delivery) -> Hold | None:
    hold = Hold.objects.get(pk=delivery.about["hold"])
    is_due = hold.status == Hold.Status.RELEASE_DUE and recipient(delivery) in holds.keepers(hold)
    return hold if is_due else None


@dataclass(frozen=True)
class News:
    headline: str
    details: list[str]
    url: str


def news(delivery: Delivery) -> News | None:
    """Why the fix has stopped, unless it has moved on since."""
    proposal = selectors.proposal_by_id(delivery.about["proposal"])
    if "entry" in delivery.about:
        line = _line(proposal.case.log_subject, delivery.about["entry"])
        headline, url = f"{proposal.case}: {line.text}", absolute(proposal.get_absolute_url())
        return News(headline, [line.detail], url)
    match proposal.status:
        case Proposal.Status.RETURNED:
            denials = selectors.requests().filter(
                requirement__step__proposal=proposal,
                status="denied",
                requirement__status=ApprovalRequirement.Status.DENIED,
            )
            what, details = "was denied", [f"{d.approver_name}: {d.reason}" for d in denials]
        case Proposal.Status.FAILED:
            failed = [
                step for step in proposal.current_steps() if step.status == Step.Status.FAILED
            ]
            what, details = "has a failed step", [f"{step.title}: {step.note}" for step in failed]
        case Proposal.Status.STALLED:
            what = "has stalled"
            details = ["Nobody in the chain answered. Ask again, or withdraw it."]
        case Proposal.Status.VERIFICATION_FAILED:
            what, details = "failed verification", Summary.of(proposal.case).failures
        case _:
            return None
    headline = f"{'The fix for ' * proposal.case.is_alarm}{proposal.case} {what}"
    return News(headline, list(dict.fromkeys(details)), absolute(proposal.get_absolute_url()))


def _line(subject: str, number: int) -> timeline.Line:
    entry = Entry.objects.get(subject=subject, number=number).read()
    return timeline.line(LoggedEvent.of(entry))


def stop_news(delivery: Delivery) -> News:
    # A message that 0.1.0 queued names no subject.
    line = _line(delivery.about.get("subject", settings_log.SUBJECT), delivery.about["entry"])
    state = "No step starts until an admin lifts it." if stop.current() else "Steps can start."
    return News(line.text, [*filter(None, [line.detail]), state], absolute(reverse("stop")))


def access_news(delivery: Delivery) -> News:
    line = _line(delivery.about["subject"], delivery.about["entry"])
    return News(line.text, [line.detail], absolute(reverse("changes")))


def undo(step: Step) -> str:
    recipe = step.content.undo
    if recipe.kind == "reverse_diff":
        return "Merge the reverse diff, which is on record."
    return f"This cannot be undone. {recipe.text}" if step.is_irreversible else recipe.text
