"""Writing a revision: which steps carry over with their approvals, and who wrote which."""

from accounts.actors import Actor
from accounts.selectors import party_by_handle
from approvals import content, seats, steps
from approvals.drafts import ProposalDraft
from approvals.kinds import StepDraft
from approvals.models import Proposal, Seat, Step
from catalog.models import Asset, Level
from catalog.selectors import asset_by_name
from core.errors import Conflict, Forbidden, Invalid
from core.schemas import at_field, each_at_field
from incidents.checks.selectors import check_by_name, freeze
from incidents.models import ProofCheck
from receipts import log
from receipts.proof import events
from receipts.proof.records import CheckDefinition, Who


def write_revision(actor: Actor, proposal: Proposal, draft: ProposalDraft) -> None:
    """The caller holds the incident's lock, and rolls back if this refuses."""
    previous = {step.key: step for step in proposal.current_steps()}
    _set_proof(actor, proposal, draft.checks)
    replaced = list(
        proposal.steps.exclude(key__in=[step.key for step in draft.steps], is_current=True)
    )
    planned: dict[str, Step] = {}
    for order, (position, step_draft) in enumerate(draft.in_order()):
        with at_field("steps", position):
            step = _plan(
                actor, proposal, step_draft, previous.get(step_draft.key), planned, replaced
            )
        step.position = order
        step.save()
        planned[step.key] = step
    if actor.agent:
        _require_agents_may_propose([*planned.values(), *previous.values()])
    for old in previous.values():
        if old not in planned.values():
            _retire(actor, old, was_changed=old.key in planned)
    revision = proposal.revisions.create(
        number=proposal.revisions.count() + 1,
        draft=draft.model_dump(mode="json", exclude={"revises"}),
        author=actor.frozen().json_form(),
    )
    event = events.Proposed(
        proposal=proposal.pk,
        revision=revision.number,
        cause=draft.cause,
        evidence=draft.evidence,
        checks=[proof.definition for proof in proposal.incident.proof.all()],
        steps=[step.facts() for step in planned.values()],
    )
    log.append(proposal.incident.log_subject, actor.frozen(), event)


def current_draft(proposal: Proposal) -> ProposalDraft:
    """The latest revision, with each asset under its own name: an alias may since have gone."""
    written = [step.written | {"asset": step.asset.name} for step in proposal.current_steps()]
    return ProposalDraft.model_validate(proposal.latest_revision().draft | {"steps": written})


def _set_proof(actor: Actor, proposal: Proposal, names: list[str]) -> None:
    proof = proposal.incident.proof
    for check in each_at_field("checks", names, check_by_name):
        proof.get_or_create(name=check.name, defaults=ProofCheck.fields_for(freeze(check)))
    # Owners approved on the promise of this proof, so from then on it can only grow.
    own_seats = Seat.objects.filter(step__proposal=proposal)
    if own_seats.filter(status=Seat.Status.APPROVED).exists():
        return
    dropped, _ = proof.filter(is_binding=False).exclude(name__in=names).delete()
    # Someone may be reading the stronger proof right now. Their click must not count.
    for seat in own_seats.filter(status=Seat.Status.OPEN) if dropped else []:
        seats.void(seat, "A check was dropped from the proof. Read it again.", actor)


def _plan(
    actor: Actor,
    proposal: Proposal,
    draft: StepDraft,
    old: Step | None,
    planned: dict[str, Step],
    replaced: list[Step],
) -> Step:
    with at_field("asset"):
        asset = asset_by_name(draft.asset)
    added = each_at_field("approvers", draft.approvers, party_by_handle)
    if old and old.is_fixed:
        if not _same_work(old, draft, asset):
            raise Conflict(f"“{old.title}” has started, so it cannot be changed. Add a new step.")
        return old
    with at_field("after"):
        if failed := [key for key in draft.after if planned[key].status == Step.Status.FAILED]:
            raise Invalid(f"“{failed[0]}” failed, so nothing after it could ever start.")
    with at_field("assignee"):
        handle = getattr(draft, "assignee", "")
        assignee = party_by_handle(handle) if handle else None
        is_new = old is None or old.assignee != assignee
        if assignee and is_new and not assignee.people():
            raise Invalid(f"{assignee} cannot carry out steps: that takes an active member.")
    gates = each_at_field("gates", dict.fromkeys(draft.gates), lambda name: _gate(name, old))
    resolved = content.resolve(draft, asset, assignee.handle if assignee else "", gates, planned)
    if old and old.status == Step.Status.WAITING and old.digest == resolved.digest():
        step = old
    else:
        step = Step(
            proposal=proposal,
            key=draft.key,
            kind=draft.kind,
            asset=asset,
            assignee=assignee,
            frozen=resolved.json_form(),
            digest=resolved.digest(),
            position=0,
        )
        step.frozen_authors = [who.json_form() for who in _authors(actor, step, draft, old)]
    step.title, step.written = draft.title, draft.model_dump(mode="json")
    step.save()
    # A proposer may add approvers and never remove one (rule 3), even by replacing the step.
    for earlier in [*filter(None, [old]), *replaced]:
        if earlier == old or earlier.asset == asset:
            added += earlier.added_approvers.all()
    step.added_approvers.add(*added)
    return step


def _same_work(old: Step, draft: StepDraft, asset: Asset) -> bool:
    return old.asset == asset and old.draft.substance() == draft.substance()


def _gate(name: str, old: Step | None) -> CheckDefinition:
    frozen = [gate for gate in old.content.gates if gate.name == name] if old else []
    return frozen[0] if frozen else freeze(check_by_name(name))


def _earlier_versions(step: Step) -> list[Step]:
    """Steps with its key in this proposal, and steps with its work anywhere in the incident."""
    return [
        other
        for other in Step.objects.filter(proposal__incident=step.proposal.incident_id)
        if (other.proposal_id, other.key) == (step.proposal_id, step.key)
        or (other.asset_id, other.content.work) == (step.asset_id, step.content.work)
    ]


def _authors(actor: Actor, step: Step, draft: StepDraft, old: Step | None) -> list[Who]:
    """Rule 2. Resending someone's step, under any key or in a new proposal, keeps them on it."""
    authors = [author for earlier in _earlier_versions(step) for author in earlier.authors]
    if old is None or not _same_work(old, draft, step.asset):
        authors += actor.authors()
    return list({(author.kind, author.id): author for author in authors}.values())


def _require_agents_may_propose(touched: list[Step]) -> None:
    for step in touched:
        domain = step.asset.governing_domain
        if domain.level < Level.PROPOSE:
            raise Forbidden(
                f"Agents may propose only from L2. {step.asset} is in the domain "
                f"“{domain.name}”, at L{domain.level}, so a person has to propose this."
            )


def _retire(actor: Actor, step: Step, *, was_changed: bool) -> None:
    if step.is_fixed:
        raise Conflict(f"“{step.title}” has started, so the revision must keep it as it is.")
    if step.status == Step.Status.WAITING:
        reason = "The step was changed." if was_changed else "The step was removed."
        steps.cancel(actor, step, reason)
    step.is_current = False
    step.save(update_fields=["is_current"])


def reopen_refusals(actor: Actor, proposal: Proposal) -> None:
    """A person's new revision asks again whoever denied the last one, or never answered."""
    refused = [Seat.Status.DENIED, Seat.Status.STALLED]
    for seat in Seat.objects.filter(step__proposal=proposal, status__in=refused):
        seats.void(seat, "The proposal was revised.", actor)
