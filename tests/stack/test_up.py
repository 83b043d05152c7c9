import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from demo.clients import Api, Visitor, wait_for
from tests.stack.installation import ROOT, is_running
from tests.world import SETTINGS, draft, email


def apply(installation):
    (installation.folder / "settings.yaml").write_text(json.dumps(SETTINGS))
    return installation.output_of("apply", "settings.yaml")


@pytest.mark.thorough
def test_up_makes_its_keys_restarts_what_dies_and_leaves_nothing_behind(warehouse, installation):
    installation.start("up")
    assert "/welcome/" in installation.said
    assert installation.is_healthy()
    for private in ("", "secret-key", "signing-key.pem", "state.json"):
        assert stat.S_IMODE((installation.home / private).stat().st_mode) & 0o077 == 0
    assert installation.output_of("admin", email("first")).startswith(installation.address)
    second = installation.run("up", "--port", installation.port + 1)
    assert (second.returncode, "is in use: Spellbook is already" in second.stderr) == (1, True)

    apply(installation)
    api = Api(
        installation.address, installation.output_of("token", "bot", "--scope", "read,ingest")
    )
    before = installation.children()
    assert len(before) == 6
    for pid in before:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(installation.children().keys() - before) == 6, "every child to restart")
    wait_for(installation.is_healthy, "health")
    api.post("/check-runs", {"check": "id-unique"})
    assert wait_for(lambda: api.get("/incidents")["items"], "the workers")[0]["status"] == "open"

    children, sockets = installation.children(), installation.socket_folders()
    assert installation.stop() == 0
    assert not any(map(is_running, children))
    assert not any(folder.exists() for folder in sockets)


@pytest.mark.thorough
def test_a_decision_commits_while_redis_hangs_and_the_step_starts_later(warehouse, installation):
    installation.skip_first_start()
    apply(installation)
    installation.start("up")
    api = Api(
        installation.address, installation.output_of("token", "bot", "--scope", "read,propose")
    )
    incident = api.post("/incidents", {"title": "Doubled", "asset": "shop.orders"})
    proposal = api.post(f"/incidents/{incident['id']}/proposals", draft())
    owner = Visitor(installation.address)
    owner.submit(installation.output_of("login-link", email("owner")))

    def step():
        return api.get(f"/proposals/{proposal['id']}")["steps"][0]

    if sys.platform == "linux":  # `up` forks to restart a process, which needs both of these.
        supervisor = Path("/proc", str(installation.process.pid))
        assert len(list(supervisor.glob("task/*"))) == 1
        assert not [fd for fd in supervisor.glob("fd/*") if fd.is_socket()]

    redis = installation.child("-server")
    os.kill(redis, signal.SIGSTOP)
    try:
        owner.press(proposal["url"], "action", "approve")
        assert step()["requests"][0]["status"] == "approved"
    finally:
        os.kill(redis, signal.SIGKILL)
    wait_for(lambda: step()["status"] == "running", "the step to start on an empty Redis")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux signals orphans.")
@pytest.mark.thorough
def test_after_kill_9_no_child_survives_and_the_home_works_again(installation):
    installation.skip_first_start()
    installation.start("up")
    key = installation.output_of("key")
    children, sockets = installation.children(), installation.socket_folders()
    installation.process.kill()
    installation.process.wait()
    wait_for(lambda: not any(map(is_running, children)), "the children to end")
    assert "Applied" in apply(installation)
    assert not any(folder.exists() for folder in sockets)
    assert installation.output_of("key") == key


def test_a_port_in_use_is_said_plainly(installation):
    with socket.create_server(("127.0.0.1", installation.port)):
        done = installation.run("up", "--port", installation.port)
    assert done.returncode == 1
    assert done.stderr == f"Port {installation.port} is in use. Choose another with --port.\n"


@pytest.mark.thorough
def test_commands_run_alone_print_only_their_result_and_errors_as_a_sentence(installation):
    assert f"a new, empty installation, in {installation.home}" in installation.run("stop").stderr
    apply(installation)
    installation.variables["PYTHONIOENCODING"] = "ascii"
    assert apply(installation) == "Nothing to change."
    radius = json.loads(installation.output_of("blast-radius", "revenue", "--json"))["downstream"]
    assert [(each["name"], each["aliases"], each["depth"]) for each in radius] == [
        ("payouts", [], 1)
    ]
    token = installation.output_of("token", "bot")
    assert installation.output_of("token", "bot", "--revoke", "all") == f"Revoked: {token[3:11]}"
    for words, said in (
        (["blast-radius", "revenu"], "There is no asset “revenu”. Did you mean “revenue”?\n"),
        (["aply"], "There is no command “aply”. Did you mean “apply”?\n"),
        (
            ["verify", "x", "--key", "gone.pem"],
            "Cannot read gone.pem: No such file or directory.\n",
        ),
    ):
        done = installation.run(*words)
        assert (done.returncode, done.stdout, done.stderr) == (1, "", said)

    assert "--socket-mode" in installation.run("slack-manifest").stderr
    installation.variables["SPELLBOOK_URL"] = "https://spellbook.example.com/"
    interactivity = json.loads(installation.output_of("slack-manifest"))["settings"][
        "interactivity"
    ]
    assert interactivity["request_url"] == "https://spellbook.example.com/integrations/slack/"

    (installation.home / "signing-key.pem").unlink()
    assert "Restore it from your backup" in installation.run("up").stderr


@pytest.mark.thorough
def test_database_url_replaces_the_private_server(warehouse, installation):
    warehouse.run("CREATE DATABASE outside")
    installation.variables["DATABASE_URL"] = warehouse.server_url.rpartition("/")[0] + "/outside"
    installation.start("up")
    assert "Applied" in apply(installation)
    assert not (installation.home / "postgres").exists()


def test_the_demos_settings_refuse_any_other_home(installation):
    environment = os.environ | {"SPELLBOOK_HOME": str(installation.home)}
    command = [sys.executable, "-c", "import demo.settings"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=False)
    assert b"Only a demo home" in done.stderr


@pytest.mark.thorough
def test_the_freight_demo_plays_to_a_valid_receipt(installation):
    assert "Measured 97.2" in installation.output_of("demo", "freight", "--play", "--out", "out")
    assert "is valid" in installation.output_of(
        "verify", "out/receipt.json", "--key", "out/key.pem"
    )
