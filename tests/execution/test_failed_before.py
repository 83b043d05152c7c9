"""Rule 9: a check proves a fix only if it was failing when the first step began."""

import pytest

from approvals.models import Case
from catalog.models import DbtTestVersion
from checks.models import CheckRun
from receipts.proof.encoding import NotVerified
from tests.execution.test_edited_dbt_tests import TEST, WIDER, Project, accepted, diff
from tests.execution.test_proof import finish, receipt_page, sealed
from tests.imports.samples import manifest, results
from tests.receipts.test_verifier import check, forged, removing, setting
from tests.shop import sql
from tests.world import manual


@pytest.fixture
def project(wait, world):
    return Project(world, wait)


@pytest.mark.parametrize("is_run_meanwhile", [True, False])
def test_a_check_that_recovered_before_the_first_step_proves_no_fix(wait, world, is_run_meanwhile):
    proposal = world.propose()
    wait(minutes=1 if is_run_meanwhile else 10)
    world.warehouse.remove_duplicate()
    if is_run_meanwhile:
        world.run_check("id-unique")
    world.approve(proposal, "owner")
    wait(minutes=1)
    assert finish(world, proposal) == "recovered"
    assert "nothing shows that the steps helped" in receipt_page(world, proposal.case)
    file = bytes(sealed(proposal.case).file)
    with pytest.raises(NotVerified, match=r"rule 9: .*no check had failed before"):
        check(forged(file, setting("incident.ended", "data.outcome", "verified")))


@pytest.mark.thorough
@pytest.mark.parametrize(("cents", "ending"), [("1", "verification_failed"), ("NULL", "verified")])
def test_a_check_named_after_a_step_counts_as_it_stood_before_that_step(world, shop, cents, ending):
    world.warehouse.run(f"UPDATE shop.prices SET cents = {cents}")
    CheckRun.objects.all().delete()
    world.run_check("priced")
    steps = (
        sql("break", "UPDATE shop.prices SET cents = NULL WHERE id = 1"),
        manual(after=["break"]),
    )
    proposal = world.propose(*steps, checks=["has-rows"])
    world.approve(proposal, "owner")
    shop.work()
    world.revise(proposal, *steps, sql("mend", after=["break"]), checks=["has-rows", "priced"])
    world.work()
    world.approve(proposal, "owner")
    shop.work()
    assert finish(world, proposal) == ending


def fail_as_in_first_release(project):
    project.send(manifest(accepted()))
    DbtTestVersion.objects.all().delete()
    project.send(results({TEST: "fail"}))


@pytest.mark.thorough
def test_an_upgraded_incident_is_not_proved_by_a_weakened_test(project):
    fail_as_in_first_release(project)
    project.send(manifest(accepted()))
    project.fix()
    assert project.build("pass", accepted(where="id < 0")) == "verification_failed"
    assert project.build("pass", accepted()) == "verified"
    with pytest.raises(NotVerified, match=r"rule 9: .*edited without approval"):
        check(forged(bytes(project.receipt().file), removing("checks.form_recorded")))


@pytest.mark.thorough
def test_a_form_first_seen_after_the_fix_proves_nothing(project):
    fail_as_in_first_release(project)
    project.fix()
    project.send(manifest(accepted(where="id < 0")))
    assert project.build("pass", accepted(where="id < 0")) == "verification_failed"


@pytest.mark.thorough
def test_an_upgraded_incident_follows_an_approved_edit(project):
    fail_as_in_first_release(project)
    project.send(manifest(accepted()))
    project.fix(diff("values: [open]\n", "values: [open, shut]\n"))
    assert project.build("pass", accepted(WIDER, ("open", "shut"))) == "verified"


@pytest.mark.thorough
def test_a_failure_that_the_first_release_never_logged_still_proves_its_fix(
    world, project, monkeypatch
):
    fail_as_in_first_release(project)
    with monkeypatch.context() as first_release:
        for module in ("proposals.submission", "verification.before_fix"):
            first_release.setattr(f"approvals.{module}.log_reported_results", lambda *_: None)
        first_release.setattr(
            "approvals.verification.before_fix.log_results_before_fix", lambda _: None
        )
        proposal = world.started(checks=[TEST])
    project.send(manifest(accepted()))
    world.report(proposal)
    project.build("pass", accepted())
    assert world.status(proposal) == "verified"


def test_an_edited_test_that_fails_under_its_new_key_opens_no_second_incident(project):
    project.build("fail", accepted())
    project.fix()
    project.build("fail", accepted(WIDER, ("open", "shut")))
    assert Case.objects.count() == 1
    assert f"is now {WIDER}" in project.page()
