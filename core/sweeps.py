"""Going through due rows so that one bad row holds up no other."""

import logging
from collections.abc import Callable, Iterable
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
