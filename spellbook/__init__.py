"""The settings, and every way in."""
