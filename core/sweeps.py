"""Going through due rows so that one bad row holds up no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import OperationalError

logger = logging.getLogger(__name__)
Item = TypeVar("Item")


def for_each(items: Iterable[Item], work: Callable[[Item], object]) -> None:
    for item in items:
        try:
            work(item)
        except OperationalError:
            raise  # The database is away, so the rest would fail too.
        except Exception:
            logger.exception("%s failed for %s", work.__name__, item)


class ThreadLimit:
    """Caps the threads that a kind of work may take. A call over the cap is dropped."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._slots = threading.BoundedSemaphore(threads)

    def run(self, work: Callable[[], object]) -> None:
        if self._slots.acquire(blocking=False):
            try:
                work()
            finally:
                self._slots.release()


class UrgentWork:
    """Lets a thread with routine work pause for urgent work, since they share one interpreter.

    Work that has run for `patience` seconds is waiting on another system, and no longer counts.
    No pause is longer than that either, so routine work never stops.
    """

    def __init__(self, patience: float) -> None:
        self._patience, self._runs = patience, dict[object, float]()
        self._ended = threading.Condition()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._ended:
            self._runs[run := object()] = time.monotonic()
        try:
            yield
        finally:
            with self._ended:
                del self._runs[run]
                self._ended.notify_all()

    def wait(self) -> None:
        def is_over() -> bool:
            return all(began + self._patience < time.monotonic() for began in self._runs.values())

        with self._ended:
            self._ended.wait_for(is_over, self._patience)


class OneAtATime:
    """Calls that come while `work` runs return at once, and share one more run after it.

    Runs are at least `rest` seconds apart. One that takes longer than `patience` seconds may be
    stuck, so one other may overtake it. No more do, or a busy worker's slow runs would multiply
    until they had all of its threads.
    """

    def __init__(self, work: Callable[[], None], patience: float = 10, rest: float = 0) -> None:
        self._work, self._patience, self._rest = work, patience, rest
        self._lock = threading.Lock()
        self._is_wanted, self._runs = False, dict[object, float]()

    def __call__(self) -> None:
        self._is_wanted = True
        while self._take_turn(run := object()):
            try:
                self._work()
                time.sleep(self._rest)
            finally:
                with self._lock:
                    del self._runs[run]

    def _take_turn(self, run: object) -> bool:
        with self._lock:
            now = time.monotonic()
            is_busy = any(now < began + self._patience for began in self._runs.values())
            if not self._is_wanted or is_busy or len(self._runs) > 1:
                return False
            self._is_wanted, self._runs[run] = False, now
            return True
