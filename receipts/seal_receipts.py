"""Builds each ending's receipt from log entries alone, once a checkpoint covers them."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from core.locks import lock
from core.sweeps import for_each
from receipts import timestamping, tree
from receipts.models import TEXTS_LOCK, Checkpoint, Entry, Receipt, Unsealed
from receipts.proof import envelope, events, receipt
from receipts.proof.case_history import CaseHistory
from receipts.proof.encoding import canonical, read_json, to_base64
from receipts.proof.heading import Heading
from receipts.signing_keys import public_keys, signing_key


def seal_receipts() -> None:
    placed = Unsealed.objects.filter(ending__leaf__isnull=False).order_by("pk")
    for_each(placed.values_list("pk", flat=True), _seal)


@transaction.atomic
def _seal(ending_id: int) -> None:
    due = Unsealed.objects.select_for_update(skip_locked=True).filter(pk=ending_id).first()
    if due is None:
        return
    ending, checkpoint = due.ending, Checkpoint.objects.latest("size")
    outside_time: dict[str, object] = {}
    if settings.TSA_URL:
        if stamp := timestamping.first_covering(ending):
            checkpoint = stamp.checkpoint
            outside_time = {"timestamp": to_base64(bytes(stamp.token))}
        elif timestamping.is_worth_waiting(ending):
            return
        else:
            outside_time = {"timestamp_missed": True}
    lock(TEXTS_LOCK, shared=True)
    history, content = _content(ending, checkpoint)
    file = envelope.wrap(canonical(content | outside_time), signing_key())
    summary = receipt.summary(history)
    Receipt.objects.create(
        ending=ending, checkpoint=checkpoint, file=file, **summary, **_likeness(history)
    )
    due.delete()


def reseal(sealed: Receipt) -> None:
    """Sign it again without its erased texts. Its entries, checkpoint and timestamp stay."""
    payload = read_json(envelope.unwrap(bytes(sealed.file), public_keys())[0], "The payload")
    _, content = _content(sealed.ending, sealed.checkpoint)
    if payload | content != payload:
        sealed.file = envelope.wrap(canonical(payload | content), signing_key())
        sealed.title, sealed.cause = content["title"], content["cause"]
        sealed.save(update_fields=["file", "title", "cause"])


def _content(ending: Entry, checkpoint: Checkpoint) -> tuple[CaseHistory, dict[str, Any]]:
    entries = list(_up_to(ending).prefetch_related("texts"))
    history = CaseHistory.of(entry.read() for entry in entries)
    content = receipt.summary(history) | _proven(entries, checkpoint)
    erasures = set()
    for entry, proven in zip(entries, content["entries"], strict=True):
        for each in entry.texts.all():
            if each.erased_in:
                erasures.add(each.erased_in)
            else:
                proven.setdefault("texts", {})[each.field] = each.record().json_form()
    if erasures:
        content["erasures"] = [_erasure_proof(subject) for subject in sorted(erasures)]
    return history, content


def _erasure_proof(subject: str) -> dict[str, Any]:
    start = Entry.objects.get(subject=subject, event=events.StepStarted.event_name)
    checkpoint = Checkpoint.objects.filter(size__gt=start.leaf.index).earliest("size")
    return _proven(list(_up_to(start)), checkpoint)


def _up_to(last: Entry) -> QuerySet[Entry]:
    covered = Entry.objects.filter(subject=last.subject, number__lte=last.number)
    return covered.select_related("leaf").order_by("number")


def _proven(entries: list[Entry], checkpoint: Checkpoint) -> dict[str, Any]:
    proofs = tree.inclusion_proofs([entry.leaf.index for entry in entries], checkpoint.size)
    return {
        "checkpoint": checkpoint.note,
        "entries": [
            {
                "index": entry.leaf.index,
                "entry": read_json(bytes(entry.body), "The entry"),
                "proof": [to_base64(sibling) for sibling in proof],
            }
            for entry, proof in zip(entries, proofs, strict=True)
        ],
    }


def _likeness(history: CaseHistory) -> dict[str, list[str]]:
    symptoms = history.symptoms()
    done = [step.facts for step in history.started_steps() if step.status == "done"]
    heading = Heading.of(history)
    assets = [heading.asset, *(each.name for each in heading.assets if each.role != "suspect")]
    assets += [
        target.asset for step in done for target in step.content.targets if target.kind == "asset"
    ]
    return {
        "assets": sorted({*assets, *(symptom.asset for symptom in symptoms)} - {""}),
        "shapes": sorted({symptom.shape for symptom in symptoms}),
        "fix": [step.title for step in done],
    }
