import threading
import time
from types import SimpleNamespace

import pytest

from core.sweeps import OneAtATime, UrgentWork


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


def test_slow_runs_do_not_multiply():
    running, most = [], []

    def work():
        running.append(1)
        most.append(len(running))
        if len(most) < 10:
            sweep()
        running.pop()

    sweep = OneAtATime(work, patience=0)
    sweep()
    assert (len(most), max(most)) == (10, 2)


def test_a_run_that_was_overtaken_leaves_the_next_turn_to_the_other(monkeypatch):
    clock = SimpleNamespace(sleep=lambda _: None, monotonic=lambda: 0)
    monkeypatch.setattr("core.sweeps.time", clock)
    threads, has_overtaken, may_end = [], threading.Event(), threading.Event()

    def work():
        threads.append(threading.current_thread())
        if len(threads) == 1:
            clock.monotonic = lambda: 11
            other.start()
            has_overtaken.wait(5)
            sweep()
        elif len(threads) == 2:
            has_overtaken.set()
            may_end.wait(5)

    other = threading.Thread(target=(sweep := OneAtATime(work)))
    sweep()
    may_end.set()
    other.join()
    assert threads == [threading.current_thread(), other, other]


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


def test_routine_work_pauses_until_urgent_work_has_ended():
    urgent = UrgentWork(patience=600)
    routine = threading.Thread(target=urgent.wait, daemon=True)
    with urgent.running():
        routine.start()
        routine.join(0.1)
        assert routine.is_alive()
    routine.join(30)
    assert not routine.is_alive()


@pytest.mark.parametrize(
    ("patience", "now"),
    [(600, 601), (0.01, 0)],
    ids=["it waits on another system", "there is always some that is new"],
)
def test_urgent_work_never_stops_routine_work(monkeypatch, patience, now):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("core.sweeps.time", clock)
    urgent = UrgentWork(patience)
    routine = threading.Thread(target=urgent.wait, daemon=True)
    with urgent.running():
        clock.monotonic = lambda: now
        routine.start()
        routine.join(30)
        assert not routine.is_alive()
