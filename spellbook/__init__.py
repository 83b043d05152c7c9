"""The settings, and every way in."""

__version__ = "0.2.0"
