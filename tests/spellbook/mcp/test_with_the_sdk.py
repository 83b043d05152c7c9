"""The SDK's own client, over real HTTP and over stdio. It checks each reply against its schema."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import httpx2
import psycopg
import pytest
import uvicorn
from a2wsgi import WSGIMiddleware
from anyio.from_thread import start_blocking_portal
from django.core.wsgi import get_wsgi_application
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from accounts.actors import COMMAND, Actor
from accounts.models import Agent
from accounts.tokens import revoke_tokens
from catalog import query_permissions
from catalog.selectors import asset_by_name
from demo.clients import wait_for
from demo.company import AGENT
from demo.freight import SCENARIO, estate
from demo.warehouse import READER_VARIABLE
from receipts.proof import keys, receipt
from spellbook.cli.main import main
from spellbook.runtime.stack import free_port
from tests.stack.installation import ROOT
from tests.world import hold, manual

COMMAND_LINE = [sys.executable, str(ROOT / "manage.py"), "mcp"]


@pytest.fixture
def address(world):
    port, application = free_port(), WSGIMiddleware(get_wsgi_application())
    server = uvicorn.Server(uvicorn.Config(application, port=port, lifespan="off", log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    wait_for(lambda: server.started, "the web server")
    yield f"http://127.0.0.1:{port}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def freight(world, monkeypatch):
    """The demo's warehouse and catalog, with no check scheduled."""
    world.warehouse.run("CREATE DATABASE freight")
    with psycopg.connect(world.warehouse.owner_url, dbname="freight", autocommit=True) as owner:
        owner.execute(SCENARIO.warehouse_sql)
        reader = psycopg.conninfo.make_conninfo(world.warehouse.url, dbname="freight")
        monkeypatch.setenv(READER_VARIABLE, reader)
        settings = SCENARIO.settings()
        settings["domains"][0]["page"] = None
        settings["checks"] = [check | {"every": None} for check in settings["checks"]]
        in_freight = partial(psycopg.connect, world.warehouse.owner_url, dbname="freight")
        monkeypatch.setattr("demo.warehouse.connect", in_freight)
        world.apply(connections=SCENARIO.start_fakes())
        world.apply(**settings)
        SCENARIO.replay()
    yield
    world.warehouse.run("DROP DATABASE freight WITH (FORCE)")


@pytest.fixture
def workers(world, monkeypatch):
    """They work whenever a tool waits for them."""
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: world.work())
    monkeypatch.setattr("spellbook.mcp.conventions.time", clock)


@contextmanager
def connected(server, **options):
    """The client runs on a thread of its own, so that the test can also play the people."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):

        def call(tool, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        yield client, call


def over_http(address, token):
    http = httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
    )
    return streamable_http_client(f"{address}/mcp", http_client=http)


@pytest.mark.thorough
def test_freight_goes_from_symptom_to_receipt_by_tools_alone(world, address, freight, workers):
    def press(request, action):
        browser = world.browser(request["approver"].partition("@")[0])
        page = browser.get(request["url"]).text
        shown = dict(re.findall(r'name="(digest-\d+|step)" value="(\w+)"', page))
        assert browser.post(request["url"], shown | {"action": action}).status_code in (302, 303)
        world.work()

    with connected(over_http(address, world.token(AGENT))) as (client, call):
        assert "No tool approves" in client.instructions
        table = call("search_assets", query="tms ship")["items"][0]["name"]
        upstream = call("trace_cross_platform_lineage", asset=table, direction="upstream")
        feeder = upstream["items"][0]["name"]
        listed = [check["name"] for check in call("explain_table", asset=table)["checks"]["items"]]
        report = {"asset": table, "symptom": "Invoices match no shipment", "checks": listed}
        findings = wait_for(lambda: call("diagnose_incident", **report)["findings"], "findings")
        incident, cause = findings["incident"]["id"], findings["causes"][0]
        assert cause["asset"] == "tms_cdc"
        owner = Actor("browser", person=asset_by_name(table).owners()[0])
        query_permissions.allow(owner, asset_by_name(table), Agent.objects.get(name=AGENT))
        masks = {"kind": "pattern", "column": "carrier_pro_id", "never_matches": "^x+$"}
        (probed,) = call("run_quality_check", probe=masks | {"asset": table})["runs"]
        assert (probed["status"], probed["value"] > 100) == ("failed", True)
        delivery = call("blast_radius_analysis", asset=table)["acts_first"]["name"]
        assert delivery in [
            step["asset"] for step in call("draft_steps", incident=incident)["steps"]
        ]
        fix = {
            "incident": incident,
            "cause": cause["title"],
            "checks": listed,
            "steps": [
                hold("hold-delivery", delivery),
                manual("exempt-field", feeder),
                manual("reload-rows", table, after=["exempt-field"]),
            ],
        }
        tried, progress = (
            call("remediate", **fix, dry_run=True),
            call("remediate", **fix)["submitted"],
        )
        assert tried["must_approve"] == progress["must_approve"]
        assert progress["must_approve"] == [estate.GOVERNANCE, estate.LOOKER, estate.STREAMS]
        assert "no receipt yet" in call("get_receipt", incident=incident)

        def move():
            proposal = call("get_proposal", proposal=progress["proposal"]["id"])["proposal"]
            requests = [request for step in proposal["steps"] for request in step["requests"]]
            running = [step for step in proposal["steps"] if step["status"] == "running"]
            if pending := [request for request in requests if request["status"] == "pending"]:
                press(pending[0], "approve")
            elif running:
                SCENARIO.steps[running[0]["key"]].do()
                press(running[0]["requests"][0], "done")
            return proposal["status"] == "verified"

        wait_for(move, "the fix to be verified")
        found, file, offset = call("get_receipt", incident=incident), "", 0
        while offset is not None:
            part = call("get_receipt_file", incident=incident, offset=offset)
            file, offset = file + part["text"], part["next_offset"]
        assert call("export_otel_spans", incident=incident)["otlp"]["resourceSpans"]
    key = keys.read_public(part["public_key"].encode())
    assert receipt.verify(file.encode(), key).payload.outcome == found["outcome"] == "verified"
    assert sorted(found["steps"]["items"][1]["approved_by"]) == [estate.GOVERNANCE, estate.STREAMS]
    proof = [(m["before"]["status"], m["after"]["status"]) for m in found["measured"]["items"]]
    assert ("failed", "passed") in proof


def test_stdio_serves_the_same_tools_until_its_token_is_revoked(world, address):
    variables = {"SPELLBOOK_URL": address, "SPELLBOOK_TOKEN": world.token(scopes=["read"])}
    server = StdioServerParameters(command=COMMAND_LINE[0], args=COMMAND_LINE[1:], env=variables)
    incident = world.open(title="Orders are doubled – again")
    with connected(server, mode="legacy") as (client, call):
        assert "No tool approves" in client.instructions
        assert call("list_incidents")["items"][0]["title"] == incident.title
        assert "needs the propose scope" in call("add_comment", incident=incident.pk, text="Hi")
        revoke_tokens(COMMAND, Agent.objects.get(name="bot"))
        assert "Send a live token" in call("list_incidents")


def test_stdio_stops_with_a_reason_and_keeps_standard_output_clean(address, monkeypatch, capsys):
    monkeypatch.setattr("connectors.transport.http.FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr("sys.argv", ["spellbook", "mcp"])
    for url, token, reason in [
        (address, "", "Set SPELLBOOK_TOKEN"),
        (address, "sb_wrong", "Send a live token"),
        (f"http://127.0.0.1:{free_port()}", "sb_any", "Start `spellbook up`"),
    ]:
        monkeypatch.setenv("SPELLBOOK_URL", url)
        monkeypatch.setenv("SPELLBOOK_TOKEN", token)
        assert main() == 1
        said = capsys.readouterr()
        assert (said.out, reason in said.err) == ("", True)


def test_nothing_loads_the_sdks_until_they_are_needed():
    script = (
        "import django, sys; django.setup();"
        "import spellbook.urls, spellbook.worker.tasks, spellbook.telemetry.export;"
        "print([name for name in ('mcp', 'opentelemetry.sdk') if name in sys.modules])"
    )
    variables = os.environ | {"DJANGO_SETTINGS_MODULE": "spellbook.settings"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=variables) == b"[]\n"
    )
