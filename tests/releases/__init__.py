"""Each folder here is what one release made. Every later release must open it, so none changes.

`make release-fixtures` makes the current version's. Its keys and its token protect nothing else.
"""

import hashlib
import json
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RELEASES = sorted(path.parent for path in HERE.glob("*/release.json"))


def recorded(release, name="release.json"):
    return json.loads((release / name).read_bytes())


def migration_digests():
    return {
        path.relative_to(ROOT).as_posix(): hashlib.sha256(path.read_text().encode()).hexdigest()
        for path in sorted(ROOT.glob("*/migrations/0*.py"))
    }


def row_counts(connection):
    with connection.cursor() as cursor:
        return {
            table: cursor.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in connection.introspection.table_names()
        }
