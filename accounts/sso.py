"""The organisation's OpenID Connect provider, and who its subjects are."""

from accounts.actors import Actor
from accounts.models import Person, SingleSignOn
from accounts.selectors import party_by_handle
from accounts.settings_log import Described, changing
from accounts.specs import SingleSignOnSpec
from core.schemas import at_field


def provider() -> SingleSignOnSpec | None:
    """None unless single sign-on is set up and active."""
    config = describe_provider()
    return SingleSignOnSpec(**config) if config and config["active"] else None


def person_for_subject(issuer: str, subject: str) -> Person | None:
    """The active person whom a sign-in or an admin has linked to this subject."""
    return Person.objects.filter(
        is_active=True, identities__issuer=issuer, identities__subject=subject
    ).first()


def save_provider(actor: Actor, spec: SingleSignOnSpec) -> None:
    actor.require_admin("change single sign-on")
    with changing(actor, "single sign-on", "provider", describe_provider):
        for position, mapped in enumerate(spec.groups):
            with at_field("groups", position, "team"):
                party_by_handle(mapped.team)
        SingleSignOn.objects.update_or_create(
            pk=1, defaults={"config": spec.model_dump(mode="json")}
        )


def describe_provider() -> Described:
    return SingleSignOn.objects.values_list("config", flat=True).first()
