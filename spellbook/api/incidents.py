from datetime import datetime
from typing import Annotated, Self

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from approvals.cases import records
from approvals.models import Case, Ending, Progress
from approvals.proposals.reconciliation import active_proposal
from approvals.selectors import case_by_id, cases, latest_receipt, matching, proof_states
from approvals.verification.verification import check_again
from catalog.models import DEFAULT_DOMAIN, Severity
from catalog.selectors import domain_by_name
from core.errors import NotFound
from core.links import absolute
from core.schemas import Input
from core.text import OptionalLine, Text
from incidents import actions
from incidents.diagnosis.suggestions import suggest_check
from incidents.selectors import severity_of
from integrations.verification_status import Wait, proof_warnings, verification_waits
from receipts import log
from receipts.models import Receipt
from receipts.proof.case_history import CaseHistory
from receipts.proof.events import Diagnosed, DraftTried, ScopedAsset
from receipts.proof.records import CaseKind, Symptom
from spellbook.api.checks import CheckOut
from spellbook.api.conventions import ApiRequest, InPlace, Page, Paging, idempotent, paged

router = Router(tags=["incidents"])


class IncidentOut(BaseModel):
    id: int
    kind: CaseKind
    title: str
    description: str = Field(description="As whoever opened it claims.")
    asset: str = Field(description="Empty if it is about no asset.")
    severity: Severity
    status: Annotated[Case.Status, InPlace]
    phase: Annotated[Progress, InPlace] | Annotated[Ending, InPlace]
    url: str
    opened_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, case: Case, **more: object) -> Self:
        own = {name: getattr(case, name, None) for name in IncidentOut.model_fields}
        links = {
            "asset": str(case.asset or ""),
            "severity": severity_of(case),
            "url": absolute(case.get_absolute_url()),
        }
        return cls.model_validate(own | links | more)


MAX_DRAFTS = 20
DraftsTried = Annotated[
    list[DraftTried], Field(description="Spellbook's own fixes, and why it proposed each or not.")
]


def drafts_tried(history: CaseHistory) -> list[DraftTried]:
    return [logged.event for logged in history.all(DraftTried)][-MAX_DRAFTS:]


class IncidentDetail(IncidentOut):
    proposal: int | None = Field(description="The active one. Once it has ended, the last.")
    checks: list[CheckOut] = Field(description="Those that must pass to resolve it.")
    waiting_for: list[Wait] = Field(description="While verifying: for what, and from whom.")
    proof_warnings: list[str] = Field(description="Such as a test that is gone from its project.")
    assets: list[ScopedAsset] = Field(description="Those of its checks, reports and cause.")
    symptoms: list[Symptom] = Field(description="What each failing check saw, and since when.")
    merged_into: int | None
    skipped: list[str]
    diagnosis: Diagnosed | None = Field(description="Null at L0, and for a moment after opening.")
    drafts_tried: DraftsTried
    suggested_check: str | None = Field(description="Settings to paste, once a fix is verified.")


def _detail(pk: int) -> IncidentDetail:
    case = case_by_id(pk)
    proposal = active_proposal(case) if case.is_open else case.proposals.last()
    checks = [CheckOut.of(state) for state in proof_states(case)]
    history = log.history(case.log_subject)
    suggestion = suggest_check(history) if case.ending == Ending.VERIFIED else None
    return IncidentDetail.of(
        case,
        proposal=proposal and proposal.pk,
        checks=checks,
        waiting_for=verification_waits(case),
        proof_warnings=proof_warnings(case),
        assets=[link.as_record() for link in case.links()],
        symptoms=history.symptoms(),
        merged_into=case.merged_into_id,
        skipped=history.skipped(),
        diagnosis=history.diagnosis(),
        drafts_tried=drafts_tried(history),
        suggested_check=suggestion and suggestion.settings,
    )


class IncidentFilter(Paging):
    q: OptionalLine = ""
    status: Annotated[Case.Status, InPlace] | None = None
    domain: OptionalLine = ""
    kind: CaseKind = "incident"


class Comment(Input):
    text: Text


def search(words: str, status: str, domain: str, kind: str) -> QuerySet[Case]:
    if domain not in ("", DEFAULT_DOMAIN):
        domain_by_name(domain)  # A misspelt one must not look like a quiet one (rule 12).
    return matching(cases().filter(kind=kind).select_related("incident"), words, status, domain)


@router.get("/incidents", response=Page[IncidentOut])
def list_incidents(request: ApiRequest, query: Query[IncidentFilter]) -> Page[IncidentOut]:
    """Incidents, or with `kind` planned changes, undos, emergencies or migrations."""
    found = search(query.q, query.status or "", query.domain, query.kind)
    return paged(request, found, query, IncidentOut.of)


@router.post("/incidents", response={201: IncidentDetail})
@idempotent(201)
def open_incident(request: ApiRequest, draft: actions.IncidentDraft) -> IncidentDetail:
    """Report a problem that no check has found."""
    return _detail(actions.open_incident(request.auth, draft).pk)


@router.get("/incidents/{int:id}", response=IncidentDetail)
def get_incident(request: ApiRequest, id: int) -> IncidentDetail:
    """An incident with its checks, diagnosis and drafts, and what a verification waits for.

    Each of `diagnosis.causes` has its `asset`, and where they are known its `commit` and `code`.
    """
    return _detail(id)


@router.post("/incidents/{int:id}/comments", response={201: Comment})
@idempotent(201)
def add_comment(request: ApiRequest, id: int, comment: Comment) -> Comment:
    """Add a comment to the incident's log."""
    records.comment(request.auth, case_by_id(id), comment.text)
    return comment


@router.post("/incidents/{int:id}/verify", response={202: IncidentDetail})
@idempotent(202)
def verify_incident(request: ApiRequest, id: int) -> IncidentDetail:
    """Queue the incident's checks. With no step outstanding, passing them resolves it."""
    check_again(request.auth, case_by_id(id))
    return _detail(id)


@router.get("/incidents/{int:id}/receipt", response=dict)
def get_receipt(request: ApiRequest, id: int) -> HttpResponse:
    """The latest signed receipt, a DSSE envelope. After an undo, that is the undo's."""
    file = bytes(sealed_receipt(case_by_id(id)).file)
    return HttpResponse(file, content_type="application/json")


def sealed_receipt(case: Case) -> Receipt:
    if receipt := latest_receipt(case):
        return receipt
    when = "when it ends" if case.is_open else "in a few seconds"
    raise NotFound(f"{case} has no receipt yet. One is sealed {when}.")
