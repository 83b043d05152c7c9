"""The whole log as a file, and how it is verified.

It is JSON Lines, and a stored format. The first line holds the checkpoint. Each later line is a
leaf, in order: an entry's exact bytes, or as a string the hash of an entry that is withheld.
Since v2, a leaf may be followed by the checkpoint that ends at it, with that one's timestamp.
And an entry that commits to texts has them as a last member, `texts`, which is not hashed.
"""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import TypeAdapter, ValidationError

from core.schemas import problems_from
from core.text import printable
from receipts.proof import checkpoints, erasures, events, keys, merkle, rules, signatures, texts
from receipts.proof.checkpoints import TreeHead
from receipts.proof.demands import NONE, Demands
from receipts.proof.encoding import NotVerified, canonical, from_base64, read_json, to_base64
from receipts.proof.job_runs import compare_jobs
from receipts.proof.outside_time import OutsideTime
from receipts.proof.rules.settings_rules import judge, judge_change
from receipts.proof.settings_history import SETTINGS, STOP, SettingsHistory

FORMAT_FAMILY = "application/vnd.spellbook.log."
FORMAT = f"{FORMAT_FAMILY}v2+jsonl"
_READABLE = (f"{FORMAT_FAMILY}v1+jsonl", FORMAT)
_TIMESTAMP_BEGINS = '{"checkpoint":'
_TEXTS_BEGIN = b',"texts":'
_TEXTS = TypeAdapter(dict[str, texts.Text])
_TWO_DIGITS = {f"{number:02}": number for number in range(100)}
_ENDED = events.IncidentEnded.event_name
_NEVER_AFTER_AN_ENDING = {_ENDED, events.StepStarted.event_name}


def header(checkpoint: str) -> bytes:
    return canonical({"checkpoint": checkpoint, "format": FORMAT})


def withheld(leaf_hash: bytes) -> bytes:
    return canonical(to_base64(leaf_hash))


def with_texts(entry: bytes, kept: Mapping[str, texts.Text]) -> bytes:
    if not kept:
        return entry
    return entry[:-1] + _TEXTS_BEGIN + canonical(_TEXTS.dump_python(dict(kept))) + b"}"


def split(line: bytes) -> tuple[bytes, bytes]:
    """The entry's own bytes, and the JSON of its texts. An entry alone ends with a string."""
    entry, found, rest = line.rpartition(_TEXTS_BEGIN) if line.endswith(b"}}") else (b"", b"", b"")
    return (entry + b"}", rest[:-1]) if found else (line, b"")


def read_entry(line: bytes) -> tuple[events.Entry, list[texts.TextRef]]:
    """A line's entry with its texts, and those of its texts that are absent."""
    body, kept = split(line)
    entry = events.Entry.parse(body)
    try:
        given = _TEXTS.validate_python(read_json(kept, "A text")) if kept else {}
        return texts.checked(entry, given)
    except NotVerified as error:
        raise _about(entry.subject, str(error)) from None


def timestamp(checkpoint: str, token: bytes) -> bytes:
    return canonical({"checkpoint": checkpoint, "timestamp": to_base64(token)})


def is_header(line: str) -> bool:
    try:
        return str(json.loads(line)["format"]).startswith(FORMAT_FAMILY)
    except (ValueError, RecursionError, KeyError, TypeError):
        return False


@dataclass(frozen=True)
class VerifiedLog:
    head: TreeHead
    signer: Ed25519PublicKey
    withheld: int
    incidents: int
    started_steps: int
    overruns: list[str]
    """The subjects in which a job went beyond its approval."""
    approvals: Counter[str]
    """How many were `pinned`, otherwise `signed`, and `unsigned`."""
    outside_time: OutsideTime
    erased: int
    """How many texts are absent, each by an approved erasure."""


def read_header(line: str, trusted: keys.Trusted) -> tuple[TreeHead, Ed25519PublicKey]:
    match read_json(line.encode(), "The first line"):
        case {"format": str(named)} if named not in _READABLE:
            raise NotVerified(f"Its format is {named[:80]!r}. Verify it with a newer Spellbook.")
        case {"format": str(), "checkpoint": str(note), **spare} if not spare:
            return checkpoints.read_with_signer(note, trusted)
    raise NotVerified("The first line must hold the format and the checkpoint, and nothing else.")


def verify(
    lines: Iterator[str],
    trusted: keys.Trusted,
    earlier: Sequence[TreeHead] = (),
    demands: Demands = NONE,
) -> VerifiedLog:
    """Check the signature, the tree, that it extends each of `earlier`, and the rules."""
    head, signer = read_header(next(lines, ""), trusted)
    replay, fault = _Replay(keys.fingerprint(signer), demands), None

    def add_timestamp(line: str, so_far: TreeHead) -> None:
        match read_json(line.encode(), "A timestamp's line"):
            case {"checkpoint": str(note), "timestamp": str(token), **spare} if not spare:
                if checkpoints.read(note, trusted) != so_far:
                    raise NotVerified(
                        f"The first {so_far.size:,} entries are not those that were timestamped."
                    )
                replay.time.add_token(from_base64(token, "A timestamp"), note)
            case _:
                raise NotVerified("A timestamp's line must hold it and its checkpoint alone.")

    for line in _hashed(lines, head, earlier, add_timestamp):
        try:
            if fault is None:
                replay.add(line)
        except NotVerified as error:
            # Raised only after the hashes are checked, so that a damaged file is reported as such.
            fault = error
    if fault:
        raise fault
    replay.finish()
    demands.judge_time(replay.time)
    return VerifiedLog(
        head,
        signer,
        replay.withheld,
        replay.incidents,
        replay.started_steps,
        replay.overruns,
        replay.approvals,
        replay.time,
        len(replay.absent),
    )


def _hashed(
    lines: Iterable[str],
    head: TreeHead,
    earlier: Sequence[TreeHead],
    add_timestamp: Callable[[str, TreeHead], None],
) -> Iterator[bytes | None]:
    """Yield each entry, or None for one withheld. At the end, judge the tree that they make."""
    edge, roots = merkle.Frontier(), dict.fromkeys((each.size for each in earlier), b"")
    for text in lines:
        if text.startswith(_TIMESTAMP_BEGINS):
            add_timestamp(text, TreeHead(head.origin, edge.size, edge.root()))
            continue
        if text.startswith('"') and text.endswith('"'):
            line, leaf = None, from_base64(text[1:-1], f"Line {edge.size + 2}")
            if len(leaf) != merkle.HASH_SIZE:
                raise NotVerified(f"Line {edge.size + 2} is neither an entry nor a hash.")
        else:
            line = text.encode()
            leaf = merkle.leaf_hash(split(line)[0])
        edge.append(leaf)
        if edge.size in roots:
            roots[edge.size] = edge.root()
        yield line
    if edge.size != head.size:
        raise NotVerified(f"It holds {edge.size:,} entries, and its checkpoint {head.size:,}.")
    if edge.root() != head.root:
        raise NotVerified("The entries are not those that were signed: one was changed or moved.")
    for old in earlier:
        if old.origin != head.origin:
            raise NotVerified(f"The earlier checkpoint is of another log, {old.origin}.")
        if old.size > head.size:
            raise NotVerified(
                f"The other checkpoint covers {old.size:,} entries, and this log only "
                f"{head.size:,}. Either this file is the older, or entries have been removed."
            )
        if roots[old.size] != old.root:
            raise NotVerified(
                f"It does not extend the checkpoint at {old.size:,}: history has been rewritten."
            )


class _Counts:
    """How many entries each subject has. Incidents come without end, so each gets only 4 bytes."""

    def __init__(self) -> None:
        self._named: Counter[str] = Counter()
        self._hundreds: dict[str, array[int]] = defaultdict(lambda: array("I", [0] * 100))

    def add(self, subject: str) -> int:
        stem, last = subject[:-2], _TWO_DIGITS.get(subject[-2:])
        if last is None:
            self._named[subject] += 1
            return self._named[subject]
        self._hundreds[stem][last] += 1
        return self._hundreds[stem][last]


class _Replay:
    """Holds the settings' history, the open incidents' entries, and a count for each subject."""

    def __init__(self, signer: str, demands: Demands) -> None:
        self.withheld = self.incidents = self.started_steps = 0
        self.overruns: list[str] = []
        self.approvals: Counter[str] = Counter()
        self.time, self._demands = OutsideTime(demands.tsa_roots), demands
        self._signer, self._history, self._counts = signer, SettingsHistory(), _Counts()
        self.absent: list[texts.TextRef] = []
        self._erasures: dict[str, erasures.Erasure] = {}
        self._is_stopped = False
        # Each entry with the number of the last settings entry before it.
        self._open: dict[str, list[tuple[events.Entry, int]]] = {}

    def add(self, line: bytes | None) -> None:
        if line is None:
            self.withheld += 1
            return
        try:
            entry, absent = read_entry(line)
            self.absent += absent
            self._add(entry)
        except ValidationError as error:
            raise _malformed("An entry", error) from None

    def _add(self, entry: events.Entry) -> None:
        subject, expected = entry.subject, self._counts.add(entry.subject)
        if entry.number != expected:
            raise _about(subject, f"Entry {expected} is missing, doubled or out of order.")
        if entry.event not in events.BY_NAME:
            raise _about(
                subject,
                f"Entry {expected} is a {entry.event[:80]!r} event, which this version of "
                "Spellbook cannot judge. Verify with a newer one.",
            )
        self._follow_stop(entry)
        self.time.add_date(entry.at)
        if expected == 1 and subject.startswith("incident/"):
            self._open[subject] = []
        if subject in self._open:
            self._open[subject].append((entry, self._history.version))
            if entry.event == _ENDED:
                self._judge(subject)
        elif entry.event in _NEVER_AFTER_AN_ENDING:
            raise _about(subject, f"Entry {expected}, {entry.event}, is in no open incident.")
        elif subject == SETTINGS:
            judge_change(self._history, entry)
            self._history.add(entry)
        elif isinstance(event := entry.read(), events.KeyRotated) and event.retired == self._signer:
            raise NotVerified(f"Its checkpoint was signed by {self._signer}, which it had retired.")

    def _follow_stop(self, entry: events.Entry) -> None:
        """Starts and the stop share a lock, so their order in the log is the true one.

        It goes by the event and not the subject, because 0.1.0 logged the stop with the settings.
        """
        if entry.event == events.StopPulled.event_name:
            self._is_stopped = True
        elif entry.event == events.StopLifted.event_name and entry.subject in (SETTINGS, STOP):
            self._is_stopped = False
        elif entry.event == events.StepStarted.event_name and self._is_stopped:
            fault = f"Entry {entry.number} breaks rule 8: a step started under the stop."
            raise _about(entry.subject, fault)

    def _judge(self, subject: str) -> None:
        entries, versions = zip(*self._open.pop(subject), strict=True)
        try:
            history = rules.replay(entries)
            judge(history, versions, self._history)
            signatures.judge_against_settings(history, versions, self._history)
            self._demands.judge_approvals(history)
            self._erasures |= erasures.approved_in(history)
        except ValidationError as error:
            raise _about(subject, str(_malformed("An event", error))) from None
        except (ValueError, RecursionError):
            raise _about(subject, "A step or a check has no canonical form.") from None
        except NotVerified as error:
            raise _about(subject, str(error)) from None
        last = history.logged[-1].event
        if isinstance(last, events.IncidentEnded) and last.entries != len(entries):
            raise _about(subject, f"Its ending counts {last.entries} entries, not {len(entries)}.")
        if any(job.overrun for job in compare_jobs(history).values()):
            self.overruns.append(subject)
        self.approvals.update(map(self._demands.standing, signatures.approvals_in(history)))
        self.incidents += 1
        self.started_steps += len(history.started_steps())

    def finish(self) -> None:
        for subject in list(self._open):
            self._judge(subject)
        erasures.account_for(self.absent, self._erasures)


def _about(subject: str, fault: str) -> NotVerified:
    return NotVerified(printable(f"In {subject[:80]}: {fault}"))


def _malformed(what: str, error: ValidationError) -> NotVerified:
    return NotVerified(f"{what} is malformed at {problems_from(error.errors())[0]}")
