"""Looks for what would stop an incident from reaching the people who can fix it."""

import smtplib
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from django.db.models import QuerySet

from accounts.models import Party, Person
from catalog.imports import tracing
from catalog.models import DEFAULT_DOMAIN, Asset, Connection, Domain
from connectors.addresses import TIMEOUT_SECONDS
from core import secrets
from core.errors import SpellbookError
from core.text import counted, listing
from incidents.checks.queue import claimable_runs
from integrations.email.config import USUAL_PORTS, EmailConnection
from integrations.errors import TryLater, Undeliverable
from integrations.pagerduty.client import PagerDuty
from integrations.slack.client import Slack, slack_errors
from spellbook.models import Heartbeat

MOST_NAMED = 10


@dataclass(frozen=True)
class Verdict:
    text: str
    remedy: str = ""
    """Empty when all is well."""


def examine() -> Iterator[Verdict]:
    yield from map(_connection, Connection.objects.order_by("name"))
    yield from _owners()
    yield from _chains()
    yield _workers()


def _connection(connection: Connection) -> Verdict:
    label = f"The {connection.kind} connection “{connection.name}”"
    try:
        return Verdict(f"{label} {_TRIALS.get(connection.kind, _try_connector)(connection)}")
    except (SpellbookError, TryLater, Undeliverable) as error:
        remedy = (
            "Check that service, and the connection's address and secrets in the settings file."
        )
        return Verdict(f"{label} does not work. {error}", remedy)


def _try_connector(connection: Connection) -> str:
    return connection.connector.test()


def _try_slack(connection: Connection) -> str:
    slack = Slack(connection.service)
    for secret in filter(None, [slack.config.signing_secret, slack.config.app_token]):
        secrets.resolve(secret)
    with slack_errors():
        slack.web.auth_test()
    return "accepts its bot_token."


def _try_pagerduty(connection: Connection) -> str:
    pagerduty = PagerDuty(connection.service)
    secrets.resolve(pagerduty.config.routing_key)
    untried = "Its routing_key was not tried, because only a page can test it."
    if pagerduty.config.api_key is None:
        return f"has no api_key to try. {untried}"
    pagerduty.check_api_key()
    return f"accepts its api_key. {untried}"


def _try_email(connection: Connection) -> str:
    config, context = EmailConnection(**connection.config), ssl.create_default_context()
    address = (config.host, config.port or USUAL_PORTS[config.security])
    try:
        with (
            smtplib.SMTP_SSL(*address, timeout=TIMEOUT_SECONDS, context=context)
            if config.security == "tls"
            else smtplib.SMTP(*address, timeout=TIMEOUT_SECONDS)
        ) as server:
            if config.security == "starttls":
                server.starttls(context=context)
            if config.username and config.password:
                server.login(secrets.resolve(config.username), secrets.resolve(config.password))
    except smtplib.SMTPAuthenticationError:
        raise Undeliverable("The mail server refused the username or password.") from None
    except (smtplib.SMTPNotSupportedError, ssl.SSLError):
        raise Undeliverable(
            "The mail server lacks the security or sign-in asked for, or a trusted certificate."
        ) from None
    except (OSError, UnicodeError):
        raise TryLater("The mail server cannot be reached.") from None
    return "answers."


_TRIALS: dict[str, Callable[[Connection], str]] = {
    "slack": _try_slack,
    "pagerduty": _try_pagerduty,
    "email": _try_email,
}


def _named(assets: QuerySet[Asset]) -> str:
    names = list(assets.order_by("name").values_list("name", flat=True))
    rest = [f"{len(names) - MOST_NAMED:,} more"] if len(names) > MOST_NAMED else []
    return f"{counted(len(names), 'asset')}: {listing(names[:MOST_NAMED] + rest)}."


def _owners() -> Iterator[Verdict]:
    manned = Party.objects.filter(members__in=Person.objects.deciders())
    unowned = Asset.objects.filter(owner=None)
    abandoned = Asset.objects.exclude(owner=None).exclude(owner__in=manned)
    if unowned.exists():
        remedy = "Give each an `owner` in the settings file, or add an `ownership` rule."
        yield Verdict(f"Nobody owns {_named(unowned)}", remedy)
    if abandoned.exists():
        remedy = "Add an active member to the team, or give each another `owner`."
        yield Verdict(f"No owner can act for {_named(abandoned)}", remedy)
    if not unowned.exists() and not abandoned.exists():
        yield Verdict("No asset lacks an owner.")


def _chains() -> Iterator[Verdict]:
    domains = {domain.name: domain for domain in Domain.objects.order_by("name")}
    if Asset.objects.filter(domain=None).exists():
        domains.setdefault(DEFAULT_DOMAIN, Domain(name=DEFAULT_DOMAIN))
    empty = [n for n, d in domains.items() if not any(each.people() for each in d.chain_parties())]
    for name in empty:
        yield Verdict(
            f"The domain “{name}” has nobody in its chain, so an unanswered request stalls.",
            f"Under `domains` in the settings file, give “{name}” an `escalate_to`.",
        )
    if not empty:
        yield Verdict("No domain has an empty chain.")


def _workers() -> Verdict:
    if not Heartbeat.is_beating("sweep"):
        return Verdict(
            "The workers are stalled or not running, so nothing is checked, sent or escalated.",
            "Run `spellbook up`. If it is running, read the logs in SPELLBOOK_HOME.",
        )
    has_work = claimable_runs().exists() or tracing.waiting().exists()
    if has_work and not Heartbeat.is_beating("slow"):
        return Verdict(
            "The slow queue is stalled or behind, so checks and column lineage are waiting.",
            "Read the logs in SPELLBOOK_HOME. If its worker is only busy, start another.",
        )
    return Verdict("The workers are running.")
