"""Teams whose members are whoever is on call.

The members are copied here every minute, so that no deadline ever waits for PagerDuty.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from django.utils import timezone
from pydantic import Field, model_validator

from accounts.actors import WORKER, Actor
from accounts.models import Person
from accounts.selectors import owner_group_by_handle
from accounts.settings_log import Described, changing
from accounts.settings_registry import each_name
from accounts.setup import describe_team
from accounts.specs import TeamSpec
from catalog.models import Connection
from catalog.selectors import connection_by_name
from catalog.specs import PAGERDUTY
from core.errors import Invalid
from core.schemas import at_field
from core.secrets import MissingSecret
from core.text import Line, listing, printable
from integrations.errors import TryLater, Undeliverable
from integrations.models import Rota, Service
from integrations.pagerduty.client import PagerDuty

REFRESH_EVERY = timedelta(seconds=60)


class OnCallTeamSpec(TeamSpec):
    pagerduty_schedule: Line | None = Field(
        None,
        title="PagerDuty schedule",
        description="Its id. The members are then whoever is on call.",
    )
    connection: Annotated[Line | None, PAGERDUTY] = Field(
        None, title="PagerDuty connection", description="Needed only if there are several."
    )

    @model_validator(mode="after")
    def _one_source_of_members(self) -> Self:
        if self.pagerduty_schedule and self.members:
            raise ValueError("takes its members from the schedule, so it cannot list them too.")
        return self


def save_rota(_: Actor, spec: OnCallTeamSpec) -> None:
    team = owner_group_by_handle(spec.name)
    if spec.pagerduty_schedule:
        with at_field("connection" if spec.connection else "pagerduty_schedule"):
            wanted = {"service": _connection(spec).service, "schedule": spec.pagerduty_schedule}
        if not Rota.objects.filter(team=team, **wanted).exists():
            Rota.objects.update_or_create(team=team, defaults=wanted | {"due_at": timezone.now()})
    elif spec.gives("pagerduty_schedule") or spec.gives("members"):
        Rota.objects.filter(team=team).delete()


def _connection(spec: OnCallTeamSpec) -> Connection:
    with_key = Connection.objects.filter(kind="pagerduty", config__has_key="api_key")
    if spec.connection:
        with_key = with_key.filter(pk=connection_by_name(spec.connection, "pagerduty").pk)
    if len(with_key) != 1:
        raise Invalid("needs one pagerduty connection with an api_key. Name it under connection.")
    return with_key[0]


def describe_rota(name: str) -> Described:
    rota = Rota.objects.filter(team__handle__iexact=name).first()
    if rota is None:
        return None
    return {"schedule": rota.schedule, "connection": rota.service.connection.name}


def refresh_due_rotas(service: Service) -> None:
    for rota in service.rotas.filter(due_at__lte=timezone.now()).select_related("team"):
        _refresh(rota)


def _on_call(rota: Rota) -> tuple[set[str], datetime | None]:
    """Their email addresses, and when the first of their shifts ends."""
    try:
        shifts = PagerDuty(rota.service).on_calls(rota.schedule)
        emails = {printable(shift["user"].get("email", "")).lower() for shift in shifts}
        ends = [datetime.fromisoformat(s["end"]).astimezone(UTC) for s in shifts if s.get("end")]
    except (TryLater, Undeliverable, MissingSecret):
        raise
    except Exception as error:
        # This runs ahead of the service's pages, so no fault here may get past.
        raise Undeliverable(f"Reading it raised {type(error).__name__}. Check api_key.") from None
    return emails, min(ends, default=None)


def _refresh(rota: Rota) -> None:
    now, wait = timezone.now(), REFRESH_EVERY
    try:
        emails, rota.shift_ends_at = _on_call(rota)
    except (TryLater, Undeliverable, MissingSecret) as error:
        rota.error, wait = str(error), getattr(error, "pause", None) or wait
        # The last one known stays on call until their shift ends. Then the chain passes over it.
        if rota.shift_ends_at and rota.shift_ends_at <= now:
            _set_members(rota, [])
    else:
        people = list(Person.objects.filter(email__in=emails))
        _set_members(rota, people)
        if strangers := sorted(emails - {person.email for person in people}):
            rota.error = f"{listing(strangers)} is on call, but is not among the people here."
        else:
            rota.error = "" if emails else "Nobody is on call. Is the schedule in a policy?"
    handover = rota.shift_ends_at if rota.shift_ends_at and rota.shift_ends_at > now else now + wait
    Rota.objects.filter(pk=rota.pk, schedule=rota.schedule).update(
        error=rota.error, shift_ends_at=rota.shift_ends_at, due_at=min(now + wait, handover)
    )


def _set_members(rota: Rota, people: list[Person]) -> None:
    team = rota.team
    if set(team.members.all()) != set(people):
        with changing(WORKER, "team", [team.handle], each_name(describe_team)):
            # An admin may have given the team fixed members while PagerDuty was answering.
            if Rota.objects.filter(pk=rota.pk, schedule=rota.schedule).exists():
                team.members.set(people)
