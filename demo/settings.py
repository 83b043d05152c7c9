from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from demo.home import scenario_name
from spellbook import settings as product
from spellbook.runtime.home import Home
from spellbook.settings import *  # noqa: F403

DEMO_SCENARIO = scenario_name(Home.from_environment())
if not DEMO_SCENARIO:
    raise ImproperlyConfigured(
        "These settings let anyone be anyone. Only a demo home may use them."
    )

INSTALLED_APPS = ["demo", *product.INSTALLED_APPS]
ROOT_URLCONF = "demo.urls"
LOGIN_URL = "demo_welcome"
TEMPLATES = [
    product.TEMPLATES[0]
    # The demo's templates go first, and extend the product's of the same name.
    | {"DIRS": [Path(__file__).with_name("templates"), *product.TEMPLATES[0]["DIRS"]]}
]
# Cookies ignore ports, so these would otherwise sign a visitor out of a real installation.
SESSION_COOKIE_NAME = f"demo_{DEMO_SCENARIO}_session"
CSRF_COOKIE_NAME = f"demo_{DEMO_SCENARIO}_csrf"
