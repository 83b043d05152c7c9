"""Wake the workers after a commit. If the message is lost, the next sweep does the work."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.conf import settings
from django.db import transaction

from core.hooks import Hook

SWEEP_TASK = "spellbook.sweep"
send_sweep = Hook[[], None]()

logger = logging.getLogger(__name__)
_is_muted = ContextVar("is_muted", default=False)
_wanted = threading.Event()
_starting = threading.Lock()
_sender: threading.Thread | None = None


def wake() -> None:
    if settings.WAKE_WORKERS and not _is_muted.get():
        transaction.on_commit(_ask_sender)


@contextmanager
def without_waking() -> Iterator[None]:
    """For a job whose own stage goes on to do the work that it leaves."""
    before = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(before)


def _ask_sender() -> None:
    # A thread does the sending, so that no decision ever waits for Redis.
    global _sender
    with _starting:
        if _sender is None or not _sender.is_alive():
            _sender = threading.Thread(target=_send_forever, name="wake", daemon=True)
            _sender.start()
    _wanted.set()


def _send_forever() -> None:
    while _wanted.wait():
        _wanted.clear()
        try:
            send_sweep()
        except Exception as error:
            logger.warning("Could not wake the workers: %s", type(error).__name__)
        time.sleep(0.02)  # Batches a burst of commits into one message.
