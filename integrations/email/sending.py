import smtplib
import ssl
from email.utils import formataddr
from typing import Any

from django.core.mail import EmailMessage, get_connection
from django.template.loader import render_to_string

from connectors.addresses import TIMEOUT_SECONDS
from core import secrets
from core.links import absolute
from core.text import shorten
from integrations import wording
from integrations.email.config import USUAL_PORTS, EmailConnection
from integrations.errors import TryLater, Undeliverable
from integrations.models import Delivery
from integrations.wording import Part, Summary

Kind = Delivery.Kind


def send(delivery: Delivery) -> bool:
    person = wording.recipient(delivery)
    written = _write(delivery) if person.is_active else None
    if written is None:
        return False
    subject, template, context = written
    body = render_to_string(f"email/{template}.txt", context)
    _transmit(EmailConnection(**delivery.service.connection.config), person.email, subject, body)
    if template == "ask":
        delivery.service.posts.create(
            incident=wording.incident_of(delivery),
            person=person,
            kind=Kind.ASK,
            shows=context["part"].ids,
            is_final=True,
        )
    return True


def _write(delivery: Delivery) -> tuple[str, str, dict[str, Any]] | None:
    """Return the subject, template and context, or None if there is no longer anything to say."""
    if delivery.kind == Kind.TEST:
        return "A test from Spellbook", "test", {"url": absolute("/")}
    if delivery.kind == Kind.STOP:
        told = wording.stop_news(delivery)
        return told.headline, "stop", {"news": told}
    incident = wording.incident_of(delivery)
    context: dict[str, Any] = {"summary": Summary.of(incident)}
    if delivery.kind in (Kind.ASK, Kind.REMINDER):
        part = Part.pending_for(delivery, only_untold=delivery.kind == Kind.ASK)
        if not part.requests:
            return None
        verb = "Review" if part.is_review else "Approve"
        verb = verb if delivery.kind == Kind.ASK else f"Reminder, {verb.lower()}"
        steps = [(step, wording.undo(step)) for step in part.steps]
        return f"{verb}: {part.ask}? ({incident})", "ask", context | {"part": part, "steps": steps}
    if delivery.kind == Kind.TASK and (step := wording.step_to_do(delivery)):
        url = absolute(step.proposal.get_absolute_url())
        return f"Carry out: {step.title} ({incident})", "task", context | {"step": step, "url": url}
    if delivery.kind == Kind.RELEASE and (hold := wording.hold_to_release(delivery)):
        return f"Release the hold on {hold.asset} ({incident})", "release", context | {"hold": hold}
    if delivery.kind == Kind.NEWS and (news := wording.news(delivery)):
        return news.headline, "news", context | {"news": news}
    if delivery.kind == Kind.INSTEAD:
        if not incident.is_open:
            receipt = wording.receipt_for(incident)
            context |= {"receipt": receipt, "receipt_url": absolute(receipt.get_absolute_url())}
        subject = f"{incident.get_phase_display()}: {incident.title} ({incident})"
        return subject, "instead", context | {"failed": delivery.about["failed"]}
    return None


def _transmit(config: EmailConnection, to: str, subject: str, body: str) -> None:
    backend = get_connection(
        "django.core.mail.backends.smtp.EmailBackend",
        host=config.host,
        port=config.port or USUAL_PORTS[config.security],
        username=secrets.resolve(config.username or ""),
        password=secrets.resolve(config.password or ""),
        use_tls=config.security == "starttls",
        use_ssl=config.security == "tls",
        timeout=TIMEOUT_SECONDS,
    )
    message = EmailMessage(
        shorten(" ".join(subject.split()), 200),
        body,
        formataddr(("Spellbook", config.sender)),
        [to],
        connection=backend,
        headers={"Auto-Submitted": "auto-generated"},
    )
    try:
        message.send()
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal("the address", next(iter(error.recipients.values()))[0]) from None
    except smtplib.SMTPAuthenticationError as error:
        raise _refusal("the username or password", error.smtp_code) from None
    except smtplib.SMTPResponseException as error:
        raise _refusal("the message", error.smtp_code) from None
    except (smtplib.SMTPNotSupportedError, ssl.SSLCertVerificationError):
        raise Undeliverable(
            "The mail server lacks the security or sign-in asked for, or a trusted certificate."
        ) from None
    except OSError:
        raise TryLater("The mail server cannot be reached.") from None


def _refusal(what: str, code: int) -> Exception:
    cause = f"The mail server refused {what}, with code {code}."
    return Undeliverable(cause) if code >= 500 else TryLater(cause)
