"""Spellbook's own commands. Each names its handler, which is imported only if it is run."""

import argparse
import re
from pathlib import Path
from typing import Any

from spellbook import __version__
from spellbook.runtime.home import DEFAULT_PORT


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError("a port is a number from 1 to 65535")
    return int(text)


def _variable(text: str) -> str:
    """An address itself would hold a password, so the refusal does not repeat it."""
    if not (name := re.fullmatch(r"\$?\{?([A-Za-z_][A-Za-z0-9_]*)\}?|", text)):
        raise argparse.ArgumentTypeError(
            "give the name of the variable that holds the address, such as WAREHOUSE_URL"
        )
    return f"${{{name[1]}}}" if text else ""


def _profile_options(added: argparse.ArgumentParser) -> None:
    summary = "the dbt target (default: DBT_TARGET, then the profile's)"
    added.add_argument("--target", default="", metavar="NAME", help=summary)
    summary = "where profiles.yml is (default: DBT_PROFILES_DIR, the project, then ~/.dbt)"
    added.add_argument("--profiles-dir", type=Path, metavar="DIR", help=summary)


def _init_options(init: argparse.ArgumentParser) -> None:
    def text(option: str, metavar: str, summary: str, **more: Any) -> None:
        init.add_argument(option, default="", metavar=metavar, help=summary, **more)

    init.add_argument(
        "folder", type=Path, nargs="?", metavar="DIR", help="the dbt project (default: this folder)"
    )
    text("--admin", "EMAIL", "is made an admin, and gets the sign-in link (default: an admin)")
    text("--owner", "EMAIL", "the person or team who owns whatever names no owner")
    levels = {"choices": ["L0", "L1", "L2", "L3", "L4"], "type": str.upper}
    text("--autonomy", "LEVEL", "L1 only reads (default). L2 runs approved fixes", **levels)
    _profile_options(init)
    text("--url", "VARIABLE", "holds the PostgreSQL address to read with", type=_variable)
    summary = "without dbt: watch the tables of this schema at --url. It may be repeated"
    init.add_argument("--schema", action="append", default=[], metavar="NAME", help=summary)
    text("--write-url", "VARIABLE", "holds the address for approved SQL steps", type=_variable)
    init.add_argument("--yes", action="store_true", help="ask nothing")


def build_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """Return the parser and the names of its commands."""
    parser = argparse.ArgumentParser(
        prog="spellbook",
        allow_abbrev=False,  # A script's `--dry` would break when a later option began so too.
        description="Takes a data incident from alarm to proven fix.",
        epilog="Django's own commands, such as migrate and shell, work too. "
        "State lives in SPELLBOOK_HOME.",
    )
    parser.add_argument("--version", action="version", version=f"Spellbook {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str, **needs: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=handler, **({"needs_database": True} | needs))
        return added

    def server_options(added: argparse.ArgumentParser) -> None:
        added.add_argument("--port", type=_port, help=f"on 127.0.0.1 (default {DEFAULT_PORT})")
        added.add_argument(
            "--install-servers",
            action="store_true",
            help="install a missing PostgreSQL or Redis with apt-get or brew",
        )

    summary = "Start watching the tables of a dbt project, or of a schema"
    _init_options(command("init", "spellbook.cli.init:init", summary))

    summary = "Say what a branch of a dbt project would do, as Markdown"
    review = command("review", "spellbook.cli.review:review", summary, needs_database=False)
    review.add_argument("folder", type=Path, metavar="DIR", help="the dbt project")
    review.add_argument("--base", required=True, metavar="REF", help="the branch that it left")
    review.add_argument("--json", action="store_true", help="print JSON")
    review.add_argument(
        "--no-data", action="store_true", help="build nothing, and skip the data diff"
    )
    _profile_options(review)

    # `main` hands its words to dbt unparsed.
    summary = "Run dbt with the words that follow, and report its results and commit"
    command("dbt", "spellbook.cli.dbt:run", summary).add_argument("words", nargs="*")

    summary = "Migrate, then run the web server, the workers and the scheduler"
    server_options(command("up", "spellbook.cli.up:up", summary, needs_database=False))

    def service(name: str, summary: str) -> argparse.ArgumentParser:
        return command(name, f"spellbook.cli.services:{name}", summary, needs_database=False)

    web = service("web", "Run the web server alone")
    web.add_argument("--host", default="127.0.0.1", help="where to listen (default 127.0.0.1)")
    web.add_argument("--port", type=_port, help=f"(default {DEFAULT_PORT})")
    worker = service("worker", "Run one worker alone. Each queue needs at least one")
    worker.add_argument("queue", choices=["quick", "slow"])
    worker.add_argument(
        "--allow-missing-secrets",
        action="store_true",
        help="start even if a connection's secret cannot be read",
    )
    service("scheduler", "Run the scheduler alone")

    for name, summary in (
        ("backup", "Write the database and the keys to one file"),
        ("restore", "Restore a backup into an empty database"),
    ):
        added = command(name, f"spellbook.cli.backups:{name}", summary, needs_database=False)
        added.add_argument("file", type=Path)

    summary = "Say what the warehouses cost, by dbt model, and what could be saved"
    spend = command("spend", "spellbook.cli.spend:spend", summary)
    spend.add_argument("--days", type=int, default=30, metavar="N", help="up to today (default 30)")
    spend.add_argument("--currency", default="", metavar="CODE", help="(default: the largest)")
    spend.add_argument("--reread", action="store_true", help="first read all of those days again")
    spend.add_argument("--json", action="store_true", help="print JSON")

    summary = "Run previews here, with no worker"
    preview = command("preview", "spellbook.cli.previews:preview", summary)
    preview.add_argument("proposal", nargs="?", type=int, help="(default: all that are waiting)")
    preview.add_argument("--json", action="store_true", help="print JSON")

    summary = "Write the log, a table of changes or an auditor's archive to standard output"
    export = command("export", "spellbook.cli.audit:export", summary)
    form = export.add_mutually_exclusive_group()
    form.add_argument("--csv", action="store_true", help="the table of changes")
    form.add_argument(
        "--archive", action="store_true", help="a zip file of the period, with receipts"
    )
    export.add_argument("--since", default="", metavar="DATE", help="the first day, in UTC")
    export.add_argument(
        "--until", default="", metavar="DATE", help="the last day, for --csv or --archive"
    )

    summary = "Sign with a new key from now on"
    command("rotate-key", "spellbook.cli.audit:rotate_key", summary)

    summary = "Run a worked incident in a home of its own"
    demo = command("demo", "demo.command:demo", summary, needs_database=False)
    demo.add_argument(
        "name", nargs="?", default="freight", choices=["flights", "freight", "catalog", "payments"]
    )
    server_options(demo)
    demo.add_argument("--open", action="store_true", help="open it in the browser")
    demo.add_argument("--play", action="store_true", help="play every owner's part, then exit")
    demo.add_argument("--out", type=Path, help="where --play writes receipt.json and key.pem")

    admin = command("admin", "spellbook.cli.people:admin", "Make an admin, and print their link")
    admin.add_argument("email")
    admin.add_argument("--name", help="their name, as pages show it")

    apply = command("apply", "spellbook.cli.catalog:apply", "Apply a settings file")
    apply.add_argument("file", type=Path)
    apply.add_argument("--dry-run", action="store_true", help="only print what would change")

    link = command(
        "login-link",
        "spellbook.cli.people:login_link",
        "Print a one-use sign-in link, good for 30 minutes",
    )
    link.add_argument("email")
    link.add_argument(
        "--reset-two-step", action="store_true", help="first remove their authenticator app"
    )
    link.add_argument("--reset-passkeys", action="store_true", help="first remove their passkeys")

    token = command("token", "spellbook.cli.people:token", "Issue, list or revoke agents' tokens")
    token.add_argument("agent")
    mode = token.add_mutually_exclusive_group()
    mode.add_argument("--scope", default="read", help="any of read,propose,ingest (default read)")
    mode.add_argument("--list", action="store_true", help="list the agent's tokens")
    mode.add_argument("--revoke", metavar="ID", help="revoke one token, or `all`")

    summary = "Serve MCP over stdio, as the agent whose token is in SPELLBOOK_TOKEN"
    command("mcp", "spellbook.mcp.stdio:serve", summary, needs_database=False)

    summary = "List what is downstream of an asset"
    radius = command("blast-radius", "spellbook.cli.blast_radius:blast_radius", summary)
    radius.add_argument("asset")
    radius.add_argument("--column", default="", help="only what this column can reach")
    radius.add_argument("--json", action="store_true", help="print JSON")

    summary = "Replay a timestamp,value series through the baseline, and list its alerts"
    backtest = command("backtest", "spellbook.cli.backtest:backtest", summary, needs_database=False)
    backtest.add_argument("file", type=Path, help="CSV, up to 16 MB and 200,000 rows")
    backtest.add_argument("--json", action="store_true", help="print JSON")
    backtest.add_argument("--dates", choices=["day-first", "month-first"], help="for 01/02/2024")
    backtest.add_argument("--decimal", choices=["point", "comma"], help="for 1.234 or 1,234")

    tools = command("import", "", "Import assets, lineage and results from another tool")
    formats = tools.add_subparsers(title="formats", metavar="FORMAT", required=True)
    dbt = formats.add_parser(
        "dbt", help="manifest, catalog, run_results and sources", allow_abbrev=False
    )
    dbt.set_defaults(handler="spellbook.cli.imports:dbt")
    dbt.add_argument("folder", type=Path, metavar="DIR", help="dbt's target folder")
    dbt.add_argument("--no-wait", action="store_true", help="leave column lineage to the workers")
    events = formats.add_parser(
        "openlineage", help="events as JSON Lines or a JSON array", allow_abbrev=False
    )
    events.set_defaults(handler="spellbook.cli.imports:openlineage")
    events.add_argument("file", type=Path, metavar="FILE")

    summary = "Sync the connected systems now. Exits 1 unless each was read whole"
    sync = command("sync", "spellbook.cli.connections:sync", summary)
    sync.add_argument("name", nargs="?", help="one connection (default all)")

    scan = command("scan", "spellbook.cli.scan:scan", "Run the monitors now, and open incidents")
    scan.add_argument(
        "--select", action="append", default=[], metavar="ASSET", help="only this table; repeatable"
    )
    scan.add_argument("--json", action="store_true", help="print JSON")

    summary = "Stop every step from starting, until an admin lifts it in the browser"
    stop = command("stop", "spellbook.cli.stop:stop", summary)
    stop.add_argument(
        "reason", nargs="*", help="why; with none, it only says whether the stop is on"
    )

    summary = "Try every connection, and list what needs attention. Exits 1 if anything does"
    command("doctor", "spellbook.cli.doctor:doctor", summary)

    command(
        "key", "spellbook.cli.offline:key", "Print the public signing keys", needs_database=False
    )

    summary = "Print the Slack app's manifest, with this installation's address"
    manifest = command(
        "slack-manifest", "spellbook.cli.offline:slack_manifest", summary, needs_database=False
    )
    manifest.add_argument("--socket-mode", action="store_true", help="for no public address")

    summary = "Verify a receipt, an exported log or an archive, with no database and no network"
    verify = command("verify", "spellbook.cli.verify:verify", summary, needs_database=False)
    verify.add_argument("file", type=Path)
    verify.add_argument("--key", type=Path, required=True, metavar="PEM", help="the public key")
    verify.add_argument(
        "--extends",
        type=Path,
        action="append",
        default=[],
        metavar="EARLIER",
        help="a checkpoint, receipt or export that the log must extend",
    )
    verify.add_argument(
        "--people", type=Path, metavar="FILE", help="pinned passkeys, which must sign each approval"
    )
    verify.add_argument(
        "--tsa-root", type=Path, metavar="PEM", help="the timestamp authority's root certificate"
    )
    verify.add_argument(
        "--accept-gaps", action="store_true", help="list late or missing timestamps, and go on"
    )
    return parser, list(commands.choices)
