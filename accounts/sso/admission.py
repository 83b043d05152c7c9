"""Maps a provider's claims to a person, and syncs that person's teams."""

from typing import Any

from django.db import transaction

from accounts import settings_log
from accounts.actors import Actor
from accounts.models import Identity, OwnerGroup, Person
from accounts.selectors import owner_group_by_handle
from accounts.settings_registry import each_name
from accounts.setup import describe_team
from accounts.specs import SingleSignOnSpec
from accounts.sso import providers
from core.errors import Conflict, Forbidden
from core.locks import lock
from core.text import printable

PROVIDER = Actor("browser", system_name="Single sign-on")
Claims = dict[str, Any]


@transaction.atomic
def admit(provider: SingleSignOnSpec, claims: Claims) -> Person:
    # A sign-in that changes nothing must not wait for an `apply`: they may need to pull the stop.
    known = Identity.objects.filter(issuer=provider.issuer, subject=claims["sub"]).first()
    groups = groups_in(provider, claims) or set()
    is_current = known and known.person.is_active and provider == providers.provider()
    if known and is_current and not _team_changes(provider, known.person, groups):
        return known.person
    lock(settings_log.SUBJECT)
    if provider != providers.provider():
        raise Conflict("Single sign-on was changed while you were signing in. Try again.")
    linked = Identity.objects.filter(issuer=provider.issuer, subject=claims["sub"]).first()
    person = linked.person if linked else _person_to_link(provider, claims)
    if not person.is_active:
        raise Forbidden("This account is deactivated. Ask an admin if you still need it.")
    if not linked:
        providers.link(PROVIDER, person, provider.issuer, claims["sub"])
    for team, is_member in _team_changes(provider, person, groups).items():
        _set_membership(team, person, is_member=is_member)
    return person


def _person_to_link(provider: SingleSignOnSpec, claims: Claims) -> Person:
    """Match by email on first sign-in, if the provider verified it and the person is unlinked."""
    address = printable(str(claims.get("email") or ""))[:254]
    remedy = f"An admin can link you by your subject, “{claims['sub']}”."
    if not address or str(claims.get("email_verified")).lower() != "true":
        raise Forbidden(f"The provider gave no verified email address for you. {remedy}")
    # Lower-casing turns some other letters into ASCII ones, and so into someone else's address.
    person = Person.objects.filter(email=address.lower() if address.isascii() else address).first()
    if person is None:
        raise Forbidden(f"{address} is not among the people here. Ask an admin to add you.")
    if person.identities.filter(issuer=provider.issuer).exists():
        raise Forbidden(f"{address} is linked to another account at the provider. {remedy}")
    return person


def groups_in(provider: SingleSignOnSpec, claims: Claims) -> set[str] | None:
    """None if the provider did not say. A name with dots may be a path: realm_access.roles."""
    found: Any = claims
    name = provider.groups_claim
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    if isinstance(found, str):
        return {found}
    return set(map(str, found)) if isinstance(found, list) else None


def _team_changes(
    provider: SingleSignOnSpec, person: Person, groups: set[str]
) -> dict[OwnerGroup, bool]:
    """The teams that the person must join (True) or leave (False)."""
    mapped = [(owner_group_by_handle(each.team), each.group) for each in provider.groups]
    wanted = {team for team, group in mapped if group in groups}
    held = set(person.owner_groups.all()) & {team for team, _ in mapped}
    return {team: team in wanted for team in sorted(wanted ^ held, key=lambda team: team.handle)}


def _set_membership(team: OwnerGroup, person: Person, *, is_member: bool) -> None:
    with settings_log.changing(PROVIDER, "team", [team.handle], each_name(describe_team)):
        if is_member:
            team.members.add(person)
        else:
            team.members.remove(person)
