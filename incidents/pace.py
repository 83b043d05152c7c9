"""How long incidents took to diagnose, approve and verify, by domain."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil

from django.db.models import Max, Min, Q, TextField, Value
from django.db.models.functions import Concat

from catalog.models import DEFAULT_DOMAIN
from incidents.models import Incident, Phase
from receipts.models import Entry
from receipts.proof import events

STAGES = {
    "diagnose": "From opening to the first proposal, which states a cause",
    "approve": "From the first proposal to the last approval",
    "verify": "From the last step’s end to the passing checks",
}
_STILL_ASKING = (Phase.AWAITING_APPROVAL, Phase.RETURNED, Phase.STALLED)


@dataclass(frozen=True)
class Times:
    median: timedelta
    slow: timedelta
    """Nine in ten took no longer."""
    count: int

    @classmethod
    def of(cls, spans: list[timedelta]) -> "Times | None":
        if not spans:
            return None
        ordered, count = sorted(spans), len(spans)
        median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
        return cls(median, ordered[ceil(count * 0.9) - 1], count)


@dataclass
class Pace:
    domain: str
    incidents: int = 0
    unverified: int = 0
    spans: dict[str, list[timedelta]] = field(default_factory=lambda: defaultdict(list))

    def times(self) -> dict[str, Times | None]:
        return {stage: Times.of(self.spans[stage]) for stage in STAGES}


def pace_by_domain(since: datetime) -> list[Pace]:
    """Of the incidents opened since then. A stage counts once it is over."""
    opened = Incident.objects.filter(kind="incident", opened_at__gte=since, merged_into=None)
    opened = opened.annotate(subject=Concat(Value("incident/"), "pk", output_field=TextField()))
    entries = Entry.objects.filter(subject__in=opened.values("subject"), at__gte=since)
    marks = entries.values_list("subject").annotate(
        proposed=Min("at", filter=Q(event=events.Proposed.event_name)),
        decided=Max("at", filter=Q(event=events.Decided.event_name)),
        started=Max("at", filter=Q(event=events.StepStarted.event_name)),
        done=Max("at", filter=Q(event=events.StepEnded.event_name)),
    )
    by_subject = {subject: times for subject, *times in marks}
    found: dict[str, Pace] = {}
    for subject, domain, phase, opened_at, ended_at in opened.values_list(
        "subject", "asset__domain__name", "phase", "opened_at", "ended_at"
    ):
        pace = found.setdefault(domain or DEFAULT_DOMAIN, Pace(domain or DEFAULT_DOMAIN))
        pace.incidents += 1
        pace.unverified += phase == Phase.UNVERIFIED
        proposed, decided, started, done = by_subject.get(subject, [None] * 4)
        if proposed:
            pace.spans["diagnose"].append(proposed - opened_at)
        # A start after the last decision shows that it was an approval.
        if decided and started and started >= decided and phase not in _STILL_ASKING:
            pace.spans["approve"].append(decided - proposed)
        if done and ended_at and phase == Phase.VERIFIED:
            pace.spans["verify"].append(ended_at - done)
    return [found[name] for name in sorted(found)]
