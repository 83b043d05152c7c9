"""A span of whole days in UTC, as an auditor names it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from core.errors import Invalid


@dataclass(frozen=True)
class Period:
    start: datetime | None = None
    end: datetime | None = None
    """The first moment after it."""

    @classmethod
    def parse(cls, since: str, until: str) -> "Period":
        """Both days are inside it. Either may be empty."""
        period = cls(_day(since) if since else None, _day(until, later=1) if until else None)
        if period.start and period.end and period.end <= period.start:
            raise Invalid(f"The period ends on {until}, before it begins on {since}.")
        return period

    def lookups(self, field: str) -> dict[str, datetime]:
        bounds = {f"{field}__gte": self.start, f"{field}__lt": self.end}
        return {lookup: bound for lookup, bound in bounds.items() if bound}


def midnight(day: date) -> datetime:
    """The start of that day in UTC."""
    return datetime.combine(day, time(), UTC)


def _day(text: str, later: int = 0) -> datetime:
    try:
        return midnight(date.fromisoformat(text.strip()) + timedelta(later))
    except (ValueError, OverflowError):
        raise Invalid(
            f"“{text[:40]}” is not a day. Write year-month-day, like 2027-03-01."
        ) from None
