"""A service's address. Secrets travel to it, so plain http is allowed only on this machine."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from connectors.errors import ConnectorError
from core import secrets
from core.text import Line

TIMEOUT_SECONDS = 10


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _checked(address: str) -> str:
    parts = urlsplit(address)
    is_allowed = parts.scheme == "https" or (
        parts.scheme == "http" and is_loopback(parts.hostname or "")
    )
    if not is_allowed or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("must be an https:// address, or http:// on loopback, with no password.")
    return address


ServiceAddress = Annotated[
    Line, AfterValidator(lambda text: text if secrets.REFERENCE.search(text) else _checked(text))
]


def resolve_address(address: str) -> str:
    try:
        return _checked(secrets.resolve(address)).rstrip("/")
    except ValueError:
        raise ConnectorError(f"{address} must be an https:// address, or on loopback.") from None
