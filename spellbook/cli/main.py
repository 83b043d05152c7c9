"""The `spellbook` command: finds the handler, and loads only what that needs."""

import io
import os
import pkgutil
import sys
from argparse import Namespace

from core.errors import SpellbookError, unknown
from spellbook.cli.installation import installation
from spellbook.cli.loading import loading_code
from spellbook.cli.parser import build_parser


def main() -> int:
    # Names and sentences are not ASCII, and a bare container's locale can be.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return _dispatch(sys.argv[1:])
    except SpellbookError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["dbt"]:  # Every word after it is dbt's, also --help.
        from spellbook.cli import dbt

        return dbt.run(words[1:])
    _refuse_control_characters(words)
    parser, ours = build_parser()
    if words[:1] == ["help"] and set(words[1:2]) <= set(ours):
        words = [*words[1:], "--help"]
    elif words == ["version"]:  # Django's command of that name would give its own.
        words = ["--version"]
    if words and not words[0].startswith("-") and words[0] not in ours:
        return _django_command(words, ours)
    arguments = parser.parse_args(words or ["--help"])
    if not arguments.needs_database:
        return _run_handler(arguments)
    with installation():
        return _run_handler(arguments)


def _refuse_control_characters(words: list[str]) -> None:
    if all(word.isprintable() for word in words):
        return
    from core.text import printable  # It imports pydantic, which would double the time of --help.

    if any(printable(word) != word for word in words):
        raise SpellbookError("An argument has a control character, or is not UTF-8.")


def _run_handler(arguments: Namespace) -> int:
    with loading_code():
        handler = pkgutil.resolve_name(arguments.handler)
    return int(handler(arguments) or 0)


def _django_command(words: list[str], ours: list[str]) -> int:
    from django.core import management

    with installation(may_be_outdated=True):
        known = [*ours, *management.get_commands(), "help"]
        if words[0] not in known:
            raise SpellbookError(unknown("command", words[0], known))
        management.execute_from_command_line(["spellbook", *words])
    return 0
