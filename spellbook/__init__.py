"""The settings, and every way in."""

import gc

__version__ = "0.1.0"

# Starting up makes millions of objects that never die. At Python's default of 700, the collector
# walks them over and over.
gc.set_threshold(20_000)
