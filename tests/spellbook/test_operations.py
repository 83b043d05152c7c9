"""Health, metrics, logs, and retention."""

import json
import logging
import sys
from datetime import timedelta

from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from checks.baselines import detector
from checks.models import CheckRun, MetricPoint
from checks.mutes import mute
from checks.selectors import check_by_name, freeze
from checks.verdicts.series_history import series_of
from integrations.log_follower import follow_log
from integrations.models import Delivery, Service
from receipts.models import Entry
from receipts.sequencer import place_entries
from spellbook.logs import JsonFormatter
from spellbook.models import Heartbeat
from spellbook.worker import tasks


def stalled(query=""):
    reply = Client().get(f"/healthz{query}")
    parts = {name for name, state in reply.json().items() if state != "ok"}
    assert reply.status_code == (503 if parts else 200)
    return parts


def test_health_names_each_part_that_is_stalled(clock, world, mail):
    def a_while_later():
        clock.shift(timedelta(seconds=61))
        Heartbeat.beat("sweep")
        Heartbeat.beat("advance")
        Heartbeat.beat("follow_up")
        Heartbeat.beat("scheduler")
        Heartbeat.beat("slow")

    world.work()
    assert stalled() == set()
    clock.shift(timedelta(seconds=31))
    assert stalled() == {"workers", "scheduler", "slow_worker"}
    assert stalled("?only=database") == set()
    world.sweep()
    assert stalled() == {"scheduler", "slow_worker"}

    world.propose()
    a_while_later()
    assert stalled() == {"sequencer"}
    place_entries()
    assert stalled() == {"deliveries"}
    world.sweep()
    follow_log()
    assert Delivery.objects.filter(finished_at=None).exists()
    a_while_later()
    assert stalled() == {"deliveries"}
    Service.objects.update(paused_until=timezone.now() + timedelta(seconds=50))
    a_while_later()
    assert stalled() == set()  # The service asked for that wait.
    world.work()
    assert stalled() == set()
    assert "Did you mean “workers”" in Client().get("/healthz?only=worker").json()["detail"]


def test_metrics_need_a_token_that_reads_and_count_the_work(world):
    def scrape(token):
        return Client().get("/metrics", headers={"Authorization": f"Bearer {token}"})

    world.propose()
    world.work()
    Client().get("/sign-in/link/a-secret/")
    assert world.browser("admin").get("/metrics").status_code == 401
    assert scrape("sb_wrong").status_code == 401
    assert scrape(world.token(scopes=["ingest"])).status_code == 403
    entries = Entry.objects.filter(leaf__isnull=False).count()
    text = scrape(world.token()).text
    found = {
        (sample.name.removeprefix("spellbook_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert found["open_incidents", "awaiting_approval"] == found["pending_requests",] == 1
    assert (found["healthy", "scheduler"], found["log_entries",]) == (1, entries)
    assert found["request_seconds_count", "/metrics", "401"] >= 2
    assert "a-secret" not in text


def test_a_json_log_line_is_one_line_whatever_it_says():
    try:
        raise ValueError("two\nlines")
    except ValueError:
        record = logging.LogRecord("core", logging.ERROR, "", 1, "“%s”", ("a\nb",), sys.exc_info())
    (line,) = JsonFormatter().format(record).splitlines()
    said = json.loads(line)
    assert (said["level"], said["logger"], said["message"]) == ("error", "core", "“a\nb”")
    assert said["exception"].endswith("ValueError: two\nlines")


def test_retention_spares_the_latest_result_the_last_pass_and_open_incidents(clock, world):
    def results(name):
        return list(CheckRun.objects.filter(name=name).order_by("pk").values_list("status", "pk"))

    for _ in range(3):
        world.run_check("has-rows", "id-unique")
        clock.shift(timedelta(hours=1))
    watched, (*_, last_pass) = results("id-unique"), results("has-rows")
    mute(world.actor("owner"), [check_by_name("has-rows")], timezone.now() + timedelta(days=1))
    world.warehouse.run("DROP TABLE shop.orders")
    for _ in range(2):
        world.run_check("has-rows")
        clock.shift(timedelta(hours=1))
    everything, entries = results("has-rows"), Entry.objects.count()

    clock.shift(timedelta(days=89))
    tasks.tidy()
    assert results("has-rows") == everything
    clock.shift(timedelta(days=2))
    tasks.tidy()
    assert results("has-rows") == [last_pass, everything[-1]]
    assert (results("id-unique"), len(watched), Entry.objects.count()) == (watched, 3, entries)


def test_retention_spares_the_points_that_a_baseline_needs(clock, world, settings):
    settings.KEEP_RESULTS = timedelta(days=1)
    world.apply(metrics=[{"name": name, "asset": "shop.orders"} for name in ("calm", "watched")])
    world.propose(checks=["watched"])
    series = {name: series_of(freeze(check_by_name(name))) for name in ("calm", "watched")}
    edge, hour = timezone.now() - detector.HISTORY, timedelta(hours=1)
    for each in series.values():
        for at in (edge - hour, edge + hour):
            MetricPoint.objects.create(series=each, at=at, value=1)
    tasks.tidy()
    assert set(MetricPoint.objects.values_list("series", "at")) == {
        (series["calm"], edge + hour),
        (series["watched"], edge - hour),
        (series["watched"], edge + hour),
    }
