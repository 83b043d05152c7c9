"""The review page, reached by a proposal's address or by one request's."""

from typing import Literal

from django.db.models import F, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods

from accounts.actors import Actor
from accounts.selectors import person_by_email
from approvals import selectors
from approvals.execution.outcomes import report_step
from approvals.models import Proposal, Request
from approvals.proposals import submission
from approvals.requests import decisions, delegation
from core.errors import Conflict, NotFound
from core.text import listing
from previews import actions as previews
from previews.selectors import preview_of_steps
from spellbook.pages import passkey_forms
from spellbook.pages.cases.case_parts import shared_actions, shared_context
from spellbook.pages.common import Action, PageRequest, act_or_show, as_id, posted
from spellbook.pages.operations.stop import cancel_as_posted
from spellbook.pages.polling import case_version, is_unchanged, nothing_new
from spellbook.pages.proposals import signing
from spellbook.pages.proposals.review_state import Review
from steps.grant import access

_DIGEST = "digest-"


@require_http_methods(["GET", "POST"])
def proposal_page(request: PageRequest, pk: int) -> HttpResponse:
    if (case_id := Proposal.objects.filter(pk=pk).values_list("case", flat=True).first()) is None:
        raise NotFound(f"There is no proposal {pk}.")
    return _review(request, pk, case_id, None)


@require_http_methods(["GET", "POST"])
def request_page(request: PageRequest, pk: int) -> HttpResponse:
    its_proposal = "requirement__step__proposal"
    requests: QuerySet = Request.objects.annotate(
        proposal_id=F(its_proposal), case_id=F(f"{its_proposal}__case")
    )
    asked = get_object_or_404(requests, pk=pk)
    return _review(request, asked.proposal_id, asked.case_id, asked)


def _review(request: PageRequest, pk: int, case_id: int, asked: Request | None) -> HttpResponse:
    def show(error: str) -> HttpResponse:
        version = case_version(case_id)
        if is_unchanged(request, version):
            return nothing_new()
        current = selectors.proposal_by_id(pk)
        review = Review(request.user, current, asked)
        # Never swap a plan under its reader. Say that there is a new one.
        if "seen" in request.GET and request.GET.get("revision") != str(review.revision.number):
            return render(request, "review/revised.html", {"review": review})
        context = {"review": review, "proposal": current, "error": error, "version": version}
        context |= _preview_context(review) | signing.context(request, review.steps_to_decide)
        # A second tap would land on the new Approve button, before what changed has been read.
        context["must_reread"] = request.POST.get("action") == "approve" and review.to_decide
        return render(request, "review/page.html", shared_context(request, current.case) | context)

    if request.method == "GET":
        return show("")
    proposal = selectors.proposal_by_id(pk)
    if passkey_forms.asks_for_challenge(request):
        return signing.challenge(request, proposal, _shown(request))
    actions = shared_actions(request, proposal.case) | _actions(request, proposal)
    return act_or_show(request, actions, show)


def _preview_context(review: Review) -> dict[str, object]:
    shown = review.proposal.is_active and preview_of_steps(review.person.identity(), review.steps)
    needs_owner = shown and shown.status == "needs_owner"
    may_allow = previews.who_may_allow(shown.row) if shown and needs_owner else []
    return {"preview": shown, "may_allow": may_allow}


def _shown(request: PageRequest) -> dict[int, str]:
    fields = [name for name in request.POST if name.startswith(_DIGEST)]
    return {as_id(name.removeprefix(_DIGEST)): posted(request, name) for name in fields}


def _actions(request: PageRequest, proposal: Proposal) -> dict[str, Action]:
    is_review = proposal.case.kind == "emergency"

    def decide(actor: Actor, decision: decisions.Decision, reason: str = "") -> list[Request]:
        answer = signing.answer(request)
        return decisions.decide(actor, proposal, _shown(request), decision, reason, answer)

    def approve(actor: Actor) -> str:
        if not (decided := decide(actor, "approved")):
            return "You had already approved this."
        said = f"Your {'review' if is_review else 'approval'} is on the record."
        if selectors.open_requests(proposal).filter(
            requirement__step__in=[r.requirement.step for r in decided]
        ):
            return f"{said} Someone else has to approve it too."
        return said

    def deny(actor: Actor) -> str:
        decide(actor, "denied", posted(request, "reason"))
        if is_review:
            return "Your objection is on the record."
        return "Denied. The proposal is back with its author."

    def report(actor: Actor, status: Literal["done", "failed"]) -> str:
        step = get_object_or_404(proposal.steps, pk=as_id(posted(request, "step")))
        report_step(actor, step, status, posted(request, "note"))
        return f"“{step.title}” is recorded as {status}."

    def hand_off(actor: Actor) -> str:
        to = person_by_email(posted(request, "to"))
        takers = delegation.hand_off(
            actor, proposal, list(_shown(request)), to, posted(request, "note")
        )
        if delegates := [each.name for each in takers if each != to]:
            return f"{to} is away, so it is handed to their delegate, {listing(delegates)}."
        return f"Handed to {to}{', who is away' if to.is_away else ''}."

    def take_back(actor: Actor) -> str:
        delegation.take_back(actor, proposal, list(_shown(request)))
        return "The request is yours again. It still needs your answer."

    def ask_again(actor: Actor) -> str:
        if not (asked := delegation.ask_again(actor, proposal)):
            raise Conflict("Nobody was asked again, because no request is waiting to be restarted.")
        return f"Spellbook is asking {listing(selectors.awaited(asked))} again."

    def revoke(actor: Actor) -> str:
        step = get_object_or_404(proposal.steps, pk=as_id(posted(request, "step")))
        access.revoke_early(actor, step, posted(request, "reason"))
        return "The access is being revoked."

    def withdraw(actor: Actor) -> str:
        submission.withdraw(actor, proposal, posted(request, "reason"))
        return "The proposal is withdrawn."

    def allow_preview(actor: Actor) -> str:
        previews.allow(actor, proposal.case, posted(request, "preview"))
        return "The preview is starting. Nothing is approved."

    def preview_again(actor: Actor) -> str:
        previews.run_again(actor, proposal)
        return "A new preview is asked for."

    return {
        "allow_preview": allow_preview,
        "preview_again": preview_again,
        "approve": approve,
        "deny": deny,
        "done": lambda actor: report(actor, "done"),
        "failed": lambda actor: report(actor, "failed"),
        "hand_off": hand_off,
        "take_back": take_back,
        "ask_again": ask_again,
        "withdraw": withdraw,
        "cancel": lambda actor: cancel_as_posted(request, actor),
        "revoke": revoke,
    }
