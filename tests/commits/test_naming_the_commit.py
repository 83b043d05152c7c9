"""From a commit in a real repository to the diagnosis that names it."""

import json
from contextlib import closing

import pytest
from django.utils import timezone

from accounts.actors import COMMAND
from catalog.commits.models import CodeChange, Commit, DbtBuild
from catalog.commits.retention import forget_history_before
from catalog.models import AssetChange, Definition
from connectors.dbt.artifacts import read_artifacts, read_folder
from connectors.dbt.commits import history
from incidents import project_reads
from incidents.diagnosis.commits import candidates, record_trial
from incidents.models import Incident
from integrations.messages import Summary
from integrations.slack import cards
from receipts.models import Receipt
from spellbook import imports
from spellbook.cli.scan import scan_and_diagnose
from tests.commits.store import FILES, MACROS, ORDERS, SEED, SETTINGS, TOTALS, UNPAID, Store, causes
from tests.fakes.github import REPOSITORY
from tests.fakes.github_git import FakeGitHubWithGit
from tests.imports.samples import results


def fail_without_a_build(world):
    failed = results({"test.store.not_null_total": "fail"}, which="test")
    del failed["metadata"]["generated_at"]
    imports.from_dbt(COMMAND, read_artifacts([("results", json.dumps(failed))]))
    world.work()


def test_the_diagnosis_names_the_commit_and_shows_its_lines_everywhere(world, store):
    store.git("remote", "add", "origin", "https://me:hunter2@github.com/acme/analytics.git")
    store.commit("Reformat", {TOTALS: "-- Totals\n" + FILES[TOTALS].replace("select", "SELECT")})
    bad = store.commit("Count <b>unpaid</b> orders (#7)", {ORDERS: UNPAID})
    head = store.commit("Elsewhere", {"dbt/models/mart/other.sql": "select 2 as one\n"})
    store.build(world, passes=False)

    [cause], incident = causes(), Incident.objects.get()
    assert (cause.commit, cause.asset, cause.confidence) == (bad, "mart.orders", "likely")
    assert (cause.code.author, cause.code.paths) == ("Analytics engineer", [ORDERS])
    assert (cause.code.link, cause.code.is_built) == (
        f"https://github.com/{REPOSITORY}/pull/7",
        True,
    )
    assert (DbtBuild.objects.latest("built_at").sha, AssetChange.objects.count()) == (head, 2)
    headers = {"Authorization": f"Bearer {world.token()}"}
    reply = world.browser("owner").get(f"/api/v1/incidents/{incident.pk}", headers=headers)
    assert reply.json()["diagnosis"]["causes"][0]["commit"] == bad
    assert bad[:12] in Summary.of(incident).cause
    assert "+where state = 'unpaid'" in json.dumps(cards.thread(incident).blocks)

    pages = [world.browser("owner").get(incident.get_absolute_url()).text]
    store.commit("Revert", {ORDERS: FILES[ORDERS]})
    store.build(world)
    receipt = world.browser("auditor").get(Receipt.objects.get().get_absolute_url())
    for page in (*pages, receipt.text):
        assert bad in page
        assert "+where state = &#x27;unpaid&#x27;" in page
        assert "<b>unpaid</b>" not in page
        assert "hunter2" not in page


@pytest.mark.parametrize(
    ("path", "old", "new", "asset", "shown"),
    [
        (MACROS, " / ", " * ", "mart.orders", "{{ c }} * "),
        (SETTINGS, "100", "10", "mart.orders", "+vars: {cents: 10}"),
        (SEED, "1.1", "7.77", "mart.rates", "1 row added and 1 removed"),
    ],
)
def test_it_names_a_commit_to_a_macro_a_setting_or_a_seed(
    world, store, path, old, new, asset, shown
):
    bad = store.commit("Tidy", {path: FILES[path].replace(old, new)})
    store.build(world, passes=False)
    [cause] = causes()
    assert (cause.commit, cause.asset, cause.code.paths) == (bad, asset, [path])
    assert shown in cause.code.diff
    assert "7.77" not in cause.model_dump_json()


@pytest.mark.parametrize(
    ("listed", "call"),
    [
        ("package: dbt-labs/dbt_utils, version: 1", "{{ dbt_utils.safe_divide(1, 2) }}"),
        ("git: 'https://example.com/dbt-audit-helper.git', revision: 1", "{{ audit_helper.x() }}"),
        ("package: acme/tools, name: money, version: 1", "{{ through_our_macro() }}"),
    ],
)
@pytest.mark.thorough
def test_it_names_the_commit_that_bumped_a_package(world, store, listed, call):
    packages = f"packages: [{{{listed}.0.0}}, {{package: acme/unused, version: 1.0.0}}]\n"
    ours = "{% macro through_our_macro() %}{{ money.cents() }}{% endmacro %}"
    files = {"dbt/packages.yml": packages, "dbt/macros/ours.sql": ours}
    store.commit("Use a package", files | {ORDERS: f"{FILES[ORDERS]}and {call}\n"})
    store.build(world)
    packages = packages.replace("unused, version: 1", "unused, version: 2")
    store.commit("Bump another", {"dbt/packages.yml": packages})
    bad = store.commit("Bump", {"dbt/packages.yml": packages.replace("1.0.0", "1.1.0")})
    store.build(world, passes=False)
    cause = causes()[0]
    assert (cause.commit, cause.asset, cause.code.paths) == (
        bad,
        "mart.orders",
        ["dbt/packages.yml"],
    )
    assert CodeChange.objects.filter(paths=["dbt/packages.yml"]).count() == 1


@pytest.mark.thorough
def test_old_builds_and_commits_are_forgotten_but_none_that_is_still_read(
    world, store, monkeypatch
):
    monkeypatch.setattr(history, "MAX_COMMITS", 2)
    shas = []
    for number in range(4):
        shas.append(store.commit("Edit", {TOTALS: f"{FILES[TOTALS]}limit {number}\n"}))
        store.build(world)
    store.build(world)
    project_reads.forget_old_history()
    assert (Commit.objects.count(), DbtBuild.objects.count()) == (5, 6)

    forget_history_before(timezone.now())
    assert {each.sha for each in Commit.objects.all()} == set(shas[2:])
    assert DbtBuild.objects.count() == 3  # The last, and the first to run each of those commits.
    changes = AssetChange.objects.count()
    store.build(world)
    assert AssetChange.objects.count() == changes >= 4


def test_an_uncommitted_edit_is_called_so_until_it_is_committed(world, store):
    store.write({ORDERS: UNPAID})
    store.build(world, passes=False)
    [cause] = causes()
    assert (cause.commit, cause.code.is_built) == (None, True)
    assert f"An uncommitted edit was made to {ORDERS}" in cause.title
    assert DbtBuild.objects.latest("built_at").uncommitted == [ORDERS]

    sha = store.commit("Count unpaid orders")
    project_reads.read_projects()
    world.work()
    assert [(cause.commit, cause.code.is_built) for cause in causes()] == [(sha, True)]


def test_a_plain_build_is_read_from_its_target_folder_though_the_branch_moved_on(world, store):
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    store.dbt(passes=False)
    later = store.commit("Other cents", {SETTINGS: FILES[SETTINGS].replace("100", "10")})

    assert scan_and_diagnose()[1] == [Incident.objects.get().pk]
    assert (causes()[0].commit, causes()[0].code.is_built) == (bad, True)
    assert DbtBuild.objects.latest("built_at").sha == bad
    assert CodeChange.objects.get(commit__sha=later).build is None


def test_a_commit_is_not_known_to_be_built_until_a_build_runs_its_model(world, store):
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    store.build(world, only="other")
    fail_without_a_build(world)
    [cause] = causes()
    assert (cause.commit, cause.code.is_built) == (bad, False)
    assert "It is not known to have been built." in cause.against

    store.build(world, passes=False)
    assert [(cause.commit, cause.code.is_built) for cause in causes()] == [(bad, True)]
    assert AssetChange.objects.count() == 1


def test_an_incident_has_the_repository_read_at_once(world, store):
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    fail_without_a_build(world)
    assert [(cause.commit, cause.code.is_built) for cause in causes()] == [(bad, False)]


def test_a_developers_own_target_is_not_taken_for_production(world, store):
    store.commit("Try it", {ORDERS: UNPAID})
    store.dbt(passes=False, schema="dev")
    project_reads.read_projects()
    assert (Incident.objects.count(), DbtBuild.objects.count()) == (0, 1)
    assert Definition.objects.get(key="model.store.orders").relation == "db.mart.orders"


def test_a_commit_that_was_reverted_before_any_build_is_no_suspect(world, store):
    store.commit("Count unpaid orders", {ORDERS: UNPAID})
    store.commit("Revert", {ORDERS: FILES[ORDERS]})
    store.build(world)
    assert not AssetChange.objects.exists()


def test_each_of_two_commits_to_a_model_is_given_only_its_own_columns(world, store):
    doubled = FILES[TOTALS].replace("sum(amount)", "2 * sum(amount)")
    bad = store.commit("Double", {TOTALS: doubled})
    added = store.commit("Add", {TOTALS: doubled.replace("total", "total, max(amount) as top")})
    store.build(world)
    found = dict(CodeChange.objects.values_list("commit__sha", "change__columns"))
    assert found == {bad: ["total"], added: ["top"]}


def test_a_trial_decides_between_two_commits_of_a_merged_pull_request(world, store):
    store.git("switch", "--create", "work")
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    harmless = store.commit("Round", {TOTALS: FILES[TOTALS].replace("sum(amount)", "sum(+amount)")})
    store.git("switch", "main")
    store.git("merge", "--no-ff", "work", "--message", "Merge pull request #12 from acme/work")
    store.build(world, passes=False)
    incident = Incident.objects.get()
    assert [(c.confidence, c.code.pull_request) for c in causes()] == [("possible", 12)] * 2
    assert {each.sha: each.paths for each in candidates(incident)} == {
        bad: [ORDERS],
        harmless: [TOTALS],
    }

    record_trial(incident, bad, True, "Without it, the test passes.")
    record_trial(incident, harmless, False, "Without it, the test still fails.")
    world.work()
    assert [(c.commit, c.confidence, c.code.is_proved) for c in causes()] == [(bad, "likely", True)]


def test_an_upload_with_no_history_is_matched_with_the_servers_checkout(world, store):
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    store.dbt(passes=False)
    store.commit("Later", {TOTALS: "select 0 as total\n"})
    files = [(file.name, file.read_text()) for file in (store.folder / "target").iterdir()]
    imports.from_dbt(world.actor("bot"), read_artifacts(files))
    world.work()
    assert (causes()[0].commit, causes()[0].code.is_built) == (bad, True)


def report_from_ci(world, store, folder, **options):
    """As `spellbook dbt` does, from a clone of depth 1."""
    store.git("clone", "--depth=1", store.root.as_uri(), str(folder))
    clone = Store(folder)
    clone.dbt(**options)
    files = [(file.name, file.read_text()) for file in (clone.folder / "target").iterdir()]
    files.append(("history", read_folder(clone.folder).history.model_dump_json()))
    imports.from_dbt(world.actor("bot"), read_artifacts(files))
    world.work()


def test_a_shallow_clone_still_names_the_commit_after_the_last_build(world, tmp_path):
    store = Store(tmp_path / "repository", FILES)
    report_from_ci(world, store, tmp_path / "first")
    bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
    report_from_ci(world, store, tmp_path / "second", passes=False)
    [cause] = causes()
    assert (cause.commit, cause.code.is_built) == (bad, True)
    assert "+where state = 'unpaid'" in cause.code.diff


def test_the_commits_that_a_shallow_clone_lacks_come_from_github(
    world, tmp_path, settings, monkeypatch
):
    settings.RUNS_FOLDER, store = tmp_path / "home" / "runs", Store(tmp_path / "repository", FILES)
    with closing(FakeGitHubWithGit(store)) as github:
        monkeypatch.setenv("GITHUB_TOKEN", github.token)
        connection = {"name": "github", "kind": "github", "repository": REPOSITORY}
        world.apply(
            connections=[connection | {"api_url": github.address, "token": "${GITHUB_TOKEN}"}]
        )
        report_from_ci(world, store, tmp_path / "first")
        bad = store.commit("Count unpaid orders", {ORDERS: UNPAID})
        store.commit("Explain", {"dbt/README.md": "Orders."})
        report_from_ci(world, store, tmp_path / "second", passes=False)

    assert [(cause.commit, cause.code.is_built) for cause in causes()] == [(bad, True)]
    stored = (file for file in (tmp_path / "home").rglob("*") if file.is_file())
    assert not any(github.token.encode() in file.read_bytes() for file in stored)
