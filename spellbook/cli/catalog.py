import gc
import json
import sys
from argparse import Namespace

from accounts.actors import COMMAND
from core.text import counted
from receipts.proof.events import SettingChanged
from spellbook.settings_file.apply import apply_file


def apply(arguments: Namespace) -> None:
    gc.disable()  # A large file is millions of objects, which all live until the command ends.
    result = apply_file(COMMAND, arguments.file, dry_run=arguments.dry_run)
    for change in result.changes:
        print(*_describe(change), sep="\n")
    total = counted(len(result.changes), "change")
    if not result.changes:
        print("Nothing to change.")
    else:
        print(f"Dry run: {total} would be made." if arguments.dry_run else f"Applied {total}.")
    for warning in result.warnings:
        print(f"Note: {warning}", file=sys.stderr)


def _describe(change: SettingChanged) -> list[str]:
    if change.before is None:
        return [f"+ {change.section} {change.name}"]
    lines = [f"~ {change.section} {change.name}"]
    for field in change.before | change.after:
        before, after = (
            json.dumps(side.get(field), ensure_ascii=False)
            for side in (change.before, change.after)
        )
        if before != after:
            lines.append(f"    {field}: {before} → {after}")
    return lines
