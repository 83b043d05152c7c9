"""Every change to the settings takes one lock and is logged with its before and after."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from accounts.actors import Actor
from core.locks import lock
from receipts import log
from receipts.proof.events import SettingChanged

SUBJECT = "settings"
Described = dict[str, Any] | None


@contextmanager
def changing(
    actor: Actor, section: str, name: str, describe: Callable[[], Described]
) -> Iterator[None]:
    """Log whatever the block changes in what `describe` returns. The caller checks permission."""
    with transaction.atomic():
        lock(SUBJECT)
        before = describe()
        yield
        if (after := describe()) != before:
            event = SettingChanged(section=section, name=name, before=before, after=after or {})
            log.append(SUBJECT, actor.frozen(), event)


def hold_still() -> None:
    """Keep owners, levels and people as they are until this transaction ends.

    Lock the incident first. Changing the settings locks no incident, so that cannot deadlock.
    """
    lock(SUBJECT, shared=True)


def version() -> int:
    return log.length(SUBJECT)
