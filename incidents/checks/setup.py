from django.db.models import Q
from django.utils import timezone

from accounts.actors import Actor
from accounts.settings_log import Described, changing
from catalog.models import Asset
from catalog.selectors import asset_by_name
from connectors.sql import single_select
from core.durations import format_duration
from core.errors import Invalid
from core.schemas import at_field
from incidents.checks.indexes import require_measurable
from incidents.checks.kinds import CheckSpec, spec_of
from incidents.checks.kinds.comparing import Parity
from incidents.checks.kinds.series import Metric
from incidents.checks.selectors import source_of
from incidents.models import Check


def save_check(actor: Actor, spec: CheckSpec) -> None:
    """`spec` is the check's whole definition. Open incidents keep the one they froze."""
    actor.require_admin("change checks")
    with changing(actor, "check", spec.name, lambda: describe_check(spec.name)):
        asset, spec = locate(spec)
        # Locked, because saving writes its mute, memory and next run back too.
        stored = Check.objects.filter(name=spec.name).select_for_update(no_key=True)
        check = stored.first() or Check(name=spec.name)
        is_new = (check.asset_id, check.rule, check.every) != (asset.pk, spec.rule(), spec.every)
        if check.asset_id != asset.pk:
            check.memory = {}
        check.asset, check.rule, check.every = asset, spec.rule(), spec.every
        check.timeout, check.severity = spec.timeout, spec.severity
        if is_new and spec.is_runnable:
            check.due_at = timezone.now() if spec.every else None
        elif is_new:
            check.await_push()
        check.save()


def locate(spec: CheckSpec) -> tuple[Asset, CheckSpec]:
    """Find the assets that it names, and refuse it if it could never run on them."""
    with at_field("asset"):
        asset = asset_by_name(spec.asset)
        if spec.is_runnable:
            source_of(asset)
            require_measurable(spec, asset)
    if isinstance(spec, Metric) and spec.sql and asset.connection:
        with at_field("sql"):
            try:
                single_select(spec.sql, dialect=asset.connection.kind)
            except ValueError as error:
                raise Invalid(str(error)) from None
    if isinstance(spec, Parity):
        with at_field("other"):
            other = asset_by_name(spec.other)
            source_of(other)
            require_measurable(spec, other)
        spec = spec.model_copy(update={"other": other.name})
    return asset, spec


def require_connection_for_checks(asset_name: str) -> None:
    if asset_by_name(asset_name).connection:
        return
    readers = Check.objects.filter(Q(asset__name=asset_name) | Q(rule__other=asset_name))
    stranded = next((check for check in readers if spec_of(check.rule).is_runnable), None)
    with at_field("connection"):
        if stranded:
            raise Invalid(f"is needed by the check “{stranded.name}”.")


def describe_check(name: str) -> Described:
    check = Check.objects.filter(name=name).first()
    if check is None:
        return None
    return {
        "asset": check.asset.name,
        **check.rule,
        "every": format_duration(check.every) if check.every else "",
        "timeout": format_duration(check.timeout) if check.timeout else "",
        "severity": check.severity,
    }
