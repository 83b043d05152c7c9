"""Log entries as sentences."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from core.text import counted, listing
from receipts.proof import events
from receipts.proof.case_history import LoggedEvent
from receipts.proof.records import ActorSnapshot, AutoApproval, IdentityRef, Measurement, reference

MAX_SIGNALS_SHOWN = 3
_UNREPORTED = "did not report what it wrote"


@dataclass(frozen=True)
class Line:
    number: int
    at: datetime
    text: str
    detail: str = ""
    tone: str = "plain"
    is_key: bool = True


def actor_name(actor: ActorSnapshot) -> str:
    if actor.kind != "agent":
        return actor.name
    return f"{actor.name} (agent{f' for {actor.acts_for}' if actor.acts_for else ''})"


def lines(logged: list[LoggedEvent[events.Event]]) -> list[Line]:
    # When many checks fail together, only the first few signals are key lines.
    signals = [each for each in logged if isinstance(each.event, events.SignalReceived)]
    minor = {each.entry.number for each in signals[MAX_SIGNALS_SHOWN:]}
    diagnoses = [each for each in logged if isinstance(each.event, events.Diagnosed)]
    minor |= {now.entry.number for last, now in pairwise(diagnoses) if says_the_same(last, now)}
    return [
        replace(line(each), is_key=False) if each.entry.number in minor else line(each)
        for each in logged
    ]


def says_the_same(one: LoggedEvent[events.Event], other: LoggedEvent[events.Event]) -> bool:
    """Whether they read alike, as two diagnoses do that differ only in their evidence."""
    return (line(one).text, line(one).detail) == (line(other).text, line(other).detail)


def failures(verification: LoggedEvent[events.Verified] | None) -> list[str]:
    return line(verification).detail.splitlines() if verification else []


def _people(people: list[IdentityRef]) -> str:
    return listing(map(str, people)) or "nobody"


def _results(measurements: list[Measurement]) -> str:
    return "\n".join(f"{m.check}: {m.summary}" for m in measurements if m.status != "passed")


def line(logged: LoggedEvent[events.Event]) -> Line:
    who = actor_name(logged.entry.actor)

    def key(text: str, detail: str = "", tone: str = "plain") -> Line:
        return Line(logged.entry.number, logged.entry.at, text, detail, tone)

    def minor(text: str, detail: str = "") -> Line:
        return Line(logged.entry.number, logged.entry.at, text, detail, is_key=False)

    match event := logged.event:
        case events.IncidentOpened(part_of=events.Whole() as whole):
            return key(f"{who} opened this as a part of {reference(whole.kind, whole.incident)}")
        case events.IncidentOpened(kind="migration"):
            return key(f"{who} began planning a migration", event.description)
        case events.WavesPlanned():
            return key(f"{who} planned {counted(len(event.waves), 'wave')}", event.change)
        case events.WaveOpened():
            case = reference("change", event.incident)
            return key(f"{who} proposed wave {event.wave.number}, as {case}")
        case events.WaveEnded():
            tone = "good" if event.outcome == "completed" else "warn"
            return key(f"Wave {event.wave.number} ended as {event.outcome}", tone=tone)
        case events.IncidentOpened(kind="change"):
            where = f" on {event.asset}" if event.asset else ""
            return key(f"{who} asked for a planned change{where}")
        case events.IncidentOpened(undoes=events.Original() as original):
            return key(f"{who} asked to undo {reference(original.kind, original.incident)}")
        case events.IncidentOpened(kind="emergency"):
            text = f"{who} recorded work done by hand on {event.asset}, not approved beforehand"
            return key(text, tone="warn")
        case events.IncidentOpened():
            return key(f"{who} opened the incident on {event.asset}", event.description, "bad")
        case events.SignalReceived() if event.measurement.status == "error":
            return key(f"{event.definition.label} could not run", event.measurement.summary, "bad")
        case events.CheckFormRecorded():
            return minor(f"The form of {event.check.label} was recorded", "Edits to it are seen.")
        case events.ErrorCleared():
            return minor(f"{event.definition.label} runs again", event.measurement.summary)
        case events.Rescoped() if logged.entry.actor.kind != "system":
            return key(f"With that revision, {who} changed its title", event.title)
        case events.Rescoped():
            about = counted(len(event.assets), "asset")
            return minor(f"It is now about {about}, at {event.severity} severity", event.title)
        case events.SignalReceived():
            return key(f"{event.definition.label} failed", event.measurement.summary, "bad")
        case events.ContextAttached():
            radius = counted(event.downstream_count, "downstream asset")
            return minor(f"{who} attached {radius} and {counted(len(event.changes), 'change')}")
        case events.Diagnosed(causes=[cause, *_]):
            return key(f"{who} found a {cause.confidence} cause", cause.title)
        case events.Diagnosed():
            return key(f"{who} found no cause")
        case events.Moved():
            return key(f"The trouble reaches up to {event.asset}, so the incident is now on that")
        case events.Absorbed():
            detail = f"{event.title}\n{event.description}".strip()
            return key(f"{who} merged INC-{event.incident} into this one", detail)
        case events.SplitOff():
            return key(f"{who} moved {listing(event.checks)} to INC-{event.incident}")
        case events.HoldMoved():
            return minor(f"The hold on {event.asset} moved to INC-{event.incident}")
        case events.IncidentEnded(merged_into=int()):
            return key(f"{who} merged this incident into INC-{event.merged_into}")
        case events.Probed(definition=check):
            return minor(f"{who} probed {check.asset} with a {check.rule['kind']} check")
        case events.QueryPermissionChanged():
            what = event.asset or f"everything that {event.given_by} owns"
            verb = "allowed" if event.allowed else "no longer allows"
            return minor(f"{who} {verb} {event.grantee} to query {what}")
        case events.Rehearsed():
            return minor(f"{who} had a statement tried in a dry run", event.statement)
        case events.PreviewRequested():
            return minor(f"{who} asked for a preview in a scratch schema")
        case events.PreviewAllowed():
            return minor(f"{who} let a preview run with dbt’s role")
        case events.PreviewEnded():
            return minor("A preview ended", event.answer.replace("`", ""))
        case events.CommitTested():
            return minor(f"{who} rebuilt without commit {event.commit[:12]}", event.summary)
        case events.Commented():
            return key(f"{who} commented", event.text, "quote")
        case events.TextErased():
            noun, numbers = "entries" if event.entries[1:] else "entry", map(str, event.entries)
            where = "" if event.subject == logged.entry.subject else f" of the {event.subject} log"
            erasure = reference("change", event.erasure)
            return key(f"{erasure} erased text from {noun} {listing(numbers)}{where}", tone="warn")
        case events.PageAnswered():
            caveat = "That does not mean the data is fixed." if event.status == "resolved" else ""
            by = f" by {event.by}" if event.by else ""
            return key(f"The page was {event.status} in {who}{by}", caveat)
        case events.Proposed(revision=1):
            return key(f"{who} proposed {counted(len(event.steps), 'step')}")
        case events.Proposed() if logged.entry.actor.kind == "system":
            detail = "A step's table, job or connection changed, so it needs approving again."
            return key(f"{who} made revision {event.revision}", detail)
        case events.Proposed():
            return key(f"{who} made revision {event.revision}")
        case events.Withdrawn():
            return key(f"{who} withdrew the proposal", event.reason, "warn")
        case events.ChecksMeasured():
            ran = listing(each.check for each in event.measurements)
            return minor(f"{who} ran {ran}", _results(event.measurements))
        case events.Asked():
            return minor(
                f"{who} asked {_people(event.asked)} about “{event.step.title}”", event.why
            )
        case events.Reminded():
            return minor(f"{who} reminded {_people(event.people)} of “{event.step.title}”")
        case events.Expired():
            text = f"{_people(event.people)} did not answer about “{event.step.title}” in time"
            return key(text, tone="warn")
        case events.HandedOff():
            return key(f"{who} handed “{event.step.title}” to {event.to}", event.note)
        case events.TakenBack():
            return key(f"{who} took back the request for “{event.step.title}”")
        case events.AskedAgain():
            return key(f"{who} asked again about “{event.step.title}”")
        case events.RequestWithdrawn():
            return minor(
                f"{event.person} is no longer asked about “{event.step.title}”", event.reason
            )
        case events.RequirementClosed():
            text = f"The request to {event.seat.party} about “{event.step.title}” was closed"
            return minor(text, event.reason)
        case events.Stalled():
            return key(f"“{event.step.title}” stalled without an approval", event.reason, "bad")
        case events.Decided():
            where = " in Slack" if logged.entry.actor.via == "slack" else ""
            tone = "good" if event.decision == "approved" else "bad"
            detail = "\n".join(filter(None, [event.reason, *event.direct_changes]))
            return key(f"{who} {event.decision} “{event.step.title}”{where}", detail, tone)
        case events.ApprovalVoided():
            text = f"The approval by {event.seat.party} of “{event.step.title}” no longer counts"
            return key(text, event.reason, "warn")
        case events.StepStarted(unasked=AutoApproval() as unasked):
            detail = f"{_people(unasked.opened_by)} had opened {event.step.change_class}."
            return key(f"{who} started “{event.step.title}”, auto-approved", detail, "warn")
        case events.StepStarted() if event.attempt:
            return key(f"{who} started “{event.step.title}”")
        case events.StepLaunched():
            return minor(f"“{event.title}” is run {event.run}", event.link)
        case events.RunReported() if event.note:
            return key("A job went beyond its approval", event.note, "bad")
        case events.RunReported():
            names = listing(output.name for output in event.outputs or [])
            said = f"wrote {names or 'nothing'}" if event.outputs is not None else _UNREPORTED
            return minor(f"“{event.title}” {said}", event.commit and f"At commit {event.commit}.")
        case events.StepUnknown():
            return key(f"The outcome of “{event.title}” is unknown", event.note, "bad")
        case events.CancelAsked():
            return key(f"{who} asked to cancel “{event.title}”", event.note, "warn")
        case events.StepNoted():
            return key(f"{who} noted something about “{event.title}”", event.note, "warn")
        case events.AutoApprovalLimitReached():
            return key(
                f"“{event.title}” may not be auto-approved, so it needs approval", event.note, "bad"
            )
        case events.RevocationAsked():
            return key(f"{who} ended the access of “{event.title}” early", event.note)
        case events.RevocationOverdue():
            return key(f"The access of “{event.title}” is overdue to be revoked", event.note, "bad")
        case events.Revoked():
            return key(f"{who} revoked the access of “{event.title}”", event.note, "good")
        case events.GrantReapplied():
            return minor(f"{who} applied the access of “{event.title}” again", event.note)
        case events.GrantInterrupted():
            return key(f"The access of “{event.title}” is not in force", event.note, "warn")
        case events.RequesterDeactivated():
            return key(f"“{event.title}” ends, as its requester is deactivated", event.note, "warn")
        case events.OrphanGrantFound():
            text = f"{who} found access missing from its records: {event.description}"
            return key(text, event.note, "warn")
        case events.OrphanRevocationAsked():
            return key(f"{who} ended access early: {event.description}", event.note)
        case events.OrphanGrantOverdue():
            return key(f"Access is overdue to be revoked: {event.description}", event.note, "bad")
        case events.OrphanGrantRevoked():
            return key(f"{who} revoked access: {event.description}", event.note, "good")
        case events.UndoProposed():
            return key(f"{who} proposed an undo, {reference('undo', event.undo)}", tone="warn")
        case events.UndoEnded():
            taken = counted(len(event.steps), "step")
            return key(f"{reference('undo', event.undo)} ended, and took back {taken}", tone="warn")
        case events.FixedByHand():
            detail = f"{event.title} ({reference('emergency', event.emergency)})"
            return key(f"{who} recorded a fix by hand, not approved beforehand", detail, "warn")
        case events.DraftTried(outcome="rejected"):
            return key(f"{who} did not propose “{event.title}”", event.reason, "warn")
        case events.DraftTried():
            return key(f"{who} drafted “{event.title}”", event.reason)
        case events.PlaybookRefused():
            return key(f"The playbook {event.playbook} could not propose", event.reason, "warn")
        case events.StopPulled():
            return key(f"{who} pulled the stop", event.reason, "bad")
        case events.StopLifted():
            return key(f"{who} lifted the stop", event.note, "good")
        case events.ClassOpened():
            return key(f"{who} opened {event.change_class} in {event.domain}", event.reason, "warn")
        case events.ClassClosed():
            return key(f"{who} closed {event.change_class} in {event.domain}", event.reason)
        case events.StepStarted():
            return minor(f"{who} handed “{event.step.title}” to {_people(event.handed_to)}")
        case events.StepEnded(status="cancelled"):
            return minor(f"“{event.title}” was cancelled", event.note)
        case events.StepEnded():
            tone = "good" if event.status == "done" else "bad"
            if logged.entry.actor.kind == "system":
                verb = "is done" if event.status == "done" else "failed"
                return key(f"“{event.title}” {verb}", event.note, tone)
            return key(f"{who} reported “{event.title}” as {event.status}", event.note, tone)
        case events.HoldPlaced():
            return key(f"{event.asset} is on hold, by {who}", event.note, "pause")
        case events.ReleaseRequested():
            return minor(f"{who} asked {_people(event.owners)} to release {event.asset}")
        case events.HoldReleased():
            return key(f"{who} released the hold on {event.asset}", event.note, "good")
        case events.CheckEditApproved():
            verb = "edited" if event.successor else "removed"
            return key(f"An approved diff {verb} the test {event.check.label}", event.path, "warn")
        case events.ChangeAccepted():
            detail = f"{event.check.label} no longer has to pass, and proves nothing."
            return key(
                f"An approved step accepted the change in {event.check.asset}", detail, "warn"
            )
        case events.VerificationStarted():
            return minor(f"{who} started verifying with {counted(len(event.checks), 'check')}")
        case events.Verified(passed=True):
            return key(f"{counted(len(event.measurements), 'check')} passed", tone="good")
        case events.Verified():
            reasons = "\n".join(filter(None, [_results(event.measurements), *event.problems]))
            detail = reasons or "There is no check that could prove a fix."
            return key("Verification failed", detail, "bad")
        case events.MarkedExpected():
            accepted = _results(event.measurements)
            return minor(f"{who}, who answers for {event.asset}, accepted the new normal", accepted)
        case events.IncidentEnded(outcome="expected"):
            return key(f"{who} closed the incident as expected", event.reason)
        case events.IncidentEnded(outcome="unverified"):
            return key(f"{who} closed the incident without proof", event.reason, "warn")
        case events.IncidentEnded():
            tone = "warn" if event.outcome in ("withdrawn", "disputed") else "good"
            return key(f"It ended as {event.outcome}", event.reason, tone)
    return minor(f"{who}: {logged.entry.event}")
