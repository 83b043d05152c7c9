"""A monitor that was first scanned during a fault may have learned that fault as normal."""

from datetime import datetime, timedelta

from django.db.models import Q

from approvals.models import Case, CaseAsset, Ending, Step
from approvals.verification.verification import has_come_back
from catalog import lineage
from catalog.models import Asset
from checks.models import Check, ProofCheck
from checks.monitors.actions import request_scan
from checks.monitors.history import first_scans
from checks.monitors.relearning import Fault
from checks.monitors.selectors import active_monitors
from incidents.models import Incident
from receipts import log
from receipts.proof.case_history import CaseHistory

# A new user's first scan comes before the first failure, or report, of a fault that was there.
NOTICED_WITHIN = timedelta(days=1)
_MENDED = (Ending.VERIFIED, Ending.RECOVERED)


def faults_at_first_scan(check: Check, first_scan_at: datetime) -> list[Fault]:
    """The incidents on the monitor's table, or upstream, that were under way at that time."""
    above = lineage.reachable([check.asset_id], is_upstream=True)
    links = CaseAsset.objects.filter(asset__in=above).exclude(role=CaseAsset.Role.SUSPECT)
    steps = Step.objects.filter(assets__in=above).exclude(started_at=None).exclude(kind="hold")
    incidents = Incident.objects.filter(
        Q(pk__in=links.values("case")) | Q(pk__in=steps.values("proposal__case")),
        Q(status=Case.Status.OPEN) | Q(ending__in=_MENDED, ended_at__gt=first_scan_at),
        opened_at__lte=first_scan_at + NOTICED_WITHIN,
        error_cause="",
    )
    found = []
    for incident in incidents.order_by("pk"):
        history = log.history(incident.log_subject)
        if first_scan_at >= _began(incident, history) and not _is_proof(check, incident, history):
            is_mending = bool(history.fix_began_at()) or has_come_back(incident)
            found.append(Fault(str(incident), is_mending, incident.ended_at))
    return found


def _began(incident: Case, history: CaseHistory) -> datetime:
    symptoms = history.symptoms()
    seen_at = min([incident.opened_at, *(each.failed_at for each in symptoms)])
    was_healthy = any(each.last_passed_at for each in symptoms)
    return seen_at if was_healthy else seen_at - NOTICED_WITHIN


def _is_proof(check: Check, incident: Incident, history: CaseHistory) -> bool:
    """Rule 9: forgetting must not pass a check that proves this fix, or that another case needs."""
    elsewhere = ProofCheck.objects.filter(name=check.name, case__status=Case.Status.OPEN)
    return check.name in history.failed_before() or elsewhere.exclude(case=incident).exists()


def scan_mended_tables(ended: Case) -> None:
    """At once, so that such a monitor starts again from the fix, and not from the next fault."""
    if ended.ending not in _MENDED:
        return
    changed = Asset.objects.filter(steps__proposal__case=ended).values_list("pk", flat=True)
    below = lineage.reachable([*(each.pk for each in ended.affected_assets()), *changed])
    monitors = active_monitors().filter(listed_check__asset__in=below)
    if scans := first_scans(monitors.values("listed_check__name")):
        began = _began(ended, log.history(ended.log_subject))
        new = [name for name, at in scans if at >= began]
        request_scan(Asset.objects.filter(checks__name__in=new))
