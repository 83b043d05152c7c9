from collections import Counter

import pytest

from spellbook import scheduler, tasks


class Enough(BaseException):
    pass


def test_it_keeps_time_through_an_outage_of_the_broker(monkeypatch):
    class Time:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            if self.now >= 7200:
                raise Enough

    class Broker:
        def send_task(self, task, queue, **options):
            if 1000 <= time.now < 1100:
                raise ConnectionError
            sent[task, queue] += 1

    time, sent = Time(), Counter()
    monkeypatch.setattr(scheduler, "time", time)
    with pytest.raises(Enough):
        scheduler.keep_time(Broker())
    assert sent == {
        (tasks.scheduled_sweep.name, "quick"): 3550,
        (tasks.pulse.name, "slow"): 3550,
        (tasks.tidy.name, "quick"): 2,
    }
