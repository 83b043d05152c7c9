"""Block Kit, within Slack's limits. Users' text is only ever plain text, or escaped."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

Block = dict[str, Any]
SECTION_LIMIT = 3000
_FALLBACK_LIMIT = 300


def length(text: str) -> int:
    """In UTF-16 units, the longest way that Slack could count."""
    return len(text.encode("utf-16-le")) // 2


def cut(text: str, limit: int) -> str:
    if length(text) <= limit:
        return text
    return text.encode("utf-16-le")[: (limit - 1) * 2].decode("utf-16-le", "ignore") + "…"


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def plain(text: str, limit: int = SECTION_LIMIT) -> Block:
    return {"type": "plain_text", "text": cut(text, limit), "emoji": False}


def markup(text: str) -> Block:
    # Without verbatim, Slack still turns bare addresses and @names into links.
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def section(text: str) -> Block:
    return {"type": "section", "text": plain(text)}


def ours(text: str) -> Block:
    """A section in our own words, which may use Slack's markup."""
    return {"type": "section", "text": markup(text)}


def small(*texts: str) -> Block:
    return {"type": "context", "elements": [plain(text, 2000) for text in texts if text]}


def as_code(text: str) -> str | None:
    """Markup that shows `text` exactly and whole, or None if Slack cannot."""
    code = f"```{escape(text)}```"
    return code if "```" not in text and length(code) <= SECTION_LIMIT else None


def moment(when: datetime) -> str:
    """Shown in each reader's own time zone."""
    fallback = f"{when.astimezone(UTC):%d %b %H:%M} UTC"
    return f"<!date^{int(when.timestamp())}^{{date_short_pretty}} at {{time}}|{fallback}>"


def button(action_id: str, label: str, value: str, style: str = "") -> Block:
    made = {"type": "button", "action_id": action_id, "text": plain(label, 75), "value": value}
    return made | ({"style": style} if style else {})


def link(action_id: str, label: str, url: str) -> Block:
    return {"type": "button", "action_id": action_id, "text": plain(label, 75), "url": url}


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}


DIVIDER: Block = {"type": "divider"}


@dataclass(frozen=True)
class Card:
    notification: str
    """What a phone's lock screen shows."""
    blocks: list[Block] = field(default_factory=list)
    is_final: bool = True

    def arguments(self) -> dict[str, Any]:
        # Blocks always go too: an update without them would leave the old buttons.
        text = escape(cut(self.notification, _FALLBACK_LIMIT))
        return {
            "text": text,
            "blocks": self.blocks or [section(self.notification)],
            "parse": "none",
        }
