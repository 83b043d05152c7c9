"""What an admin has yet to set up before a request reaches the right person."""

from typing import NamedTuple

from catalog.models import Connection
from catalog.selectors import current_assets


class Remaining(NamedTuple):
    owners: bool
    notifications: bool


def remaining() -> Remaining:
    return Remaining(
        owners=current_assets().filter(owner=None).exclude(connection=None).exists(),
        notifications=not Connection.objects.filter(kind__in=["slack", "email"]).exists(),
    )
