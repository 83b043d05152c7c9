"""An auditor's table: each step that ran, each emergency, and each other ending without proof."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, islice
from operator import attrgetter

from django.db.models import QuerySet
from django.urls import reverse

from core.links import absolute
from core.periods import Period
from core.spreadsheets import csv_row
from receipts.audit_filters import anchors
from receipts.log import read_many
from receipts.models import Entry, Receipt
from receipts.proof import events
from receipts.proof.case_history import CaseHistory, LoggedEvent, StepHistory
from receipts.proof.heading import Heading
from receipts.proof.records import IdentityRef, reference

BATCH = 200
COLUMNS = [
    "incident", "incident_title", "domain", "step", "kind", "assets", "authors", "approvers",
    "proposed_at", "approved_at", "started_at", "ended_at", "ended_by", "status", "undo", "outcome",
    "exceptions", "reason", "digest", "receipt", "recorded_at", "objected_by", "objection",
    "granted_to", "privileges", "lasts",
]  # fmt: skip
# Most of an incident's bytes, and nothing in the table comes from them.
_BULKY = [
    kind.event_name
    for kind in (events.SignalReceived, events.ContextAttached, events.Diagnosed, events.Asked)
]


@dataclass(frozen=True)
class AuditRow:
    at: datetime
    history: CaseHistory
    step: StepHistory | None
    receipt: int | None

    @property
    def opening(self) -> LoggedEvent[events.IncidentOpened]:
        return self.history.all(events.IncidentOpened)[0]

    @property
    def heading(self) -> Heading:
        return Heading.of(self.history)

    @property
    def ending(self) -> LoggedEvent[events.IncidentEnded] | None:
        return self.history.last(events.IncidentEnded)

    @property
    def incident(self) -> int:
        return int(self.opening.entry.subject.rpartition("/")[2])

    @property
    def reference(self) -> str:
        return reference(self.history.kind, self.incident)

    @property
    def began_at(self) -> datetime:
        return self.opening.event.happened_at or self.at

    @property
    def status(self) -> str:
        return self.step.status if self.step and self.step.started else "done by hand"

    @property
    def outcome(self) -> str:
        if self.ending is None:
            return "open"
        return "merged" if self.ending.event.merged_into else self.ending.event.outcome

    @property
    def approvals(self) -> list[events.Entry]:
        return [logged.entry for logged in self.step.approvals.values()] if self.step else []

    @property
    def objection(self) -> LoggedEvent[events.Decided] | None:
        """The review that made an emergency disputed."""
        return self.history.last(events.Decided) if self.outcome == "disputed" else None

    @property
    def access(self) -> dict[str, str] | None:
        """A grant's role, privileges, table and duration."""
        content = self.step.facts.content if self.step else None
        return content.work if content and content.kind == "grant" else None

    @property
    def assets(self) -> list[str]:
        if self.step is None:
            return [each.name for each in self.heading.assets] or [self.heading.asset]
        return [target.asset for target in self.step.facts.content.targets]

    @property
    def exceptions(self) -> list[str]:
        started = self.step and self.step.started
        step_id, reports = self.step and self.step.facts.id, self.history.all(events.RunReported)
        applying = {
            "unverified": self.ending and self.ending.event.outcome == "unverified",
            "emergency": self.opening.event.kind == "emergency",
            "late": self.began_at.astimezone(UTC).date() < self.at.astimezone(UTC).date(),
            "unasked": started and started.event.unasked,
            "unapproved": any(
                logged.event.note and logged.event.step == step_id for logged in reports
            ),
        }
        return [name for name, applies in applying.items() if applies]


def changes_at(rows: list[Entry]) -> list[AuditRow]:
    subjects = {row.subject for row in rows}
    entries = Entry.objects.filter(subject__in=subjects).exclude(event__in=_BULKY)
    by_subject = groupby(read_many(entries.order_by("subject", "number")), attrgetter("subject"))
    histories = {subject: CaseHistory.of(its) for subject, its in by_subject}
    receipts = dict(Receipt.objects.filter(subject__in=subjects).values_list("subject", "pk"))
    changes = []
    for row in rows:
        history = histories[row.subject]
        event = next(logged.event for logged in history.logged if logged.entry.number == row.number)
        step = history.steps[event.step.id] if isinstance(event, events.StepStarted) else None
        if isinstance(event, events.IncidentOpened):  # An emergency's one step never starts.
            step = next(iter(history.steps.values()))
        changes.append(AuditRow(row.at, history, step, receipts.get(row.subject)))
    return changes


def csv_chunks(period: Period, exception: str = "") -> Iterator[str]:
    """Oldest first, a batch at a time. A bad filter is refused before the first."""
    return as_csv(table_rows(anchors(period, exception)))


def as_csv(table: Iterable[dict[str, str]]) -> Iterator[str]:
    yield csv_row(COLUMNS)
    rest = iter(table)
    while rows := list(islice(rest, BATCH)):
        yield "".join(csv_row(cells[name] for name in COLUMNS) for cells in rows)


def table_rows(newest_first: QuerySet[Entry]) -> Iterator[dict[str, str]]:
    """The cells of each of these anchors by column, oldest first."""
    rest = oldest_first = newest_first.reverse()
    while rows := list(rest[:BATCH]):
        yield from (dict.fromkeys(COLUMNS, "") | _cells(row) for row in changes_at(rows))
        last = rows[-1]
        rest = oldest_first.filter(at__gte=last.at).exclude(at=last.at, pk__lte=last.pk)


def _cells(row: AuditRow) -> dict[str, str]:
    heading, ending, step = row.heading, row.ending, row.step
    cells = {
        "incident": row.reference,
        "incident_title": heading.title,
        "domain": "; ".join(heading.domains),
        "assets": "; ".join(row.assets),
        "outcome": row.outcome,
        "exceptions": "; ".join(row.exceptions),
        "reason": ending.event.reason if ending else "",
        "receipt": absolute(reverse("receipt", args=[row.receipt])) if row.receipt else "",
        "recorded_at": _time(row.at),
    }
    if objection := row.objection:
        cells["objected_by"] = _people([objection.entry.actor])
        cells["objection"] = objection.event.reason
    if access := row.access:
        cells["granted_to"] = access["role"]
        cells |= {name: access[name] for name in ("privileges", "lasts")}
    if ended := step.ended if step else ending:
        cells |= {"ended_at": _time(ended.entry.at), "ended_by": _people([ended.entry.actor])}
    if step is None:
        return cells
    facts, proposals = step.facts, row.history.all(events.Proposed)
    proposed = next(t for t in proposals if any(each.id == facts.id for each in t.event.steps))
    return cells | {
        "step": facts.title,
        "kind": facts.content.kind,
        "authors": _people(facts.authors),
        "approvers": _people(each.actor for each in row.approvals),
        "proposed_at": _time(proposed.entry.at),
        "approved_at": "; ".join(_time(each.at) for each in row.approvals),
        "started_at": _time(row.began_at),
        "status": row.status,
        "undo": facts.content.undo.kind,
        "digest": facts.digest,
    }


def _people(people: Iterable[IdentityRef]) -> str:
    return "; ".join(
        who.name if who.name == who.email else f"{who} ({who.email or who.kind})" for who in people
    )


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
