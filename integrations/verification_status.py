"""What a verification still waits for, and who can supply it."""

from pydantic import BaseModel, Field

from approvals.models import Case, Progress, Proposal
from approvals.verification.edited_tests import unapproved_edits
from approvals.verification.verification import runs_that_count
from checks.dbt_edits import edits_to
from checks.monitors.selectors import is_monitor
from checks.selectors import latest_run
from integrations.alerts.senders import SENDERS, reports_recovery
from integrations.models import Alert
from receipts import log, timeline
from receipts.proof import events
from receipts.proof.records import CheckDefinition
from steps.job.retests import runner_of

MAX_NAMED = 5
_WORKERS = "Spellbook's workers. If it lasts, an admin can run `spellbook doctor`."
_IMPORTERS = "an admin, or an agent with the ingest scope"
_CLOSE = "If none will come, any member can close it without proof."


class Wait(BaseModel):
    check: str = Field(description="Empty if it is about no one check.")
    what: str
    who: str
    needs_a_person: bool = Field(description="False if Spellbook brings it about by itself.")

    def __str__(self) -> str:
        return f"{self.what} From: {self.who}"


def verification_waits(case: Case) -> list[Wait]:
    """Never empty while the incident is being verified, and always empty otherwise."""
    if case.progress != Progress.VERIFYING:
        return []
    if undo := Proposal.objects.filter(undoes__case=case, is_undoing=True).first():
        who = "its approvers, or its author, who can withdraw it."
        return [Wait(check="", what=f"The end of {undo.case}.", who=who, needs_a_person=True)]
    proof = case.proof_definitions()
    found = runs_that_count(case, proof)
    missing = [check for check in proof if check.digest() not in found]
    edits = edits_to(missing, log.history(case.log_subject)) if missing else []
    successors = {edit.check.name: edit.new.key for edit in edits if edit.new}
    verdict = Wait(check="", what="The verdict on its checks.", who=_WORKERS, needs_a_person=False)
    return [_wait(check, successors.get(check.name)) for check in missing] or [verdict]


def _wait(check: CheckDefinition, successor: str | None) -> Wait:
    def wait(what: str, who: str, needs_a_person: bool = True) -> Wait:
        return Wait(check=check.name, what=what, who=who, needs_a_person=needs_a_person)

    if check.sources:
        what = f"A scan of {check.asset}." if is_monitor(check) else f"A run of {check.label}."
        return wait(what, _WORKERS, needs_a_person=False)
    if runner := runner_of(check):
        who = f"{runner}, which Spellbook runs."
        return wait(f"A run of {check.label}.", who, needs_a_person=False)
    if alert := Alert.objects.filter(name=check.name).select_related("connection").first():
        return wait(*_for_alert(check, alert))
    if check.rule["kind"] == "cost":
        is_build = check.rule["per"] == "build"
        spent = f"The cost of a build of {check.asset}" if is_build else "Seven whole days of spend"
        who = "the warehouse's spend, which Spellbook reads."
        return wait(f"{spent} after the last step.", who, needs_a_person=False)
    if check.rule["kind"] == "metric":
        what = f"A value of {check.label} from after the last step."
        return wait(what, f"the agent that pushes this metric. {_CLOSE}")
    edited = f", as edited ({successor})," if successor else ""
    what = f"A result of {check.label}{edited} from a run that began after the last step."
    return wait(what, f"whoever runs it on {check.asset}. It is imported by {_IMPORTERS}.")


def _for_alert(check: CheckDefinition, alert: Alert) -> tuple[str, str]:
    sender = SENDERS[alert.connection.kind]
    named = f"{sender.label} (the connection “{alert.connection.name}”)"
    if not reports_recovery(alert.connection):
        who = (
            f"nobody, as {named} sends none, until an admin gives it a key to read with. "
            "Any member can close it without proof."
        )
        return f"A recovery of {check.label}.", who
    if alert.status == Alert.Status.UNCONFIRMED:
        what = f"A sign that Prometheus was still measuring after {check.label} ended."
        return what, f"{named}, with a heartbeat or any later alert. {_CLOSE}"
    run = latest_run(check)
    early = " The last came before the last step ended." if run and run.passed else ""
    return f"A recovery of {check.label} after the last step.{early}", f"{named}. {_CLOSE}"


def proof_warnings(case: Case) -> list[str]:
    """Reasons why a check's latest result may be misleading."""
    if not case.is_open:
        return []
    proof = case.proof_definitions()
    reported = {check.name: check for check in proof if check.rule["kind"] == "reported"}
    if not reported:
        return []
    edits = unapproved_edits(case, log.history(case.log_subject))
    ended = Alert.objects.filter(name__in=reported, status=Alert.Status.UNCONFIRMED)
    return [edit.explanation() for edit in edits] + [
        f"Alertmanager reported {reported[alert.name].label} as resolved, which it also does when "
        "it stops hearing from Prometheus. That counts once a heartbeat or a later alert arrives."
        for alert in ended
    ]


def proof_advice(case: Case) -> str:
    """One text on what verification still needs. Empty if nothing is known."""
    if waits := verification_waits(case):
        return f"It is being verified, and waits for: {' '.join(map(str, waits[:MAX_NAMED]))}"
    if case.progress == Progress.VERIFICATION_FAILED:
        verdict = log.history(case.log_subject).last(events.Verified)
        return " ".join(timeline.failures(verdict)[:MAX_NAMED])
    return " ".join(proof_warnings(case)[:MAX_NAMED])
