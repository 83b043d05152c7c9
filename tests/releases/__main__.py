"""Makes the current version's folder, with the product's own commands."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from django.db import connection

from benchmarks import sandbox
from spellbook import __version__
from tests.releases import HERE, ROOT, migration_digests, row_counts

OLDEST_POSTGRES = 15


def spellbook(*words):
    command = [sys.executable, ROOT / "manage.py", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def fill(folder):
    from receipts.models import Checkpoint
    from tests.releases import scenes
    from tests.releases.surface import surface

    if connection.pg_version // 10_000 != OLDEST_POSTGRES:
        sys.exit(f"Use PostgreSQL {OLDEST_POSTGRES}, which cannot restore a later one's backup.")
    settings = Path(shutil.copy(HERE / "settings.yaml", folder))
    files, known = scenes.play(settings, folder.parent)
    files |= {
        "log.jsonl": spellbook("export"),
        "changes.csv": spellbook("export", "--csv"),
        "archive.zip": spellbook("export", "--archive"),
        "key.pem": spellbook("key"),
        "checkpoint.txt": Checkpoint.objects.latest("size").note.encode(),
    }
    spellbook("backup", folder / "backup.tar")
    (folder / "backup.tar").chmod(0o644)
    known |= {"rows": row_counts(connection), "migrations": migration_digests()}
    places = (f"{json.dumps(place)}: {json.dumps(names)}" for place, names in surface().items())
    files["release.json"] = f"{json.dumps(known, indent=2)}\n".encode()
    files["surface.json"] = b"{\n%b\n}\n" % ",\n".join(places).encode()
    for name, content in files.items():
        (folder / name).write_bytes(content)


def main():
    release = HERE / __version__
    if release.exists():
        sys.exit(f"{release} exists. If that version is not released yet, remove it first.")
    with tempfile.TemporaryDirectory() as scratch, sandbox.database(Path(scratch)):
        draft = Path(scratch, "release")
        draft.mkdir()
        fill(draft)
        shutil.move(draft, release)
    print(f"Wrote {release.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
