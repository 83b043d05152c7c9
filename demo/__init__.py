"""Worked incidents on a real warehouse. This app is installed only in a demo's own home."""
