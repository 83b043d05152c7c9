import pytest

from accounts import sso
from accounts.models import Identity
from core.errors import Invalid
from tests.world import email

ISSUER = "https://id.example.com"
PROVIDER = {"issuer": ISSUER, "client_id": "spellbook", "client_secret": "${SSO_SECRET}"}


def test_the_provider_is_a_logged_setting_and_only_active_people_have_subjects(world):
    assert sso.provider() is None
    applied = world.apply(single_sign_on=PROVIDER)
    assert applied.changes[0].after["client_secret"] == "${SSO_SECRET}"
    assert "SSO_SECRET" in applied.warnings[0]
    assert sso.provider().issuer == ISSUER
    with pytest.raises(Invalid, match="is a secret"):
        world.apply(single_sign_on=PROVIDER | {"client_secret": "written out"})
    Identity.objects.create(person=world.person("owner"), issuer=ISSUER, subject="7")
    assert sso.person_for_subject(ISSUER, "7") == world.person("owner")
    assert sso.person_for_subject("https://other.example.com", "7") is None
    world.apply(people=[{"email": email("owner"), "active": False}])
    assert sso.person_for_subject(ISSUER, "7") is None
