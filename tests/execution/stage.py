"""Real actions, one at a time, with the oracle shown what came of each."""

import time
from datetime import timedelta
from functools import partial, wraps

from django.utils import timezone
from hypothesis import note

from accounts.actors import WORKER, Actor
from accounts.models import Agent
from approvals import selectors
from approvals.cases.planned_changes import ChangeDraft, propose_change
from approvals.cases.undos import UndoDraft, propose_undo, undoable
from approvals.execution import step_runs
from approvals.execution.advancement import advance_cases, conclude_cases, look_over_proposals
from approvals.execution.outcomes import report_step
from approvals.models import Case, Proposal, Step
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.requests import decisions
from checks.queue import claimable_runs
from checks.runner import run_waiting_checks
from core.errors import SpellbookError
from core.leases import LEASE
from core.schemas import parse
from receipts.proof import events
from tests.execution.oracle import CHAIN, REPORTS, TEAMS, Ask, Oracle
from tests.fakes.authenticator import enrol
from tests.world import draft


def move(action):
    """Spellbook may refuse any move. Either way, what follows from it is judged."""

    @wraps(action)
    def judged(self, *args, **named):
        note(f"  # {action.__name__} {args} {named}")
        self.clock.shift(timedelta(seconds=1))
        try:
            action(self, *args, **named)
            self.reached[action.__name__] += 1
        except SpellbookError as refusal:
            note(f"  #   refused: {refusal}")
            self.reached["refusal"] += 1
        self.observe()

    return judged


class Stage:
    def __init__(self, shop, clock, reached):
        self.shop, self.world, self.clock, self.reached = shop, shop.world, clock, reached
        self.oracle, self.asks, self.steps, self.statuses = Oracle(), {}, {}, {}
        self.passkeys = {}
        self.claimed, self.calling, self.effects = [], None, {}
        self.outside = self._outside()
        self.pending, self.sweeps_in_a_row = [], 0
        self.phases, self.moved_at, self.passed_at = {}, {}, None
        shop.prefect.materialized = REPORTS

    def actor(self, name, via="browser"):
        if name.endswith("bot"):
            return Actor("api", agent=Agent.objects.get(name=name), scopes=frozenset(["propose"]))
        return self.world.actor(name, via)

    def sent(self, step):
        return self.oracle.plans[step.proposal_id][step.key]

    def with_status(self, *statuses):
        return [step for step in self.steps.values() if step.status in statuses]

    @move
    def propose(self, steps, by, incident=None, *, is_planned=False):
        if is_planned:
            written = parse(ChangeDraft, draft(*steps, title="Planned", checks=[]))
            proposal = propose_change(self.actor(by), written)
        else:
            written = parse(ProposalDraft, draft(*steps, checks=["priced"]))
            incident = incident or self.world.open("shop.prices")
            proposal = submission.propose(self.actor(by), incident, written)
        self.oracle.sent(proposal.case_id, proposal.pk, steps, by)

    @move
    def revise(self, proposal, steps, by):
        checks = ["priced"] if proposal.case.is_alarm else []
        written = parse(ProposalDraft, draft(*steps, checks=checks))
        submission.revise(self.actor(by), proposal, written)
        self.oracle.sent(proposal.case_id, proposal.pk, steps, by)

    @move
    def decide(self, asks, decision="approved", by=None, via="browser"):
        by, proposal = by or asks[0].approver, Proposal.objects.get(pk=asks[0].proposal)
        shown = {ask.id: ask.digest for ask in asks}
        is_signed = via == "browser" and by == asks[0].approver and self._has_passkey(by, asks)
        answer = self.passkeys[by].sign_decision(shown, decision) if is_signed else None
        actor = self.actor(by, via)
        for request in decisions.decide(actor, proposal, shown, decision, "Because.", answer):
            self.oracle.decided(self.asks[request.pk], by, via, decision, is_signed=is_signed)

    def _has_passkey(self, person, asks):
        """They add one when the page asks them to."""
        steps = filter(None, (self.oracle.plans[ask.proposal].get(ask.key) for ask in asks))
        is_new = person not in self.oracle.has_passkey | self.oracle.deactivated
        if is_new and any(map(self.oracle.needs_signatures, steps)):
            self.passkeys[person] = enrol(self.world, person)
            self.oracle.has_passkey.add(person)
        return person in self.passkeys

    @move
    def report(self, step, status="done", by=None):
        owner = self.oracle.owners[self.sent(step).assets[0]]
        able = [*sorted(TEAMS.get(owner, [owner])), *CHAIN]
        by = by or next((each for each in able if each not in self.oracle.deactivated), owner)
        report_step(self.actor(by), step, status, "I looked.")
        assert not by.endswith("bot"), "rule 1: an agent reported a step"

    @move
    def undo(self, proposal, by):
        taking_back = propose_undo(self.actor(by), proposal, UndoDraft())
        steps = [step.written for step in taking_back.current_steps()]
        self.oracle.sent(taking_back.case_id, taking_back.pk, steps, by, is_an_undo=True)
        for key, step in self.oracle.plans[taking_back.pk].items():
            undone = self.oracle.plans[proposal.pk][key]
            assert undone.status == "done", "a step is being undone that was not done"
            step.authors = step.authors | (set() if undone.is_automatic else undone.authors)
            self.oracle.went_wrong([undone])

    @move
    def sweep(self):
        look_over_proposals()
        advance_cases()
        conclude_cases()

    @move
    def measure(self):
        is_due = claimable_runs().exists()
        run_waiting_checks()
        # They all name the same check, so one's run counts for the others.
        for incident in Case.objects.values_list("pk", flat=True) if is_due else []:
            self.oracle.measured(incident, passed=None not in self.shop.prices())
        if None not in self.shop.prices():
            self.passed_at = timezone.now()

    @move
    def claim(self, step):
        self.claimed += filter(None, [step_runs.claim(step)])

    @move
    def call_out(self, started, *, is_recorded=True):
        """The worker may have been so slow that another has given its step up."""
        self.claimed.remove(started)
        self.calling = started.pk
        if is_recorded:
            step_runs.start(started)
        else:
            started.runner.start(started)

    @move
    def work(self):
        """A worker takes what it finds, once every lease has run out."""
        self.clock.shift(2 * LEASE)
        waiting = [step.pk for step in self.with_status("waiting")]
        step_runs.work_on_one()
        started = Step.objects.filter(pk__in=waiting).exclude(attempt="")
        self.calling = started.values_list("pk", flat=True).first()

    def next_moves(self):
        """What willing people and healthy workers could do now."""
        inboxes = {}
        for ask in self.pending:
            inboxes.setdefault((ask.proposal, ask.approver), []).append(ask)
        moves = [partial(self.decide, asks) for asks in inboxes.values()]
        approved = set(Step.objects.approved_and_due())
        claimable = [step for step in self.steps.values() if step.is_ready or step in approved]
        moves += [partial(self.claim, step) for step in claimable]
        moves += [partial(self.call_out, started) for started in self.claimed]
        for step in self.with_status("running", "unknown"):
            if not step.attempt:
                moves.append(partial(self.report, step))
            elif step not in self.claimed:
                moves.append(self.work)
        return moves + ([self.measure] if claimable_runs().exists() else [])

    def go_on(self, choose):
        """Make one such move, or sweep. Return False once neither leads anywhere."""
        moves = self.next_moves()
        if self.sweeps_in_a_row < (1 if moves else 2):
            moves.append(self.sweep)
        if moves:
            chosen = choose(moves)
            self.sweeps_in_a_row = self.sweeps_in_a_row + 1 if chosen == self.sweep else 0
            chosen()
        return bool(moves)

    def undoable(self):
        return [each for case in Case.objects.order_by("pk") for each in undoable(case)]

    def observe(self):
        steps = Step.objects.select_related("proposal__undoes").order_by("pk")
        before, self.steps = self.steps, {step.pk: step for step in steps}
        self._judge_effect()
        for step in self.steps.values():
            if step.started_at and not (step.pk in before and before[step.pk].started_at):
                is_unasked = self.oracle.started(step.proposal_id, step.key)
                self.oracle.began(step.proposal.case_id, self.sent(step))
                self.reached["unasked run" if is_unasked else f"{step.kind} started"] += 1
            if step.started_at and self.sent(step).status != step.status:
                self._judge_ending(step)
        self._judge_incidents()
        self.pending = []
        for request in selectors.requests().filter(status="pending"):
            if request.pk not in self.asks:
                self.asks[request.pk] = self._read(request)
            self.pending.append(self.asks[request.pk])

    def _read(self, request):
        step = request.requirement.step
        content = self.oracle.content(step.proposal_id, step.key)
        people = request.approver.name.lower(), request.requirement.owner_group.name.lower()
        assert people[0] not in self.sent(step).authors, "rule 2: an author was asked"
        self.reached["escalation"] += bool(request.escalation_level)
        principal = request.principal.name.lower()
        return Ask(request.pk, step.proposal_id, step.key, step.digest, content, *people, principal)

    def _outside(self):
        """The first price, which every statement here adds to, and how many jobs have run."""
        runs = self.shop.prefect.runs.values()
        while any(run["state_type"] in ("SCHEDULED", "RUNNING") for run in list(runs)):
            time.sleep(0.001)
        return self.shop.prices()[0], len(self.shop.ran)

    def _judge_effect(self):
        before, self.outside = self.outside, self._outside()
        step, self.calling = self.steps.get(self.calling), None
        if self.outside == before:
            return
        assert step, "rule 11: something took effect with no worker calling out"
        assert not step.ended_by or self.sent(step).status != "failed", "rule 11: it came late"
        assert step.pk not in self.effects, "rule 11: it took effect twice"
        self.effects[step.pk] = self.outside[0] - before[0], self.outside[1] - before[1]
        if step.kind == "restore":
            expected = -self.effects[step.undoes_id][0], 0
        elif step.kind == "sql":
            expected = int(self.sent(step).written["statement"].split()[7]), 0
        else:
            expected = 0, 1
        assert self.effects[step.pk] == expected, "rule 11: that is not what was approved, once"
        self.reached[f"{step.kind} took effect"] += 1

    def _judge_ending(self, step):
        sent = self.sent(step)
        assert sent.status in ("running", "unknown"), "rule 11: an ended step changed"
        sent.status = step.status
        self.oracle.ended(step.proposal.case_id, sent)
        self.reached[f"step {step.status}"] += 1
        self.moved_at[(step.proposal.undoes or step.proposal).case_id] = timezone.now()
        if sent.is_automatic and step.ended_at:
            took_effect = step.pk in self.effects
            # The job `purge` always fails.
            truth = "done" if took_effect and sent.written.get("job") != "purge" else "failed"
            assert step.status == truth, "rule 11: the record is not what happened"
        if step.kind == "job" and step.status == "done" and step.ended_by == WORKER.identity().name:
            reports = self.world.events(step.proposal.case, events.RunReported)
            [note] = [logged.event.note for logged in reports if logged.event.step == step.pk]
            self.oracle.reported(sent, is_flagged=bool(note))
        if step.status == "failed":
            self.oracle.went_wrong([sent])

    def _judge_incidents(self):
        for pk, phase in ((case.pk, case.phase) for case in Case.objects.all()):
            if phase == self.phases.get(pk):
                continue
            self.phases[pk] = phase
            self.reached[f"phase {phase}"] += 1
            if phase in ("verified", "recovered"):
                assert self.passed_at, "rule 9: no check has passed"
                assert self.passed_at >= self.moved_at.get(pk, self.passed_at), "rule 9: too early"
                self.oracle.resolved(pk, phase)
            elif phase == "verification_failed":
                own = [s for s in self.steps.values() if s.proposal.case_id == pk]
                self.oracle.went_wrong(
                    self.sent(s) for s in own if s.started_at and not s.is_undone
                )
