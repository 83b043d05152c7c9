"""Reading cases, proposals, their requests and their steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import ApprovalRequirement, Case, CaseAsset, Proposal, Request, Step
from catalog.selectors import in_domains
from checks.models import ProofCheck
from checks.selectors import CheckState, states
from core.errors import NotFound
from core.search import contains_word
from core.text import listing
from receipts.models import Receipt

AnyCase = TypeVar("AnyCase", bound=Case)


def proposal_by_id(pk: int) -> Proposal:
    proposals = Proposal.objects.select_related("case__asset__domain", "case__asset__owner")
    if proposal := proposals.filter(pk=pk).first():
        return proposal
    raise NotFound(f"There is no proposal {pk}.")


def undos_of(case: Case) -> QuerySet[Proposal]:
    return Proposal.objects.filter(undoes__case=case).prefetch_related("case")


def latest_receipt(case: Case) -> Receipt | None:
    """Its own, or that of an undo of it if that is later."""
    undos = [undo.case for undo in undos_of(case)]
    subjects = [each.log_subject for each in (case, *undos)]
    return Receipt.objects.filter(subject__in=subjects).defer("file").order_by("-pk").first()


def requests() -> QuerySet[Request]:
    return Request.objects.select_related(
        "approver",
        "requirement__owner_group",
        "requirement__step__asset",
        "requirement__step__proposal__case",
    )


def open_requests(proposal: Proposal) -> QuerySet[Request]:
    return requests().filter(requirement__step__proposal=proposal, status=Request.Status.PENDING)


def awaited(asked: Iterable[Request]) -> list[str]:
    """One phrase for each group of people who are asked, with how many of them must answer."""
    names: dict[ApprovalRequirement, list[str]] = defaultdict(list)
    for request in asked:
        names[request.requirement].append(request.approver_name)
    places = Counter((each.step_id, tuple(sorted(people))) for each, people in names.items())
    groups = dict.fromkeys((people, count) for (_, people), count in places.items())

    def phrase(people: tuple[str, ...], count: int) -> str:
        if count >= len(people):
            return listing(people)
        if count > 1:
            return f"any {count} of {listing(people)}"
        return f"{'either ' * (len(groups) > 1)}{listing(people, 'or')}"

    return list(dict.fromkeys(phrase(*group) for group in groups))


def steps_under_way() -> QuerySet[Step]:
    under_way = Step.objects.filter(status__in=[Step.Status.RUNNING, Step.Status.UNKNOWN])
    return under_way.select_related("proposal__case", "asset").order_by("pk")


def assets_being_changed() -> QuerySet:
    automatic = Step.objects.filter(status=Step.Status.RUNNING).exclude(attempt="")
    return Step.assets.through.objects.filter(step__in=automatic).values("asset")


def proof_states(case: Case) -> list[CheckState]:
    proof = list(case.proof.all())
    found = states([check.definition for check in proof], case.ended_at)
    return [
        replace(state, is_signal=check.is_signal) for state, check in zip(found, proof, strict=True)
    ]


def cases() -> QuerySet[Case]:
    return Case.objects.select_related("asset__domain", "asset__owner").order_by("-pk")


def has_asset(condition: Q, case: str = "pk") -> Q:
    """Rows whose case, at that path, has a CaseAsset that meets the condition."""
    return Q(Exists(CaseAsset.objects.filter(condition, case=OuterRef(case))))


def case_by_id(pk: int) -> Case:
    if case := cases().filter(pk=pk).first():
        return case
    raise NotFound(f"There is no incident {pk}.")


def matching(
    found: QuerySet[AnyCase], text: str, status: str = "", domain: str = ""
) -> QuerySet[AnyCase]:
    """Narrow cases by words in their text, assets and checks, or by a reference such as INC-7."""
    for word in text.split():
        checks = ProofCheck.objects.filter(contains_word(word, "name", "frozen__rule__title"))
        match = (
            contains_word(word, "title", "description")
            | has_asset(contains_word(word, "asset__name", "asset__aliases__name"))
            | Q(Exists(checks.filter(case=OuterRef("pk"))))
        )
        if numbered := re.fullmatch(r"(?:[a-z]{3,4}-|#)?([0-9]{1,15})", word, re.IGNORECASE):
            match |= Q(pk=numbered[1])
        found = found.filter(match)
    if status:
        found = found.filter(status=status)
    if domain:
        found = found.filter(has_asset(in_domains([domain], "asset")))
    return found
