"""The verifier's rules for how a case ends, and for what may count as its proof (rule 9)."""

from receipts.proof import events, signatures
from receipts.proof.case_history import CaseHistory
from receipts.proof.rules import migration_rules, quorum_rules
from receipts.proof.rules.step_rules import is_approved, is_by_a_person, kind_of, passes
from receipts.proof.violations import RuleBroken, require


def _judge_expected(history: CaseHistory, entry: events.Entry) -> None:
    claim, marked = "the outcome is expected, but", history.last(events.MarkedExpected)
    require(is_by_a_person(entry), 1, f"{claim} no person said so")
    is_owner = marked and all(
        a.among(marked.event.eligible) for a in (entry.actor, marked.entry.actor)
    )
    require(is_owner, 3, f"{claim} no owner said so")
    signals = [logged.event for logged in history.signals()]
    is_learned = signals and all(signal.can_be_expected for signal in signals)
    require(is_learned, 9, f"{claim} a check had failed that has no normal to accept")
    require(not history.fix_began_at(), 9, f"{claim} a fix had begun")


def judge_ending(history: CaseHistory, entry: events.Entry, event: events.IncidentEnded) -> None:
    claim, planned = f"the outcome is {event.outcome}, but", history.planned_steps()
    for step in history.started_steps():
        is_open = kind_of(step.facts).is_automatic and not step.ended
        require(not is_open, 11, f"{claim} “{step.facts.title}” was still {step.status}")
        if history.kind == "change" and event.outcome != "unverified":
            is_live = kind_of(step.facts).must_be_revoked and not step.revoked
            require(not is_live, 6, f"{claim} “{step.facts.title}” had not been revoked")
    match history.kind, event.outcome:
        case "incident", "unverified" if event.merged_into:
            require(entry.actor.kind != "agent", 1, "an agent merged the incident away")
        case "incident" | "change" | "undo" | "migration", "unverified":
            require(
                is_by_a_person(entry), 1, "the incident was closed by someone other than a person"
            )
            require(event.reason, 9, "the incident was closed without proof and without a reason")
        case "incident", "expected":
            _judge_expected(history, entry)
        case "incident", "recovered" if history.has_only_cleared_errors():
            pass
        case "incident", "verified" | "recovered":
            _judge_proof(history, event)
            _judge_fix(history, entry, event)
        case "change", "verified" | "recovered" if entry.rules < 2:
            _judge_proof(history, event)
            _judge_fix(history, entry, event)
        case "change", "verified" if history.proves_saving():
            _judge_proof(history, event)
        case "change" | "undo", "withdrawn":
            require(history.last(events.Withdrawn) and not planned, 10, f"{claim} it was not")
        case "change", "completed":
            if history.required_checks():
                _judge_proof(history, event)
            is_over = all(step.ended for step in planned) and history.was_seen_through()
            require(is_over, 10, f"{claim} its steps were not carried out")
        case "migration", "completed":
            is_planned = history.last(events.WavesPlanned) is not None
            is_over = is_planned and not migration_rules.waves_not_cut_over(history)
            require(is_over, 10, f"{claim} not every wave was cut over")
        case "undo", "undone":
            is_done = {step.status for step in planned} == {"done"}
            require(is_done, 10, f"{claim} its steps were not carried out")
        case "emergency", "reviewed":
            require(planned and all(map(is_approved, planned)), 2, f"{claim} nobody reviewed it")
            quorum_rules.judge_approvals(planned[0], history.all(events.Decided)[-1].event.step)
            signatures.judge_count(planned[0])
        case "emergency", "disputed":
            decisions = {logged.event.decision for logged in history.all(events.Decided)}
            require("denied" in decisions, 2, f"{claim} nobody disputed it")
        case _:
            raise RuleBroken(9, f"{claim} no {history.kind} can end so")


def _judge_proof(history: CaseHistory, event: events.IncidentEnded) -> None:
    claim = f"the outcome is {event.outcome}, but"
    checks, verification = history.required_checks(), history.last(events.Verified)
    if not checks or verification is None:
        raise RuleBroken(9, f"{claim} no check was run to prove it")
    measurements = verification.event.measurements
    for name, definition in checks.items():
        require(passes(definition, measurements), 9, f"{claim} {name} did not pass as frozen")
    for run in measurements:
        require(history.ran_unedited(run), 9, f"{claim} {run.check} was edited without approval")
    started = history.started_steps()
    for step in started:
        if step.ended is None:
            raise RuleBroken(9, f"{claim} “{step.facts.title}” was still running")
        for run in measurements:
            afterwards = run.started_at >= step.ended.entry.at
            require(afterwards, 9, f"{claim} {run.check} began before the last step ended")
    taken_back = {logged.event.undo: logged.event.steps for logged in history.all(events.UndoEnded)}
    for undo in history.all(events.UndoProposed):
        require(undo.event.undo in taken_back, 9, f"{claim} an undo had not ended")
        afterwards = all(run.started_at >= undo.entry.at for run in measurements)
        is_sound = afterwards or not taken_back[undo.event.undo]
        require(is_sound, 9, f"{claim} a check began before a step was undone")
    for by_hand in history.all(events.FixedByHand):
        afterwards = all(run.started_at >= by_hand.event.happened_at for run in measurements)
        require(afterwards, 9, f"{claim} a check began before “{by_hand.event.title}” was done")


def _judge_fix(history: CaseHistory, entry: events.Entry, event: events.IncidentEnded) -> None:
    claim = f"the outcome is {event.outcome}, but"
    # Release 0.1.0 accepted any passing check after a step. `verify` reports such a receipt.
    is_excused = entry.rules < 2 and (history.was_fixed() or history.was_carried_out())
    has_failed = (
        history.failed_before() if event.outcome == "verified" else history.would_show_recovery()
    )
    require(has_failed or is_excused, 9, f"{claim} no check had failed before")
    require(
        history.was_fixed() or event.outcome == "recovered", 9, f"{claim} no fix was carried out"
    )


def judge_cleared_error(history: CaseHistory, event: events.ErrorCleared) -> None:
    name, run = event.definition.name, event.measurement
    raised = [t.event.measurement for t in history.signals() if t.event.definition.name == name]
    claim = f"{name} was dropped from the proof"
    require(
        raised and raised[0].status in ("error", "no_data"),
        9,
        f"{claim}, though it had not only errored",
    )
    has_run = run.definition == event.definition.digest() and run.status != "error"
    require(has_run, 9, f"{claim}, though it had not run again")
    require(not history.plan and not history.started_steps(), 9, f"{claim} of a fix")


def judge_edit(history: CaseHistory, event: events.CheckEditApproved) -> None:
    diffs = {s.facts.id: s.facts.content.work.get("diff", "") for s in history.standing_fixes()}
    is_its_work = event.path and event.path in diffs.get(event.step, "")
    require(is_its_work, 9, f"no approved diff changed {event.check.name}")
    require(not event.check.sources, 9, f"{event.check.name} is frozen, and no diff can edit it")


def judge_acceptance(history: CaseHistory, event: events.ChangeAccepted) -> None:
    step, name = history.steps.get(event.step), event.check.name
    content = step.facts.content if step and step.started else None
    is_its_work = content and (content.kind, content.work.get("check")) == ("accept", name)
    require(is_its_work, 9, f"no approved step accepted the change that {name} found")
    has_diff = any(each.facts.content.kind == "diff" for each in history.standing_fixes())
    require(has_diff, 9, f"no diff made up for the change that {name} found")
