"""Reading the text files that people bring, however their editor saved them."""

import codecs
from pathlib import Path

from core.errors import Invalid

# UTF-32's mark begins like UTF-16's, so it goes first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise Invalid(f"{path} is larger than the limit of {limit // 1024:,} KB.")
    return decode(data, str(path))


def decode(data: bytes, label: str) -> str:
    try:
        return data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        # Old code pages cannot be told apart, and a wrong guess would change people's names.
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{label}, line {line}: This is not UTF-8. Save the file as UTF-8.") from None


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\x00" in data[:2] and data[:2] != b"\x00\x00":
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"
