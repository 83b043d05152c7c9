"""The tests that take `prefect` run against the fake and a real server, which must agree."""

import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from connectors.errors import ConnectorError, Refused
from connectors.jobs.base import NotStarted
from connectors.jobs.prefect import RECORDING_DELAY, PrefectConnection
from connectors.transport import http
from demo.catalog import estate
from demo.catalog.systems import reindex
from demo.fakes.elasticsearch import FakeElasticsearch
from demo.fakes.prefect import FakePrefect
from demo.fakes.server import Reply
from tests.connectors.launches import ending, interfere, launch_of, until
from tests.shop import job

JOB = "re build/prød"
SCHEMA = {"type": "object", "properties": {"hours": {"type": "integer"}}, "required": ["hours"]}


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setenv("PREFECT_AUTH", "spellbook:secret")
    with closing(FakePrefect(auth_string="spellbook:secret", csrf=True)) as server:
        server.config = {"name": "prefect", "kind": "prefect", "url": server.api_url}
        server.config["auth_string"] = "${PREFECT_AUTH}"
        yield prepared(server)


@pytest.fixture(params=["fake", "real_prefect"])
def prefect(request):
    return prepared(request.getfixturevalue(request.param))


def prepared(server):
    server.system, server.done = PrefectConnection(**server.config), []
    server.deploy(JOB, SCHEMA, lambda hours: server.done.append(hours))
    return server


def fail(**_):
    raise ValueError("first@example.com")


def test_rule_11_an_attempt_runs_once_and_is_found_without_its_id(prefect):
    system, launch = prefect.system, launch_of(JOB, hours=3)
    assert system.test() == "sees 1 deployment."
    prefect.is_working.clear()

    run = system.start(launch)

    assert (run.status, run.summary) == ("running", "Queued.")
    assert run.link == f"{prefect.api_url.removesuffix('/api')}/runs/flow-run/{run.id}"
    assert system.start(launch) == system.poll(launch, "") == run
    assert system.start(replace(launch, parameters={"hours": 4})).status == "unknown"
    prefect.is_working.set()
    assert ending(system, launch, run.id).status == "done"
    system.cancel(launch, run.id)
    assert system.poll(launch, "").status == "done"
    assert prefect.done == [3]


@pytest.mark.parametrize("hours", [3, "not a number"])
def test_rule_11_a_slow_worker_cannot_start_what_was_given_up(prefect, hours):
    launch = launch_of(JOB, hours=hours)

    run = prefect.system.poll(launch, "")

    assert (run.status, run.summary) == ("failed", "The flow never started, and now it cannot.")
    if hours == 3:
        assert prefect.system.start(launch) == run
    assert prefect.done == []


def test_rule_13_a_failed_flow_is_reported_without_its_message(prefect):
    prefect.deploy(JOB, SCHEMA, fail)
    launch = launch_of(JOB, hours=3)

    run = ending(prefect.system, launch, prefect.system.start(launch).id)

    assert (run.status, run.summary) == ("failed", "The flow failed.")


def test_what_prefect_refuses_never_started(prefect, monkeypatch):
    with pytest.raises(NotStarted, match="do not fit the schema"):
        prefect.system.start(launch_of(JOB, hours="three"))
    with pytest.raises(NotStarted, match="no deployment “re build/test”"):
        prefect.system.start(launch_of("re build/test", hours=3))
    monkeypatch.setenv("PREFECT_AUTH", "spellbook:wrong")
    with pytest.raises(NotStarted, match="Check its api_key or auth_string"):
        prefect.system.start(launch_of(JOB, hours=3))


def test_a_run_that_is_gone_is_unknown(prefect):
    gone = "00000000-0000-4000-8000-000000000000"
    assert prefect.system.poll(launch_of(JOB, hours=3), gone).status == "unknown"
    assert prefect.system.poll(launch_of("re build/deleted"), "").status == "unknown"


def test_cancelling_a_queued_run_and_a_running_one(prefect):
    system, began, release = prefect.system, threading.Event(), threading.Event()
    prefect.deploy(JOB, SCHEMA, lambda hours: (began.set(), release.wait(120)))
    queued, running = launch_of(JOB, hours=1), launch_of(JOB, hours=2)
    prefect.is_working.clear()
    system.cancel(queued, system.start(queued).id)
    assert system.poll(queued, "").summary == "It was cancelled."

    prefect.is_working.set()
    run = system.start(running)
    assert began.wait(120)
    assert system.poll(running, run.id).summary == "Running."
    system.cancel(running, "")
    system.cancel(running, run.id)
    assert system.poll(running, run.id).summary == "Cancelling."
    release.set()


def test_a_real_flow_that_swallows_a_failed_task_has_failed(real_prefect, monkeypatch):
    monkeypatch.setattr("connectors.jobs.prefect.RECORDING_DELAY", RECORDING_DELAY)
    real_prefect.deploy(JOB, SCHEMA, fail)
    system, launch = (
        PrefectConnection(**real_prefect.config),
        launch_of(JOB, hours=1, forgiving=True),
    )
    run = system.start(launch)

    assert ending(system, launch, run.id).summary == "The flow completed, but 1 task failed."


@pytest.mark.parametrize(
    ("seconds_ago", "task_state", "status"),
    [
        (0, None, "running"),
        (0, "FAILED", "failed"),
        (60, None, "done"),
        (60, "COMPLETED", "done"),
        (60, "RUNNING", "running"),
        (600, "RUNNING", "unknown"),
    ],
)
def test_a_flow_is_done_only_once_its_tasks_are_recorded(fake, seconds_ago, task_state, status):
    launch = launch_of(JOB, hours=3)
    run = ending(fake.system, launch, fake.system.start(launch).id)
    fake.runs[run.id]["end_time"] = str(datetime.now(UTC) - timedelta(seconds=seconds_ago))
    if task_state:
        fake.task_runs.append({"flow_run_id": run.id, "state_type": task_state})

    assert fake.system.poll(launch, run.id).status == status


@pytest.mark.thorough
def test_the_catalog_demos_reindex_is_conducted_through_a_real_server(world, real_prefect):
    world.warehouse.run(
        "CREATE SCHEMA analytics; CREATE TABLE analytics.product_docs AS"
        " SELECT n AS sku, 'A lamp' AS body, now() AS updated_at FROM generate_series(1, 3) AS n"
    )
    checks = ["index-count-matches", "index-newest-matches"]
    shop = estate.settings() | {"connections": [real_prefect.config]}
    shop["domains"][0] |= {"page": None}
    shop["jobs"] = [each for each in shop["jobs"] if each["connection"] == "prefect"]
    with closing(FakeElasticsearch()) as search, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEARCH_KEY", search.api_key)
        shop["connections"].append(
            {"name": "search", "kind": "elasticsearch", "url": search.address}
            | {"api_key": "${SEARCH_KEY}"}
        )
        world.apply(**shop)
        search.indices[estate.INDEX] = []
        real_prefect.deploy(
            estate.REINDEX_FLOW, {}, lambda: reindex(search, world.warehouse.owner_url)
        )
        incident = world.open(estate.INDEX, "The index is stale")
        proposal = world.propose(job(name="reindex-products"), incident=incident, checks=checks)
        world.approve(proposal, "search")

        until(lambda: world.work() or world.status(proposal) not in ("pending", "running"))

    world.warehouse.run("DROP SCHEMA analytics CASCADE")
    assert (world.status(proposal), len(search.indices[estate.INDEX])) == ("verified", 3)
    (step,) = world.receipt(incident).history.started_steps()
    assert step.ended.event.link.startswith(real_prefect.api_url.removesuffix("/api"))


def test_failed_tasks_are_counted_over_pages_and_only_for_the_last_try(fake):
    launch = launch_of(JOB, hours=3)
    run = ending(fake.system, launch, fake.system.start(launch).id)
    fake.runs[run.id]["run_count"] = 2
    task = {"flow_run_id": run.id, "state_type": "FAILED", "flow_run_run_count": 1}
    fake.task_runs += [task] * 250
    assert fake.system.poll(launch, run.id).status == "done"

    fake.task_runs.append(task | {"flow_run_run_count": 2})

    assert fake.system.poll(launch, run.id).summary == "The flow completed, but 1 task failed."


def test_rule_11_after_a_lost_reply_asking_again_gives_the_same_run(fake):
    interfere(fake, "create_flow_run", Reply("", 504), after_acting=True)
    assert [fake.system.start(launch_of(JOB, hours=3)).id] == list(fake.runs)


def test_rule_11_a_refusal_after_a_lost_reply_is_not_certain(fake):
    launch, answer = launch_of(JOB, hours=3), fake.answer

    def lose_the_reply_then_refuse(call):
        reply = Reply({}, 401) if fake.runs else answer(call)
        return Reply("", 504) if reply.status == 201 else reply

    fake.answer = lose_the_reply_then_refuse
    with pytest.raises(ConnectorError, match="HTTP 401") as raised:
        fake.system.start(launch)

    assert not isinstance(raised.value, NotStarted)
    fake.answer = answer
    assert ending(fake.system, launch).status == "done"
    assert fake.done == [3]


def test_a_rate_limit_is_waited_out_and_an_outage_is_no_verdict(fake):
    launch = launch_of(JOB, hours=3)
    interfere(fake, "create_flow_run", Reply({}, 429))
    run = fake.system.start(launch)
    assert len(fake.runs) == 1

    fake.outage = Reply({}, 503)
    with pytest.raises(ConnectorError, match="Check that it is healthy"):
        fake.system.poll(launch, run.id)
    with pytest.raises(NotStarted):
        fake.system.start(launch_of(JOB, hours=3))


def test_a_refusal_to_cancel_is_an_error_though_it_comes_as_a_200(fake):
    fake.is_working.clear()
    launch = launch_of(JOB, hours=3)
    run = fake.system.start(launch)
    interfere(fake, "set_state", Reply({"status": "WAIT", "state": None}))

    with pytest.raises(Refused, match="would not cancel"):
        fake.system.cancel(launch, run.id)


def test_a_value_that_prefect_would_expand_is_refused(fake):
    template = [{"__prefect_kind": "jinja", "template": "{{ 1 + 1 }}"}]
    with pytest.raises(NotStarted, match="would expand"):
        fake.system.start(launch_of(JOB, hours=3, days=template))
    assert not fake.calls


def test_cloud_takes_a_key_and_links_to_its_own_pages(monkeypatch):
    monkeypatch.setenv("KEY", "pnu_key")
    with closing(FakePrefect(api_key="pnu_key")) as server:
        system = PrefectConnection(name="p", kind="prefect", url=server.api_url, api_key="${KEY}")
        assert system.test() == "sees 0 deployments."
    with http.Api("Prefect", "https://api.prefect.cloud/api/accounts/a/workspaces/w") as unused:
        link = system._link(unused, {"id": "r"})
    assert link == "https://app.prefect.cloud/account/a/workspace/w/runs/flow-run/r"
