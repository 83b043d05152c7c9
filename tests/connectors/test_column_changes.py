"""Forward and rollback SQL for a column, on real PostgreSQL."""

import psycopg
import pytest

from connectors.column_changes import postgres
from connectors.column_changes.scripts import ColumnChange
from connectors.column_changes.types import is_widening
from connectors.dbt.edits.model_sql import Relation
from connectors.dbt.edits.source_edits import remove_column
from connectors.errors import ConnectorError
from connectors.sql_changes import NotApplied, find_out
from connectors.warehouses.postgres import PostgresConnection
from core.errors import Invalid
from core.schemas import parse

ITEMS = """
    CREATE TABLE shop.items (
        id int PRIMARY KEY, price numeric(8, 2) NOT NULL DEFAULT 1.5,
        "Odd ""%s"" one" varchar(5) COLLATE "C" DEFAULT 'x', code text);
    CREATE INDEX ON shop.items (price);
    INSERT INTO shop.items VALUES (1, 9.99, 'abcde', '007'), (2, 3, NULL, '8')
"""
ODD = 'Odd "%s" one'
VIEWS = """
    CREATE VIEW shop.staged WITH (security_barrier) AS
        WITH source AS (SELECT * FROM shop.items) SELECT id, price FROM source;
    CREATE VIEW shop.total AS SELECT sum(s.price) FROM shop.staged s JOIN shop.items USING (id);
    ALTER VIEW shop.total OWNER TO reader; GRANT SELECT ON shop.staged TO PUBLIC;
    COMMENT ON COLUMN shop.staged.price IS 'It''s net.'
"""
STATE = """
    SELECT (SELECT jsonb_agg(t ORDER BY id) FROM shop.items t),
        (SELECT array_agg(concat_ws(' ', table_name, column_name, data_type, numeric_scale,
            character_maximum_length, collation_name, is_nullable, column_default)
            ORDER BY table_name, ordinal_position)
        FROM information_schema.columns WHERE table_schema = 'shop'),
        (SELECT array_agg(concat_ws(' ', relname, relowner, relacl, reloptions,
            col_description(oid, 2)) ORDER BY relname)
        FROM pg_class WHERE relnamespace = 'shop'::regnamespace)
"""


class Items:
    def __init__(self, warehouse):
        self.run, self.url, self.attempts = warehouse.run, warehouse.owner_url, 0
        self.run(ITEMS)
        urls = {"url": "${WAREHOUSE_URL}", "write_url": "${OWNER_URL}"}
        self.connection = PostgresConnection(name="w", kind="postgres", **urls)

    def script(self, change, column, writes=True, **more):
        asked = parse(ColumnChange, {"change": change, "column": column} | more)
        return postgres.write_script(self.connection, "shop.items", asked, writes=writes)

    def apply(self, script):
        self.attempts += 1
        postgres.apply(self.connection, script, f"{self.attempts}")
        return script

    def roll_back(self, script):
        self.apply(postgres.script_for_rollback(self.connection, script.rollback, writes=True))

    def state(self):
        return self.run(STATE).fetchone()

    def values(self, columns):
        return self.run(f"SELECT {columns} FROM shop.items ORDER BY id").fetchall()


@pytest.fixture
def items(warehouse, monkeypatch):
    monkeypatch.setenv("OWNER_URL", warehouse.owner_url)
    monkeypatch.setattr(postgres, "LOCK_TRIES", 2)
    monkeypatch.setattr(postgres, "LOCK_PAUSE_SECONDS", 0)
    return Items(warehouse)


@pytest.mark.parametrize(
    ("change", "column", "more", "loses"),
    [
        ("add", "Note", {"type": "timestamptz(3)"}, False),
        ("rename", ODD, {"new_name": "select"}, False),
        ("retype", "id", {"type": "int8"}, False),
        ("retype", ODD, {"type": "text"}, False),
        ("retype", ODD, {"type": "varchar(2)"}, True),
        ("retype", "PRICE", {"type": "int"}, True),
        ("retype", "code", {"type": "int"}, True),
        ("drop", "price", {}, True),
    ],
)
def test_each_rollback_restores_the_table_and_its_views_exactly(items, change, column, more, loses):
    items.run(VIEWS)
    before = items.state()
    script = items.script(change, column, **more)
    assert (bool(script.forward.loss), items.state()) == (loses, before)
    items.apply(script)
    assert postgres.compare(items.connection, "shop.items", script.forward.after) == []
    assert items.state() != before
    items.roll_back(script)
    assert items.state() == before
    # The same, as a person would paste it.
    by_hand = items.script(change, column, writes=False, **more)
    items.run(by_hand.sql)
    assert postgres.compare(items.connection, "shop.items", script.forward.after) == []
    items.run(by_hand.rollback_sql)
    assert items.state() == before


def test_a_rollback_keeps_later_writes_and_never_alters_one(items):
    narrowed = items.apply(items.script("retype", "code", type="int"))
    assert items.values("code, code__old") == [(7, "007"), (8, "8")]
    items.run(
        "UPDATE shop.items SET code = 9 WHERE id = 2;"
        " INSERT INTO shop.items (id, code) VALUES (3, 4)"
    )
    items.roll_back(narrowed)
    assert items.values("code") == [("007",), ("9",), ("4",)]

    widened = items.apply(items.script("retype", "price", type="numeric"))
    items.run("UPDATE shop.items SET price = 0.001 WHERE id = 1")
    with pytest.raises(NotApplied, match="written since does not fit the old type"):
        items.roll_back(widened)
    assert items.values("price::text")[0] == ("0.001",)


def test_a_drop_says_what_the_rollback_of_a_required_column_needs(items):
    items.run("ALTER TABLE shop.items ALTER price DROP DEFAULT")
    assert items.script("drop", "code").notes == []
    dropped = items.apply(items.script("drop", "price"))
    assert dropped.notes == ["Before a rollback, rows added since need a value in price__old."]
    items.run("INSERT INTO shop.items (id) VALUES (3)")
    with pytest.raises(NotApplied, match="required column would be left null"):
        items.roll_back(dropped)
    items.run("UPDATE shop.items SET price__old = 0 WHERE id = 3")
    items.roll_back(dropped)
    assert items.values("price::text") == [("9.99",), ("3.00",), ("0.00",)]


def test_a_purge_rebuilds_views_that_only_pass_the_column_on(items):
    items.apply(items.script("drop", "code"))
    items.run(f"{VIEWS}; CREATE VIEW shop.used AS SELECT upper(code__old) FROM shop.items")
    with pytest.raises(ConnectorError, match=r"The view shop.used would break"):
        items.script("purge", "code__old")
    items.run("DROP VIEW shop.used")
    purge = items.apply(items.script("purge", "code__old"))
    assert (purge.rollback, purge.also_changes) == (None, ["shop.staged", "shop.total"])
    assert items.run("SELECT sum::text FROM shop.total").fetchone() == ("12.99",)


TRIGGER = """
    CREATE FUNCTION shop.tidy() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.code = trim(NEW.code); RETURN NEW; END';
    CREATE TRIGGER tidy BEFORE INSERT ON shop.items FOR EACH ROW EXECUTE FUNCTION shop.tidy()
"""


@pytest.mark.parametrize(
    ("given", "asked", "reason"),
    [
        ("", ("rename", "cod", {"new_name": "a"}), "Did you mean “code”"),
        ("", ("rename", "code", {"new_name": "Price"}), "already has a column price"),
        ("", ("rename", "code", {"new_name": "a; b"}), "letters, digits"),
        ("", ("add", "a", {"type": "int, b int"}), "has no type"),
        ("", ("add", "a", {"type": "int default 1"}), "has no type"),
        ("", ("add", "a", {"type": "int; select 1"}), "not the name of a type"),
        ("", ("add", "a", {}), "needs a type"),
        ("", ("purge", "code", {}), "Drop it first"),
        ("", ("retype", "id", {"type": "date"}), "failed on an empty copy"),
        ("", ("drop", "id", {}), "needed by constraint items_pkey"),
        ("CREATE UNIQUE INDEX pair ON shop.items (id, code)", ("drop", "code", {}), "shop.pair"),
        (TRIGGER, ("rename", "code", {"new_name": "a"}), "trigger tidy"),
        (VIEWS, ("retype", "price", {"type": "text"}), "shop.total would break"),
        (
            "CREATE MATERIALIZED VIEW shop.kept AS SELECT code FROM shop.items",
            ("retype", "code", {"type": "int"}),
            "shop.kept is materialized",
        ),
        (
            f"{VIEWS}; GRANT SELECT (id) ON shop.staged TO reader",
            ("retype", "price", {"type": "numeric"}),
            "privileges on its column id",
        ),
    ],
)
def test_the_dry_run_names_what_stands_in_the_way(items, given, asked, reason):
    items.run(given or "SELECT")
    with pytest.raises((ConnectorError, Invalid), match=reason):
        items.script(*asked[:2], **asked[2])


def test_a_failure_a_lock_or_a_new_view_leaves_everything_as_it_was(items):
    before = items.state()
    with pytest.raises(NotApplied, match="could not be converted") as refusal:
        items.apply(items.script("retype", ODD, type="bytea[]"))
    assert "abcde" not in str(refusal.value)
    with psycopg.connect(items.url) as application:
        application.execute("UPDATE shop.items SET code = code")
        script = items.script("retype", "id", type="bigint")  # The dry run waits for no writer.
        with pytest.raises(NotApplied, match="gave up waiting for a lock"):
            items.apply(script)
    assert items.state() == before
    items.run(VIEWS)
    with pytest.raises(NotApplied, match="views on the table have changed"):
        items.apply(script)


def test_an_attempt_takes_effect_at_most_once(items):
    script = items.script("rename", "code", new_name="sku")
    assert find_out(items.connection, "given-up") is None
    with pytest.raises(NotApplied, match="given up"):
        postgres.apply(items.connection, script, "given-up")
    postgres.apply(items.connection, script, "first")
    items.run("ALTER TABLE shop.items RENAME sku TO code")
    postgres.apply(items.connection, script, "first")
    assert items.values("code") == [("007",), ("8",)]


def test_a_partitioned_table_is_changed_with_its_partitions(items):
    items.run("""
        DROP TABLE shop.items; CREATE TABLE shop.items (id int, code text) PARTITION BY LIST (id);
        CREATE TABLE shop.one PARTITION OF shop.items FOR VALUES IN (1);
        CREATE VIEW shop.ones AS SELECT code FROM shop.one; INSERT INTO shop.items VALUES (1, '01')
    """)
    with pytest.raises(ConnectorError, match="partitioning"):
        items.script("retype", "id", type="bigint")
    script = items.apply(items.script("retype", "code", type="int"))
    assert script.also_changes == ["shop.one", "shop.ones"]
    assert items.values("code, code__old") == [(1, "01")]
    items.roll_back(script)
    assert items.run("TABLE shop.ones").fetchall() == [("01",)]


def test_only_a_type_that_holds_every_value_counts_as_wider():
    wider = "smallint>integer integer>numeric(12,2) integer>double_precision real>double_precision"
    wider += " numeric(5,2)>numeric(6,3) numeric(5,2)>numeric character_varying(3)>text uuid>text"
    lossy = "bigint>integer integer>numeric(10,2) bigint>double_precision integer>real text>uuid"
    lossy += (
        " numeric>numeric(38,9) numeric(5,2)>numeric(5,3) numeric(5,0)>integer text>character(9)"
    )
    lossy += " text>character_varying(9) double_precision>numeric integer[]>text json>jsonb"
    for pair in f"{wider} {lossy}".split():
        assert is_widening(*pair.replace("_", " ").split(">")) == (pair in wider.split()), pair


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_dropped_column_leaves_its_sources_file_with_its_tests(ending):
    head = "sources:\n- name: raw\n  tables:\n  - name: sales\n    columns:"
    first = "\n    - name: a\n      description: |\n        Old.\n      tests:\n        - unique"
    second = "\n    # About b.\n    - name: b\n      description: >\n        New."
    for before, name, after in [
        (first + second, "A", second),
        (first + second, "b", f"{first}\n    # About b."),
        (first, "a", "\n      []"),
        (" [{name: a}, {name: b}]", "a", " [{name: b}]"),
    ]:
        texts = [
            f"{head}{each}\n  - name: next\n".replace("\n", ending) for each in (before, after)
        ]
        assert remove_column(texts[0], Relation("sales", "raw"), name) == texts[1]


def test_a_role_that_cannot_make_a_copy_is_told_so(items):
    items.run("REVOKE TEMPORARY ON DATABASE warehouse FROM PUBLIC")
    try:
        with pytest.raises(ConnectorError, match="TEMPORARY on the database"):
            items.script("add", "note", writes=False, type="text")
    finally:
        items.run("GRANT TEMPORARY ON DATABASE warehouse TO PUBLIC")
