"""Starts approved steps, runs them or takes their reports, verifies, and ends incidents."""
