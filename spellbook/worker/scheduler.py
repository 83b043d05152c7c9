"""The scheduler only keeps time. It reads no database, so it does not load Django.

Celery's own scheduler would load it, which is why that is not used.
"""

import logging
import os
import ssl
import time
from typing import NamedTuple, NoReturn

from celery import Celery

logger = logging.getLogger("spellbook.worker.scheduler")


class Tick(NamedTuple):
    task: str
    queue: str
    every: int
    """In seconds."""
    first_after: int = 0


TICKS = [
    Tick("spellbook.scheduled_sweep", "quick", every=3),
    Tick("spellbook.pulse", "slow", every=5),
    # Soon after a start too, or a scheduler that is restarted often would never get to it.
    Tick("spellbook.tidy", "quick", every=3600, first_after=300),
]


def keep_time(app: Celery) -> NoReturn:
    due = {tick: time.monotonic() + tick.first_after for tick in TICKS}
    while True:
        tick = min(due, key=due.__getitem__)
        time.sleep(max(0, due[tick] - time.monotonic()))
        due[tick] = time.monotonic() + tick.every
        try:
            app.send_task(tick.task, queue=tick.queue, expires=max(10, tick.every), retry=False)
        except Exception as error:
            logger.warning("Could not send %s: %s", tick.task, type(error).__name__)


def broker_tls() -> dict[str, ssl.VerifyMode] | None:
    """Left alone, Celery would accept any certificate. Options in the address still win."""
    is_tls = os.environ.get("REDIS_URL", "").startswith("rediss://")
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED} if is_tls else None


def sender() -> Celery:
    return Celery(
        broker=os.environ["REDIS_URL"],
        broker_transport_options={"socket_timeout": 5},
        broker_use_ssl=broker_tls(),
        fixups=[],  # Django's is the only one.
    )
