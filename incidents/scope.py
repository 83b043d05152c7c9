"""Derives an incident's assets, title, severity and blast radius from its checks and cause."""

import re

from approvals.cases.context import attach_context, log_scope
from approvals.models import CaseAsset
from catalog import lineage
from catalog.models import Asset, Severity
from catalog.selectors import asset_by_name, assets_by_id
from core.text import LINE_LIMIT, counted, listing, shorten
from incidents.models import Incident
from receipts import log
from receipts.proof import events

Role = CaseAsset.Role
MAX_ASSETS_IN_A_TITLE = 3


def update_scope(incident: Incident) -> None:
    """Call it when signals or the diagnosis have changed. The caller holds the incident's lock."""
    history = log.history(incident.log_subject)
    signals = [logged.event for logged in history.signals()]
    links = dict(incident.asset_links.values_list("asset", "role"))
    failing = _assets_of(signals)
    roles = dict.fromkeys(failing, Role.FAILING)
    roles |= {pk: Role.REPORTED for pk, role in links.items() if role == Role.REPORTED}
    above = lineage.ancestors({*roles, incident.asset.pk})
    lead = _lead(incident, roles, above, links.get(incident.asset.pk) == Role.FAILING)
    roles = {lead: Role.UPSTREAM} | roles
    if cause := history.diagnosed_cause():
        found = asset_by_name(cause.asset).pk
        # Until the next diagnosis, it may be the cause of checks that have been split off.
        if any(found in above[pk] for pk in roles):
            roles.setdefault(found, Role.CAUSE if cause.confidence == "likely" else Role.SUSPECT)
    loaded = {asset.pk: asset for asset in assets_by_id(list(roles))}
    if roles != links:
        incident.asset_links.all().delete()
        CaseAsset.objects.bulk_create(
            CaseAsset(case=incident, asset_id=pk, role=role) for pk, role in roles.items()
        )
    incident.asset = loaded[lead]
    severities = filter(None, [incident.reported_severity, *(each.severity for each in signals)])
    incident.severity = max(severities, key=Severity.rank, default=incident.severity)
    if incident.has_generated_title and signals:
        is_one_lineage = all(lead in above[pk] for pk in failing)
        root = incident.asset if is_one_lineage else None
        incident.title = title_for(signals, [loaded[pk] for pk in failing], root)
    incident.save(update_fields=["asset", "severity", "title"])
    log_scope(
        incident, history, [(loaded[pk], role) for pk, role in roles.items()], incident.severity
    )
    attach_context(incident, [loaded[pk] for pk in roles], history.last(events.ContextAttached))


def _assets_of(signals: list[events.SignalReceived]) -> list[int]:
    """The ids of the assets that failed, even if a check has moved to another asset since."""
    names = list(dict.fromkeys(signal.symptom.asset for signal in signals))
    ids = dict(Asset.objects.filter(name__in=names).values_list("name", "pk"))
    return list(dict.fromkeys(ids.get(name) or asset_by_name(name).pk for name in names))


def _lead(
    incident: Incident, roles: dict[int, Role], above: dict[int, dict[int, int]], was_failing: bool
) -> int:
    lead = incident.asset.pk
    if not roles or (roles.get(lead) == Role.REPORTED and not incident.has_generated_title):
        return lead
    # In a storm, it is the ancestor that the failures share, whether or not it fails itself.
    if lead not in roles and not was_failing and sum(lead in above[pk] for pk in roles) > 1:
        return lead
    upstream = [pk for pk in roles if pk in above[lead]] if lead in roles else list(roles)
    return min(upstream, key=lambda pk: (len(above[pk]), pk != lead))


def title_for(signals: list[events.SignalReceived], assets: list[Asset], root: Asset | None) -> str:
    """`assets` are those of the signals, and `root` is one that feeds them all, if any does."""
    first = (root if root in assets else None) or assets[0]
    for signal in signals:
        is_described = signal.symptom.evidence or signal.symptom.shape == "cost"
        if is_described and signal.symptom.asset == first.name:
            return shorten(f"{first}: {_first_clause(signal.symptom.detail)}", LINE_LIMIT)
    if assets != [root] and root:
        place = f"from {root} down"
    elif len(assets) > MAX_ASSETS_IN_A_TITLE:
        place = f"on {counted(len(assets), 'asset')}"
    else:
        place = f"on {listing(asset.name for asset in assets)}"
    statuses = {signal.measurement.status for signal in signals}
    is_build = signals[0].definition.name.startswith(("model.", "seed.", "snapshot."))
    if len(signals) == 1 and is_build and statuses == {"failed"} and assets == [root]:
        return shorten(f"dbt could not build {root}", LINE_LIMIT)
    if len(signals) == 1:
        subject, verb = signals[0].definition.label, "is failing"
    else:
        subject, verb = counted(len(signals), "check"), "are failing"
    if statuses <= {"error", "no_data"}:
        verb = "cannot run" if "error" in statuses else "stopped reporting"
    return shorten(f"{subject} {verb} {place}", LINE_LIMIT)


def _first_clause(sentence: str) -> str:
    """A monitor's first sentence, to follow its table's name."""
    clause = re.split(r"(?<=\.) (?=[A-Z])", sentence)[0].removesuffix(".")
    return re.sub(r"^(It|In|Its|The|No) ", lambda found: found[0].lower(), clause)
