"""Steps and verification never wait for routine checks."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from django.db import connection

from checks import runner
from checks.models import Check, CheckRun
from checks.queue import run_now
from core import worker_jobs
from core.worker_jobs import InlineJob, Stage
from spellbook.worker import tasks
from tests.shop import sql
from tests.sweep_threads import stage_threads


def in_a_thread(task):
    with closing(connection):
        task.run()


def queue_routine_checks(world, count):
    """Each has its own timeout, so its own scan."""
    check = {"asset": "shop.orders", "kind": "row_count", "min": 1}
    world.apply(checks=[check | {"name": f"r{n}", "timeout": f"{n + 10}s"} for n in range(count)])
    run_now(world.actor("oncall"), Check.objects.filter(name__regex=r"^r\d+$"))


def test_a_fix_runs_and_is_verified_while_routine_checks_fill_the_slow_worker(
    world, shop, settings, monkeypatch
):
    proposal = shop.propose(sql())
    world.work()
    world.approve(proposal, "owner")
    threads = settings.CELERY_WORKER_CONCURRENCY
    queue_routine_checks(world, 2 * threads)
    measure, began, let_go = runner.measure, threading.Semaphore(0), threading.Event()

    def hang_if_routine(definitions, timeout):
        if definitions[0].name.startswith("r"):
            began.release()
            let_go.wait(60)
        return measure(definitions, timeout)

    def send(name, **_):
        sent.append(slow_worker.submit(in_a_thread, tasks.app.tasks[name]))

    tasks.register_jobs()

    monkeypatch.setattr(runner, "measure", hang_if_routine)
    monkeypatch.setattr(tasks.app, "send_task", send)
    # Celery's thread pool is this executor.
    with ThreadPoolExecutor(threads) as slow_worker:
        try:
            for _ in range(2 * threads):
                slow_worker.submit(in_a_thread, tasks.app.tasks["spellbook.run_checks"])
            assert all(began.acquire(timeout=20) for _ in range(12))
            for _ in range(4):
                sent = []
                with stage_threads():
                    tasks.sweep.run()
                assert not wait(sent, timeout=20).not_done
            proposal.case.refresh_from_db()
            assert proposal.case.phase == "verified"
            assert not CheckRun.objects.filter(name__regex=r"^r\d+$").exclude(finished_at=None)
        finally:
            let_go.set()


def test_a_step_is_handed_out_while_another_sweep_is_busy_queueing_checks(world, shop, monkeypatch):
    sent, began, let_go = [], threading.Event(), threading.Event()
    monkeypatch.setattr(tasks.app, "send_task", lambda name, **_: sent.append(name))
    proposal = shop.propose(sql())
    world.work()

    def queue_many_checks():
        began.set()
        let_go.wait(60)

    jobs = [*worker_jobs.all_jobs(), InlineJob(Stage.WATCH, queue_many_checks)]
    monkeypatch.setattr(worker_jobs, "all_jobs", lambda: jobs)
    with stage_threads():
        try:
            tasks.sweep.run()
            assert began.wait(20)
            world.approve(proposal, "owner")
            tasks.sweep.run()
            assert "spellbook.run_steps" in sent
        finally:
            let_go.set()


def test_a_free_thread_takes_an_incidents_check_before_older_routine_ones(world, shop):
    queue_routine_checks(world, 3)
    shop.propose(sql())
    runner.run_waiting_checks()
    order = CheckRun.objects.order_by("started_at").values_list("purpose", flat=True)
    assert list(order)[-4:] == ["baseline", "monitor", "monitor", "monitor"]
