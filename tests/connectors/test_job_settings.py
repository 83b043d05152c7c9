import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from connectors.jobs import dbt
from connectors.jobs.base import NotStarted
from connectors.registry import CONNECTORS
from core.errors import Invalid
from core.schemas import parse
from tests.connectors.launches import launch_of

SETTINGS = {
    "prefect": {"url": "https://prefect.example.com/api"},
    "dbt_core": {"project": "/srv/shop"},
    "dbt_cloud": {"account": 1, "token": "${TOKEN}"},
    "airflow": {"url": "https://airflow.example.com", "token": "${TOKEN}"},
}


def connection(kind, **more):
    return parse(CONNECTORS[kind], {"name": kind, "kind": kind} | SETTINGS[kind] | more)


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "said"),
    [
        ("prefect", "re build/prod", "rebuild", "flow/deployment"),
        ("dbt_cloud", "123", "nightly", "named by its id"),
        ("airflow", "shop.re-build_2", "a/b", "only letters"),
        ("dbt_core", "dbt build --select a b", "run-operation drop", "begins with build"),
        ("dbt_core", "run --select=tag:a+", "run --target=dev", "cannot have --target"),
        ("dbt_core", "test -s a", "test --vars '{a: 1}'", "cannot have --vars"),
        ("dbt_core", "seed -s 'a b'", "seed -s 'a", "not closed"),
    ],
)
def test_a_listing_is_checked_without_calling_the_system(kind, right, wrong, said):
    connection(kind).check_listing(right, ["day"])
    with pytest.raises(ValueError, match=said):
        connection(kind).check_listing(wrong, [])


@pytest.mark.parametrize(
    ("kind", "more", "said"),
    [
        ("prefect", {"api_key": "hunter2"}, "is a secret"),
        ("prefect", {"api_key": "${A}", "auth_string": "${B}"}, "not both"),
        ("airflow", {"token": None}, "username with a password"),
        ("airflow", {"token": None, "username": "a"}, "username with a password"),
        ("airflow", {"username": "a", "password": "${B}"}, "username with a password"),
        ("airflow", {"url": "https://:hunter2@airflow.example.com"}, "no password"),
        ("airflow", {"url": "https://me:hunter2@${HOST}"}, "no password"),
        ("dbt_core", {"env": {"DB": "postgres://me:hunter2@${HOST}/db"}}, "a password in DB"),
        ("dbt_core", {"project": "shop"}, "absolute path"),
        ("dbt_core", {"env": {"DB_PASSWORD": "hunter2"}}, "holds a secret in DB_PASSWORD"),
    ],
)
def test_a_mistake_in_a_connection_is_named_and_no_secret_is_repeated(kind, more, said):
    with pytest.raises(Invalid, match=said) as raised:
        connection(kind, **more)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("kind", ["prefect", "dbt_cloud", "airflow"])
def test_rule_13_an_address_that_is_refused_is_not_repeated(kind, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    monkeypatch.setenv("URL", "http://me:hunter2@127.0.0.1")
    with pytest.raises(NotStarted, match="with no password") as raised:
        connection(kind, url="${URL}").start(launch_of("1"))
    assert "hunter2" not in str(raised.value)


def test_dbt_takes_an_address_whose_password_is_a_reference():
    env = {"DB": "postgres://me:${PASSWORD}@db:5432/shop"}
    assert connection("dbt_core", env=env).env == env


texts = st.text("aZ09 '\"`$\\{}:#,-~\n\t\x00\x7f\x85\u2028\ufeffé😀")
scalars = st.none() | st.booleans() | st.integers() | texts
numbers = st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars | numbers, lambda each: st.lists(each) | st.dictionaries(texts, each), max_leaves=5
)


@given(values)
def test_vars_read_back_as_they_were_given(value):
    written = dbt.as_vars({"given": value})
    assert yaml.safe_load(written) == {"given": value}
    assert not set(written) & set("'`$\n")
