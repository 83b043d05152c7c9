"""The services alone, as the files in deploy/ run them, and a backup restored."""

import json
import re
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import psycopg
import pytest
import yaml
from django.db import connection

from core.errors import SpellbookError
from demo.clients import wait_for
from receipts.proof import keys, log_file, receipt
from spellbook.cli.parser import build_parser
from spellbook.models import Heartbeat
from spellbook.runtime import backups
from spellbook.runtime.home import Home
from spellbook.runtime.servers import PrivateServers
from tests.stack.installation import ROOT


def deployed_commands():
    units = "".join(path.read_text() for path in (ROOT / "deploy/systemd").glob("*.service"))
    started = re.findall(r"^ExecStart=\S+/spellbook (.*)", units, re.MULTILINE)
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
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


@pytest.mark.thorough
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

        for words in (["worker", "quick"], ["worker", "slow"], ["scheduler"]):
            service = installation.spawn(*words)
            cleanup.callback(service.wait, 60)
            cleanup.callback(service.terminate)
        wait_for(lambda: get("/healthz").status == 200, "the workers and the scheduler")
        web.terminate()
        assert b"/sign-in/" not in web.stderr.read()


@pytest.mark.thorough
def test_old_receipts_verify_after_a_restore_and_the_log_goes_on(world, installation):
    def receipts(url):
        with psycopg.connect(url) as database:
            return [file for (file,) in database.execute("SELECT file FROM receipts_receipt")]

    world.fixed()
    Heartbeat.beat("sweep")
    Heartbeat.beat("advance")
    Heartbeat.beat("follow_up")
    server, file = world.warehouse.server_url.rpartition("/")[0], installation.folder / "b.tar"
    source, target = f"{server}/{connection.settings_dict['NAME']}", f"{server}/restored"
    backups.write(Home.from_environment(), source, file)
    assert file.stat().st_mode & 0o077 == 0
    world.warehouse.run("CREATE DATABASE restored")
    installation.variables["DATABASE_URL"] = target
    assert "The stop is pulled" in installation.output_of("restore", file)
    with psycopg.connect(target) as database:
        assert not database.execute("SELECT FROM spellbook_heartbeat").rowcount

    restored = Home(installation.home)
    trusted = keys.public_halves(restored.signing_key_file.read_bytes())
    (old,) = (receipt.verify(each, trusted) for each in receipts(target))
    lines = installation.output_of("export").splitlines()
    assert log_file.verify(iter(lines), trusted, [old.head]).started_steps == 1
    assert json.loads(lines[-1])["event"] == "stop.pulled"
    assert restored.secret_key() == Home.from_environment().secret_key()

    with backups.opened(file) as backup:
        with pytest.raises(SpellbookError, match="not empty"):
            backups.restore_database(backup, source)
        restored.signing_key_file.write_bytes(keys.new_private_pem())
        with pytest.raises(SpellbookError, match="another installation's key"):
            backups.restore_keys(backup, restored)
    with pytest.raises(SpellbookError, match="exists already"):
        backups.write(restored, target, file)
    file.write_bytes(file.read_bytes()[:20_000])
    with pytest.raises(SpellbookError, match="not a whole"), backups.opened(file):
        pass


@pytest.mark.thorough
def test_a_backup_with_the_wrong_variables_is_refused(world, installation):
    def refusal():
        done = installation.run("backup", "b.tar")
        assert done.returncode == 1
        assert not (installation.folder / "b.tar").exists()
        return done.stderr

    assert "there is no signing key" in refusal()
    assert not installation.home.exists()

    installation.output_of("key")
    assert "holds no database" in refusal()

    world.fixed()
    server = world.warehouse.server_url.rpartition("/")[0]
    installation.variables["DATABASE_URL"] = f"{server}/{connection.settings_dict['NAME']}"
    assert "signed with another key" in refusal()

    installation.variables["SPELLBOOK_SIGNING_KEY_FILE"] = str(
        Home.from_environment().signing_key_file
    )
    assert "Wrote b.tar" in installation.output_of("backup", "b.tar")
