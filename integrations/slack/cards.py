"""Renders each message from the current state, both to send it and to update it."""

import json
from collections.abc import Iterator

from accounts.models import Person
from accounts.sso import providers
from approvals.models import Case, Progress, Request, Step
from approvals.requests import delegation, eligibility, quorum, signed_decisions
from approvals.requests.decisions import why_closed
from core.links import absolute
from core.text import listing
from incidents import expected
from incidents.models import Incident
from incidents.selectors import severity_of
from integrations import messages
from integrations.messages import News, RequestBatch, Summary
from integrations.slack import blocks as b
from integrations.slack.blocks import Block, Card
from integrations.verification_status import proof_advice
from receipts import log
from receipts.timeline import Line
from receipts.work import CODE, work_facts
from steps.hold.models import Hold

# A step takes up to 5 of a message's 50 blocks, and a request 80 of a button's 2,000 characters.
MAX_STEPS_SHOWN = 6
MAX_REQUESTS = 20
# For the steps and the buttons, which are never shortened. Other text shares what is left.
MAX_WORK_BYTES = b.MAX_MESSAGE_BYTES - 2_500


def _why_no_answer_here(steps: list[Step]) -> str:
    """Why Slack offers neither Approve nor Deny, or nothing."""
    if any(step.proposal.case.behaviour.is_after_the_fact for step in steps):
        return "This was done by hand, without approval. Review it in the browser."
    if (provider := providers.provider()) and provider.required_for_decisions:
        return "Decisions need single sign-on here, so this is answered only in the browser."
    return ""


def only_in_browser(requests: list[Request]) -> str:
    """Why these cannot be approved from Slack, or nothing. The click is judged by this too."""
    steps = list(dict.fromkeys(each.requirement.step for each in requests))
    if reason := _why_no_answer_here(steps):
        return reason
    if any(step.is_irreversible for step in steps):
        return "This cannot be undone, so it is approved only in the browser."
    if signed_decisions.must_sign(requests[0].approver, steps):
        return "This takes your passkey, so it is approved only in the browser."
    if _all_work(requests) is None or not all(map(_fits, steps)):
        return "This is too long to show whole here, so it is approved only in the browser."
    return ""


def _all_work(requests: list[Request]) -> list[Block] | None:
    """The blocks that show these requests' steps, or None if one message cannot hold them."""
    steps = list(dict.fromkeys(each.requirement.step for each in requests))
    if len(steps) > MAX_STEPS_SHOWN:
        return None
    work = [block for step in steps for block in _work(step)]
    buttons = 2 * b.size(_button_value(requests))  # Approve and Deny each carry it.
    return work if b.size(work) + buttons <= MAX_WORK_BYTES else None


def _fits(step: Step) -> bool:
    texts = [_instructions(step), _undo(step), _conditions(step)]
    is_whole = all(b.length(text) <= b.SECTION_LIMIT for text in texts)
    return is_whole and b.as_code(_code(step)) is not None


def _code(step: Step) -> str:
    return "".join(step.content.work.get(name, "") for name in CODE)


def _instructions(step: Step) -> str:
    """Everything in its work that is not code."""
    own = [step.content.work.get(name, "") for name in ("instructions", "link")]
    facts = [f"{label}: {value}" for label, value in work_facts(step.content)]
    warning = [step.progress] if step.status == Step.Status.WAITING else []
    preview = [f"Dry run: {step.preview.summary}"] if step.preview else []
    return "\n".join(filter(None, [*warning, *own, *facts, *preview]))


def _undo(step: Step) -> str:
    return f"Undo: {messages.undo(step)}"


def _conditions(step: Step) -> str:
    content = step.content
    touched = listing(target.asset for target in content.targets)
    tables = [f"table {target.table}" for target in content.targets if target.table]
    said = [", ".join([f"{step.kind.replace('_', ' ').capitalize()} step on {touched}", *tables])]
    if content.after:
        earlier = step.proposal.steps.filter(digest__in=content.after.values())
        said.append(f"after {listing(f'“{each.title}”' for each in earlier.order_by('pk'))}")
    if content.gates:
        said.append(f"once {listing(gate.name for gate in content.gates)} passes")
    if step.assignee:
        said.append(f"carried out by {step.assignee}")
    return f"{step.title}\n{', '.join(said)}."


def _work(step: Step) -> Iterator[Block]:
    yield b.DIVIDER
    yield b.section(_conditions(step))
    if instructions := _instructions(step):
        yield b.section(instructions)
    if code := _code(step):
        yield b.ours(b.as_code(code) or "_The change is on the review page._")
    yield b.section(_undo(step))


def _why_it_matters(summary: Summary) -> Iterator[Block]:
    if summary.measured:
        yield b.section("\n".join(f"Measured: {line}" for line in summary.measured))
    if summary.cause:
        yield b.section(summary.cause)
    if summary.cause_diff and (lines := b.as_code(summary.cause_diff)):
        yield b.ours(lines)
    yield b.section(f"Blast radius: {summary.blast_radius}")


def _button_value(requests: list[Request]) -> str:
    """A button's value. It carries each digest, so a click approves only what was shown."""
    shown = {each.pk: each.requirement.step.digest for each in requests[:MAX_REQUESTS]}
    return json.dumps({"proposal": requests[0].requirement.step.proposal_id, "shown": shown})


def ask(batch: RequestBatch) -> Card:
    summary, pending = Summary.of(batch.proposal.case), batch.pending
    outcomes = (_outcome(r) for r in quorum.without_twins(batch.requests) if r not in pending)
    ended = "\n".join(dict.fromkeys([*outcomes, *batch.tallies]))
    review = b.link("review", "Review", batch.url)
    if not pending:
        buttons = [review]
        if missed := [each for each in batch.requests if delegation.can_take_back(each)]:
            buttons.insert(0, b.button("take_back", "Take it back", _button_value(missed)))
        blocks = [b.header(batch.ask), b.small(summary.headline), b.section(ended)]
        return Card(ended, [*blocks, b.actions(*buttons)], is_final=batch.is_settled)

    blocks = [
        b.header(f"Review: {batch.ask}" if batch.is_review else f"Approve: {batch.ask}?"),
        b.small(summary.headline),
        *([b.section("\n".join(batch.hand_off_notes))] if batch.hand_off_notes else []),
        *([b.section(preview)] if (preview := batch.preview) else []),
        *_why_it_matters(summary),
    ]
    steps = RequestBatch(pending).steps
    work = _all_work(pending) or []
    blocks += work or [b.section("\n".join(step.title for step in steps))]
    blocks += [b.DIVIDER, *([b.section(ended)] if ended else [])]
    blocks += [
        b.ours(f"*Answer by {b.moment(batch.deadline)}.*"),
        b.small(batch.if_silent, batch.why),
    ]
    buttons = [b.button("deny", "Deny", _button_value(pending), "danger"), review]
    if _why_no_answer_here(steps):
        buttons = [review]
    if reason := only_in_browser(pending):
        blocks.append(b.ours(f"*{reason}*"))
    else:
        buttons.insert(0, b.button("approve", "Approve", _button_value(pending), "primary"))
    wanted = "review" if batch.is_review else "approval"
    notification = f"Your {wanted} is needed for {summary.case}: {batch.ask}"
    return Card(notification, b.fit([*blocks, b.actions(*buttons)], keep=work), is_final=False)


def _outcome(request: Request) -> str:
    if request.status in (Request.Status.APPROVED, Request.Status.DENIED):
        return f"You {request.status} “{request.requirement.step.title}”. {request.reason}".strip()
    return why_closed(request)


def reminder(batch: RequestBatch) -> Card:
    blocks = [
        b.ours(f"*Reminder:* answer by {b.moment(batch.deadline)}."),
        b.small(batch.if_silent),
    ]
    return Card(f"Reminder, your approval is still needed: {batch.ask}", blocks)


def task(step: Step, person: Person) -> Card:
    case = step.proposal.case
    top = [b.header(f"Carry out: {step.title}"), b.small(f"{case}: {case.title}")]
    review = b.link("review", "Review", absolute(step.proposal.get_absolute_url()))
    if step.status != Step.Status.RUNNING:
        by = "" if step.status == Step.Status.CANCELLED else f", says {step.ended_by}"
        said = f"“{step.title}” is {step.status}{by}. {step.note}".strip()
        return Card(said, [b.header(step.title), top[1], b.section(said), b.actions(review)])
    if person not in (doers := eligibility.doers(step)):
        said = f"Do not carry this out. It has passed to {listing(map(str, doers))}."
        return Card(said, [b.header(step.title), top[1], b.section(said), b.actions(review)], False)
    buttons = [b.button("done", "Report it done", str(step.pk), "primary"), review]
    top += [b.section(f"{step.progress} {step.link}".strip())] if step.progress else []
    work = list(_work(step))
    if _fits(step) and b.size(work) <= MAX_WORK_BYTES:
        blocks = b.fit([*top, *work, b.actions(*buttons)], keep=work)
    else:
        warning = b.ours("*Read the whole step on its page first.*")
        blocks = [*top, *work, warning, b.actions(*buttons)]
    return Card(f"Approved, and yours to carry out: {step.title}", blocks, is_final=False)


def release(hold: Hold) -> Card:
    case = hold.case
    opening = b.link("review", "Open the incident", absolute(case.get_absolute_url()))
    if hold.status == Hold.Status.RELEASED:
        said = f"The hold on {hold.asset} is released."
        return Card(said, [b.section(said), b.actions(opening)])
    ask = f"Release the hold on {hold.asset}"
    blocks = [
        b.header(ask),
        b.small(f"{case} has ended: {case.phase_label.lower()}."),
        b.section(hold.release),
        b.actions(b.button("release", "Report it released", str(hold.pk), "primary"), opening),
    ]
    return Card(ask, blocks, is_final=False)


def news(item: News) -> Card:
    details = [b.section("\n".join(item.details))] if item.details else []
    review = b.actions(b.link("review", "Review", item.url))
    return Card(item.headline, [b.header(item.headline), *details, review])


def thread(case: Case) -> Card:
    summary, receipt = Summary.of(case), log.latest_receipt(case.log_subject)
    facts = b.small(
        case.phase_label,
        f"{severity_of(case).label} severity",
        f"On {case.asset}",
        f"Owners: {listing(summary.owners) or 'none'}",
    )
    buttons = [b.link("review", "Open the incident", summary.url)]
    incident = case.specific
    if isinstance(incident, Incident) and (offer := expected.offer(incident, summary.history)):
        value = json.dumps({"incident": case.pk, "shown": offer.digest})
        buttons.append(b.button("expected", "Expected", value))
    if receipt:
        buttons.append(b.link("receipt", "Receipt", absolute(receipt.get_absolute_url())))
    blocks = [b.header(summary.headline), facts, *_why_it_matters(summary), b.actions(*buttons)]
    if case.progress == Progress.VERIFYING:
        blocks.insert(2, b.section(proof_advice(case)))
    return Card(summary.headline, blocks, is_final=receipt is not None)


def thread_reply(line: Line) -> Card:
    return Card(line.text, [b.section("\n".join(filter(None, [line.text, line.detail])))])


def thread_ending(case: Case) -> Card:
    receipt = messages.receipt_for(case)
    url, said = absolute(receipt.get_absolute_url()), messages.ending(receipt)
    blocks = [
        b.ours(f"*{said}* <{b.escape(url)}|Read the signed receipt>"),
        # A copy outside Spellbook is what would show a rewritten log.
        b.ours(b.as_code(receipt.checkpoint.note) or ""),
    ]
    return Card(f"{said} Receipt: {url}", blocks)


def denial_form(button_value: str) -> Block:
    reason = {
        "type": "plain_text_input",
        "action_id": "reason",
        "multiline": True,
        "max_length": 3000,
    }
    return {
        "type": "modal",
        "callback_id": "deny",
        "private_metadata": button_value,
        "title": b.plain("Deny this fix"),
        "submit": b.plain("Deny"),
        "close": b.plain("Cancel"),
        "blocks": [
            {
                "type": "input",
                "block_id": "reason",
                "label": b.plain("Why are you denying it?"),
                "hint": b.plain("The proposal goes back to its author with your reason."),
                "element": reason,
            }
        ],
    }
