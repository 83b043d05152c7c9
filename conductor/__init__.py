"""Starts approved steps, takes their reports, verifies, and ends incidents."""
