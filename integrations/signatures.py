"""Telling whether a webhook comes from whoever holds its secret."""

import hashlib
import hmac
from base64 import b64decode
from contextlib import suppress

from django.http import HttpRequest


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def is_signed(request: HttpRequest, secret: str, header: str, prefix: str = "") -> bool:
    expected = hmac.new(secret.encode(), request.body, hashlib.sha256).hexdigest()
    return _same(request.headers.get(header, ""), prefix + expected)


def carries_secret(request: HttpRequest, secret: str) -> bool:
    """In Authorization: bare, as a bearer token, or as the password of any user."""
    header = request.headers.get("Authorization", "")
    scheme, _, given = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = b64decode(given).decode().partition(":")[2]
    return _same(header, secret) or _same(given.strip(), secret)
