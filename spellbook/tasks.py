"""Celery's tasks. They carry no payload: the work is found in the database."""

import os

from celery import Celery
from django.conf import settings

from core.sweeps import OneAtATime
from core.wake import SWEEP_TASK

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "spellbook.settings")
# Django's checks import every page and the API, which a worker never uses.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("spellbook")
app.config_from_object("django.conf:settings", namespace="CELERY")

# Celery imports this module before Django is ready, so each task imports what it needs.


@app.task(name=SWEEP_TASK)
def sweep(is_scheduled: bool = False) -> None:
    from spellbook.models import Heartbeat

    if is_scheduled:  # Sweeps that a commit asked for would hide a dead scheduler.
        Heartbeat.beat("scheduler")
    _sweep_and_hand_out()


# Every commit asks for a sweep. Side by side they would fill a busy worker's threads, and the
# messages queued behind them would expire unsent.
@OneAtATime
def _sweep_and_hand_out() -> None:
    from conductor import execution, retests, revoking
    from conductor.playbooks import running as playbooks
    from incidents.checks.queue import claimable_runs
    from integrations.sending import services_with_work
    from spellbook import probing, sweeping

    sweeping.sweep()
    for _ in probing.due():
        visit_connection.apply_async(expires=10)
    for _ in services_with_work():
        deliver.apply_async(expires=10)
    for _ in claimable_runs().values("scan").distinct()[: app.conf.worker_concurrency]:
        run_checks.apply_async(expires=10)
    trace_columns.apply_async(expires=10)
    if settings.EXPORT_SPANS:
        export_spans.apply_async(expires=10)
    for _ in range(min(execution.waiting_count(), app.conf.worker_concurrency)):
        run_steps.apply_async(expires=10)
    if retests.due().exists():
        run_retests.apply_async(expires=10)
    for _ in revoking.due_grants()[: app.conf.worker_concurrency // 2]:
        revoke.apply_async(expires=10)
    if playbooks.waiting().exists():
        run_playbooks.apply_async(expires=10)


@app.task(name="spellbook.run_steps", queue="slow")
def run_steps() -> None:
    from conductor.execution import work_on_one

    while work_on_one():
        pass


@app.task(name="spellbook.run_retests", queue="slow")
def run_retests() -> None:
    from conductor.retests import work_on_one

    while work_on_one():
        pass


@app.task(name="spellbook.revoke")
def revoke() -> None:
    """On the quick queue, because it is a deadline."""
    from conductor.revoking import revoke_one

    revoke_one()


@app.task(name="spellbook.run_playbooks", queue="slow")
def run_playbooks() -> None:
    from conductor.playbooks import running

    running.run_playbooks()


@app.task(name="spellbook.export_spans", queue="slow")
def export_spans() -> None:
    from spellbook.telemetry import exporting

    exporting.export_spans()


@app.task(name="spellbook.trace_columns", queue="slow")
def trace_columns() -> None:
    """Sent with every sweep, so it also shows that the slow queue is being served."""
    from catalog.imports.tracing import trace_waiting
    from spellbook.models import Heartbeat

    Heartbeat.beat("slow")
    trace_waiting()


@app.task(name="spellbook.run_checks", queue="slow")
def run_checks() -> None:
    from incidents.checks.runner import run_waiting_checks

    run_waiting_checks()


@app.task(name="spellbook.visit_connection", queue="slow")
def visit_connection() -> None:
    from spellbook.probing import visit_one

    visit_one()


@app.task(name="spellbook.deliver")
def deliver() -> None:
    """Takes one service. So a service that hangs holds one thread, and nothing waits behind it."""
    from integrations.sending import serve_one

    serve_one()


@app.task(name="spellbook.tidy")
def tidy() -> None:
    from spellbook import sweeping

    sweeping.tidy()
