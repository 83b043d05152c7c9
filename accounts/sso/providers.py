"""The organisation's OpenID Connect provider, and who its subjects are."""

import re
from collections.abc import Collection

from django.db.models import QuerySet

from accounts.actors import COMMAND, SINGLE_SIGN_ON, Actor
from accounts.models import Identity, Person, SingleSignOn
from accounts.selectors import owner_group_by_handle, person_by_email
from accounts.settings_log import SUBJECT, Described, Descriptions, changing, entries_about
from accounts.specs import PersonSpec, SingleSignOnSpec
from core.errors import Invalid
from core.schemas import at_field
from receipts.models import Entry

_SET_ASIDE_FOR_THIS = re.compile(r"\$\{SPELLBOOK_SSO_\w+\}")


def provider() -> SingleSignOnSpec | None:
    """None unless single sign-on is set up and active."""
    config = describe_provider()
    return SingleSignOnSpec(**config) if config and config["active"] else None


def person_for_subject(issuer: str, subject: str) -> Person | None:
    """The active person whom a sign-in or an admin has linked to this subject."""
    return Person.objects.filter(
        is_active=True, identities__issuer=issuer, identities__subject=subject
    ).first()


def linked_people() -> QuerySet[Person]:
    """Those who sign in through the active provider. No password works for them."""
    active = provider()
    return Person.objects.filter(identities__issuer__in=[active.issuer] if active else [])


def is_linked(person: Person) -> bool:
    return linked_people().filter(pk=person.pk).exists()


def save_provider(actor: Actor, spec: SingleSignOnSpec) -> None:
    before = describe_provider() or {}
    if actor != COMMAND:
        _require_safe_from_a_browser(actor, spec, before)
    for position, mapped in enumerate(spec.groups):
        with at_field("groups", position, "team"):
            owner_group_by_handle(mapped.team)
    if before and before["issuer"] != spec.issuer:
        for person in Person.objects.filter(identities__issuer=before["issuer"]):
            person.end_sign_ins()
    already_linked = list(linked_people())
    SingleSignOn.objects.update_or_create(pk=1, defaults={"config": spec.model_dump(mode="json")})
    # A session begun by password would outlast their being disabled at the provider.
    for person in set(linked_people()).difference(already_linked):
        person.end_sign_ins()


def _require_safe_from_a_browser(
    actor: Actor, spec: SingleSignOnSpec, before: dict[str, object]
) -> None:
    # The secret is sent to the issuer. A free choice of both would read any file on the server.
    is_kept = (spec.issuer, spec.client_secret) == (
        before.get("issuer"),
        before.get("client_secret"),
    )
    with at_field("client_secret"):
        if not is_kept and not _SET_ASIDE_FOR_THIS.fullmatch(spec.client_secret):
            raise Invalid(
                "must name a variable that starts with SPELLBOOK_SSO_. "
                "Only the settings file can name another secret."
            )
        if not is_kept and _issuers_of(spec.client_secret) - {spec.issuer}:
            raise Invalid(
                "was set up for another issuer, and would be sent to this one. "
                "Name a new variable that starts with SPELLBOOK_SSO_."
            )
    is_proven = actor.signed_in_with == SINGLE_SIGN_ON and all(
        getattr(spec, field) == before.get(field) for field in ("issuer", "client_id")
    )
    with at_field("required_for_decisions"):
        # A worker saves what was validated as the person who proposed it.
        if spec.required_for_decisions and actor.person and not is_proven:
            raise Invalid(
                "Save without this, and sign in through this provider first. "
                "Otherwise a mistake here would lock everyone out."
            )


def _issuers_of(client_secret: str) -> set[str]:
    """Every issuer that it was ever saved with, so that going by way of another is no help."""
    logged = Entry.objects.filter(entries_about("single sign-on", "provider"), subject=SUBJECT)
    configs = [entry.read().data["after"] for entry in logged]
    return {each["issuer"] for each in configs if each.get("client_secret") == client_secret}


def describe_provider() -> Described:
    return SingleSignOn.objects.values_list("config", flat=True).first()


def save_subject(_: Actor, spec: PersonSpec) -> None:
    issuer = (describe_provider() or {}).get("issuer")
    with at_field("subject"):
        if spec.subject and not issuer:
            raise Invalid("needs single sign-on to be set up first.")
        if spec.gives("subject") and issuer:
            _set_subject(person_by_email(spec.email), issuer, spec.subject or "")


def link(actor: Actor, person: Person, issuer: str, subject: str) -> None:
    """Give the person this subject, or none. The caller checks permission."""
    with changing(actor, "identity", [person.email], lambda emails: _identities(emails, issuer)):
        _set_subject(person, issuer, subject)


def _set_subject(person: Person, issuer: str, subject: str) -> None:
    at_issuer = Identity.objects.filter(issuer=issuer)
    if other := at_issuer.filter(subject=subject).exclude(person=person).first():
        raise Invalid(f"“{subject}” already belongs to {other.person.email}.")
    replaced, _ = at_issuer.filter(person=person).exclude(subject=subject).delete()
    is_new = bool(subject) and not at_issuer.filter(person=person).exists()
    if is_new:
        Identity.objects.create(person=person, issuer=issuer, subject=subject)
    if replaced or is_new:
        person.end_sign_ins()


def describe_subjects(emails: Collection[str]) -> Descriptions:
    return _identities(emails, (describe_provider() or {}).get("issuer", ""))


def _identities(emails: Collection[str], issuer: str) -> Descriptions:
    linked = Identity.objects.filter(person__email__in=emails, issuer=issuer)
    subjects = dict(linked.values_list("person__email", "subject"))
    return {
        email: {"issuer": issuer if email in subjects else "", "subject": subjects.get(email, "")}
        for email in emails
    }
