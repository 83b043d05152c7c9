"""The services alone, as the files in deploy/ run them, and a backup restored."""

import json
import re
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from ruamel.yaml import YAML

from demo.clients import wait_for
from spellbook.cli.parser import build_parser
from spellbook.runtime.home import Home
from spellbook.runtime.servers import PrivateServers
from tests.stack.installation import ROOT


def deployed_commands():
    units = "".join(path.read_text() for path in (ROOT / "deploy/systemd").glob("*.service"))
    started = re.findall(r"^ExecStart=\S+/spellbook (.*)", units, re.MULTILINE)
    services = YAML().load(ROOT / "deploy/compose.yaml")["services"].values()
    composed = [list(each["command"]) for each in services if "build" in each]
    return [line.replace("%i", "quick").split() for line in started] + composed


def test_the_deploy_files_run_commands_that_exist():
    commands = deployed_commands()
    assert {words[0] for words in commands} == {"migrate", "web", "worker", "scheduler"}
    for words in commands:
        if words != ["migrate"]:
            assert build_parser()[0].parse_args(words).handler.startswith("spellbook.cli.services")


def test_a_missing_secret_stops_start_up_and_none_is_made(installation):
    done = installation.run("web")
    assert done.returncode == 1
    for missing in ("DATABASE_URL", "REDIS_URL", "SPELLBOOK_URL", "secret key", "signing key"):
        assert missing in done.stderr
    assert not installation.home.exists()


def test_each_service_runs_alone_behind_a_tls_proxy(warehouse, installation):
    def get(path, **headers):
        with closing(HTTPConnection("127.0.0.1", installation.port, timeout=20)) as web:
            try:
                web.request("GET", path, headers=headers)
            except ConnectionRefusedError:
                return None
            reply = web.getresponse()
            reply.text = reply.read().decode()
            return reply

    with ExitStack() as cleanup:
        (installation.folder / "logs").mkdir()
        servers = cleanup.enter_context(closing(PrivateServers(Home(installation.folder))))
        warehouse.run("CREATE DATABASE alone")
        installation.variables = {
            "DATABASE_URL": warehouse.server_url.rpartition("/")[0] + "/alone",
            "REDIS_URL": servers.start_redis(),
            "SPELLBOOK_URL": "https://spellbook.example.com",
            "SPELLBOOK_LOG_FORMAT": "json",
        }
        installation.output_of("migrate")
        checked = installation.output_of("check", "--deploy", "--fail-level", "WARNING")
        assert checked == "System check identified no issues (0 silenced)."

        web = installation.spawn("web", "--port", installation.port, stderr=subprocess.PIPE)
        cleanup.callback(web.communicate, timeout=60)
        cleanup.callback(web.terminate)
        assert json.loads(web.stderr.readline())["logger"] == "uvicorn.error"
        assert '"workers": "stalled"' in wait_for(lambda: get("/healthz"), "the web server").text
        assert get("/sign-in/").headers["Location"] == "https://spellbook.example.com/sign-in/"
        proxied = get("/sign-in/", **{"X-Forwarded-Proto": "https"})
        assert "Secure" in proxied.headers["Set-Cookie"]
        assert "max-age" in proxied.headers["Strict-Transport-Security"]

        for words in (["worker", "quick"], ["scheduler"]):
            service = installation.spawn(*words)
            cleanup.callback(service.wait, 60)
            cleanup.callback(service.terminate)
        wait_for(lambda: get("/healthz").status == 200, "the worker and the scheduler")
        web.terminate()
        assert b"/sign-in/" not in web.stderr.read()
