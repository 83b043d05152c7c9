"""Putting back the rows that an attempt changed: all of them, or none."""

from datetime import UTC, datetime

from connectors.errors import NoSuchTable
from connectors.postgres import PostgresConnection
from connectors.sql_changes.attempts import ATTEMPTS, IMAGES, Counts, NotApplied, has_markers, once
from connectors.sql_changes.running import tally
from connectors.sql_changes.sessions import Session, literal, quoted, session
from connectors.sql_changes.targets import Target
from core.text import counted

_BEFORE, _AFTER = "pg_temp.spellbook_before", "pg_temp.spellbook_after"


def rehearse_restore(connection: PostgresConnection, of_attempt: str) -> Counts:
    """Only the role that writes can read the images. Here it writes to no lasting table."""
    with session(connection, writes=True) as db:
        return _plan(db, _target(db, of_attempt), of_attempt)


def restore(connection: PostgresConnection, of_attempt: str, attempt: str) -> Counts:
    def change(db: Session) -> Counts:
        target = _target(db, of_attempt)
        db.run(f"UPDATE {ATTEMPTS} SET undone_by = %s WHERE attempt = %s", attempt, of_attempt)
        counts = _plan(db, target, of_attempt)
        _put_back(db, target, counts)
        if differing := _differing(db, target, _BEFORE, _AFTER):
            raise NotApplied(f"{counted(differing, 'row')} would not come back exactly.")
        db.run(f"DELETE FROM {IMAGES} WHERE attempt = %s", of_attempt)
        return counts

    return once(connection, attempt, change, lambda db: _target(db, of_attempt).relation.sql)


def forget_expired_images(connection: PostgresConnection) -> None:
    with session(connection, writes=True) as db:
        if has_markers(db):
            db.run(
                f"WITH expired AS (UPDATE {ATTEMPTS} SET shape = NULL"
                " WHERE keep_until <= %s AND shape IS NOT NULL RETURNING attempt)"
                f" DELETE FROM {IMAGES} WHERE attempt IN (TABLE expired)",
                datetime.now(UTC),
            )
            db.run("COMMIT")


def _target(db: Session, attempt: str) -> Target:
    query = f"SELECT table_name, shape, keep_until, undone_by FROM {ATTEMPTS} WHERE attempt = %s"
    marker = db.run(query, attempt).fetchone() if has_markers(db) else None
    if not marker or not marker[0]:
        raise NotApplied("The warehouse holds no row images of that change.")
    name, shape, keep_until, undone_by = marker
    if undone_by:
        raise NotApplied("That change has been undone already.")
    if not shape or keep_until <= datetime.now(UTC):
        raise NotApplied(f"The row images expired on {keep_until:%Y-%m-%d at %H:%M} UTC.")
    try:
        target = Target.named(db, name)
    except NoSuchTable:
        raise NotApplied(f"{name} has been dropped or renamed since the change.") from None
    if target.shape(db) != shape:
        raise NotApplied(f"The columns or key of {name} have changed, so its old rows do not fit.")
    return target


def _plan(db: Session, target: Target, attempt: str) -> Counts:
    """Read the images back into rows, and count what putting them back would do."""
    before, after = (
        db.run(
            f"CREATE TABLE {table} AS WITH images AS MATERIALIZED ("
            f" SELECT image::{target.relation.sql} AS r FROM {IMAGES}"
            f" WHERE attempt = {literal(attempt)} AND side = '{side}') SELECT (r).* FROM images"
        ).rowcount
        for side, table in (("before", _BEFORE), ("after", _AFTER))
    )
    db.run(f"ANALYZE {_BEFORE}, {_AFTER}")
    both = db.value(f"SELECT count(*) FROM {_BEFORE} b JOIN {_AFTER} a ON {target.same_key(*'ab')}")
    counts = Counts(added=before - both, changed=both, deleted=after - both)
    query = f"SELECT changed + deleted, changed + added FROM {ATTEMPTS} WHERE attempt = %s"
    if db.run(query, attempt).fetchone() != (before, after):
        raise NotApplied("Some of the row images have been removed from the warehouse.")
    if written := _differing(db, target, _AFTER, _BEFORE):
        raise NotApplied(
            f"{written:,} of the {counted(counts.total, 'row')} {'has' if written == 1 else 'have'}"
            " been written since the change. An undo would overwrite that, so none is put back."
        )
    needed = {"insert": counts.added, "update": counts.changed, "delete": counts.deleted}
    if reason := target.side_effects(db, {verb for verb, count in needed.items() if count}):
        raise NotApplied(f"The undo would not be exact, because {reason}.")
    return counts


def _differing(db: Session, target: Target, present: str, absent: str) -> int:
    """Count the rows of `present` that the table lacks, and other keys of `absent` that it has."""
    live = f"SELECT FROM {target.relation.sql} t WHERE {target.same_key('t', 'i')}"
    same_text = 'ROW(t.*)::text = ROW(i.*)::text COLLATE "C"'
    return int(
        db.value(
            f"SELECT (SELECT count(*) FROM {present} i WHERE NOT EXISTS ({live} AND {same_text}))"
            f" + (SELECT count(*) FROM {absent} i WHERE EXISTS ({live})"
            f"    AND NOT EXISTS (SELECT FROM {present} p WHERE {target.same_key('p', 'i')}))"
        )
    )


def _put_back(db: Session, target: Target, counts: Counts) -> None:
    table, same_key = target.relation.sql, target.same_key
    stored = [column for column in target.columns if not column.generated]
    names = ", ".join(quoted(column.name) for column in stored)
    settable = [quoted(c.name) for c in stored if not c.in_key and c.identity != "a"]
    # One statement, so that foreign keys are checked at its end. Each part waits for the last,
    # which frees the unique values that it may need.
    parts = {"gone": "SELECT", "changed": "SELECT", "back": "SELECT"}
    if counts.deleted:
        parts["gone"] = (
            f"DELETE FROM {table} t USING {_AFTER} a WHERE {same_key(*'ta')}"
            f" AND NOT EXISTS (SELECT FROM {_BEFORE} b WHERE {same_key(*'ba')}) RETURNING 1"
        )
    if counts.changed and settable:
        parts["changed"] = (
            f"UPDATE {table} t SET {', '.join(f'{name} = b.{name}' for name in settable)}"
            f" FROM {_BEFORE} b WHERE {same_key(*'tb')} AND (SELECT count(*) FROM gone) >= 0"
            " RETURNING 1"
        )
    if counts.added:
        parts["back"] = (
            f"INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {_BEFORE} b"
            f" WHERE NOT EXISTS (SELECT FROM {_AFTER} a WHERE {same_key(*'ab')})"
            " AND (SELECT count(*) FROM gone, changed) >= 0"
        )
    related = db.column(
        "SELECT conrelid FROM pg_constraint WHERE confrelid = ANY(%s::oid[])", target.family
    )
    watched = list({*related, *target.family})
    written = tally(db, watched).total
    db.run(f"WITH {', '.join(f'{name} AS ({part})' for name, part in parts.items())} SELECT")
    if (cascaded := tally(db, watched).total - written - counts.total) > 0:
        raise NotApplied(
            f"The undo would cascade to {counted(cascaded, 'row')} that came to refer to these"
            " since the change, so none is put back."
        )
