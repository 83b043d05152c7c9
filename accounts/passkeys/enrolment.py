"""Adding and removing passkeys.

Who has which passkey decides who can approve, so it is a setting: it takes the settings' lock, and
its changes are in their log. Once a person has a passkey, changing theirs takes one of them, and a
stolen session is not enough.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import settings_log
from accounts.actors import Actor
from accounts.models import Passkey, Person
from accounts.passkeys import relying_party, signing
from accounts.passkeys.challenges import Answer
from accounts.selectors import person_by_email
from accounts.specs import PersonSpec
from core.errors import Conflict, Forbidden, Invalid
from core.schemas import at_field
from core.text import clean_text
from receipts.proof.settings_history import PASSKEYS
from receipts.proof.signed_records import KeyStatement, PublicPasskey, Statement, Voucher

MAX_PASSKEYS, MAX_NAME_LENGTH = 10, 60
CONFIRM_WITHIN = timedelta(hours=1)


def describe(emails: Collection[str]) -> settings_log.Descriptions:
    """Each passkey's name, by its fingerprint."""
    described: settings_log.Descriptions = defaultdict(dict)
    for key in Passkey.objects.in_use().filter(person__email__in=emails).select_related("person"):
        described[key.person.email][key.fingerprint] = key.name
    return dict(described)


def _logged(actor: Actor, person: Person) -> AbstractContextManager[None]:
    return settings_log.changing(actor, PASSKEYS, [person.email], describe)


def _own_account(actor: Actor) -> Person:
    """Not `require_decider`, because an auditor signs in with a passkey too."""
    if actor.person is None or actor.via != "browser":
        raise Forbidden("Only a person can change their own passkeys, in the browser.")
    if actor.lacks_required_sign_on():
        raise Forbidden("To change your passkeys, this organisation requires single sign-on.")
    return actor.person


def _unconfirmed(person: Person) -> QuerySet[Passkey]:
    return person.passkeys.filter(added_at=None)


def awaiting_voucher(person: Person) -> Passkey | None:
    return _unconfirmed(person).filter(created_at__gt=timezone.now() - CONFIRM_WITHIN).first()


def _checked_name(name: str) -> str:
    name = " ".join(clean_text(name, "The name", required=False).split()) or "Passkey"
    if len(name) > MAX_NAME_LENGTH:
        raise Invalid(f"The name is longer than {MAX_NAME_LENGTH} characters.")
    return name


def creation_options(actor: Actor, name: str, asked: Statement) -> dict[str, Any]:
    """For `navigator.credentials.create`. It refuses now, before a device has stored anything."""
    from accounts.passkeys import ceremonies

    person = _own_account(actor)
    _checked_name(name)
    if len(keys := person.passkeys.in_use()) >= MAX_PASSKEYS:
        raise Conflict(f"You have {MAX_PASSKEYS} passkeys, which is the most. Remove one first.")
    return ceremonies.creation_options(person, asked, keys)


def add(actor: Actor, name: str, answer: Answer) -> Passkey:
    """A first passkey works at once. Any other waits for `vouch`, perhaps on another device."""
    from accounts.passkeys import ceremonies

    person, name = _own_account(actor), _checked_name(name)
    made = ceremonies.created(person, answer)
    with _logged(actor, person):
        _unconfirmed(person).delete()
        same = Q(credential_id=made.credential_id) | Q(public_key=made.public_key)
        if Passkey.objects.filter(same).exists():
            raise Conflict("That passkey has been added before. Make a new one.")
        key = person.passkeys.create(name=name, host=relying_party.host(), **made._asdict())
        if not person.passkeys.in_use().exists():
            _put_in_use(key, None, [])
    return key


def _put_in_use(key: Passkey, voucher: Voucher | None, earlier: list[dict[str, Any]]) -> None:
    key.added_at = timezone.now()
    own = PublicPasskey(public_key=key.public_key, added_at=key.added_at, voucher=voucher)
    key.chain = [own.json_form(), *earlier]
    key.save(update_fields=["added_at", "chain"])


def statement_about(person: Person, fingerprint: str, asked: Statement) -> KeyStatement:
    """What one of the person's passkeys signs, to vouch for that one or to remove it."""
    return _statement(_named(person, fingerprint, asked), asked)


def _named(person: Person, fingerprint: str, asked: Statement) -> Passkey:
    keys = [awaiting_voucher(person)] if asked.purpose == "vouch" else person.passkeys.in_use()
    for key in keys:
        if key and key.fingerprint == fingerprint:
            return key
    raise Conflict("That passkey is no longer there. Reload the page.")


def _statement(key: Passkey, asked: Statement) -> KeyStatement:
    return KeyStatement(**asked.model_dump(), person=key.person.email, public_key=key.public_key)


def vouch(actor: Actor, fingerprint: str, answer: Answer) -> None:
    person = _own_account(actor)
    with _logged(actor, person):
        key = _named(person, fingerprint, answer.asked)
        statement = _statement(key, answer.asked)
        earlier, assertion = signing.check(person.passkeys.in_use(), statement, answer)
        _put_in_use(key, Voucher(statement=statement, assertion=assertion), earlier.chain)


def discard_unconfirmed(actor: Actor) -> None:
    _unconfirmed(_own_account(actor)).delete()


def remove(actor: Actor, fingerprint: str, answer: Answer) -> None:
    """Any of their passkeys may sign for it, so that a lost one can be removed with a spare."""
    person = _own_account(actor)
    with _logged(actor, person):
        key = _named(person, fingerprint, answer.asked)
        signing.check(person.passkeys.in_use(), _statement(key, answer.asked), answer)
        person.passkeys.filter(pk=key.pk).update(removed_at=timezone.now())
        _unconfirmed(person).delete()


def save_reset(actor: Actor, spec: PersonSpec) -> None:
    """Removes passkeys without their signature. In the browser that is a reviewed change.

    It names each one, so applying the same settings again leaves later passkeys alone.
    """
    if not spec.reset_passkeys:
        return
    person = person_by_email(spec.email)
    if unknown := set(spec.reset_passkeys) - {key.fingerprint for key in person.passkeys.all()}:
        with at_field("reset_passkeys"):
            raise Invalid(f"{person.email} never had the passkey {min(unknown)}.")
    if lost := [k.pk for k in person.passkeys.in_use() if k.fingerprint in spec.reset_passkeys]:
        reset = person.passkeys.filter(pk__in=lost)
        reset.update(removed_at=timezone.now(), reset_by=str(actor.identity()))
        _unconfirmed(person).delete()
        person.end_sign_ins()  # Whoever has the lost device may be signed in.


def reset_fields(person: Person) -> dict[str, list[str]]:
    """The edit of their entry that resets all of their passkeys."""
    if fingerprints := [key.fingerprint for key in person.passkeys.in_use()]:
        return {"reset_passkeys": fingerprints}
    raise Conflict(f"{person.email} has no passkey.")
