"""Draws the little of Slack's markup that Spellbook sends."""

import re
from datetime import UTC, datetime
from html import unescape
from urllib.parse import urlsplit

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

from spellbook.pages.tags import local

_TOKEN = re.compile(r"```(?s:(.*))```|<!date\^(\d+)[^>]*>|<(http[^|>]+)\|([^>]+)>|([^<`]+|.)")


def path_only(url: str) -> str:
    """A visitor may have come by another name for this machine, and must stay signed in."""
    return urlsplit(url).path


def slack_text(text: dict[str, str]) -> SafeString:
    if text["type"] == "plain_text":
        return escape(text["text"])
    return format_html_join("", "{}", ([_draw(found)] for found in _TOKEN.finditer(text["text"])))


def _draw(found: re.Match[str]) -> str:
    code, seconds, url, label, words = found.groups()
    if code is not None:
        return format_html('<pre class="code" tabindex="0">{}</pre>', unescape(code))
    if seconds:
        return local(datetime.fromtimestamp(int(seconds), UTC))
    if url:
        return format_html('<a href="{}">{}</a>', path_only(unescape(url)), label)
    return unescape(words.replace("*", "").strip("_"))
