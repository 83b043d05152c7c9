"""The part of `spellbook verify` that is about passkeys and outside time."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from core.errors import Invalid
from core.files import read_text
from core.text import counted
from receipts.proof import outside_time, pins, signatures
from receipts.proof.case_history import CaseHistory
from receipts.proof.demands import Demands
from receipts.proof.log_file import VerifiedLog

_STANDINGS = {
    "pinned": " Your pin covers it.",
    "signed": " It is NOT pinned, so whose passkey that is rests on the server's word.",
    "unsigned": "",
}


def demands_of(arguments: Namespace) -> Demands:
    people, root = arguments.people, arguments.tsa_root
    if arguments.accept_gaps and not root:
        raise Invalid("--accept-gaps goes with --tsa-root.")
    pem = read_text(root, outside_time.FILE_LIMIT).encode() if root else b""
    return Demands(
        pins.Pins.parse(read_text(people, pins.FILE_LIMIT), str(people)) if people else None,
        outside_time.read_roots(pem, str(root)) if root else (),
        arguments.accept_gaps,
    )


def count_approvals(history: CaseHistory, demands: Demands) -> Counter[tuple[str, str]]:
    """By who gave them, and what they rest on."""
    alike: Counter[tuple[str, str]] = Counter()
    for approval in signatures.approvals_in(history):
        actor, said = approval.entry.actor, signatures.describe(approval)
        said += _STANDINGS[demands.standing(approval)]
        alike[actor.name if actor.name == actor.email else f"{actor} ({actor.email})", said] += 1
    return alike


def approval_lines(alike: Counter[tuple[str, str]]) -> Iterator[str]:
    for (who, said), count in alike.items():
        yield f"  Approval   {who}, for {counted(count, 'step')}. {said}"


def tally_line(found: VerifiedLog) -> str:
    count = found.approvals
    return (
        f"  Approvals  {count['pinned']:,} signed with a pinned passkey, {count['signed']:,} with "
        f"another, and {count['unsigned']:,} on the server's word"
    )


def time_lines(time: outside_time.OutsideTime) -> Iterator[str]:
    unchecked = " The authority is NOT checked without --tsa-root."
    yield f"  Time       {time.sentence}{unchecked if time.latest and not time.roots else ''}"
    for gap in time.gaps:
        yield f"  Gap        {gap}"
