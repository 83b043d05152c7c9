"""Access for a time, on PostgreSQL. Each grant has a role of its own, and ends with that role."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, get_args

from connectors.errors import ConnectorError
from connectors.postgres import PostgresConnection
from connectors.sql_changes.attempts import Counts, check_can_mark, find_out, once, take_turn
from connectors.sql_changes.sessions import Session, quoted, session
from connectors.sql_changes.targets import Relation, find
from core.errors import unknown
from core.text import listing

Privilege = Literal["select", "insert", "update", "delete"]
PRIVILEGES = get_args(Privilege)
ROLE_PREFIX = "spellbook_grant_"
_VERSION_16 = 160000

# From PostgreSQL 16 on, a role's creator is a member that can neither inherit nor assume it.
_MEMBERS = """
    WITH RECURSIVE members(oid) AS (
        SELECT oid FROM pg_roles WHERE rolname = %s
        UNION SELECT member FROM pg_auth_members m JOIN members ON roleid = members.oid
        WHERE NOT to_jsonb(m) @> '{"inherit_option": false, "set_option": false}')
    SELECT rolname::text FROM members JOIN pg_roles USING (oid) ORDER BY 1
"""
_HELD = """
    SELECT 'TABLE ' || oid::regclass FROM pg_class, aclexplode(relacl)
    WHERE grantee = to_regrole(%s)
    UNION SELECT 'SCHEMA ' || oid::regnamespace FROM pg_namespace, aclexplode(nspacl)
    WHERE grantee = to_regrole(%s) ORDER BY 1 DESC
"""
_HOLDERS = """
    SELECT member::regrole::text FROM pg_auth_members
    WHERE roleid = to_regrole(%s) AND pg_get_userbyid(member) <> current_user
"""


@dataclass(frozen=True)
class Access:
    role: str
    tables: list[str]
    privileges: list[str]


@dataclass(frozen=True)
class Preview:
    adds: list[str]
    has_already: list[str]


def preview(connection: PostgresConnection, access: Access) -> Preview:
    reading_role = _reading_role(connection)
    with session(connection, writes=True) as db:
        check_can_mark(db)
        tables = _check(db, access, reading_role)
        adds = [
            f"USAGE on schema {schema}"
            for schema in dict.fromkeys(table.schema for table in tables)
            if not _may_use(db, access.role, schema)
        ]
        has_already: list[str] = []
        for table in tables:
            for privilege in dict.fromkeys(access.privileges):
                has = _may_use(db, access.role, table.schema) and db.value(
                    "SELECT has_table_privilege(%s, %s::oid, %s)", access.role, table.oid, privilege
                )
                (has_already if has else adds).append(f"{privilege.upper()} on {table.name}")
        members = [name for name in db.column(_MEMBERS, access.role) if name != access.role]
        if adds and members:
            adds.append(f"the same for each member of {access.role}: {listing(members)}")
        return Preview(adds, has_already)


def grant(connection: PostgresConnection, access: Access, attempt: str) -> None:
    role = _role_of(attempt)

    def change(db: Session) -> Counts:
        take_turn(db)
        tables = _check(db, access, _reading_role(connection))
        db.run(f"CREATE ROLE {role} NOLOGIN")
        # Even what the grantee has now, since that may come from a grant that ends sooner.
        for schema in {table.schema for table in tables}:
            if _may_use(db, db.role, schema, "USAGE WITH GRANT OPTION"):
                db.run(f"GRANT USAGE ON SCHEMA {quoted(schema)} TO {role}")
        names = ", ".join(table.sql for table in tables)
        db.run(f"GRANT {', '.join(access.privileges)} ON TABLE {names} TO {role}")
        options = "WITH INHERIT TRUE, SET FALSE" if db.version >= _VERSION_16 else ""
        db.run(f"GRANT {role} TO {quoted(access.role)} {options}")
        return Counts()

    once(connection, attempt, change)


def find_out_grant(connection: PostgresConnection, attempt: str) -> bool:
    """Whether it was ever granted. If not, it now never can be."""
    return find_out(connection, attempt) is not None


def revoke(connection: PostgresConnection, attempt: str) -> None:
    """Returns only once the access is seen to be gone, and cannot still arrive."""
    find_out(connection, attempt)
    role = _role_of(attempt)
    with session(connection, writes=True) as db:
        take_turn(db)
        for holder in db.column(_HOLDERS, role):
            db.run(f"REVOKE {role} FROM {holder}")
        # That ends ordinary use, and must stand even if the rest fails.
        db.run("COMMIT")
        db.begin()
        take_turn(db)
        # A session that has assumed the role keeps it, so the role must lose its privileges too.
        for held in db.column(_HELD, role, role):
            db.run(f"REVOKE ALL ON {held} FROM {role}")
        left = db.column(_HELD, role, role) + db.column(_HOLDERS, role)
        db.run("COMMIT")
        if left:
            raise ConnectorError(
                f"The role {role} is still tied to {listing(left)}, by a grant that Spellbook"
                " cannot take back. Ask the warehouse's admin to revoke it."
            )
        # It gives nothing now. It cannot be dropped while it owns, say, a temporary table.
        with suppress(ConnectorError):
            db.begin()
            db.run(f"DROP ROLE IF EXISTS {role}; COMMIT")


def _role_of(attempt: str) -> str:
    return ROLE_PREFIX + sha256(attempt.encode()).hexdigest()[:24]


def _reading_role(connection: PostgresConnection) -> str:
    with session(connection, writes=False) as db:
        return db.role


def _may_use(db: Session, role: str, schema: str, privilege: str = "USAGE") -> bool:
    return bool(db.value("SELECT has_schema_privilege(%s, %s, %s)", role, schema, privilege))


def _check(db: Session, access: Access, reading_role: str) -> list[Relation]:
    """PostgreSQL only warns of a grant that it cannot make, so each is checked first."""
    if not access.tables or not access.privileges or set(access.privileges) - set(PRIVILEGES):
        raise ConnectorError(f"Name at least one table, and any of {listing(PRIVILEGES)}.")
    if not db.value("SELECT rolcreaterole OR rolsuper FROM pg_roles WHERE rolname = current_user"):
        raise ConnectorError("The role that writes needs CREATEROLE to grant access.")
    _check_grantee(db, access.role, {db.role, reading_role})
    tables = list(dict.fromkeys(find(db, name, exactly=False) for name in access.tables))
    for table in tables:
        for privilege in access.privileges:
            option = f"{privilege.upper()} WITH GRANT OPTION"
            if not db.value("SELECT has_table_privilege(%s::oid, %s)", table.oid, option):
                raise ConnectorError(f"The role that writes lacks {option} on {table.name}.")
        usage = "USAGE" if _may_use(db, access.role, table.schema) else "USAGE WITH GRANT OPTION"
        if not _may_use(db, db.role, table.schema, usage):
            raise ConnectorError(f"The role that writes lacks {usage} on schema {table.schema}.")
    return tables


def _check_grantee(db: Session, role: str, own_roles: set[str]) -> None:
    if role.lower() == "public" or role.startswith(("pg_", ROLE_PREFIX)):
        raise ConnectorError(f"Access cannot be granted to {role}. Name a person's or team's role.")
    inherits = dict(db.run("SELECT rolname::text, rolinherit FROM pg_roles").fetchall())
    if role not in inherits:
        raise ConnectorError(unknown("role", role, inherits))
    if own := own_roles.intersection(db.column(_MEMBERS, role)):
        raise ConnectorError(f"That would give access to Spellbook's own role {min(own)}.")
    if not inherits[role] and db.version < _VERSION_16:
        raise ConnectorError(
            f"{role} is NOINHERIT, so before PostgreSQL 16 it would gain nothing."
            " Name a role that inherits."
        )
