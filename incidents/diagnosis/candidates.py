"""A possible cause, while it is being weighed. Points are roughly log-odds."""

from dataclasses import dataclass, field

from catalog.models import AssetChange
from receipts.proof.evidence import Evidence

POSSIBLE_FROM, LIKELY_FROM, LIKELY_LEAD = 3.0, 6.5, 2.5
FURTHEST_FAILING = "{} is the furthest upstream that fails."


@dataclass
class Candidate:
    title: str
    asset_id: int
    change: AssetChange | None = None
    points: float = 0
    supporting: list[str] = field(default_factory=list)
    against: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)

    def weigh(self, points: float, because: str) -> None:
        self.points += points
        (self.supporting if points >= 0 else self.against).append(because)
