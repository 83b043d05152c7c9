"""The commands that need no database."""

import json
import sys
from argparse import Namespace
from importlib.resources import files

from core.errors import SpellbookError
from core.files import read_text
from core.text import counted
from receipts.proof import events, keys, receipt
from receipts.proof.encoding import NotVerified
from spellbook.runtime.home import Home

_KEY_LIMIT = 64 * 1024
_MEANINGS = {
    "completed": "a planned change was carried out, and named no check",
    "withdrawn": "it was withdrawn before it was carried out in full",
    "reviewed": "a second person reviewed it afterwards",
    "disputed": "a second person objected to it afterwards",
    "verified": "checks that ran after the fix passed",
    "recovered": "the checks came back with no fix",
    "unverified": "a person closed the incident WITHOUT proof",
    "undone": "the fix was undone",
}


def key(arguments: Namespace) -> None:
    home = Home.from_environment()
    if not home.signing_key_file.exists():
        home.prepare()
        print(f"Note: this key is new in {home.path}, and has signed nothing.", file=sys.stderr)
    private = keys.read_private(read_text(home.signing_key_file, _KEY_LIMIT).encode())
    print(keys.public_pem(private.public_key()), end="")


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


def verify(arguments: Namespace) -> None:
    public = keys.read_public(read_text(arguments.key, _KEY_LIMIT).encode())
    try:
        found = receipt.verify(read_text(arguments.file, receipt.SIZE_LIMIT).encode(), public)
    except NotVerified as error:
        raise NotVerified(f"The receipt is NOT valid. {error}") from None
    payload, steps = found.payload, found.story.started_steps()
    print(f"The receipt is valid: {payload.subject}, “{payload.title}”")
    print(f"  Outcome    {payload.outcome} ({_MEANINGS[payload.outcome]})")
    if payload.kind == "emergency" or found.story.all(events.FixedByHand):
        print("  Exception  work was done by hand, and was not approved beforehand")
    if unasked := [step for step in steps if step.started and step.started.event.unasked]:
        print(f"  Exception  {counted(len(unasked), 'step')} ran unasked, in an open class")
    print(f"  Signature  by key {keys.fingerprint(public)}")
    print(
        f"  Entries    1 to {len(payload.entries)}, all in {found.head.origin} at {found.head.size}"
    )
    print(f"  Rules      kept, over {counted(len(steps), 'started step')}")
