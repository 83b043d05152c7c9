"""Django's settings. Importing this starts and creates nothing: the command line does that."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from checks.baselines.calendars import holiday_calendars
from core.durations import parse_duration
from core.errors import SpellbookError
from spellbook import logs
from spellbook.runtime.home import Home

_home = Home.from_environment()
_package = Path(__file__).parent
# A wheel carries templates and static files inside the package. A checkout has them beside it.
_files = _package if (_package / "templates").is_dir() else _package.parent


def _rate(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or not 0 < int(text) <= 1_000_000:
        raise SpellbookError(f"{variable} is requests a minute: a number from 1 to 1000000.")
    return int(text)


SPELLBOOK_URL = _home.address()
SIGNING_KEY_FILE = _home.signing_key_file
TSA_URL = os.environ.get("SPELLBOOK_TSA_URL", "").strip()
if TSA_URL and not TSA_URL.startswith(("http://", "https://")):
    raise SpellbookError(
        "SPELLBOOK_TSA_URL is an RFC 3161 authority's http:// or https:// address."
    )
RUNS_FOLDER = _home.path / "runs"
SECRET_KEY = _home.secret_key()
DEBUG = False
_address = urlsplit(SPELLBOOK_URL)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", _address.hostname]
CSRF_TRUSTED_ORIGINS = [SPELLBOOK_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _address.scheme == "https"
if _address.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, _address.netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]  # Probes come from behind the proxy.
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "spellbook.pages.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 2 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FIELDS = 3000

INSTALLED_APPS = [
    "steps",  # First, so that its kinds are registered before any schema that lists them is built.
    "spellbook",
    "integrations",
    "spend",
    "answers",
    "incidents",
    "waves",
    "previews",
    "approvals",
    "checks",
    "conductor",
    "catalog",
    "accounts",
    "receipts",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django_htmx",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "spellbook.web.metrics.timing",
    "spellbook.web.middleware.response_headers",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "spellbook.web.middleware.request_limits",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "spellbook.web.middleware.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "spellbook.pages.resubmission.SubmitFormsOnce",
    "spellbook.web.middleware.RefusalPages",
]
ROOT_URLCONF = "spellbook.urls"
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A kind of step keeps its templates in its own folder, as in "job/form.html".
        "DIRS": [_files / "templates", _package.parent / "steps"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["spellbook.pages.tags", "django.contrib.humanize.templatetags.humanize"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "core.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_files / "static"]
WHITENOISE_USE_FINDERS = True

DATABASES = {
    "default": dj_database_url.parse(os.environ.get("DATABASE_URL") or "postgresql:///spellbook")
}
DATABASES["default"]["ENGINE"] = "spellbook.postgres"
DATABASES["default"].setdefault("OPTIONS", {})["pool"] = {
    "min_size": 1,
    "max_size": 22,
    "timeout": 10,
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# Sign-in limits are counted in PostgreSQL, so emptying or losing Redis does not reset them.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "spellbook_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
}
TIME_ZONE = "UTC"
USE_I18N = False

AUTH_USER_MODEL = "accounts.Person"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 12},
    },
    {
        "NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator",
        "OPTIONS": {"user_attributes": ["email", "name"]},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "inbox"
ACCOUNT_ADAPTER = "accounts.sign_in.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {"login": "30/m/ip", "login_failed": "10/m/ip,5/5m/key"}
MFA_ADAPTER = "accounts.second_factor.Adapter"
MFA_TOTP_ISSUER = "Spellbook"
MFA_TOTP_TOLERANCE = 1  # A code that changed while it was being typed still counts.

REQUESTS_PER_MINUTE = {
    "api": _rate("SPELLBOOK_API_RATE", 6000),
    "mcp": _rate("SPELLBOOK_MCP_RATE", 600),
}
EXPORT_SPANS = os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true" and any(
    os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")
)
try:
    KEEP_RESULTS = parse_duration(os.environ.get("SPELLBOOK_KEEP_RESULTS") or "90d")
except ValueError as error:
    raise SpellbookError(f"SPELLBOOK_KEEP_RESULTS: {error}") from None
if os.environ.get("SPELLBOOK_HOLIDAYS"):
    holiday_calendars()  # Refuse an unknown code now, and not in each check.

# Seconds that a request waits for its previews. Many proxies give up after 30.
PREVIEW_WAIT = 25.0
WAKE_WORKERS = bool(os.environ.get("REDIS_URL"))
CELERY_BROKER_URL = os.environ.get("REDIS_URL") or "memory://"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_timeout": 5}
CELERY_TASK_DEFAULT_QUEUE = "quick"
CELERY_TASK_IGNORE_RESULT = True
# The work is waiting on other systems, so threads do it in a fraction of the memory of processes.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 18  # `spellbook.worker.tasks` keeps some for steps and verification.
CELERY_WORKER_PREFETCH_MULTIPLIER = 32
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

LOGGING = logs.configuration()
