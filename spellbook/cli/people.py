import sys
from argparse import Namespace

from accounts import second_factor, setup, sign_in, tokens
from accounts.actors import COMMAND
from accounts.models import Person
from accounts.passkeys import enrolment
from accounts.selectors import agent_by_name, person_by_email
from accounts.settings_edits import Edit, save_edits
from spellbook.cli.links import login_url


def admin(arguments: Namespace) -> None:
    person = setup.make_admin(COMMAND, arguments.email, arguments.name)
    print(f"{person.email} is an admin. This link signs them in, once:", file=sys.stderr)
    _print_link(person)


def login_link(arguments: Namespace) -> None:
    person = person_by_email(arguments.email)
    if arguments.reset_two_step:
        second_factor.reset(COMMAND, person)
    if arguments.reset_passkeys:
        save_edits(COMMAND, [Edit("people", person.email, enrolment.reset_fields(person))])
    _print_link(person)
    if person.added_by_id:  # Saving them from the server confirms them.
        save_edits(COMMAND, [Edit("people", person.email, {})])


def _print_link(person: Person) -> None:
    print(login_url(sign_in.issue_login_link(COMMAND, person)))


def token(arguments: Namespace) -> None:
    agent = agent_by_name(arguments.agent)
    if arguments.list:
        for each in agent.tokens.order_by("pk"):
            used = f"last used {each.last_used_at:%F %R} UTC" if each.last_used_at else "never used"
            print(each.public_id, ",".join(each.scopes), "revoked" if each.revoked_at else used)
    elif arguments.revoke:
        public_id = None if arguments.revoke == "all" else arguments.revoke
        print("Revoked:", ", ".join(tokens.revoke_tokens(COMMAND, agent, public_id)) or "none")
    else:
        print(tokens.issue_token(COMMAND, agent, arguments.scope.replace(",", " ").split()))
