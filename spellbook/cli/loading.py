"""Importing much code quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_code() -> Iterator[None]:
    """Keep the garbage collector away from everything that exists when the block ends.

    Modules live as long as the process, so searching them for garbage is wasted: it took a quarter
    of a short command's time. It also writes to each object, which would end the sharing of its
    page with forked processes.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
