"""Edits of dbt's files. An edited model must give what the original gave before the fault."""

import jinja2
import pytest

from connectors.dbt.edits import column_edits, source_edits
from connectors.dbt.edits.incremental_filters import watermark
from connectors.dbt.edits.model_sql import Relation
from connectors.errors import Refused

ORDERS = Relation("orders", "raw")
SOURCE = "{{ source('raw', 'orders') }}"
TABLES = """
    CREATE TEMP TABLE orders (id int, state text, "Net" int);
    INSERT INTO orders VALUES (1, 'paid', 5), (2, 'paid', 40), (3, 'open', 7), (4, NULL, NULL);
    CREATE TEMP TABLE states (state text, rank int);
    INSERT INTO states VALUES ('paid', 1), ('open', 2)
"""
HOSTILE = "it's {{ 1 / 0 }} {%"
FAULTS = {
    "renamed": (
        'ALTER TABLE orders RENAME state TO "order"',
        [column_edits.renamed("state", "order", "postgres")],
    ),
    "superseded": (
        "ALTER TABLE orders ADD phase text; UPDATE orders SET phase = state, state = NULL"
        " WHERE id > 1",
        [column_edits.superseded("state", "phase", "postgres")],
    ),
    "retyped and respelled": (
        'ALTER TABLE orders ALTER "Net" TYPE text;'
        " UPDATE orders SET state = 'it''s {{ 1 / 0 }} {%' WHERE id = 2",
        [
            column_edits.cast("Net", "integer", "postgres"),
            column_edits.mapped("state", {HOSTILE: "paid"}, "postgres"),
        ],
    ),
}
MODELS = [
    f'select id, state, "Net" from {SOURCE} order by state, "Net"',
    f"select * from {SOURCE}",
    f"\ufeff{{{{ config(unique_key='state') }}}}\r\nselect o.*\r\nfrom {SOURCE} o -- state\r\n",
    f'with s as (select * from {SOURCE}), r as (select id, STATE as st, "Net" * 2 as n from s)'
    " select * from r where n > 10",
    f"select state, sum(\"Net\") from {SOURCE} group by state having state <> 'open'",
    f"select o.id, s.state from {SOURCE} as o join {{{{ ref('states') }}}} s on s.state = o.state",
    f"select id, rank from {SOURCE} join {{{{ ref('states') }}}} using (state)",
    f"select id, {{{{ loud('state') }}}} as loud from {SOURCE} where orders.id > 1",
    f"select {{% for c in ['id', 'state'] %}}{{{{ c }}}}, {{% endfor %}} 1 from {SOURCE}",
    f'select state::varchar, ("Net") from {SOURCE}',
    f"select * from {SOURCE} where id < 3 union all select * from {SOURCE} where state = 'paid'",
    f"select id from {SOURCE} o where exists (select from states s where s.state = o.state)",
    f"select count(*) from (select distinct * from {SOURCE}) d where state = 'paid'",
    f'-- {SOURCE}\nselect id, rank() over (partition by state order by "Net") from {SOURCE}',
]


def built(db, code):
    sql = jinja2.Template(code.removeprefix("\ufeff")).render(
        source=lambda _, name: name, ref=str, config=lambda **_: "", loud="upper({})".format
    )
    found = db.run(sql)
    return [(c.name, c.type_code) for c in found.description], sorted(found.fetchall(), key=repr)


@pytest.mark.parametrize("fault", FAULTS)
def test_an_edited_model_gives_what_it_gave_before(warehouse, fault):
    statement, reads = FAULTS[fault]
    warehouse.run(f"DROP TABLE IF EXISTS pg_temp.orders, pg_temp.states; {TABLES}")
    before = [built(warehouse, code) for code in MODELS]
    warehouse.run(statement)
    columns = [column.name for column in warehouse.run("TABLE orders").description]
    for code, expected in zip(MODELS, before, strict=True):
        edited = column_edits.edit(code, ORDERS, reads, columns, "postgres")
        assert built(warehouse, edited) == expected, edited
        assert ("\r\n" in code) == (edited.count("\n") == edited.count("\r\n") > 0)
    warehouse.run("DROP TABLE pg_temp.orders, pg_temp.states")


def test_a_plain_model_gets_one_alias_and_one_that_does_not_use_the_column_none():
    def edited(code):
        read = column_edits.renamed("state", "phase", "postgres")
        return column_edits.edit(code, ORDERS, [read], ["id", "phase"], "postgres")

    code = f"with source as (select * from {SOURCE})\nselect\n    id,\n    state\nfrom source\n"
    assert edited(code) == code.replace("state", "phase as state")
    assert edited(f"select id from {SOURCE}") == f"select id from {SOURCE}"
    with pytest.raises(Refused, match="only through a macro"):
        edited("{{ latest(source('raw', 'orders')) }}")


YAML = """\
sources:
  - name: raw
    tables:
      - name: refunds
        columns: [{name: state}]
      - name: orders  # Loaded hourly.
        config: {loaded_at_field: state}
        columns:
          - name: state
            data_tests:
              - accepted_values: {arguments: {values: [paid, open]}}
              - accepted_values:
                  values:
                    - paid
"""


def test_a_source_file_keeps_its_other_lines():
    renamed = source_edits.rename_column(YAML, ORDERS, "state", "phase")
    assert renamed == YAML.replace("state", "phase").replace("[{name: phase}]", "[{name: state}]")
    accepted = source_edits.accept_values(YAML, ORDERS, "state", {"No": "paid"})
    assert accepted == YAML.replace("open]", 'open, "No"]') + '                    - "No"\n'
    with pytest.raises(ValueError, match="plain text"):
        source_edits.accept_values(YAML, ORDERS, "state", {HOSTILE: "paid"})


@pytest.mark.parametrize(
    ("condition", "column"),
    [
        ("where at > (select max(seen) from {{ this }})", "seen"),
        ("where at >= (select coalesce(max(seen), '1900-01-01') from {{this}})", "seen"),
        ("where at > (select max(seen) - interval '3 days' from {{ this }})", "seen"),
        ("where at > current_date - 3", ""),
        ("where at > (select max(seen) from {{ this }}) and at > current_date - 3", ""),
        ("where at < (select max(seen) from {{ this }})", ""),
        ("where id not in (select id from {{ this }})", ""),
    ],
)
def test_a_watermark_is_recognised_only_where_deleted_rows_come_back(condition, column):
    code = f"select * from {SOURCE} {{% if is_incremental() %}} {condition} {{% endif %}}"
    assert watermark(code, "postgres") == column


def test_a_type_from_bigquerys_api_is_cast_as_its_sql_names_it():
    assert column_edits.cast("a", "float", "bigquery").expression("") == "cast(a as float64)"
    emptied = column_edits.emptied("a", "numeric(12,2)", "bigquery")
    assert emptied.expression("") == "cast(null as numeric)"
