"""A claimed row stays its worker's for as long as that worker lives, and little longer."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import DatabaseError, connection
from django.db.models import QuerySet
from django.utils import timezone

LEASE = timedelta(seconds=20)
logger = logging.getLogger(__name__)


@contextmanager
def renewing(rows: QuerySet) -> Iterator[None]:
    """Keep pushing back `lease_until` on `rows` while the block runs."""
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(LEASE.total_seconds() / 4):
            try:
                rows.update(lease_until=timezone.now() + LEASE)
            except DatabaseError:
                logger.warning("Could not renew a lease on %s", rows.model.__name__)
            finally:
                connection.close()

    renewer = threading.Thread(target=renew, name="lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        finished.set()
        renewer.join()
