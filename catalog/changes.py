from datetime import UTC, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from catalog import lineage
from catalog.models import Asset, Change
from catalog.selectors import asset_by_name
from catalog.specs import ChangeSpec
from core.errors import Invalid
from core.schemas import at_field
from receipts import log

RECENT = timedelta(days=7)
_CLOCK_DRIFT = timedelta(minutes=5)


@transaction.atomic
def record_change(actor: Actor, spec: ChangeSpec) -> Change:
    actor.require_contributor("record changes", Scope.INGEST, Scope.PROPOSE)
    now = timezone.now()
    with at_field("asset"):
        asset = asset_by_name(spec.asset)
    with at_field("happened_at"):
        if spec.happened_at and spec.happened_at > now + _CLOCK_DRIFT:
            raise Invalid("is in the future. Record a change once it has happened.")
        if spec.happened_at and spec.happened_at.year < 1970:
            raise Invalid("is before 1970.")
    change = asset.changes.create(
        summary=spec.summary,
        link=spec.link,
        kind=spec.kind,
        columns=[column.lower() for column in spec.columns],
        happened_at=(spec.happened_at or now).astimezone(UTC),
        recorded_by=actor.who().name,
    )
    log.append(asset.log_subject, actor.frozen(), change.as_event())
    return change


def recent_changes_upstream(asset: Asset) -> QuerySet[Change]:
    """Changes to `asset` and to whatever feeds it, newest first."""
    path = [asset, *(reached.asset for reached in lineage.upstream(asset))]
    recent = Change.objects.filter(asset__in=path, happened_at__gte=timezone.now() - RECENT)
    return recent.select_related("asset").order_by("-happened_at")
