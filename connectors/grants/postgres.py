"""Access for a time, on PostgreSQL. Each grant has a role of its own, and ends with that role."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

from connectors.errors import ConnectorError, Unreachable
from connectors.formats.sql import table_parts
from connectors.grants.base import (
    GONE,
    PRIVILEGES,
    ROLE_PREFIX,
    Access,
    GrantClient,
    Inventory,
    Preview,
    State,
    Terms,
    lost_in_a_rebuild,
    role_of,
)
from connectors.grants.postgres_labels import (
    GIVES_ACCESS,
    list_grants,
    read_label,
    write_label,
)
from connectors.sql_changes.attempts import (
    ATTEMPTS,
    Counts,
    check_privileges,
    find_out,
    once,
    take_turn,
)
from connectors.sql_changes.sessions import Session, quoted, session
from connectors.sql_changes.statements import OWN_SCHEMA
from connectors.sql_changes.targets import Relation, Target, find
from connectors.warehouses.postgres import PostgresConnection
from connectors.warehouses.postgres_schemas import list_tables
from core.errors import unknown
from core.text import listing

_VERSION_16 = 160000

_MEMBERS = f"""
    WITH RECURSIVE members(oid) AS (
        SELECT oid FROM pg_roles WHERE rolname = %s
        UNION SELECT member FROM pg_auth_members m JOIN members ON roleid = members.oid
        WHERE {GIVES_ACCESS})
    SELECT rolname::text FROM members JOIN pg_roles USING (oid) ORDER BY 1
"""
_HELD = """
    SELECT 'TABLE ' || oid::regclass, grantor FROM pg_class, aclexplode(relacl)
    WHERE grantee = to_regrole(%s)
    UNION SELECT 'SCHEMA ' || oid::regnamespace, grantor FROM pg_namespace, aclexplode(nspacl)
    WHERE grantee = to_regrole(%s) ORDER BY 1 DESC
"""
_HOLDERS = f"""
    SELECT member::regrole::text, grantor FROM pg_auth_members m
    WHERE roleid = to_regrole(%s) AND pg_get_userbyid(member) <> current_user AND {GIVES_ACCESS}
"""
_CAN_READ_MARKERS = """
    SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = 'attempts'
"""


class PostgresGrants(GrantClient):
    settings = ("write_url",)
    is_atomic = True
    check_every = timedelta(seconds=5)
    scan_every = timedelta(minutes=1)

    def __init__(self, connection: PostgresConnection) -> None:
        super().__init__()
        self.connection = connection

    @cached_property
    def _writer(self) -> Session:
        return self.enter_context(session(self.connection, writes=True))

    @cached_property
    def _reader(self) -> Session:
        return self.enter_context(session(self.connection, writes=False))

    def find_table(self, name: str) -> tuple[str, list[str]]:
        table = Target.of(self._reader, find(self._reader, name, exactly=False))
        return table.relation.name, [column.name for column in table.columns]

    def tables_beside(self, table: str) -> list[str]:
        return [each.name for each in list_tables(self.connection, table_parts(table)[:1])]

    def preview(self, access: Access) -> Preview:
        reading_role = self._reading_role()
        with session(self.connection, writes=True) as db:
            tables = _check(db, access, reading_role)
            adds = _lacking_usage(db, access.role, tables)
            has_already: list[str] = []
            for table in tables:
                for privilege in dict.fromkeys(access.privileges):
                    has = _may_use(db, access.role, table.schema) and db.value(
                        "SELECT has_table_privilege(%s, %s::oid, %s)",
                        access.role,
                        table.oid,
                        privilege,
                    )
                    (has_already if has else adds).append(f"{privilege.upper()} on {table.name}")
            members = [name for name in db.column(_MEMBERS, access.role) if name != access.role]
            if adds and members:
                adds.append(f"the same for each member of {access.role}: {listing(members)}")
            return Preview(adds, has_already)

    def grant(self, access: Access, attempt: str, terms: Terms) -> None:
        role = role_of(attempt)

        def change(db: Session) -> Counts:
            take_turn(db)
            tables = _check(db, access, self._reading_role())
            db.run(f"CREATE ROLE {role} NOLOGIN")
            write_label(db, attempt, terms)
            _give_privileges(db, role, tables, access.privileges)
            options = "WITH INHERIT TRUE, SET FALSE" if db.version >= _VERSION_16 else ""
            db.run(f"GRANT {role} TO {quoted(access.role)} {options}")
            return Counts()

        once(self.connection, attempt, change)

    def was_granted(self, access: Access, attempt: str) -> bool:
        """If not, it now never can be."""
        return find_out(self.connection, attempt) is not None

    def deadline(self, access: Access, attempt: str, default: datetime) -> datetime | None:
        with session(self.connection, writes=True) as db:
            if not db.column(_HOLDERS, role_of(attempt)):
                return None
            label = read_label(db, attempt)
            return label.expires_at if label else default

    def keep_in_force(
        self, access: Access, attempt: str, terms: Callable[[], Terms], obstacle: str
    ) -> State:
        """It never creates a role or adds a member, so it cannot bring back a revoked grant."""
        db = self._writer
        db.run("ROLLBACK")
        db.begin()
        _require_known(db, attempt)
        if not db.column(_HOLDERS, role_of(attempt)):
            return GONE
        try:
            if read_label(db, attempt) is None:  # 0.1.0 wrote none.
                write_label(db, attempt, terms())
            state = _reapply(db, access, role_of(attempt), obstacle)
        except Unreachable:
            raise
        except ConnectorError as error:
            state = State("interrupted", str(error))
        db.run("COMMIT")
        return state

    def revoke(self, access: Access | None, attempt: str, *, must_be_known: bool) -> None:
        """Returns only once the access is seen to be gone, and cannot still arrive.

        With `must_be_known`, a database that shows no trace of the attempt is refused.
        """
        if not must_be_known:
            find_out(self.connection, attempt)
        role = role_of(attempt)
        with session(self.connection, writes=True) as db:
            _require_known(db, attempt)
            take_turn(db)
            for holder, grantor in db.run(_HOLDERS, role).fetchall():
                _take_back(db, grantor, f"REVOKE {role} FROM {holder}")
            # Commit now: this ends ordinary use, even if the rest fails.
            db.run("COMMIT")
            db.begin()
            take_turn(db)
            # A session that has assumed the role keeps it, so it must lose its privileges too.
            for held, grantor in db.run(_HELD, role, role).fetchall():
                _take_back(db, grantor, f"REVOKE ALL ON {held} FROM {role}")
            left = list(dict.fromkeys(db.column(_HELD, role, role) + db.column(_HOLDERS, role)))
            db.run("COMMIT")
            if left:
                raise ConnectorError(
                    f"The role {role} is still tied to {listing(left)}, by a grant that"
                    " Spellbook cannot take back. Ask the warehouse's admin to revoke it."
                )
            # It gives nothing now. It cannot be dropped while it owns, say, a temporary table.
            with suppress(ConnectorError):
                db.begin()
                db.run(f"DROP ROLE IF EXISTS {role}; COMMIT")

    def inventory(self, installation: str) -> Inventory:
        return list_grants(self.connection)

    def _reading_role(self) -> str:
        with session(self.connection, writes=False) as db:
            return db.role


def _give_privileges(db: Session, role: str, tables: list[Relation], privileges: list[str]) -> None:
    # Even what the grantee has now, since that may come from a grant that ends sooner.
    for schema in {table.schema for table in tables}:
        if _may_use(db, db.role, schema, "USAGE WITH GRANT OPTION"):
            db.run(f"GRANT USAGE ON SCHEMA {quoted(schema)} TO {role}")
    names = ", ".join(table.sql for table in tables)
    db.run(f"GRANT {', '.join(privileges)} ON TABLE {names} TO {role}")


def _reapply(db: Session, access: Access, role: str, obstacle: str) -> State:
    tables = [find(db, name) for name in access.tables]
    if not (lost := _lost_privileges(db, access, role, tables)):
        return State("in_force")
    cause = lost_in_a_rebuild(listing(lost))
    if obstacle:
        return State("interrupted", f"{cause} {obstacle}")
    take_turn(db)
    if not db.column(_HOLDERS, role):
        return GONE
    if lacking := _lacking_grant_options(db, access, tables):
        remedy = (
            "Grant it that, and add it to the default privileges of the role that builds the table."
        )
        return State(
            "interrupted", f"{cause} The role that writes lacks {listing(lacking)}. {remedy}"
        )
    _give_privileges(db, role, tables, access.privileges)
    return State("reapplied", cause)


def _lacking_usage(db: Session, role: str, tables: list[Relation]) -> list[str]:
    schemas = dict.fromkeys(table.schema for table in tables)
    return [f"USAGE on schema {schema}" for schema in schemas if not _may_use(db, role, schema)]


def _lost_privileges(db: Session, access: Access, role: str, tables: list[Relation]) -> list[str]:
    return _lacking_usage(db, access.role, tables) + [
        f"{privilege.upper()} on {table.name}"
        for table in tables
        for privilege in access.privileges
        if not db.value("SELECT has_table_privilege(%s, %s::oid, %s)", role, table.oid, privilege)
    ]


def _take_back(db: Session, grantor: int, statement: str) -> None:
    """REVOKE takes back only what the current role granted, so also run it as the grantor.

    Either may be refused. The caller looks at what is left.
    """
    acting = db.value("SELECT current_user")
    granted_by = db.value("SELECT pg_get_userbyid(%s::oid)", grantor)
    for role in dict.fromkeys([acting, granted_by]):
        db.run("SAVEPOINT revoking")
        try:
            db.run(f"SET LOCAL ROLE {quoted(role)}; {statement}; SET LOCAL ROLE {quoted(acting)}")
        except ConnectorError:
            db.run("ROLLBACK TO revoking")


def _require_known(db: Session, attempt: str) -> None:
    """Finding no access proves nothing unless this is the database where it was granted."""
    label, role = read_label(db, attempt), role_of(attempt)
    if label and label.database == db.value("SELECT current_database()"):
        return
    marker = f"SELECT true FROM {ATTEMPTS} WHERE attempt = %s"
    if db.value(_CAN_READ_MARKERS, OWN_SCHEMA) and db.value(marker, attempt):
        return
    if not db.column(_HELD, role, role):
        raise ConnectorError(
            f"This database shows no trace of the grant's role {role}, so it may be another one."
        )


def _may_use(db: Session, role: str, schema: str, privilege: str = "USAGE") -> bool:
    return bool(db.value("SELECT has_schema_privilege(%s, %s, %s)", role, schema, privilege))


def _check(db: Session, access: Access, reading_role: str) -> list[Relation]:
    """PostgreSQL only warns of a grant that it cannot make, so each is checked first."""
    if not access.tables or not access.privileges or set(access.privileges) - set(PRIVILEGES):
        raise ConnectorError(f"Name at least one table, and any of {listing(PRIVILEGES)}.")
    _check_grantee(db, access.role, {db.role, reading_role})
    tables = list(dict.fromkeys(find(db, name, exactly=False) for name in access.tables))
    lacking = _lacking_grant_options(db, access, tables)
    if not db.value("SELECT rolcreaterole OR rolsuper FROM pg_roles WHERE rolname = current_user"):
        lacking.append("CREATEROLE")
    check_privileges(db, lacking)
    return tables


def _lacking_grant_options(db: Session, access: Access, tables: list[Relation]) -> list[str]:
    lacking = []
    for table in tables:
        for privilege in access.privileges:
            option = f"{privilege.upper()} WITH GRANT OPTION"
            if not db.value("SELECT has_table_privilege(%s::oid, %s)", table.oid, option):
                lacking.append(f"{option} on {table.name}")
        usage = "USAGE" if _may_use(db, access.role, table.schema) else "USAGE WITH GRANT OPTION"
        if not _may_use(db, db.role, table.schema, usage):
            lacking.append(f"{usage} on schema {table.schema}")
    return lacking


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
