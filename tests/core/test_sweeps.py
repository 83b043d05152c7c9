import time
from types import SimpleNamespace

import pytest

from core.sweeps import OneAtATime


def test_calls_during_a_run_share_one_more_run_after_it():
    happened = []

    @OneAtATime
    def sweep():
        happened.append("began")
        for _ in range(5 if len(happened) == 1 else 0):
            sweep()
        happened.append("ended")

    sweep()
    assert happened == ["began", "ended", "began", "ended"]


def test_a_stuck_run_holds_up_no_other():
    happened = []

    def work():
        happened.append("began")
        if len(happened) == 1:
            sweep()
        happened.append("ended")

    sweep = OneAtATime(work, patience=0)
    sweep()
    assert happened == ["began", "began", "ended", "ended"]


def test_a_run_that_raised_holds_up_no_other():
    sweep = OneAtATime(lambda: 1 / 0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            sweep()


def test_a_call_during_the_rest_is_served_after_it(monkeypatch):
    done = []

    def rest(seconds):
        if done == ["work"]:
            sweep()
        done.append(seconds)

    monkeypatch.setattr("core.sweeps.time", SimpleNamespace(sleep=rest, monotonic=time.monotonic))
    sweep = OneAtATime(lambda: done.append("work"), rest=2)
    sweep()
    assert done == ["work", 2, "work", 2]
