"""Splits SQL as PostgreSQL does, and refuses each form that two readers might split differently."""

import re
import string
from dataclasses import dataclass

from core.text import storable

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\n]+ | --[^\r\n]* | /\*(?:(?!/\*|\*/).)*\*/)
      | (?P<escaped>(?:[eE]|[uU]&)' | [uU]&" | \$)
      | (?P<string>'(?:[^']|'')*+')
      | (?P<quoted>"(?:[^"]|"")++")
      | (?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!\w))
      | (?P<word>[^\W\d][\w$]*)
      | (?P<sign>(?!/\*)[-+*/<>=~!@\#%^&|?()\[\],.:;])""",
    re.VERBOSE | re.DOTALL,
)
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_NAME_BYTES = 63


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int
    depth: int
    """How many brackets are open around it."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def plain(self) -> str:
        """A keyword or sign, in lower case. Quoted text keeps its quotes, so it equals none."""
        return fold(self.text)

    @property
    def name(self) -> str:
        return self.text[1:-1].replace('""', '"') if self.kind == "quoted" else self.plain


def fold(name: str) -> str:
    """PostgreSQL lowers only A to Z in a name without quotes."""
    return name.translate(_FOLD)


def tokenize(text: str) -> list[Token]:
    storable(text)
    tokens, position, depth = [], 0, 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if not found:
            raise ValueError(
                f"cannot be read from “{text[position : position + 20]}”. Look for a quote left"
                " open, a comment inside a comment, or a stray character."
            )
        if found.lastgroup == "escaped":
            raise ValueError("must write text in plain 'quotes': no E'…', U&'…' or $ forms.")
        depth -= found[0] == ")"
        token = Token(found.lastgroup or "", found[0], position, depth)
        depth += found[0] == "("
        if token.kind in ("word", "quoted") and len(token.name.encode()) > _NAME_BYTES:
            raise ValueError(f"has a name longer than {_NAME_BYTES} bytes: {token.text}.")
        if token.kind != "blank":
            tokens.append(token)
        position = found.end()
    return tokens
