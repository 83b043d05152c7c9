"""The commands that need no database."""

import json
import sys
from argparse import Namespace
from importlib.resources import files

from core.errors import SpellbookError
from core.files import read_text
from receipts.proof import keys
from spellbook.runtime.home import Home


def key(arguments: Namespace) -> None:
    home = Home.from_environment()
    if not home.signing_key_file.exists():
        home.prepare()
        print(f"Note: this key is new in {home.path}, and has signed nothing.", file=sys.stderr)
    key_file = read_text(home.signing_key_file, keys.FILE_LIMIT).encode()
    print(keys.public_pem(keys.public_halves(key_file)), end="")


def slack_manifest(arguments: Namespace) -> None:
    manifest = json.loads(files("integrations").joinpath("slack/manifest.json").read_text())
    if not arguments.socket_mode:
        address = Home.from_environment().address()
        if not address.startswith("https://"):
            raise SpellbookError(
                "Slack can only call a public https address. Set SPELLBOOK_URL to yours, "
                "or use --socket-mode."
            )
        manifest["settings"]["socket_mode_enabled"] = False
        endpoint = f"{address}/integrations/slack/"
        manifest["settings"]["interactivity"]["request_url"] = endpoint
        manifest["features"]["slash_commands"][0]["url"] = endpoint
    print(json.dumps(manifest, indent=2))
