"""Every change to the settings takes one lock and is logged with its before and after."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import BinaryField, BooleanField, F, Func, Q, Value

from accounts.actors import Actor
from core.locks import lock
from receipts import log
from receipts.proof.encoding import canonical
from receipts.proof.events import SettingChanged

SUBJECT = "settings"
IMPORTS_LOCK = "imports"
Described = dict[str, Any] | None
Descriptions = dict[str, dict[str, Any]]
"""By name. One that does not exist is left out."""


@contextmanager
def locked() -> Iterator[None]:
    """A transaction in which nobody else changes a setting, and no import names an asset."""
    with transaction.atomic():
        lock(IMPORTS_LOCK)
        lock(SUBJECT)
        yield


@contextmanager
def changing(
    actor: Actor,
    section: str,
    names: Collection[str],
    describe: Callable[[Collection[str]], Descriptions],
) -> Iterator[None]:
    """Log each name whose description the block changes. The caller checks permission."""
    with transaction.atomic():
        lock(SUBJECT)
        before = describe(names)
        yield
        after = describe(names)
        changes = [
            SettingChanged(
                section=section, name=name, before=before.get(name), after=after.get(name, {})
            )
            for name in names
            if before.get(name) != after.get(name)
        ]
        log.append_many(SUBJECT, actor.frozen(), changes)


def lock_settings_shared() -> None:
    """Keep owners, levels and people as they are until this transaction ends.

    Lock the incident first. Changing the settings locks no incident, so that cannot deadlock.
    """
    lock(SUBJECT, shared=True)


def version() -> int:
    return log.length(SUBJECT)


def entries_about(section: str, name: str) -> Q:
    # An entry's bytes are canonical, with sorted keys, so its last two fields are a fixed string.
    return body_contains(canonical({"name": name, "section": section})[1:] + b',"event"')


def body_contains(text: bytes) -> Q:
    arguments = Value(text, BinaryField()), F("body")
    template = "position(%(expressions)s) > 0"
    return Q(Func(*arguments, template=template, arg_joiner=" in ", output_field=BooleanField()))
