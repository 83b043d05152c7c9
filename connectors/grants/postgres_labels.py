"""The comment on each grant's role, which says whose grant it is and when it ends."""

from pydantic import ValidationError

from connectors.grants.base import ROLE_PREFIX, Inventory, Label, Terms, role_of
from connectors.sql_changes.sessions import Session, literal, session
from connectors.warehouses.postgres import PostgresConnection

_COMMENT = "SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s"
# From PostgreSQL 16 on, a role's creator is a member that can neither inherit nor assume it.
GIVES_ACCESS = """NOT to_jsonb(m) @> '{"inherit_option": false, "set_option": false}'"""
_ROLES = f"""
    SELECT rolname::text, shobj_description(r.oid, 'pg_authid'), EXISTS (
        SELECT FROM pg_shdepend JOIN pg_database d ON d.oid = dbid
        WHERE refobjid = r.oid AND deptype = 'a' AND datname = current_database())
    FROM pg_roles r WHERE starts_with(rolname, %s)
    AND EXISTS (SELECT FROM pg_auth_members m WHERE roleid = r.oid AND {GIVES_ACCESS})
    ORDER BY 1
"""


def write_label(db: Session, attempt: str, terms: Terms) -> None:
    database = db.value("SELECT current_database()")
    label = Label(attempt=attempt, database=database, **dict(terms))
    db.run(f"COMMENT ON ROLE {role_of(attempt)} IS {literal(label.model_dump_json())}")


def read_label(db: Session, attempt: str) -> Label | None:
    return _parse(role_of(attempt), db.value(_COMMENT, role_of(attempt)))


def list_grants(connection: PostgresConnection) -> Inventory:
    """The grants of every installation in one database."""
    inventory = Inventory([], [])
    with session(connection, writes=True) as db:
        database = db.value("SELECT current_database()")
        for role, comment, is_used_here in db.run(_ROLES, ROLE_PREFIX).fetchall():
            label = _parse(role, comment)
            if label and (is_used_here or label.database == database):
                inventory.labels.append(label)
            elif is_used_here:
                inventory.unlabelled_roles.append(role)
    return inventory


def _parse(role: str, comment: str | None) -> Label | None:
    try:
        label = Label.model_validate_json(comment or "")
    except ValidationError:
        return None
    return label if role_of(label.attempt) == role else None
