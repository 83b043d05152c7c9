"""The verifier's rules for a step: how it is proposed, decided, started and ended."""

from receipts.proof import events, job_runs, signatures
from receipts.proof.case_history import CaseHistory, StepHistory
from receipts.proof.encoding import NotVerified
from receipts.proof.records import (
    AutoApproval,
    CheckDefinition,
    IdentityRef,
    Measurement,
    StepFacts,
    commitment,
)
from receipts.proof.rules import migration_rules, quorum_rules
from receipts.proof.step_kinds import KINDS, KindRules
from receipts.proof.violations import RuleBroken, require
from receipts.proof.volatile_sql import volatile_word

AGENTS_PROPOSE_FROM_LEVEL = STEPS_RUN_FROM_LEVEL = 2
AUTO_APPROVAL_LEVEL, PLAYBOOK_AUTO_APPROVAL_LEVEL = 3, 4


def kind_of(facts: StepFacts) -> KindRules:
    if facts.content.kind not in KINDS:
        raise NotVerified(f"“{facts.title}” is of an unknown kind. Verify with a newer version.")
    return KINDS[facts.content.kind]


def is_by_a_person(entry: events.Entry) -> bool:
    return entry.actor.kind == "person" and entry.actor.via in ("browser", "slack")


def judge_proposed_step(history: CaseHistory, entry: events.Entry, facts: StepFacts) -> None:
    name, content = f"“{facts.title}”", facts.content
    require(content.digest() == facts.digest, 4, f"the digest of {name} is not of its content")
    require(content.undo.text.strip(), 6, f"{name} records no undo")
    if kind_of(facts).needs_parity:
        is_gated = content.targets and not migration_rules.without_parity(content)
        require(is_gated, 9, f"{name} could start with no comparison of its tables")
    if (opening := history.last(events.IncidentOpened)) and opening.event.part_of:
        planners = all(author.among(facts.authors) for author in opening.event.part_of.authors)
        require(planners, 2, f"someone who planned {name} is not its author")
    covered = {target.asset for target in [*content.targets, *content.reads]}
    for check in content.own_checks:
        require(covered.issuperset(check.reads), 3, f"{name} leaves out what its check reads")
        word = volatile_word(check.definition.rule.get("sql", ""))
        require(not word, 9, f"the check of {name} uses {word}, so it could pass with no fix")
    if known := history.steps.get(facts.id):
        require(known.facts.digest == facts.digest, 4, f"{name} was altered in place")
        kept = all(author.among(facts.authors) for author in known.facts.authors)
        require(kept, 2, f"{name} lost one of its authors")
        is_same = entry.rules < 2 or known.facts.title == facts.title
        require(is_same, 4, f"“{known.facts.title}” was retitled in place")
        return
    is_known = _written_before(history, facts, entry)
    if entry.actor.kind != "person":
        allowed = facts.level >= AGENTS_PROPOSE_FROM_LEVEL
        who = "an agent" if entry.actor.kind == "agent" else "a playbook"
        require(allowed or is_known, 7, f"{who} proposed {name} below L2")
    writers: list[IdentityRef] = [entry.actor, *filter(None, [entry.actor.acts_for])]
    named = all(writer.among(facts.authors) for writer in writers)
    require(named or is_known, 2, f"the writer of {name} is not its author")


def _written_before(history: CaseHistory, facts: StepFacts, entry: events.Entry) -> bool:
    """A step gets a new digest, but no new author, when only what it depends on has changed."""
    by_spellbook = entry.actor.kind == "system"
    return any(
        _as_written(old, by_spellbook) == _as_written(facts, by_spellbook)
        and _own_checks(old) >= _own_checks(facts)
        and (entry.rules < 2 or old.title == facts.title)
        and all(author.among(facts.authors) for author in old.authors)
        for old in (step.facts for step in history.steps.values())
    )


def _own_checks(facts: StepFacts) -> set[str]:
    return {check.definition.digest() for check in facts.content.own_checks}


def _as_written(facts: StepFacts, by_spellbook: bool) -> object:
    content = facts.content
    if kind_of(facts).is_automatic:
        # Its targets and undo come from the settings, as does a job's listing.
        parts = kind_of(facts).written_work if by_spellbook else ()
        return content.key, content.kind, [content.work.get(p) for p in parts] or content.work
    return (
        content.model_dump(include={"key", "kind", "work", "assignee", "undo"}),
        # Spellbook follows an asset that is merged into another, and so renamed.
        len(content.targets) if by_spellbook else [target.asset for target in content.targets],
        [gate.name for gate in content.gates],
        set(content.after),
    )


def planned_step(history: CaseHistory, facts: StepFacts) -> StepHistory:
    step = history.steps.get(facts.id)
    if step is None:
        raise RuleBroken(6, f"“{facts.title}” and its undo were not recorded beforehand")
    same = step.facts.digest == facts.digest == facts.content.digest()
    require(same, 4, f"“{facts.title}” differs from the step that was proposed")
    return step


def judge_decision(history: CaseHistory, entry: events.Entry, event: events.Decided) -> None:
    step, actor, name = planned_step(history, event.step), entry.actor, f"“{event.step.title}”"
    require(is_by_a_person(entry), 1, f"{name} was decided by {actor.kind} {actor} via {actor.via}")
    authors = step.facts.authors + event.step.authors
    require(not actor.among(authors), 2, f"{actor} decided on {name}, which is their own work")
    asked = any(
        logged.event.seat.id == event.seat.id and actor.among(logged.event.asked)
        for logged in history.all(events.Asked)
    )
    require(asked and actor.among(event.eligible), 3, f"{actor} was not an approver of {name}")
    if entry.rules >= 2:
        require(event.step.title == step.facts.title, 4, f"{name} was proposed by another title")
    if event.decision == "approved" and step.facts.content.undo.kind == "irreversible":
        require(actor.via == "browser", 6, f"irreversible {name} was approved outside the browser")


def judge_start(history: CaseHistory, entry: events.Entry, event: events.StepStarted) -> None:
    step, name = planned_step(history, event.step), f"“{event.step.title}”"
    plan = history.planned_steps()
    require(history.kind != "emergency", 11, f"{name} started, though it had been done by hand")
    require(any(step is planned for planned in plan), 4, f"{name} was not in the current revision")
    require(step.status == "waiting", 11, f"{name} started when it was already {step.status}")
    if kind_of(step.facts).is_automatic:
        may_run = event.step.level >= STEPS_RUN_FROM_LEVEL or kind_of(step.facts).runs_at_any_level
        require(may_run, 7, f"Spellbook ran {name} below L2")
        require(event.attempt, 11, f"{name} started without an attempt id")
    if (withheld := step.facts.content.withheld) and (event.step.salt or not event.unasked):
        is_same = commitment(event.step.salt, event.step.rehearsal) == withheld
        require(is_same, 4, f"{name} started with other counts than its approvers were shown")
    if event.unasked:
        _judge_auto_approval(history, step, event.step, event.unasked)
    else:
        require(event.seats, 3, f"{name} started without an approval")
    required = step.requirements | {each.id: each.party for each in event.seats}
    for requirement, group in required.items():
        approval = step.approvals.get(requirement)
        if approval is None:
            raise RuleBroken(3, f"{name} started without the approval of {group}")
        approver = approval.entry.actor
        require(entry.at <= approval.event.valid_until, 4, f"the approval of {name} had lapsed")
        require(approver.among(event.eligible), 4, f"{approver} could no longer approve {name}")
        require(not approver.among(step.facts.authors), 2, f"{approver} is an author of {name}")
    approvers = [logged.entry.actor.id for logged in step.approvals.values()]
    are_distinct = entry.rules < 2 or len(set(approvers)) == len(approvers)
    require(are_distinct, 2, f"one person gave two of the approvals of {name}")
    quorum_rules.judge_approvals(step, event.step)
    signatures.judge_count(step)
    if not kind_of(step.facts).is_hold:
        for other in plan:
            approved = other.started or is_approved(other) or _could_be_auto_approved(other)
            require(approved, 4, f"{name} started before “{other.facts.title}” was approved")
    done = {other.facts.digest for other in plan if other.status == "done"}
    for key, earlier in step.facts.content.after.items():
        require(earlier in done, 4, f"{name} started before the step “{key}” was done")
    for gate in step.facts.content.gates:
        require(passes(gate, event.gates), 4, f"{name} started before {gate.name} had passed")
    for stale in migration_rules.stale_parity(history, event, entry.at):
        raise RuleBroken(9, f"{name} started on an outdated result of {stale}")


def is_approved(step: StepHistory) -> bool:
    return bool(step.requirements) and step.requirements.keys() == step.approvals.keys()


def _could_be_auto_approved(step: StepHistory) -> bool:
    content = step.facts.content
    is_reversible = content.undo.kind in ("job", "rerunnable", "row_images")
    may = kind_of(step.facts).may_be_auto_approved and is_reversible and not content.reads
    may = may and not content.own_checks
    return may and not step.was_asked


def _judge_auto_approval(
    history: CaseHistory, step: StepHistory, now: StepFacts, unasked: AutoApproval
) -> None:
    claim = f"“{now.title}” was auto-approved"
    require(_could_be_auto_approved(step), 6, f"{claim}, which such a step never may")
    require(history.kind != "undo", 7, f"{claim} as part of an undo")
    is_a_playbooks = all(author.kind == "system" for author in step.facts.authors)
    needed = PLAYBOOK_AUTO_APPROVAL_LEVEL if is_a_playbooks else AUTO_APPROVAL_LEVEL
    require(now.level >= needed, 7, f"{claim} at L{now.level}")
    is_open = [who.kind for who in unasked.opened_by] == ["person"] * max(len(now.domains), 1)
    require(is_open, 7, f"{claim}, though no person had opened its class in each of its domains")


def judge_report(history: CaseHistory, entry: events.Entry, event: events.RunReported) -> None:
    """A job that went beyond its approval leaves a valid receipt only if the receipt says so."""
    step, name = history.steps.get(event.step), f"“{event.title}”"
    if step is None or not step.started or step.ended:
        raise RuleBroken(11, f"a run of {name} was reported while it was not running")
    is_first = all(logged.event.step != event.step for logged in history.all(events.RunReported))
    require(is_first and entry.actor.kind == "system", 11, f"{name} has a report not its own")
    content = step.facts.content
    require(event.code or "code" not in content.work, 4, f"{name} ran code that is not recorded")
    is_flagged = event.note or not job_runs.compare(event.title, content, event).overrun
    require(is_flagged, 4, f"the report of {name} does not say that it went beyond its approval")


def judge_step_end(history: CaseHistory, entry: events.Entry, event: events.StepEnded) -> None:
    step, name = history.steps.get(event.step), f"“{event.title}”"
    if step is None:
        raise RuleBroken(6, f"{name} and its undo were not recorded beforehand")
    require(not step.ended, 11, f"{name} ended twice")
    kind, by_spellbook = step.facts.content.kind, entry.actor.kind == "system"
    if event.status == "cancelled":
        is_running = step.started and kind_of(step.facts).is_automatic
        require(not is_running, 11, f"{name} was cancelled without learning its outcome")
        return
    require(step.started, 3, f"{name} was carried out without being approved and started")
    if kind_of(step.facts).is_automatic:
        was_settled = step.unknown and is_by_a_person(entry)
        require(by_spellbook or was_settled, 11, f"{name} was reported while Spellbook ran it")
        must_report = entry.rules >= 2 and kind_of(step.facts).reports_outputs
        if must_report and by_spellbook and event.status == "done":
            is_reported = any(t.event.step == event.step for t in history.all(events.RunReported))
            require(is_reported, 4, f"{name} ended with no record of what it wrote")
    else:
        was_merged = kind == "diff" and by_spellbook and event.merge and event.status == "done"
        is_reported = was_merged or is_by_a_person(entry)
        require(is_reported, 1, f"{name} was reported by someone other than a person")


def passes(definition: CheckDefinition, measurements: list[Measurement]) -> bool:
    frozen = definition.digest()
    runs = [run for run in measurements if run.check == definition.name]
    return bool(runs) and all(run.definition == frozen and run.status == "passed" for run in runs)


def judge_own_checks(history: CaseHistory, event: events.ChecksMeasured) -> None:
    approved: dict[str, bool] = {}
    for step in history.steps.values():
        for digest in _own_checks(step.facts):
            approved[digest] = approved.get(digest, False) or step.was_fully_approved
    for run in event.measurements:
        require(approved.get(run.definition, True), 13, f"{run.check} ran before it was approved")
