"""A diff step on a real repository: refused, branched, merged and checked."""

import shutil
from contextlib import closing

import pytest
from django.utils import timezone

from approvals.cases.endings import close_unverified
from approvals.execution import stop
from approvals.models import Step
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from catalog.commits.models import DbtProject
from connectors.formats.patches import unified
from connectors.jobs.base import Revision
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.transport import http
from core.errors import Conflict, Invalid
from core.schemas import parse
from integrations.github.triggers import read_soon
from integrations.models import Service
from receipts.proof import events
from spellbook.diagnostics.repositories import findings
from steps.diff import branches, revisions
from steps.diff.models import DiffBranch
from tests.commits.store import FILES, ORDERS, TOTALS, UNPAID, Store
from tests.fakes.github import REPOSITORY
from tests.fakes.github_git import FakeGitHubWithGit
from tests.world import draft, email, manual

DIFF = unified(ORDERS, FILES[ORDERS], UNPAID)


@pytest.fixture(autouse=True)
def owners(world, store):
    names = ("mart.orders", "app.raw")
    world.apply(assets=[{"name": n, "domain": "shop", "owner": email("owner")} for n in names])


def edit(diff=DIFF, **more):
    step = {"key": "fix", "kind": "diff", "title": "Count unpaid orders", "asset": "mart.orders"}
    return step | {"diff": diff} | more


def look_again(world):
    DiffBranch.objects.update(lease_until=timezone.now())
    world.work()


def our_branches(checkout):
    return checkout.git("branch", "--list", "--format=%(refname:short)", "spellbook/*").split()


@pytest.mark.parametrize(
    ("diff", "reason"),
    [
        (DIFF.replace("-where state", "-where status"), f"changes in {ORDERS} are not there"),
        (DIFF.replace("orders.sql", "order.sql"), "has no file dbt/models/mart/order.sql"),
        (unified(ORDERS, None, "select 1\n"), f"has another {ORDERS} already"),
        (unified(ORDERS, UNPAID, FILES[ORDERS]), "has that change already"),
        (unified(f"{ORDERS}/a.sql", None, "select 1\n"), "has another"),
        (unified("../outside.sql", None, "select 1\n"), "not a path inside the repository"),
    ],
)
def test_a_diff_that_does_not_apply_is_refused_also_in_a_dry_run(world, diff, reason):
    incident, written = world.open(), parse(ProposalDraft, draft(edit(diff)))
    for attempt in (submission.dry_run, submission.propose):
        with pytest.raises(Invalid, match=f"does not apply to main at .*{reason}"):
            attempt(world.actor("bot"), incident, written)
    assert not incident.proposals.exists()


def test_in_a_project_with_no_repository_a_diff_is_tried_on_its_files(world, store, tmp_path):
    shutil.rmtree(store.root / ".git")
    with pytest.raises(Invalid, match="does not apply to the project store"):
        world.propose(edit(DIFF.replace("-where state", "-where status")))
    proposal = world.started(edit())
    world.report(proposal)
    assert world.steps(proposal) == {"fix": "done"}


def test_a_diff_builds_on_those_before_it_and_may_start_at_the_projects_folder(world, store):
    first = unified("models/mart/orders.sql", FILES[ORDERS], UNPAID)
    second = unified(ORDERS, UNPAID, UNPAID.replace("unpaid", "open"))
    world.started(edit(first), edit(second, key="more", after=["fix"]))
    [branch] = our_branches(store)
    assert store.git("show", f"{branch}:{ORDERS}") == UNPAID.strip()


def test_a_diff_for_a_loader_in_another_repository_is_left_to_its_person(world, store):
    proposal = world.started(edit(unified("src/load.py", "a\n", "b\n"), asset="app.raw"))
    world.report(proposal)
    assert (world.steps(proposal), our_branches(store)) == ({"fix": "done"}, [])


@pytest.mark.parametrize("how", ["fast-forward", "merge", "squash", "rebase", "formatted"])
def test_an_approved_diff_becomes_a_branch_and_its_merge_is_seen(world, store, how):
    store.write({TOTALS: "select 'work in progress'\n"})
    proposal = world.propose(edit())
    world.work()
    assert our_branches(store) == []
    world.approve(proposal, "owner")
    world.work()
    [branch] = our_branches(store)
    assert branch in world.step(proposal).progress
    assert store.git("diff", "--name-only", "main", branch) == ORDERS
    assert store.git("status", "--porcelain", "--branch") == f"## main\n M {TOTALS}"

    store.git("switch", branch)
    look_again(world)
    store.git("switch", "main")
    assert world.steps(proposal) == {"fix": "running"}
    if how != "fast-forward":
        store.commit("Meanwhile")
    if how == "rebase":
        store.git("cherry-pick", branch)
    elif how == "formatted":
        store.commit("By hand", {ORDERS: UNPAID.replace("where ", "WHERE\n  ")})
    else:
        store.git("merge", *["--squash"] * (how == "squash"), "--no-edit", branch)
    merged = store.commit("Squashed") if how == "squash" else store.git("rev-parse", "HEAD")
    store.commit("Later", {"README.md": "Hello"})
    look_again(world)

    [ended] = world.events(proposal.case, events.StepEnded)
    assert (ended.event.status, ended.event.merge.commit) == ("done", merged)


def test_a_reported_merge_is_checked_in_the_repository(world, store):
    proposal = world.started(edit())
    store.write({ORDERS: UNPAID})
    with pytest.raises(Conflict, match="main does not have this diff"):
        world.report(proposal)

    merged = store.commit("That, and more", {TOTALS: "select 0 as total\n"})
    look_again(world)
    assert f"It also changes {TOTALS}." in world.step(proposal).progress
    world.report(proposal)
    assert world.step(proposal).note == f"Checked: commit {merged[:12]} on main has the diff."


def test_rule_8_no_branch_is_made_under_the_stop(world, store, monkeypatch):
    with monkeypatch.context() as patch:  # The step starts, and no worker has come to it yet.
        patch.setattr(branches, "due", Step.objects.none)
        proposal = world.started(edit())
    assert world.steps(proposal) == {"fix": "running"}
    pulled = stop.pull(world.actor("oncall"), "Wait.")
    world.work()
    assert our_branches(store) == []
    stop.lift(world.actor("admin"), pulled.pk)
    look_again(world)
    assert len(our_branches(store)) == 1


def test_rule_7_below_l2_a_merge_is_seen_but_no_branch_is_made(world, store):
    world.apply(assets=[{"name": "mart.orders", "owner": email("owner"), "domain": None}])
    proposal = world.started(edit(), by="analyst")
    assert our_branches(store) == []
    store.commit("By hand", {ORDERS: UNPAID})
    look_again(world)
    assert world.steps(proposal) == {"fix": "done"}


@pytest.mark.parametrize("use", ["", "checked out", "added to"])
@pytest.mark.thorough
def test_a_withdrawn_diffs_branch_is_deleted_unless_someone_uses_it(world, store, use):
    proposal = world.started(edit())
    [branch] = our_branches(store)
    if use:
        store.git("switch", branch)
    if use == "added to":
        store.commit("Mine", {"README.md": "Hello"})
        store.git("switch", "main")
    pulled = stop.pull(world.actor("oncall"), "Wait.")
    submission.withdraw(world.actor("admin"), proposal)
    look_again(world)
    assert our_branches(store) == [branch]

    stop.lift(world.actor("admin"), pulled.pk)
    look_again(world)
    assert our_branches(store) == [branch] * bool(use)
    said = world.events(proposal.case, events.StepNoted)[-1].event.note
    assert ("stays, since someone is using it" if use else "is deleted") in said


@pytest.fixture
def github(world, store, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    store.git("clone", str(store.root), str(tmp_path / "github"))
    with closing(FakeGitHubWithGit(Store(tmp_path / "github"))) as github:
        monkeypatch.setenv("GITHUB_TOKEN", github.token)
        connection = {"name": "github", "kind": "github", "repository": REPOSITORY}
        world.apply(
            connections=[connection | {"api_url": github.address, "token": "${GITHUB_TOKEN}"}]
        )
        yield github


@pytest.mark.thorough
def test_closing_an_incident_closes_its_pull_request_with_one_comment(world, github):
    proposal = world.started(edit())
    github.loses_next_reply = True
    close_unverified(world.actor("oncall"), proposal.case, "It was no fault.")
    look_again(world)
    assert github.pulls[1]["state"] == "open"

    look_again(world)
    assert (github.pulls[1]["state"], our_branches(github.checkout)) == ("closed", [])
    assert sum("Do not merge" in each["body"] for each in github.comments[1]) == 1


@pytest.mark.thorough
def test_a_denied_revision_keeps_the_pull_request_until_it_is_withdrawn(world, github):
    proposal = world.started(edit())
    world.revise(proposal, edit(), manual(key="tell", asset="mart.orders"))
    world.deny(proposal, "owner")
    look_again(world)
    assert (world.steps(proposal)["fix"], github.pulls[1]["state"]) == ("running", "open")

    [branch] = our_branches(remote := github.checkout)
    remote.git("switch", branch)
    remote.commit("Mine", {"README.md": "Hello"})
    remote.git("switch", "main")
    submission.withdraw(world.actor("admin"), proposal)
    look_again(world)
    assert (github.pulls[1]["state"], our_branches(remote)) == ("closed", [branch])


def test_a_commit_with_other_packages_does_not_run_on_the_installed_ones(store, tmp_path):
    old = store.commit("Use a package", {"dbt/packages.yml": "packages: [{local: ../one}]"})
    new = store.commit("Use another", {"dbt/packages.yml": "packages: [{local: ../two}]"})
    installs = "mkdir -p ${2#*=}/dbt_packages/it && touch ${2#*=}/dbt_packages/it/afresh"
    store.write(
        {"dbt/dbt_packages/it/dbt_project.yml": "name: it", "dbt.sh": f"#!/bin/sh\n{installs}"}
    )
    (store.root / "dbt.sh").chmod(0o755)
    settings = {"project": str(store.folder), "executable": str(store.root / "dbt.sh")}
    dbt = DbtCoreConnection(name="dbt", kind="dbt_core", **settings)
    for sha, file in ((old, "afresh"), (new, "dbt_project.yml")):
        copy = dbt.copy_project(tmp_path / sha, Revision(sha, str(store.root), "dbt/"))
        assert [each.name for each in copy.path.glob("dbt_packages/it/*")] == [file]
    assert store.read("dbt/dbt_packages/it/dbt_project.yml") == "name: it"


def test_rule_11_on_github_it_becomes_one_pull_request(world, store, github, tmp_path):
    remote = github.checkout
    github.may_write = False
    proposal = world.started(edit())
    assert "needs to write the repository's contents" in world.step(proposal).progress

    github.may_write, github.loses_next_reply = True, True
    look_again(world)
    look_again(world)
    [branch], [pull] = our_branches(remote), github.pulls.values()
    assert (world.step(proposal).link, our_branches(store)) == (pull["html_url"], [])

    remote.git("merge", "--squash", branch)
    merged = remote.commit("Count unpaid orders (#1)")
    github.merge(1)
    read_soon(Service.objects.get(connection__kind="github"), 1)
    world.work()
    dbt = DbtCoreConnection(name="dbt", kind="dbt_core", project=str(store.folder))
    revision = revisions.after_merge([world.step(proposal)], dbt)
    copy = dbt.copy_project(tmp_path / "copy", revision)
    assert (copy.path / "models/mart/orders.sql").read_text() == UNPAID
    # Once that is built, no later step takes the tables back to the stale checkout.
    assert revisions.after_merge([], dbt) is None
    DbtProject.objects.get().builds.create(invocation="1", built_at=timezone.now(), sha=merged)
    assert revisions.after_merge([], dbt) == revision
    assert f"is in {REPOSITORY}, where main is at {merged[:12]}" in next(findings())[0]

    assert world.step(proposal).note == f"engineer merged the approved diff, as {merged[:12]}."
    assert store.read(ORDERS) == FILES[ORDERS]
