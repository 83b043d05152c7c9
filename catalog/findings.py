"""What another tool measured, in terms that do not depend on the tool."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Shape = Literal[
    "duplicates",
    "nulls",
    "masked",
    "bad_values",
    "stale",
    "volume",
    "missing_segment",
    "schema",
    "mismatch",
    "build_error",
    "other",
]


@dataclass(frozen=True)
class Finding:
    check: str
    """The same in every run, such as a dbt test's unique_id."""
    title: str
    """What it expects, for people: "order_id is unique"."""
    asset_id: int
    column: str
    shape: Shape
    status: Literal["passed", "failed", "error", "no_data"]
    value: float | None
    summary: str
    """In our own words. The tool's message could quote a row (rule 13)."""
    started_at: datetime
    skipped_asset_ids: list[int] = field(default_factory=list)
    """The models that were not built because of it."""
