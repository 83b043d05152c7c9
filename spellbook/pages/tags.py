"""Template tags and filters, available in every template."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from accounts import sign_in
from accounts.models import Passkey
from accounts.specs import SingleSignOnSpec
from accounts.sso import providers
from approvals.execution import stop
from approvals.models import Step
from approvals.step_kind import STEP_KINDS
from catalog.models import Asset
from core import text
from core.durations import format_duration
from receipts import timeline
from receipts.proof import signatures
from receipts.proof.records import Cause, StepContent, reference
from receipts.work import CODE, work_facts
from spellbook.pages import passkey_forms
from spellbook.pages.icons import PATHS
from spellbook.pages.proposals import inbox

MAX_NAMES_OFFERED = 1000
_CASE_REFERENCE = re.compile(r"(?<![\w/-])(?:INC|CHG|UNDO|EMG|MIG)-([0-9]{1,15})(?![\w-])")

register = template.Library()
register.filter(timeline.actor_name)
register.filter(timeline.failures)
register.simple_tag(providers.provider, name="sso_provider")
register.filter(work_facts)
register.simple_tag(reference)
register.simple_tag(stop.reasons, name="stop_reasons")

# Words always go with the colour. Anything not listed is grey, so that it cannot look safe.
_TONES = {
    "good": {"passed", "verified", "recovered", "approved", "done", "released", "completed"}
    | {"healthy"},
    "bad": {"failed", "denied", "returned", "stalled", "step_failed", "verification_failed"}
    | {"needs_fix", "critical", "unknown", "step_unknown", "disputed", "failing"},
    "warn": {"pending", "awaiting_approval", "open", "expired", "error", "no_data", "unverified"}
    | {"held", "release_due", "high", "undone", "reviewed", "unasked", "warned", "skipped"},
    "busy": {"running", "fixing", "verifying", "access_live"},
}
_TONE_ICONS = {"good": "check", "bad": "cross", "warn": "alert", "busy": "clock", "plain": "dot"}


@register.filter
def tone(status: str) -> str:
    return next((name for name, statuses in _TONES.items() if status in statuses), "plain")


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    path = PATHS[_TONE_ICONS.get(name, name)]
    return format_html(
        '<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', path
    )


@register.simple_tag
def pill(status: str, label: str = "") -> SafeString:
    words = label or status.replace("_", " ").capitalize()
    return format_html('<span class="pill {}">{}</span>', tone(status), words)


def _time(moment: datetime, style: str, fallback: str) -> SafeString:
    """The browser rewrites it in the reader's own time zone."""
    stamp = moment.astimezone(UTC).isoformat(timespec="seconds")
    return format_html('<time datetime="{}" data-style="{}">{}</time>', stamp, style, fallback)


@register.filter
def local(moment: datetime) -> SafeString:
    return _time(moment, "local", f"{moment.astimezone(UTC):%d %b %H:%M} UTC")


@register.filter
def relative(moment: datetime) -> SafeString:
    gap = moment - timezone.now()
    span = format_duration(abs(gap), parts=1)
    return _time(moment, "relative", f"in {span}" if gap > timedelta(0) else f"{span} ago")


@register.filter
def utc(moment: datetime) -> str:
    """For records that people in other places will read and print."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


@register.filter
def duration(span: timedelta) -> str:
    return format_duration(span, parts=2)


@register.filter
def signed(amount: Decimal) -> str:
    return f"{amount:+,}".replace("-", "\N{MINUS SIGN}")


@register.filter
def seconds(span: float) -> str:
    return duration(timedelta(seconds=span))


@register.filter
def names(people: list[Any], conjunction: str = "and") -> str:
    return text.listing(map(str, people), conjunction)


@register.filter
def few_assets(assets: list[str]) -> str:
    return text.listing(assets) if len(assets) < 3 else text.counted(len(assets), "asset")


@register.filter
def not_started(steps: list[Step]) -> list[Step]:
    return [step for step in steps if not (step.started_at or step.ended_at)]


@register.simple_tag
def own_words(
    author_kind: str, cause: str, evidence: list[str], diagnosed: Cause | None
) -> dict[str, Any]:
    """What a proposal says, less what Spellbook copied into it from its diagnosis."""
    if diagnosed and author_kind == "system":
        evidence = [each for each in evidence if each not in diagnosed.supporting]
        cause = "" if cause == diagnosed.title and evidence else cause
    return {"cause": cause, "evidence": evidence}


@register.filter
def link_cases(sentence: str) -> SafeString:
    """Escape the text, and make each reference such as INC-7 a link."""

    def link(found: re.Match[str]) -> str:
        return format_html('<a href="{}">{}</a>', reverse("incident", args=[found[1]]), found[0])

    return mark_safe(_CASE_REFERENCE.sub(link, escape(sentence)))


@register.filter
def kind_name(kind: str) -> str:
    return STEP_KINDS[kind].label or kind.capitalize()


@register.filter
def kind_template(kind: str, name: str) -> list[str]:
    """For `{% include %}`: the template in the kind's folder, or else the one for all kinds."""
    return [f"{kind}/{name}", f"steps/{name}"]


@register.filter
def code_parts(content: StepContent) -> list[str]:
    return [content.work[name] for name in CODE if name in content.work]


@register.simple_tag
def asset_names() -> list[str]:
    return list(Asset.objects.order_by("name").values_list("name", flat=True)[:MAX_NAMES_OFFERED])


@register.filter
def initials(name: object) -> str:
    return "".join(word[0] for word in str(name).split()[:2]).upper()


@register.filter
def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line of a unified diff, with the class that colours it."""
    lines, in_hunk = [], False
    rows = diff.removesuffix("\n").split("\n")
    for row, following in zip(rows, [*rows[1:], ""], strict=True):
        # A removed SQL comment also starts with "--- ", so a header is known by what follows it.
        if row.startswith("diff ") or (row.startswith("--- ") and following.startswith("+++ ")):
            in_hunk = False
        in_hunk = in_hunk or row.startswith("@@")
        kind = {"+": "added", "-": "removed", "@": "hunk"}.get(row[:1], "") if in_hunk else "file"
        lines.append((kind, row))
    return lines


register.filter("signed_or_not", signatures.describe)


@register.simple_tag(takes_context=True)
def sso_needed(context: template.RequestContext) -> SingleSignOnSpec | None:
    """The provider, if the reader has to sign in through it before deciding."""
    is_needed = sign_in.actor_for_request(context.request).lacks_required_sign_on()
    return providers.provider() if is_needed else None


@register.inclusion_tag("account/passkey_sign_in.html", takes_context=True)
def passkey_sign_in(context: template.RequestContext) -> dict[str, Any]:
    request = context.request
    return {
        "is_offered": Passkey.objects.in_use().exists(),
        "localhost": passkey_forms.localhost_link(request),
        "next": context["redirect_field_value"] or "/",
    }


@register.simple_tag(takes_context=True)
def needs_you_count(context: template.RequestContext) -> int:
    """The count in the menu. The inbox page has the items already, so they are not read again."""
    return len(context["needs"]) if "needs" in context else inbox.count_needs(context["user"])
