"""Creating and changing people, teams and agents. A field that a spec leaves out stays as it is."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Agent, OwnerGroup, Person
from accounts.selectors import person_by_email
from accounts.settings_edits import save_specs
from accounts.settings_fields import Column, RowEditor, describe_rows
from accounts.settings_log import Described, Descriptions, changing
from accounts.specs import AgentSpec, PersonSpec, TeamSpec
from accounts.tokens import revoke_tokens
from core.errors import Invalid
from core.schemas import at_field, each_at_field, parse

MAX_ABSENCE = timedelta(days=366)


def save_person(actor: Actor, spec: PersonSpec) -> None:
    person = Person.objects.filter(email=spec.email).first()
    if person is None:
        person = Person(email=spec.email, name=spec.email, added_by=actor.person)
        person.set_unusable_password()
    editor = RowEditor(Person, PersonSpec, "email")
    stored = {field: getattr(person, field) for field in [*editor.model_fields, "added_by_id"]}
    was_active, was_admin = person.is_active, person.is_active and person.is_admin
    editor.edit(person, spec, spec.model_fields_set)
    if spec.admin is not None and spec.admin != person.is_admin:
        person.role = Person.Role.ADMIN if spec.admin else Person.Role.MEMBER
    if actor.person is None:  # The server's command, or an approved change, confirms them.
        person.added_by = None
    others = Person.objects.exclude(email=person.email)
    with at_field("slack"):
        if spec.slack and (other := others.filter(slack_id=spec.slack).first()):
            raise Invalid(f"{spec.slack} already belongs to {other.email}.")
    # Only what changed. A whole row could undo a new password, and would lock out a sign-in.
    changed = [field for field, value in stored.items() if getattr(person, field) != value]
    person.save(update_fields=changed if person.pk else None)
    group, _ = OwnerGroup.objects.update_or_create(
        handle=spec.email, defaults={"name": person.name}
    )
    group.members.set([person])
    with at_field("role" if person.is_active else "active"):
        if was_admin and not Person.objects.admins().exists():
            raise Invalid(f"{person.email} is the last admin. Make someone else one first.")
    if was_active and not person.is_active:
        person.end_sign_ins()
        for agent in person.agents.all():
            revoke_tokens(actor, agent)


def describe_people(emails: Collection[str]) -> Descriptions:
    described = describe_rows(
        Person.objects.filter(email__in=emails),
        PersonSpec,
        "email",
        id=Column("id"),
        stand_in=Column("delegate__email"),  # The log keeps this name.
        away_until=Column("away_until", show=datetime.isoformat),
        added_by=Column("added_by__email"),
    )
    for person in described.values():
        if not person["added_by"]:
            del person["added_by"]
    return described


def make_admin(actor: Actor, email: str, name: str | None = None) -> Person:
    spec = parse(PersonSpec, {"email": email, "name": name, "admin": True, "active": True})
    save_specs(actor, {"people": [spec]})
    return person_by_email(spec.email)


def name_delegate(actor: Actor, delegate: Person, until: datetime) -> None:
    """Send the actor's requests, open ones included, to `delegate` until they are back."""
    person = actor.require_decider("name a delegate")
    if delegate == person or not delegate.can_act:
        raise Invalid("A delegate must be another member, and not an auditor.")
    if not timezone.now() < until <= timezone.now() + MAX_ABSENCE:
        raise Invalid("The day you are back must be in the future, and within a year.")
    with changing(actor, "person", [person.email], describe_people):
        Person.objects.filter(pk=person.pk).update(delegate=delegate, away_until=until)


def come_back(actor: Actor) -> None:
    person = actor.require_person("end an absence")
    with changing(actor, "person", [person.email], describe_people):
        Person.objects.filter(pk=person.pk).update(delegate=None, away_until=None)


def save_team(_: Actor, spec: TeamSpec) -> None:
    team, __ = OwnerGroup.objects.get_or_create(
        handle__iexact=spec.name, defaults={"handle": spec.name, "name": spec.name}
    )
    if spec.gives("members"):
        team.members.set(each_at_field("members", spec.members, person_by_email))


def describe_team(name: str) -> Described:
    team = OwnerGroup.objects.filter(handle__iexact=name).first()
    if team is None:
        return None
    return {"members": sorted(team.members.values_list("email", flat=True))}


def save_agent(actor: Actor, spec: AgentSpec) -> None:
    agent = Agent.objects.filter(name=spec.name).first() or Agent(name=spec.name)
    RowEditor(Agent, AgentSpec).save(agent, spec, spec.model_fields_set)
    if not agent.is_active or (agent.acts_for and not agent.acts_for.is_active):
        revoke_tokens(actor, agent)


def describe_agent(name: str) -> Described:
    return describe_rows(Agent.objects.filter(name=name), AgentSpec).get(name)
