"""Trying a connection of any kind, without changing anything or telling anyone."""

import smtplib
import ssl
from collections.abc import Callable

from catalog.models import Connection
from connectors.addresses import TIMEOUT_SECONDS
from core import secrets
from integrations.email.config import USUAL_PORTS, EmailConnection
from integrations.errors import TryLater, Undeliverable
from integrations.pagerduty.client import PagerDuty
from integrations.slack.client import Slack, slack_errors


def try_connection(connection: Connection) -> str:
    """Finish the sentence "The connection …", or raise."""
    return _TRIALS.get(connection.kind, _try_connector)(connection)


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
