"""Times and numbers as spreadsheets spell them. A ValueError ends a sentence about the cell."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

_YEARS = range(1900, 2200)
_LARGEST = 1e100
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905

_CLOCK = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_DATES = [
    re.compile(date + _CLOCK, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<first>\d\d?)[-/.](?P<then>\d\d?)[-/.](?P<year>\d{4})",
        r"(?P<day>\d\d?)[- ](?P<name>[a-z]{3})[a-z]*[- ](?P<year>\d{4})",
        r"(?P<name>[a-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_UNIX_TIME = re.compile(r"(\d{10})(\.\d+|\d{3})?", re.ASCII)
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}([{groups} '’]\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, groups in ((".", ","), (",", "."))
}


def looks_like_time(text: str) -> bool:
    return bool(_date_parts(text) or _UNIX_TIME.fullmatch(text))


def date_order(texts: Iterable[str]) -> str | None:
    """The order that the first telling date shows, such as 25/12/2024."""
    for text in texts:
        parts = _date_parts(text)
        if "first" in parts and max(int(parts["first"]), int(parts["then"])) > 12:
            return "day-first" if int(parts["first"]) > 12 else "month-first"
    return None


def read_time(text: str, order: str | None) -> datetime:
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{unix[1]}.{(unix[2] or '0').lstrip('.')}"), UTC)
    parts = _date_parts(text)
    if "first" in parts:
        if not order:
            raise ValueError(
                "could have its day or its month first. Add --dates day-first or month-first."
            )
        names = ("day", "month") if order == "day-first" else ("month", "day")
        parts |= zip(names, (parts["first"], parts["then"]), strict=True)
    try:
        at = datetime.fromisoformat(_iso(parts))
    except (KeyError, ValueError):
        raise ValueError("is not a time. Write it like 2024-12-25 14:30:00.") from None
    if at.year not in _YEARS:
        raise ValueError(f"is not between {_YEARS[0]} and {_YEARS[-1]}. Correct its year.")
    return at


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that the first telling number shows, such as 0,5 or 1,234,567."""
    for text in texts:
        readings = _number_readings(text)
        if len(readings) == 1:
            return next(iter(readings))
    return None


def read_number(text: str, mark: str | None) -> float:
    readings = _number_readings(text)
    if mark is None and len(set(readings.values())) > 1:
        raise ValueError("could hold thousands or a fraction. Add --decimal point or comma.")
    value = readings.get(mark or ".")
    if value is None:
        raise ValueError(f"is not a number. Write it like 1234{mark or '.'}5, with no unit.")
    if abs(value) > _LARGEST:
        raise ValueError("is too large. Correct or remove it.")
    return value


def _date_parts(text: str) -> dict[str, str]:
    text = " ".join(text.split())
    for pattern in _DATES:
        if found := pattern.fullmatch(text):
            return {name: part for name, part in found.groupdict().items() if part}
    return {}


def _iso(parts: dict[str, str]) -> str:
    month = _MONTHS.index(parts["name"].lower()) + 1 if "name" in parts else int(parts["month"])
    hour = int(parts.get("hour", 0))
    if "half" in parts and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    zone = parts.get("zone", "")
    return (
        f"{parts['year']}-{month:02}-{int(parts['day']):02}T{hour:02}:{parts.get('minute', '00')}"
        f":{parts.get('second', '00')}{'Z' if zone.isalpha() else zone}"
    )


def _number_readings(text: str) -> dict[str, float]:
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    return {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
