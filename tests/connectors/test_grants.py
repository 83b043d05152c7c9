from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from connectors.errors import ConnectorError
from connectors.grants.base import Access, Preview, Terms, role_of
from connectors.grants.postgres import PostgresGrants
from connectors.sql_changes import NotApplied
from tests.connectors.changing import database as database

READING = Access("analysts", ["tms.loads"], ["select"])
# Other tests leave grants in other databases of this server.
OURS = """
    SELECT rolname FROM pg_roles WHERE shobj_description(oid, 'pg_authid') LIKE '%"changes"%'
"""
TERMS = Terms(installation="ours", description="", requested_by=[], expires_at="2027-03-01T06:00Z")


def preview(connection, access):
    return PostgresGrants(connection).preview(access)


def grant(connection, access, attempt):
    PostgresGrants(connection).grant(access, attempt, TERMS)


def was_granted(connection, attempt):
    return PostgresGrants(connection).was_granted(READING, attempt)


def revoke(connection, attempt):
    PostgresGrants(connection).revoke(None, attempt, must_be_known=False)


@pytest.fixture(autouse=True)
def roles(database):
    database.run("""
        CREATE ROLE analysts; CREATE ROLE analyst LOGIN IN ROLE analysts;
        CREATE ROLE aloof LOGIN NOINHERIT; CREATE ROLE services ROLE looker""")
    yield
    database.run("DROP SCHEMA tms CASCADE; DROP ROLE analysts, analyst, aloof, services")
    for (role,) in database.run(OURS).fetchall():
        database.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def can(database, query="SELECT * FROM tms.loads", role="analyst"):
    with database.signed_in(role) as connection:
        try:
            return bool(connection.execute(query))
        except psycopg.errors.InsufficientPrivilege:
            return False


def test_access_is_previewed_granted_and_revoked(database):
    assert preview(database.connection, READING).adds == [
        "USAGE on schema tms",
        "SELECT on tms.loads",
        "the same for each member of analysts: analyst",
    ]
    assert not can(database)
    for _ in range(2):
        grant(database.connection, READING, "one")
    assert was_granted(database.connection, "one")
    assert can(database)
    assert not can(database, "DELETE FROM tms.loads")
    assert preview(database.connection, READING) == Preview([], ["SELECT on tms.loads"])
    for _ in range(2):
        revoke(database.connection, "one")
    grant(database.connection, READING, "one")
    assert not can(database)
    assert not database.run(OURS).fetchall()


def test_revoking_touches_no_other_access_and_follows_a_rename(database):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda attempt: grant(database.connection, READING, attempt), "ab"))
    revoke(database.connection, "a")
    assert can(database)
    database.run("GRANT USAGE ON SCHEMA tms TO analyst; GRANT DELETE ON tms.loads TO analyst")
    database.run('ALTER TABLE tms.loads RENAME TO "100% Loads"')
    revoke(database.connection, "b")
    assert not can(database, 'SELECT * FROM tms."100% Loads"')
    assert can(database, 'DELETE FROM tms."100% Loads"')


@pytest.mark.parametrize("fence", [revoke, was_granted])
def test_a_grant_that_arrives_late_is_fenced(database, fence):
    assert not fence(database.connection, "late")
    with pytest.raises(NotApplied, match="given up"):
        grant(database.connection, READING, "late")
    assert not can(database)


def test_revoking_waits_for_a_grant_under_way(database):
    was_granted(database.connection, "earlier")
    with ThreadPoolExecutor() as pool, psycopg.connect(database.url) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(hashtext('spellbook_undo'))")
        calls = [pool.submit(grant, database.connection, READING, "slow")]
        database.wait_until_blocked(1)
        calls.append(pool.submit(revoke, database.connection, "slow"))
        database.wait_until_blocked(2)
    assert [call.result() for call in calls] == [None, None]
    assert not can(database)


def test_a_session_that_assumed_the_role_loses_the_access_too(database):
    grant(database.connection, READING, "one")
    with database.signed_in("analyst") as open_session:
        if database.owner.info.server_version < 160000:
            open_session.execute(f"SET ROLE {role_of('one')}; CREATE TEMP TABLE mine ()")
        revoke(database.connection, "one")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            open_session.execute("SELECT * FROM tms.loads")


def test_revoking_says_so_when_something_is_left(database):
    grant(database.connection, READING, "one")
    database.run(f"GRANT DELETE ON tms.loads TO {role_of('one')}")
    with pytest.raises(ConnectorError, match=r"still tied to TABLE tms\.loads"):
        revoke(database.connection, "one")
    assert not can(database)


def test_a_role_that_does_not_inherit_gets_the_access_or_a_refusal(database):
    access = Access("aloof", ["tms.loads"], ["select"])
    if database.owner.info.server_version < 160000:
        with pytest.raises(NotApplied, match="NOINHERIT"):
            grant(database.connection, access, "one")
    else:
        grant(database.connection, access, "one")
        assert can(database, role="aloof")


@pytest.mark.parametrize(
    ("role", "table", "privilege", "phrase"),
    [
        ("analists", "tms.loads", "select", "Did you mean “analysts”"),
        ("PUBLIC", "tms.loads", "select", "cannot be granted to PUBLIC"),
        ("fixer", "tms.loads", "select", "own role fixer"),
        ("services", "tms.loads", "update", "own role looker"),
        ("analyst", "tms.lods", "select", "Did you mean “tms.loads”"),
        ("analyst", "tms.loads", "all", "any of select"),
        ("analyst", "tms.loads", "delete", "lacks DELETE WITH GRANT OPTION"),
        ("analyst", "public.notes", "select", "lacks USAGE WITH GRANT OPTION"),
        ("analyst", "spellbook_undo.images", "select", "cannot touch"),
    ],
)
def test_a_grant_that_cannot_be_made_is_refused(database, role, table, privilege, phrase):
    was_granted(database.connection, "earlier")
    database.run("""
        REVOKE GRANT OPTION FOR DELETE ON tms.loads FROM fixer;
        CREATE TABLE notes (); GRANT SELECT ON notes TO fixer WITH GRANT OPTION;
        REVOKE USAGE ON SCHEMA public FROM PUBLIC""")
    access = Access(role, [table], [privilege])
    with pytest.raises(ConnectorError, match=phrase):
        preview(database.connection, access)
    with pytest.raises(NotApplied, match=phrase):
        grant(database.connection, access, "one")
    assert not database.run(OURS).fetchall()


def test_a_revoked_grant_is_never_applied_again(database):
    grant(database.connection, READING, "one")
    with database.signed_in("analyst") as open_session:
        if database.owner.info.server_version < 160000:  # Then the role cannot be dropped.
            open_session.execute(f"SET ROLE {role_of('one')}; CREATE TEMP TABLE mine ()")
        revoke(database.connection, "one")
        with PostgresGrants(database.connection) as client:
            state = client.keep_in_force(READING, "one", lambda: TERMS, "")
        assert state.status == "gone"
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            open_session.execute("SELECT * FROM tms.loads")


def test_a_writer_that_acts_for_the_tables_owner_applies_and_revokes_a_grant(database):
    database.run("GRANT services TO fixer; GRANT CREATE ON SCHEMA tms TO services")
    grant(database.connection, READING, "one")
    database.run("DROP TABLE tms.loads; SET ROLE services; CREATE TABLE tms.loads (); RESET ROLE")
    with PostgresGrants(database.connection) as client:
        state = client.keep_in_force(READING, "one", lambda: TERMS, "")
    assert (state.status, can(database)) == ("reapplied", True)
    revoke(database.connection, "one")
    assert not database.run(OURS).fetchall()
