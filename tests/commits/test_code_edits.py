import pytest

from connectors.dbt import code_text
from connectors.dbt.commits.code_edits import NodeCode, read_edit
from connectors.formats.patches import FileEdit

SQL = "select a as b, 'X y' from {{ ref('t') }} where c != 1"
MACROS = {"outer": "{{ inner() }}", "inner": "{{ var('rate') }}", "apart": "1"}
NODES = [
    NodeCode("model.p.a", "models/staging/a.sql", "{{ outer() }}", ["source.p.app.raw"]),
    NodeCode("model.p.b", "models/marts/b.sql", "{{ var('days') }}", ["macro.p.hook"]),
    NodeCode("seed.p.c", "seeds/c.csv", "", []),
]


@pytest.mark.parametrize(
    ("path", "before", "after", "is_same"),
    [
        ("a.sql", SQL, "\ufeffSELECT\r\n  a b, -- it's b\r\n  'X y'\r\n" + SQL[21:], True),
        ("a.sql", SQL, "{# why #}/* and\nhow */" + SQL.replace("!=", "<>"), True),
        ("a.sql", SQL, SQL.replace("{{ ref('t') }}", '{{-ref( "t", )}}'), True),
        ("a.sql", SQL, SQL.replace("X y", "x y"), False),
        ("a.sql", SQL, SQL.replace("X y", "X  y"), False),
        ("a.sql", SQL, SQL.replace("'t'", "'T'"), False),
        ("a.sql", SQL, SQL.replace(" where", " -- where"), False),
        ("a.sql", SQL, "-- {{ config(enabled=false) }}\n" + SQL, False),
        ("a.sql", "select '--a'", "select '--b'", False),
        ("a.sql", "select '{{ var('a') }}', 1", "select '{{ var('a') }}', 2", False),
        ("a.py", "x = f(1,2)", "# Two.\nx = f(\n    1, 2,\n)", True),
        ("a.py", "x = A", "x = a", False),
        ("a.csv", "a,b\n1,2\n3,4\n", '\ufeffa,b\r\n3,4\r\n"1",2', True),
        ("a.csv", "a,b\n1,2\n", "a,b\n1,2\n1,2\n", False),
    ],
)
def test_comments_and_formatting_are_no_edits(path, before, after, is_same):
    assert (code_text.checksum(path, before) == code_text.checksum(path, after)) == is_same


def macro(name, body):
    return f"{{% macro {name}() %}}{body}{{% endmacro %}}\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "reached"),
    [
        ("models/staging/a.sql", "select 1", "select 2", "a"),
        ("models/old/a.sql", "select 1", "select 2", "a"),
        ("tests/a.sql", "select 1", "select 2", ""),
        ("models/staging/a.sql", "select 1 -- caf\udce9", "select 2 -- caf\udce9", "a"),
        ("models/staging/a.sql", None, "select 2", ""),
        ("seeds/c.csv", "n\n1", "n\n2", "c"),
        ("macros/m.sql", macro("inner", 1) + macro("hook", 1), macro("inner", 2), "ab"),
        ("macros/m.sql", macro("postgres__inner", 1), macro("postgres__inner", 2), "a"),
        ("macros/m.sql", macro("inner", 1), macro("inner", "1 -- one\n") + macro("apart", 1), ""),
        ("dbt_project.yml", "vars: {rate: 1, days: 1}", "vars: {rate: 2, days: 1}", "a"),
        ("dbt_project.yml", "vars: {p: {days: 1}}", "vars: {p: {days: 2}}", "b"),
        ("dbt_project.yml", "", "models: {p: {marts: {+materialized: view}}}", "b"),
        ("dbt_project.yml", "", "models: {+materialized: view}", "ab"),
        ("dbt_project.yml", "", "models: {q: {+materialized: view}}", ""),
        ("dbt_project.yml", "", "seeds: {p: {c: {column_types: {n: int}}}}", "c"),
        ("dbt_project.yml", "version: 1", "version: 2\nmodels: {p: {+tags: [x]}}", ""),
        ("models/s.yml", None, "models: [{name: b, config: {unique_key: id}}]", "b"),
        ("models/s.yml", None, "models: [{name: b, description: B, tests: [x]}]", ""),
        (
            "models/s.yml",
            "sources: [{name: app, tables: [{name: raw}]}]",
            "sources: [{name: app, schema: old, tables: [{name: raw}]}]",
            "a",
        ),
        ("models/s.yml", "models: []", "models: [", ""),
    ],
)
def test_an_edit_reaches_the_models_that_it_can_change(path, before, after, reached):
    edit = read_edit(FileEdit(f"dbt/{path}", before, after), "dbt/", lambda: MACROS)
    assert "".join(node.key[-1] for node in NODES if edit and edit.reaches(node)) == reached
