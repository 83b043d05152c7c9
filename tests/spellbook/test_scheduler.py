import os
import subprocess
import sys
from collections import Counter

import pytest

from checks.queue import run_now
from checks.selectors import check_by_name
from spellbook.models import Heartbeat
from spellbook.worker import scheduler, tasks
from tests.sweep_threads import stage_threads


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
        (tasks.scheduled_sweep.name, "quick"): 2367,
        (tasks.pulse.name, "slow"): 1420,
        (tasks.tidy.name, "quick"): 2,
    }


@pytest.mark.parametrize(
    ("beating", "is_sent"), [(["scheduler", "slow"], True), (["scheduler"], False), ([], True)]
)
def test_work_does_not_pile_up_for_a_slow_worker_that_is_away(world, monkeypatch, beating, is_sent):
    sent = []
    monkeypatch.setattr(tasks.app, "send_task", lambda name, **_: sent.append(name))
    run_now(world.actor("oncall"), [check_by_name("has-rows")])
    for name in beating:
        Heartbeat.beat(name)
    with stage_threads():
        tasks.sweep.run()
    assert ("spellbook.run_checks" in sent) == is_sent


def test_the_certificate_of_a_redis_behind_tls_is_checked_unless_its_address_says_not():
    # It only reads the settings of connections, and opens none.
    program = """if True:
        from spellbook.worker import scheduler, tasks
        for app in (scheduler.sender(), tasks.app):
            print(app.connection_for_write().ssl["ssl_cert_reqs"].name)
    """
    for query, demand in (("", "CERT_REQUIRED"), ("?ssl_cert_reqs=none", "CERT_NONE")):
        environment = os.environ | {"REDIS_URL": f"rediss://redis.example.com{query}"}
        environment["DJANGO_SETTINGS_MODULE"] = "spellbook.settings"
        said = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
        assert said.split() == [demand] * 2
