"""When a process acts on its data: `10:00 America/Chicago`, or `Mon-Fri 07:30,13:30 UTC`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.utils import timezone

from core.errors import unknown

_DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_TIME = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9]"
_FORM = re.compile(rf"(?:([A-Za-z, -]+) )?({_TIME}(?:, ?{_TIME})*) (\S+)")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


@dataclass(frozen=True)
class Schedule:
    days: frozenset[int]
    times: tuple[time, ...]
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        found = _FORM.fullmatch(text)
        if not found:
            raise ValueError(
                f"“{text}” is not a time with its zone. Write it like "
                '"10:00 America/Chicago" or "Mon-Fri 07:30 UTC".'
            )
        days, times, zone = found.groups()
        if zone.lower() not in _zones():
            raise ValueError(unknown("time zone", zone, _zones().values()))
        return cls(
            _weekdays(days or "mon-sun"),
            tuple(time(int(h), int(m)) for h, m in re.findall(r"(\d+):(\d+)", times)),
            ZoneInfo(_zones()[zone.lower()]),
        )

    def next_after(self, moment: datetime) -> datetime:
        today = moment.astimezone(self.zone).date()
        # When the clocks change, a time can have two readings. Both count, so the earlier wins.
        readings = (
            datetime.combine(day, at, self.zone).replace(fold=fold).astimezone(UTC)
            for day in (today + timedelta(days=ahead) for ahead in range(8))
            if day.weekday() in self.days
            for at in self.times
            for fold in (0, 1)
        )
        return min(reading for reading in readings if reading > moment)


def next_time(acts_at: str) -> datetime | None:
    return Schedule.parse(acts_at).next_after(timezone.now()) if acts_at else None


def _weekdays(text: str) -> frozenset[int]:
    days: set[int] = set()
    for span in text.lower().replace(" ", "").split(","):
        names = span.split("-")
        if len(names) > 2 or not set(names) <= set(_DAYS):
            raise ValueError(f"“{text}” does not name days. Write them like Mon-Fri or Mon,Thu.")
        first, last = _DAYS.index(names[0]), _DAYS.index(names[-1])
        days |= {(first + ahead) % 7 for ahead in range((last - first) % 7 + 1)}
    return frozenset(days)
