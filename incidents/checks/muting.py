from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from accounts.actors import Actor
from core.errors import Invalid
from incidents.models import Check
from receipts import log
from receipts.proof import events

LONGEST_MUTE = timedelta(days=366)


@transaction.atomic
def mute(actor: Actor, checks: Iterable[Check], until: datetime | None) -> None:
    """A muted check still runs and still counts as proof. It only raises no alarm. None unmutes."""
    actor.require_person("mute checks")
    if until and not timezone.now() < until <= timezone.now() + LONGEST_MUTE:
        raise Invalid("A mute must end in the future, and within a year.")
    for check in sorted(checks, key=lambda each: (each.asset_id, each.pk)):
        check.muted_until = until
        check.save(update_fields=["muted_until"])
        log.append(
            check.asset.log_subject, actor.frozen(), events.Muted(check=check.name, until=until)
        )
