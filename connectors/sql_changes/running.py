"""Running an author's statement, once the server has confirmed what it means."""

from connectors.errors import ConnectorError
from connectors.sql_changes.attempts import Counts
from connectors.sql_changes.sessions import Session, quoted
from connectors.sql_changes.statements import Parsed
from connectors.sql_changes.targets import Target, find
from core.text import listing

COPY_LIMIT = 1_000_000

# PostgreSQL records what a BEGIN ATOMIC body uses, apart from what is built in. That shows an
# overloaded function, a custom operator or cast, and any table that our own reading missed.
_UNEXPECTED = """
    WITH named AS (SELECT unnest(%s::oid[]) AS oid), column_types AS (
        SELECT unnest(ARRAY[t.oid, typelem, typarray, typbasetype]) FROM pg_attribute
        JOIN pg_type t ON t.oid = atttypid WHERE attrelid IN (TABLE named))
    SELECT DISTINCT pg_describe_object(refclassid, refobjid, 0) FROM pg_depend d,
    LATERAL (SELECT EXISTS (SELECT FROM pg_depend e WHERE e.deptype = 'e'
             AND (e.classid, e.objid) = (d.refclassid, d.refobjid))) extension(owns)
    WHERE classid = 'pg_proc'::regclass AND objid = 'pg_temp.spellbook_reading'::regproc
    AND NOT CASE refclassid
        WHEN 'pg_class'::regclass THEN refobjid IN (TABLE named)
        WHEN 'pg_operator'::regclass THEN owns
        WHEN 'pg_proc'::regclass
            THEN owns AND (SELECT provolatile = 'i' FROM pg_proc WHERE oid = refobjid)
        WHEN 'pg_type'::regclass THEN owns OR refobjid IN (TABLE column_types) OR (
            SELECT typtype = 'e' OR typrelid IN (TABLE named) FROM pg_type WHERE oid = refobjid)
        ELSE true END
    ORDER BY 1
"""


def confirm_reading(db: Session, parsed: Parsed, target: Target) -> None:
    named = [target.relation.oid, *(find(db, name).oid for name in parsed.statement.reads)]
    body = parsed.on(target.relation.sql)
    db.run(f"CREATE FUNCTION pg_temp.spellbook_reading() RETURNS void BEGIN ATOMIC {body}; END")
    if unexpected := db.column(_UNEXPECTED, named):
        raise ConnectorError(
            f"As PostgreSQL reads it, the statement uses {listing(unexpected)}. It may use only"
            " the tables that it names, and built-in functions, operators and casts."
        )
    db.run("DROP FUNCTION pg_temp.spellbook_reading")


def copy_rows(db: Session, parsed: Parsed, target: Target, into: str, condition: str) -> None:
    """`into` is a statement that ends where a query may follow."""
    alias = quoted(parsed.alias)
    rows = f"SELECT {alias}.* FROM {target.relation.sql} {alias} WHERE {condition}"
    if db.run(f"{into} ({parsed.with_clause} {rows} LIMIT {COPY_LIMIT + 1})").rowcount > COPY_LIMIT:
        raise ConnectorError(
            f"The statement could reach more than {COPY_LIMIT:,} rows of {target.relation.name}."
            " Narrow it with WHERE or MERGE … ON, or run it as a job."
        )


def tally(db: Session, tables: list[int]) -> Counts:
    """What this session has written to these tables so far, by the server's own count."""
    if db.value("SHOW track_counts") != "on":
        raise ConnectorError("The server does not count writes. Turn its track_counts on.")
    counts = db.run(
        "SELECT sum(pg_stat_get_xact_tuples_inserted(t)), sum(pg_stat_get_xact_tuples_updated(t)),"
        " sum(pg_stat_get_xact_tuples_deleted(t)) FROM unnest(%s::oid[]) t",
        tables,
    )
    return Counts(*(int(count or 0) for count in counts.fetchall()[0]))


def execute(db: Session, parsed: Parsed, table: str, family: list[int]) -> Counts:
    before = tally(db, family)
    total = db.run(parsed.on(table)).rowcount
    after = tally(db, family)
    # PostgreSQL reports one total. Only a statement that does several things needs it split.
    if len(parsed.verbs) == 1:
        return Counts(*(total * (verb in parsed.verbs) for verb in ("insert", "update", "delete")))
    added = min(after.added - before.added, total)
    deleted = min(after.deleted - before.deleted, total - added)
    return Counts(added, total - added - deleted, deleted)
