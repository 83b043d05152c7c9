"""Access tokens from the organisation's provider. One acts as an agent for its person."""

from typing import Any

import jwt

from accounts.actors import Actor
from accounts.models import Agent, Person, Scope
from accounts.settings_log import changing
from accounts.settings_registry import each_name
from accounts.setup import describe_agent
from accounts.sso import providers
from connectors.transport import jwks
from core.errors import Unauthenticated
from core.text import printable
from receipts.proof.records import Entrance

# Never ingest: importing takes an admin, and a token must not exceed its person.
SCOPES = frozenset[str]({Scope.READ, Scope.PROPOSE})
CLOCK_DRIFT_SECONDS = 30
_FAULTS = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is for another audience than the one under single_sign_on",
    jwt.InvalidIssuerError: "is from another issuer than the one under single_sign_on",
    jwt.InvalidKeyError: "is signed with a key that its issuer does not publish",
    jwt.InvalidAlgorithmError: f"must be signed with one of {', '.join(jwks.ALGORITHMS)}",
    jwt.InvalidSignatureError: "has a signature that does not match",
    jwt.MissingRequiredClaimError: "must have the claims iss, aud, sub and exp",
}


def issuer() -> str | None:
    """The issuer whose access tokens are accepted, or None if OAuth is off."""
    provider = providers.provider()
    return provider.issuer if provider and provider.audience else None


def actor_for_access_token(token: str, via: Entrance) -> Actor:
    provider = providers.provider()
    if not provider or not provider.audience:
        raise Unauthenticated("This is no Spellbook token, and OAuth is not set up here.")
    claims = _verified(token, provider.issuer, provider.audience)
    person = providers.person_for_subject(provider.issuer, printable(claims["sub"]))
    if person is None:
        raise Unauthenticated(
            "The access token is for nobody who is active in Spellbook. "
            "A new person signs in with a browser once, first."
        )
    return Actor(via, agent=_assistant_of(person, via), scopes=_scopes(claims))


def _verified(token: str, issuer: str, audience: str) -> dict[str, Any]:
    try:
        # Check the issuer first, so that a stray token never causes a call to the provider.
        unverified = jwt.decode_complete(
            token, issuer=issuer, options={"verify_signature": False, "verify_iss": True}
        )
        algorithm, key_id = (unverified["header"].get(name) for name in ("alg", "kid"))
        if algorithm not in jwks.ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        return jwt.decode(
            token,
            jwks.keys_of(issuer).find(key_id, algorithm),
            algorithms=[algorithm],
            issuer=issuer,
            audience=audience,
            leeway=CLOCK_DRIFT_SECONDS,
            options={"require": ["exp", "sub"]},
        )
    except jwt.PyJWTError as error:
        fault = _FAULTS.get(type(error), "is neither a Spellbook token nor a well-formed JWT")
        raise Unauthenticated(f"The access token {fault}.") from None


def _scopes(claims: dict[str, Any]) -> frozenset[str]:
    """A token that names some of Spellbook's scopes gets only those."""
    granted = claims.get("scope") or claims.get("scp") or ""
    words = map(str, granted) if isinstance(granted, list) else str(granted).split()
    named = {word.removeprefix("spellbook:") for word in words if word.startswith("spellbook:")}
    return SCOPES & named if named else SCOPES


def _assistant_of(person: Person, via: Entrance) -> Agent:
    name, agents = f"Assistant of {person.email}", Agent.objects.select_related("acts_for")
    agent = agents.filter(name=name).first()
    if agent is None:
        with changing(Actor(via), "agent", [name], each_name(describe_agent)):
            agent, _ = agents.get_or_create(name=name, defaults={"acts_for": person})
    # Pointed at someone else, it would let its person approve their own work (rule 2).
    if not agent.is_active or agent.acts_for != person:
        raise Unauthenticated(f"An admin has deactivated or reassigned the agent “{name}”.")
    return agent
