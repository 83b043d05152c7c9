"""`spellbook review` and the pull request's comment, on real git, dbt and PostgreSQL."""

import json
import shutil
from contextlib import closing

import pytest

from spellbook.cli.main import main
from tests.fakes.github import REPOSITORY, changed_file
from tests.fakes.github_git import FakeGitHubWithGit
from tests.previews.store import BAD, PAYMENTS
from tests.repositories import Checkout
from tests.services import posting_to

THROUGH_A_MACRO = BAD.replace("cents / 50.0", "{{ dollars() }}")
MACRO = "{% macro dollars() %}cents / 50.0{% endmacro %}\n"


@pytest.fixture
def checkout(store, tmp_path):
    """On a branch that halves the amounts in a macro, and adds a column."""
    shutil.copytree(
        store.folder, tmp_path / "store", ignore=shutil.ignore_patterns("target", "logs")
    )
    checkout = Checkout(tmp_path / "store", {PAYMENTS: THROUGH_A_MACRO, "macros/m.sql": MACRO})
    checkout.git("switch", "--create", "change")
    macro = MACRO.replace("cents / 50.0", "left(email, 3) as phone, cents / 100.0")
    checkout.head = checkout.commit("Change", {"macros/m.sql": macro})
    return checkout


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("SPELLBOOK_HOME", str(tmp_path / "no-installation"))
    monkeypatch.setenv("DBT_PW", "hunter2")

    def run(*words):
        monkeypatch.setattr("sys.argv", ["spellbook", "review", *map(str, words)])
        return main(), *capsys.readouterr()

    return run


@pytest.mark.thorough
def test_it_finds_a_change_through_a_macro_and_leaves_everything_as_it_was(store, checkout, run):
    before = store.everything()
    status, out, error = run(checkout.root, "--base", "main", "--json")
    assert status == 0, error
    assert [line.split()[0] for line in error.splitlines()] == ["Compiling"] * 2 + ["Building"]
    found = json.loads(out)
    changed = {each["asset"]: each["columns"] for each in found["changed"]}
    assert changed["store.stg_payments"] == ["amount", "phone"]
    assert "store.daily" in found["downstream"]
    assert found["sensitive"] == ["phone"]
    (daily,) = [table for table in found["data"] if table["table"] == "store.daily"]
    assert [(c["name"], c["total_change"]) for c in daily["changed"]] == [("revenue", -0.5)]
    assert store.everything() == before
    assert checkout.git("status", "--porcelain") == ""


def test_it_refuses_a_fork_and_an_unknown_base(checkout, run, monkeypatch, tmp_path):
    assert "has no commit “nothing”" in run(checkout.root, "--base", "nothing")[2]
    event = {"pull_request": {"head": {"repo": {"id": 2}}, "base": {"repo": {"id": 1}}}}
    (tmp_path / "event.json").write_text(json.dumps(event))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    status, out, error = run(checkout.root, "--base", "main")
    assert (status, out) == (1, "")
    assert "code from a fork is never run" in error


@pytest.fixture
def github(world, store, checkout, monkeypatch):
    checkout.git("update-ref", "refs/pull/7/head", checkout.head)
    store.config["project"] = str(checkout.root)
    store.confine()
    with closing(FakeGitHubWithGit(checkout)) as github:
        monkeypatch.setenv("GITHUB_TOKEN", github.token)
        monkeypatch.setenv("GITHUB_SECRET", github.webhook_secret)
        connection = {"name": "github", "kind": "github", "repository": REPOSITORY}
        connection |= {"token": "${GITHUB_TOKEN}", "webhook_secret": "${GITHUB_SECRET}"}
        world.apply(connections=[connection | {"api_url": github.address, "data_diffs": True}])
        github.push(7, changed_file("macros/m.sql", MACRO, checkout.read("macros/m.sql")))

        def comment(repository):
            head = {"sha": checkout.head, "repo": repository and {"full_name": repository}}
            github.pulls[7]["head"] = head
            posting_to("/integrations/github/")(*github.webhook(7, "opened"))
            world.work()
            (only,) = github.comments[7]
            return only["body"]

        github.comment_on = comment
        yield github


@pytest.mark.thorough
def test_the_comment_gets_the_columns_and_the_data_diff(github):
    said = github.comment_on(REPOSITORY)
    assert "`store.stg_payments`, through a macro or a setting, adds `phone`" in said
    assert "`revenue` totals 50% less" in said
    assert "`store.daily`, owned by `owner@example.com`" in said


@pytest.mark.parametrize("repository", ["stranger/analytics", None])
def test_a_fork_is_never_fetched_or_run(github, repository):
    assert "code from a fork is never run" in github.comment_on(repository)
    assert not [call for call in github.calls if ".git/" in call.path]
