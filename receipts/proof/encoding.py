"""Canonical JSON (RFC 8785) and base64, read strictly so that one value has one spelling."""

import base64
import hashlib
import json
from functools import lru_cache
from typing import Any

import rfc8785

from core.errors import SpellbookError

LONGEST_REMEMBERED = 20_000


class NotVerified(SpellbookError):
    """Says why a receipt cannot be trusted."""


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def digest(value: Any) -> str:
    # Replaying an incident digests each step many times, and plain JSON is far quicker to write.
    plain = json.dumps(value)
    return (_remembered if len(plain) < LONGEST_REMEMBERED else _digest_of)(plain)


def _digest_of(plain: str) -> str:
    return hashlib.sha256(canonical(json.loads(plain))).hexdigest()


_remembered = lru_cache(maxsize=64)(_digest_of)


def read_json(data: bytes, what: str) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats, parse_int=_number)
    except (ValueError, RecursionError) as error:
        raise NotVerified(f"{what} is not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a name appears twice in one object")
    return members


def _number(digits: str) -> int | float:
    # RFC 8785 writes a float such as 1e20 as plain digits. It has to come back as a float.
    value = int(digits)
    return value if abs(value) < 2**53 else float(digits)


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str, what: str) -> bytes:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        data = None
    # Decoding ignores the spare bits of the last letter, so a changed letter could go unseen.
    if data is None or to_base64(data) != text:
        raise NotVerified(f"{what} is not valid base64.")
    return data
