import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from spellbook.worker import tasks


@contextmanager
def stage_threads():
    """Wait for the sweep's later stages at the end, so that none runs on into another test."""
    without_rests = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: None)
    with (
        patch("core.sweeps.time", without_rests),
        ThreadPoolExecutor(8) as threads,
        patch.object(tasks, "stage_threads", threads),
    ):
        yield
