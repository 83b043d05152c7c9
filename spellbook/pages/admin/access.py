"""The sign-in section of a person's page, and the token section of an agent's."""

from typing import Any

from accounts import second_factor, settings_log, tokens
from accounts.actors import Actor
from accounts.models import Scope
from accounts.passkeys import enrolment
from accounts.selectors import agent_by_name, person_by_email
from accounts.settings_edits import Edit
from accounts.settings_registry import Section
from approvals.models import Proposal
from core.errors import Conflict, Invalid
from integrations import login_links
from spellbook.pages.admin.sections import AGENTS, PEOPLE
from spellbook.pages.common import NO_SUCH_ACTION, PageRequest, posted
from steps.settings.review import propose_confirmation, save_or_propose


class Secret(str):
    """Shown once, in the reply itself. A message would keep it in a cookie or the session."""


def context(section: Section, name: str) -> dict[str, Any]:
    if section is PEOPLE:
        person = person_by_email(name)
        return {
            "person": person,
            "has_code": second_factor.is_on(person),
            "passkeys": list(person.passkeys.in_use()),
            "link_route": login_links.route_to(person),
            "log_subject": person.log_subject,
        }
    if section is AGENTS:
        agent = agent_by_name(name)
        return {
            "agent": agent,
            "tokens": agent.tokens.filter(revoked_at=None)
            .select_related("issued_by")
            .order_by("-pk"),
            "issued": agent.tokens.count(),
            "scopes": Scope.values,
            "log_subject": agent.log_subject,
        }
    return {}


def act(request: PageRequest, actor: Actor, section: Section, name: str) -> str:
    """Return a secret to show, or the sentence that confirms what was done."""
    match section.slug, posted(request, "action"):
        case "people", "link":
            service = login_links.send_login_link(actor, person_by_email(name))
            return f"A sign-in link is on its way to them, by {service.label}."
        case "people", "confirm":
            proposal = propose_confirmation(actor, person_by_email(name))
            return f"Another admin is asked to confirm them, in {proposal.case}."
        case "people", "reset_two_step":
            second_factor.reset(actor, person_by_email(name))
            return "Two-step sign-in is off for them, and their sign-ins have ended."
        case "people", "reset_passkeys":
            return _reset_passkeys(actor, name)
        case "agents", "issue":
            return Secret(_issue(request, actor, name))
        case "agents", "revoke":
            (token,) = tokens.revoke_tokens(actor, agent_by_name(name), posted(request, "token"))
            return f"The token {token} is revoked."
    raise Invalid(NO_SUCH_ACTION)


def _reset_passkeys(actor: Actor, email: str) -> str:
    edit = Edit("people", email, enrolment.reset_fields(person_by_email(email)))
    reason = "Approve only once they have told you themselves that they lost their passkeys."
    if isinstance(proposal := save_or_propose(actor, [edit], reason), Proposal):
        return f"Another admin is asked to approve the reset, in {proposal.case}."
    return "Their passkeys are removed, and their sign-ins have ended."


def _issue(request: PageRequest, actor: Actor, name: str) -> str:
    agent, scopes = agent_by_name(name), request.POST.getlist("scope")
    if not scopes:
        raise Invalid("Tick at least one scope.")
    with settings_log.locked():
        # Reloading the page that showed a token would otherwise make another.
        if posted(request, "issued") != str(agent.tokens.count()):
            raise Conflict(
                "A token was just issued, and is shown only once. If it is lost, revoke it."
            )
        return tokens.issue_token(actor, agent, scopes)
