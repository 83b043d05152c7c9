"""A monitor's runs are rolled up, and what is left says all that they did."""

from datetime import timedelta

from django.utils import timezone

from approvals.cases.endings import close_unverified
from checks.kinds.monitor import Tuning
from checks.models import CheckRun, MonitorHistory, ScanUsage
from checks.monitors import history
from checks.monitors.actions import forget_unused_histories, tune
from checks.retention import forget_old_results, roll_up_scans
from checks.selectors import freeze, runs_of
from incidents.models import Incident

HOUR = timedelta(hours=1)
BREAK = "UPDATE shop.sales SET amount = NULL"


def add_runs(definition, statuses, **more):
    """An hour apart, and the last an hour ago."""
    now = timezone.now()
    return CheckRun.objects.bulk_create(
        CheckRun(
            **CheckRun.fields_for(definition) | {"purpose": "monitor"} | more,
            status=status,
            timeout=0,
            started_at=now - HOUR * (len(statuses) - number),
            finished_at=now - HOUR * (len(statuses) - number),
        )
        for number, status in enumerate(statuses)
    )


def kept(runs):
    left = set(CheckRun.objects.values_list("pk", flat=True))
    return [number for number, run in enumerate(runs) if run.pk in left]


def test_each_change_of_status_and_the_last_hours_are_kept(clock, estate, world):
    world.work()
    definition = freeze(estate.check())
    scans = add_runs(definition, ["passed"] * 10 + ["failed"] * 4 + ["error"] + ["passed"] * 15)
    other = definition.model_copy(update={"name": "rows", "rule": {"kind": "row_count"}})
    of_a_check = add_runs(other, ["passed"] * 30)
    clock.shift(-timedelta(minutes=30))
    for _ in range(2):
        roll_up_scans()
        assert kept(scans) == [0, 9, 10, 13, 14, 15, 24, 25, 26, 27, 28, 29]
    assert len(kept(of_a_check)) == 30


def test_an_incident_keeps_its_runs_and_its_charts(clock, estate, world):
    estate.scan()
    estate.run(BREAK)
    for _ in range(3):
        estate.scan()
        world.work()
    incident, runs = Incident.objects.get(), runs_of(freeze(estate.check()))
    close_unverified(world.actor("owner"), incident, "Known.")
    during = list(runs.order_by("pk"))
    clock.shift(timedelta(days=2))
    after = add_runs(freeze(estate.check()), ["failed"] * 20)
    clock.shift(timedelta(days=2))
    roll_up_scans()
    assert (kept(during), kept(after)) == ([0, 1, 2, 3], [19])
    page = world.browser("owner").get(incident.get_absolute_url())
    assert page.context["monitor_charts"]


def test_passes_are_counted_by_day(estate):
    estate.scan()
    estate.scan()
    estate.run(BREAK)
    estate.scan()
    today = timezone.now().date().isoformat()
    assert history.load(freeze(estate.check())).passes == {today: 2}


def test_old_probes_and_usage_go_and_so_do_histories_that_nothing_uses(clock, estate, world):
    estate.scan()
    tune(estate.check(), Tuning(sensitivity="low"))
    definition = freeze(estate.check())
    probe = add_runs(definition.model_copy(update={"name": "probe"}), ["passed"], purpose="probe")
    forget_old_results(timedelta(days=90))
    assert (kept(probe), ScanUsage.objects.count(), MonitorHistory.objects.count()) == ([0], 1, 2)
    clock.shift(timedelta(days=92))
    forget_old_results(timedelta(days=90))
    forget_unused_histories()
    assert (kept(probe), ScanUsage.objects.count()) == ([], 0)
    assert MonitorHistory.objects.get().digest == definition.digest()
    estate.configure(monitors="off")
    forget_unused_histories()
    assert not MonitorHistory.objects.exists()
