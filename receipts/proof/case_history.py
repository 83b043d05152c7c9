"""A case's log entries, gathered by step. Receipts and their pages are built on this."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from receipts.proof import events
from receipts.proof.records import (
    ActorSnapshot,
    CaseKind,
    Cause,
    CheckDefinition,
    Measurement,
    StepFacts,
    Symptom,
)

AnyEvent = TypeVar("AnyEvent", bound=events.Event, covariant=True)


@dataclass(frozen=True)
class LoggedEvent(Generic[AnyEvent]):
    """An event, with the entry that says who did it and when."""

    entry: events.Entry
    event: AnyEvent

    @staticmethod
    def of(entry: events.Entry) -> "LoggedEvent[events.Event]":
        return LoggedEvent(entry, entry.read())


@dataclass
class StepHistory:
    facts: StepFacts
    proposed_in: int
    """The number of the entry that first holds it."""
    requirements: dict[int, str] = field(default_factory=dict)
    """The owner group's name for each open approval requirement, by its id."""
    approvals: dict[int, LoggedEvent[events.Decided]] = field(default_factory=dict)
    """The approvals that still count, by requirement id."""
    started: LoggedEvent[events.StepStarted] | None = None
    unknown: LoggedEvent[events.StepUnknown] | None = None
    ended: LoggedEvent[events.StepEnded] | None = None
    revoked: LoggedEvent[events.Revoked] | None = None
    was_asked: bool = False
    was_fully_approved: bool = False
    """At some moment, even if an approval has lapsed since."""
    undone_by: int | None = None

    @property
    def status(self) -> str:
        if self.ended:
            return self.ended.event.status
        if self.unknown:
            return "unknown"
        return "running" if self.started else "waiting"


@dataclass(frozen=True)
class Result:
    """A measurement, and the number of the entry that holds it."""

    entry: int
    measurement: Measurement
    is_failure: bool
    is_pass: bool
    """False for a dbt test that passed in an edited form."""


@dataclass
class CaseHistory:
    logged: list[LoggedEvent[events.Event]] = field(default_factory=list)
    steps: dict[int, StepHistory] = field(default_factory=dict)
    plan: LoggedEvent[events.Proposed] | None = None
    """The latest revision, unless its proposal was withdrawn."""
    cause: LoggedEvent[events.Proposed] | None = None
    """The latest revision that was not withdrawn before anything ran."""
    proof: dict[str, CheckDefinition] = field(default_factory=dict)
    """The checks that nobody may drop: the signals, and those of any plan that ran a step."""
    results: dict[str, list[Result]] = field(default_factory=dict)
    """By the digest of the check's definition, in the order of the log."""
    replaced: dict[str, CheckDefinition | None] = field(default_factory=dict)
    """The dbt tests that an approved diff removed or gave another name, with their successors."""
    _fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Iterable[events.Entry]) -> "CaseHistory":
        history = cls()
        for entry in entries:
            history.add(entry, entry.read())
        return history

    def add(self, entry: events.Entry, event: events.Event) -> None:
        self.logged.append(LoggedEvent(entry, event))
        match event:
            case events.SignalReceived():
                self.proof.setdefault(event.definition.name, event.definition)
                self.replaced.pop(event.definition.name, None)
                self._add_result(entry, event.measurement, is_signal=True)
            case events.Absorbed():
                self.proof = {check.name: check for check in event.checks} | self.proof
            case events.SplitOff():
                self.proof = {n: check for n, check in self.proof.items() if n not in event.checks}
            case events.ErrorCleared():
                self.proof.pop(event.definition.name, None)
            case events.ChecksMeasured() | events.Verified():
                for measurement in event.measurements:
                    self._add_result(entry, measurement)
            case events.CheckFormRecorded():
                known = self.fingerprint(event.check)
                self._fingerprints[event.check.digest()] = event.fingerprint | known
            case events.CheckEditApproved():
                self._follow_edit(event)
            case events.ChangeAccepted():
                self.proof.pop(event.check.name, None)
                self.replaced[event.check.name] = None
            case events.Proposed():
                self.plan = self.cause = LoggedEvent(entry, event)
                for facts in event.steps:
                    step = self.steps.setdefault(facts.id, StepHistory(facts, entry.number))
                    # Release 0.1.0 let an approved step be retitled. Keep the approved title.
                    approved = {"title": step.facts.title} if step.approvals else {}
                    step.facts = step.facts if step.started else facts.model_copy(update=approved)
            case events.Withdrawn():
                self.plan = None
                ran = [logged for logged in self.all(events.Proposed) if self._ran(logged.event)]
                self.cause = ran[-1] if ran else None
            case events.Decided(decision="approved"):
                step = self.steps[event.step.id]
                step.approvals[event.seat.id] = LoggedEvent(entry, event)
                step.was_fully_approved |= step.requirements.keys() <= step.approvals.keys()
            case events.Asked() | events.Stalled():
                self.steps[event.step.id].requirements[event.seat.id] = event.seat.party
                self.steps[event.step.id].was_asked = True
            case events.ApprovalVoided() | events.RequirementClosed():
                self.steps[event.step.id].requirements.pop(event.seat.id, None)
                self.steps[event.step.id].approvals.pop(event.seat.id, None)
            case events.Decided():
                self.steps[event.step.id].approvals.pop(event.seat.id, None)
            case events.StepStarted():
                step = self.steps[event.step.id]
                step.started = LoggedEvent(entry, event)
                step.facts = step.facts.model_copy(update={"rehearsal": event.step.rehearsal})
                own = [check.definition for check in event.step.content.own_checks]
                self.proof = {check.name: check for check in own} | self.required_checks()
            case events.StepEnded():
                self.steps[event.step].ended = LoggedEvent(entry, event)
            case events.StepUnknown():
                self.steps[event.step].unknown = LoggedEvent(entry, event)
            case events.Revoked():
                self.steps[event.step].revoked = LoggedEvent(entry, event)
            case events.UndoEnded():
                for undone in event.steps:
                    self.steps[undone].undone_by = event.undo

    def _add_result(self, entry: events.Entry, run: Measurement, is_signal: bool = False) -> None:
        # An error is the fault itself only where checks, and no person, raised the incident.
        is_alarm = is_signal and self.logged[0].entry.actor.kind == "system"
        is_failure = run.status == "failed" or (is_alarm and run.status in ("error", "no_data"))
        is_unedited = self.ran_unedited(run)
        result = Result(entry.number, run, is_failure, run.status == "passed" and is_unedited)
        self.results.setdefault(run.definition, []).append(result)
        if is_unedited:
            known = self._fingerprints.get(run.definition, {})
            self._fingerprints[run.definition] = run.fingerprint | known

    def _follow_edit(self, edit: events.CheckEditApproved) -> None:
        old, new = edit.check, edit.successor
        if new != old:
            self.proof.pop(old.name, None)
            self.replaced[old.name] = new
        if new:
            self.replaced.pop(new.name, None)
            self.proof[new.name], self._fingerprints[new.digest()] = new, edit.fingerprint
        if new and new != old:
            both = self.results.get(old.digest(), []) + self.results.get(new.digest(), [])
            self.results[new.digest()] = sorted(both, key=lambda result: result.entry)

    def fingerprint(self, check: CheckDefinition) -> dict[str, str]:
        """The form of a dbt test when it was first measured, or as an approved diff left it."""
        return self._fingerprints.get(check.digest(), {})

    def ran_unedited(self, run: Measurement) -> bool:
        expected = self._fingerprints.get(run.definition, {})
        is_new_form = "source" not in expected if "source" in run.fingerprint else not expected
        if run.status == "passed" and run.fingerprint and is_new_form:
            # Release 0.1.0 logged failures without a form, so this pass could be of any test.
            earlier = self.results.get(run.definition, [])
            if any(result.measurement.status == "failed" for result in earlier):
                return False
        # Not every run has its compiled SQL, but one whose source is known always has that.
        stated = {"source": ""} | run.fingerprint
        return all(stated.get(part, value) == value for part, value in expected.items())

    @property
    def kind(self) -> CaseKind:
        opening = self.logged[0].event if self.logged else None
        return opening.kind if isinstance(opening, events.IncidentOpened) else "incident"

    def planned_steps(self) -> list[StepHistory]:
        return [self.steps[facts.id] for facts in self.plan.event.steps] if self.plan else []

    def _ran(self, revision: events.Proposed) -> bool:
        return any(self.steps[step.id].started for step in revision.steps)

    def required_checks(self) -> dict[str, CheckDefinition]:
        planned = self.plan.event.checks if self.plan else []
        return {each.name: each for each in planned if each.name not in self.replaced} | self.proof

    def signals(self) -> list[LoggedEvent[events.SignalReceived]]:
        """Those that have not been split off."""
        latest = {
            logged.event.definition.name: logged for logged in self.all(events.SignalReceived)
        }
        return [logged for name, logged in latest.items() if name in self.proof | self.replaced]

    def symptoms(self) -> list[Symptom]:
        return [logged.event.symptom for logged in self.signals()]

    def skipped(self) -> list[str]:
        return sorted({name for symptom in self.symptoms() for name in symptom.skipped})

    def diagnosis(self) -> events.Diagnosed | None:
        logged = self.last(events.Diagnosed)
        return logged.event if logged else None

    def diagnosed_cause(self) -> Cause | None:
        diagnosis = self.diagnosis()
        return diagnosis.causes[0] if diagnosis and diagnosis.causes else None

    def standing_fixes(self) -> list[StepHistory]:
        """The done steps that count as a fix: not holds, and not those that were undone."""
        standing = [s for s in self.steps.values() if s.status == "done" and not s.undone_by]
        return [step for step in standing if step.facts.content.kind != "hold"]

    def late_approvers(self) -> list[str]:
        """A note for each approver whose access came from an unreviewed change since proposing."""
        titles: dict[tuple[str, str], list[str]] = {}
        for each in self.all(events.Decided):
            if each.event.direct_changes and each.event.decision == "approved":
                key = (str(each.entry.actor), " ".join(each.event.direct_changes))
                titles.setdefault(key, []).append(f"“{each.event.step.title}”")
        return [
            f"{approver} approved {', '.join(dict.fromkeys(steps))}. "
            f"Their access changed after the proposal, with no review. {changes}"
            for (approver, changes), steps in titles.items()
        ]

    def ended_waves(self) -> list[LoggedEvent[events.WaveEnded]]:
        return self.all(events.WaveEnded)

    def passed_gates(self) -> list[Measurement]:
        return [run for logged in self.all(events.StepStarted) for run in logged.event.gates]

    def was_fixed(self) -> bool:
        return bool(self.standing_fixes() or self.all(events.FixedByHand))

    def was_seen_through(self) -> bool:
        """Whether a step is done that was proposed after the last failure, if there was one."""
        endings = self.all(events.StepEnded)
        failed_in = max((t.entry.number for t in endings if t.event.status == "failed"), default=0)
        return any(s.status == "done" and s.proposed_in > failed_in for s in self.planned_steps())

    def has_only_cleared_errors(self) -> bool:
        """Whether checks that could not run were all that it had, and each has run since."""
        has_work = self.plan or self.started_steps() or self.required_checks()
        return not has_work and bool(self.all(events.ErrorCleared))

    def was_carried_out(self) -> bool:
        return {step.status for step in self.planned_steps()} == {"done"}

    def passing_would_prove_something(self) -> bool:
        """An incident needs a check that failed. A planned change's show that nothing broke."""
        if self.kind == "incident":
            return self.proves_fix() or self.would_show_recovery()
        return self.was_fixed() or self.was_carried_out()

    @property
    def ended_on_passing_checks(self) -> bool:
        ending = self.last(events.IncidentEnded)
        outcome = ending.event.outcome if ending else None
        return outcome in ("verified", "recovered", "completed") and bool(self.required_checks())

    @property
    def is_unproven(self) -> bool:
        """Whether it claims a proof without a check that failed, as only release 0.1.0 could."""
        claims_proof = self.kind == "incident" and self.ended_on_passing_checks
        return claims_proof and not self.passing_would_prove_something()

    def measured_savings(self) -> list[Measurement]:
        """The results of the cost checks that were failing before its fix, and proved it."""
        verification = self.last(events.Verified)
        if not (verification and self.ended_on_passing_checks and self.proves_saving()):
            return []
        costs = self._costs_failed_before()
        return [each for each in verification.event.measurements if each.check in costs]

    def proves_saving(self) -> bool:
        """Whether passing checks would now show that its steps brought a cost down."""
        return self.was_fixed() and bool(self._costs_failed_before())

    def _costs_failed_before(self) -> set[str]:
        required = self.required_checks()
        return {name for name in self.failed_before() if required[name].rule["kind"] == "cost"}

    def proves_fix(self) -> bool:
        """Whether passing checks would now verify a fix."""
        return self.was_fixed() and bool(self.failed_before())

    def would_show_recovery(self) -> bool:
        """Whether passing checks would show that the problem went away by itself.

        A check that only relayed an alert may be blind to it, so that alert has to end too.
        """
        has_failed, required = False, self.required_checks()
        for name, results in self._results_before_fix().items():
            digest = required[name].digest()
            relayed = [each for each in self.results.get(digest, []) if each.measurement.is_relayed]
            if any(each.is_failure for each in results):
                has_failed = True
            elif relayed and relayed[-1].is_failure:
                return False
            elif relayed:
                has_failed = True
        return has_failed

    def failed_before(self) -> dict[str, Measurement]:
        """The required checks that were failing when the fix began, and so can prove it.

        A later failure may be a step's own damage, and one that had passed again needed no fix.
        """
        found: dict[str, Measurement] = {}
        for name, results in self._results_before_fix().items():
            for result in results:
                if result.is_failure:
                    found.setdefault(name, result.measurement)
                elif result.is_pass:
                    found.pop(name, None)
        return found

    @property
    def before(self) -> dict[str, Measurement]:
        """How each required check stood before the fix, where that was measured."""
        found, has_fix = {}, self.fix_began_at() is not None
        for name, results in self._results_before_fix().items():
            failures = [each for each in results if each.is_failure]
            if results:
                found[name] = (results[-1] if has_fix else (failures or results)[0]).measurement
        return found | self.failed_before()

    def fix_began_at(self) -> datetime | None:
        """When the data may first have been changed, by a step or by hand."""
        by_hand = [logged.event.happened_at for logged in self.all(events.FixedByHand)]
        return min([*(start.at for start in self._starts_of_changes()), *by_hand], default=None)

    def _starts_of_changes(self) -> list[events.Entry]:
        """A hold changes no data, and a statement that failed was rolled back."""
        return [
            step.started.entry
            for step in self.steps.values()
            if step.started and (kind := step.facts.content.kind) != "hold"
            if (kind, step.status) != ("sql", "failed")
        ]

    def _results_before_fix(self) -> dict[str, list[Result]]:
        """What each required check itself measured before the fix began, oldest first."""
        starts = self._starts_of_changes()
        by_hand = [logged.event.happened_at for logged in self.all(events.FixedByHand)]

        def is_before(result: Result) -> bool:
            began = result.measurement.started_at
            return (
                not result.measurement.is_relayed
                and all(result.entry < start.number or began < start.at for start in starts)
                and all(began <= at for at in by_hand)
            )

        return {
            name: sorted(
                filter(is_before, self.results.get(check.digest(), [])),
                key=lambda result: result.measurement.started_at,
            )
            for name, check in self.required_checks().items()
        }

    def claimant(self) -> ActorSnapshot | None:
        """Who stated the cause. A revision that Spellbook made itself only repeats them."""
        upto = self.cause.entry.number if self.cause else 0
        sent = [logged for logged in self.all(events.Proposed) if logged.entry.number <= upto]
        own = [t for t in sent if t.entry.actor.kind != "system" or t.event.revision == 1]
        return own[-1].entry.actor if own else None

    def all(self, kind: type[AnyEvent]) -> list[LoggedEvent[AnyEvent]]:
        found: list[Any] = [logged for logged in self.logged if isinstance(logged.event, kind)]
        return found

    def last(self, kind: type[AnyEvent]) -> LoggedEvent[AnyEvent] | None:
        found = self.all(kind)
        return found[-1] if found else None

    def started_steps(self) -> list[StepHistory]:
        return [self.steps[logged.event.step.id] for logged in self.all(events.StepStarted)]
