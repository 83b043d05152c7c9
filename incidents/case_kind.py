"""How an incident ends: by a fix that is verified, or by checks that recover without one."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q

from accounts.actors import WORKER, Actor
from approvals.case_kind import CaseKind
from approvals.cases.endings import end_case
from approvals.models import Case, Progress, Proposal, Step
from approvals.verification import verification
from checks.models import ProofCheck
from checks.verdicts.drift import accept_schemas
from incidents.alerting.symptom_reports import reopen_unmended_reports
from incidents.drafting.actions import is_untouched_draft
from incidents.models import Incident
from incidents.unproven_normals import scan_mended_tables
from receipts import log
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import Outcome

# What a person reported may be more than its checks can see, so a person says when to verify.
_MAY_RECOVER = Q(Q(opened_by_check=True) | ~Q(fixed_by_hand_at=None), progress=Progress.NEEDS_FIX)


class IncidentKind(CaseKind):
    name, label, noun = "incident", "Incident", "fix"
    is_alarm = is_urgent = True

    def due_ids(self) -> Iterable[int]:
        left_without_checks = Q(
            ~Exists(ProofCheck.objects.filter(case=OuterRef("pk"))),
            ~Exists(Step.objects.filter(proposal__case=OuterRef("pk")).exclude(started_at=None)),
            opened_by_check=True,
        )
        unfixed = Incident.objects.filter(_MAY_RECOVER)
        due = unfixed.filter(left_without_checks | verification.checks_may_be_passing())
        return due.values_list("pk", flat=True)

    def advance(self, case: Case, proposal: Proposal | None) -> None:
        if proposal:
            if proposal.is_carried_out():
                verification.begin(WORKER, case, proposal)
        elif incident := Incident.objects.filter(_MAY_RECOVER, pk=case.pk).first():
            history = log.history(case.log_subject)
            if incident.opened_by_check and history.has_only_cleared_errors():
                end_case(WORKER, case, "recovered", "The checks that could not run now do.")
            elif verification.has_come_back(case):
                verification.begin(WORKER, case, None)

    def outcome_when_checks_pass(self, history: CaseHistory) -> Outcome:
        return "verified" if history.proves_fix() else "recovered"

    def gives_way(self, proposal: Proposal) -> bool:
        return is_untouched_draft(proposal)

    def on_closing(self, actor: Actor, case: Case) -> None:
        accept_schemas(actor, case.proof.all())

    def on_ended(self, case: Case) -> None:
        reopen_unmended_reports(case)
        scan_mended_tables(case)
