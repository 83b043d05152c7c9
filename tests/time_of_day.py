"""For tests that must keep the real clock, because dbt, git or a warehouse's driver reads it."""

import time

from checks.monitors import freshness


def judge_freshness_as_at_six(monkeypatch):
    """Rows that end the day before yesterday are on time in the morning, and late by noon."""
    since_six = time.time() % freshness.DAY - 6 * freshness.HOUR
    monkeypatch.setattr(freshness, "UNLEARNED_DELAY", freshness.UNLEARNED_DELAY + since_six)
