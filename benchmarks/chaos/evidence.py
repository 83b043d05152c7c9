"""What can be seen from outside when the run is over. None of it comes from Spellbook's tables."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from benchmarks.chaos import estate, scans
from benchmarks.chaos.cluster import Cluster, command
from benchmarks.chaos.estate import Case, Json
from benchmarks.chaos.faults import Strike
from benchmarks.chaos.people import Answer, Observation, People
from benchmarks.chaos.scans import Read
from benchmarks.chaos.scratch import ScratchWatch
from benchmarks.chaos.services import Effect
from core.errors import SpellbookError
from receipts.proof import events, log_file

Kind = TypeVar("Kind", bound=events.Event)


class LoggedEvent(NamedTuple, Generic[Kind]):
    entry: events.Entry
    event: Kind

    def tag(self, title: str) -> str:
        return estate.tag_of(int(self.entry.subject.rpartition("/")[2]), title)


@dataclass(frozen=True)
class Evidence:
    folder: Path
    cases: list[Case]
    answers: list[Answer]
    effects: list[Effect]
    messages: list[Json]
    pages: list[Json]
    key: bytes
    log: list[bytes]
    """The lines of `spellbook export`. The first is its checkpoint."""
    observations: list[Observation]
    strikes: list[Strike]
    slow_workers: int
    reads: list[Read]
    first_scan_ended_at: datetime
    leftovers: list[str]
    """What is still there of previews."""
    longest_abandoned: float
    """Seconds for which the scratch schema was there with no preview holding it."""

    @property
    def first_scan(self) -> list[Read]:
        return [read for read in self.reads if read.at < self.first_scan_ended_at]

    @cached_property
    def _entries(self) -> list[events.Entry]:
        return [log_file.read_entry(line)[0] for line in self.log[1:]]

    def all(self, kind: type[Kind]) -> list[LoggedEvent[Kind]]:
        entries = (entry for entry in self._entries if entry.event == kind.event_name)
        return [LoggedEvent(entry, kind.model_validate(entry.data)) for entry in entries]

    def requests(self) -> Iterator[tuple[LoggedEvent[events.Asked], events.Entry | None]]:
        """Each request, with the entry that answered, expired or closed it."""
        endings: dict[int, list[events.Entry]] = {}
        for kind in (events.Decided, events.Expired, events.RequirementClosed):
            for logged in self.all(kind):
                endings.setdefault(logged.event.seat.id, []).append(logged.entry)
        for asked in self.all(events.Asked):
            ends = endings.get(asked.event.seat.id, [])
            later = [entry for entry in ends if entry.number > asked.entry.number]
            yield asked, min(later, key=lambda entry: entry.number, default=None)

    def figures(self) -> dict[str, int]:
        acknowledged = sum(bool(answer.acknowledged_at) for answer in self.answers)
        kinds = {each.step.id: each.step.content.kind for _, each in self.all(events.StepStarted)}
        ended = [logged.event for logged in self.all(events.StepEnded)]
        done = Counter(kinds[each.step] for each in ended if each.status == "done")
        by_job = [e for e in ended if e.status == "done" and kinds[e.step] == "job"]
        scanned = Counter(read.worker for read in self.first_scan)
        late = [end.at - asked.event.expires_at for asked, end in self.requests() if end]
        receipts = [each["text"] for each in self.messages if "Receipt: " in each["text"]]
        return {
            "log entries": len(self._entries),
            "answers acknowledged": acknowledged,
            "answers not acknowledged": len(self.answers) - acknowledged,
            **{f"{kind} steps done": count for kind, count in sorted(done.items())},
            "steps failed, and proposed again": sum(each.status == "failed" for each in ended),
            "waves cut over": sum(e.outcome == "completed" for _, e in self.all(events.WaveEnded)),
            "waves copied by a job": sum(not estate.is_agents(each.title) for each in by_job),
            "drafts proposed": sum(e.outcome == "proposed" for _, e in self.all(events.DraftTried)),
            "previews ended": len(self.all(events.PreviewEnded)),
            "seconds, at worst, until a scratch schema was removed": round(self.longest_abandoned),
            **{f"tables first scanned by {name}": n for name, n in sorted(scanned.items())},
            "scans in all": len(self.reads),
            "requests expired": len(self.all(events.Expired)),
            "requests stalled": len(self.all(events.Stalled)),
            "seconds late, at worst, for a deadline": max([timedelta(), *late]).seconds,
            "endings told twice in Slack": len(receipts) - len(set(receipts)),
        }


def gather(
    cases: list[Case],
    people: People,
    cluster: Cluster,
    scratch: ScratchWatch,
    *,
    lanes: int,
    strikes: list[Strike],
    first_scan_ended_at: datetime,
) -> Evidence:
    services = people.services
    tagged = [*estate.tables(lanes), *(case.own_table for case in cases if case.has_tagged_table)]
    rows = estate.in_warehouse(
        " UNION ALL ".join(
            f"SELECT tag, applied_at FROM {table}, generate_series(1, applied)" for table in tagged
        )
    )
    return Evidence(
        folder=cluster.folder,
        cases=cases,
        answers=people.answers,
        effects=[*services.effects, *(Effect(*row) for row in rows)],
        messages=services.slack.messages,
        pages=services.pagerduty.incidents,
        key=_output_of("key"),
        log=_output_of("export").splitlines(),
        observations=people.observations,
        strikes=strikes,
        slow_workers=len(cluster.slow_workers),
        reads=scans.reads(cluster.home.logs / "postgres.log"),
        first_scan_ended_at=first_scan_ended_at,
        leftovers=scratch.leftovers(),
        longest_abandoned=scratch.longest_abandoned,
    )


def _output_of(word: str) -> bytes:
    done = command(word)
    if done.returncode:
        raise SpellbookError(f"`spellbook {word}` failed. {done.stderr.decode()}")
    return done.stdout
