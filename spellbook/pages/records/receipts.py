"""A receipt's page is drawn from the signed file, after verifying it, and never from live rows."""

from typing import Any, get_args

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.templatetags.static import static
from django.views.decorators.http import require_safe

from approvals.cases.undos import undoable
from approvals.models import Case
from approvals.selectors import undos_of
from receipts import log, printable, timeline
from receipts.models import Entry, Receipt
from receipts.proof import erasures, events, findings, job_runs, keys
from receipts.proof.case_history import LoggedEvent
from receipts.proof.encoding import NotVerified
from receipts.proof.heading import Heading
from receipts.proof.receipt import VerifiedReceipt, verify
from receipts.proof.records import Outcome
from receipts.signing_keys import public_keys
from spellbook.pages.common import Paged, PageRequest, download


@require_safe
def receipt_list(request: PageRequest) -> HttpResponse:
    found = log.search_receipts(request.GET.get("q", ""), request.GET.get("outcome", ""))
    context = {
        "page": Paged.of(request, found),
        "outcomes": [*get_args(Outcome), "merged"],
    }
    return render(request, "receipts/list.html", context)


@require_safe
def receipt_page(request: PageRequest, pk: int) -> HttpResponse:
    receipt, trusted = get_object_or_404(Receipt, pk=pk), public_keys()
    context = {"receipt": receipt, "fingerprint": keys.fingerprint(trusted[0])}
    try:
        verified = verify(bytes(receipt.file), trusted)
    except NotVerified as error:
        return render(request, "receipts/invalid.html", context | {"reason": error})
    entries = Entry.objects.filter(subject=receipt.subject).order_by("number")
    later = list(map(LoggedEvent.of, log.read_many(entries[len(verified.history.logged) :])))
    context |= _telling(verified) | {"later": timeline.lines(later)}
    # What can be done about it now is no part of the record, so this much comes from live rows.
    case = get_object_or_404(Case, pk=receipt.subject_id)
    context["undoable"] = undoable(case)
    context["undos"] = undos_of(case)
    return render(request, "receipts/receipt.html", context)


@require_safe
def printable_receipt(request: PageRequest, pk: int) -> HttpResponse:
    receipt = get_object_or_404(Receipt, pk=pk)
    try:
        verified = verify(bytes(receipt.file), public_keys())
    except NotVerified as error:
        return render(request, "receipts/invalid.html", {"receipt": receipt, "reason": error})
    return HttpResponse(printable.page(receipt, verified, static("css/paper.css")))


def _telling(verified: VerifiedReceipt) -> dict[str, Any]:
    history = verified.history
    opening, ending = history.all(events.IncidentOpened)[0], history.all(events.IncidentEnded)[-1]
    verification = history.last(events.Verified)
    steps, jobs = history.started_steps(), job_runs.compare_jobs(history)
    planned = (
        [history.steps[facts.id] for facts in history.cause.event.steps] if history.cause else []
    )
    return {
        "verified": verified,
        "fingerprint": keys.fingerprint(verified.signer),
        "heading": Heading.of(history),
        "erasures": erasures.sentences(verified.erased),
        "cleared_errors": history.all(events.ErrorCleared),
        "opening": opening,
        "ending": ending,
        "took": ending.entry.at - opening.entry.at,
        "signals": history.signals(),
        "diagnosis": history.last(events.Diagnosed),
        "context": history.last(events.ContextAttached),
        "cause": history.cause,
        "steps": [(step, jobs.get(step.facts.id)) for step in steps],
        "overruns": [job.overrun for job in jobs.values() if job.overrun],
        "not_run": [step for step in planned if not step.started],
        "approvers": [each.entry.actor for step in steps for each in step.approvals.values()],
        "unasked": [step for step in steps if step.started and step.started.event.unasked],
        "by_hand": history.all(events.FixedByHand),
        "reviews": history.all(events.Decided),
        "denials": [
            logged for logged in history.all(events.Decided) if logged.event.decision == "denied"
        ],
        "proof": findings.checks(verified),
        "accepted_changes": history.all(events.ChangeAccepted),
        "test_edits": history.all(events.CheckEditApproved),
        "proof_problems": verification.event.problems if verification else [],
        "failed_verifications": sum(
            not logged.event.passed for logged in history.all(events.Verified)
        ),
        "releases": history.all(events.ReleaseRequested),
        "timeline": timeline.lines(history.logged),
    }


@require_safe
def receipt_file(request: PageRequest, pk: int) -> HttpResponse:
    receipt = get_object_or_404(Receipt, pk=pk)
    return download(bytes(receipt.file), "application/json", f"receipt-{receipt.pk}.json")


@require_safe
def public_key(request: PageRequest) -> HttpResponse:
    return download(keys.public_pem(public_keys()), "application/x-pem-file", "key.pem")
