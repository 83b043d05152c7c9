"""Reading a model's SQL through its Jinja, without rendering it. Every position is kept."""

import re
from dataclasses import dataclass

from sqlglot import exp

from connectors.formats.sql import parse_one

_TAG = re.compile(r"\{#.*?#\}|\{%.*?%\}|\{\{.*?\}\}", re.DOTALL)
_COMMENT_OR_TEXT = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.DOTALL)
_CALL = re.compile(r"\{\{-?\s*(source|ref|config)\s*\((.*)\)\s*-?\}\}", re.DOTALL)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
THIS = "_t"


@dataclass(frozen=True)
class Relation:
    """A source, or with no `source` a model, seed or snapshot."""

    name: str
    source: str = ""

    @classmethod
    def of(cls, unique_id: str) -> "Relation":
        resource, _, *names = unique_id.split(".")
        return cls(".".join(names[1:]), names[0]) if resource == "source" else cls(names[0])

    @property
    def jinja(self) -> str:
        call = f"source({self.source!r}, {self.name!r})" if self.source else f"ref({self.name!r})"
        return f"{{{{ {call} }}}}"

    def is_named_by(self, tag: str) -> bool:
        call = _CALL.fullmatch(tag)
        if not call or call[1] != ("source" if self.source else "ref"):
            return False
        arguments = re.findall(r"""['"]([^'"]*)['"]""", call[2])
        return arguments == [self.source, self.name] if self.source else self.name in arguments


class ModelSql:
    """`masked` is the code with each Jinja expression as a plain name, and other tags as spaces."""

    def __init__(self, code: str, dialect: str) -> None:
        self.code, self.dialect = code, dialect
        self.masked = _TAG.sub(_mask, code).replace("\ufeff", " ")
        self.bare = _COMMENT_OR_TEXT.sub(lambda found: " " * len(found[0]), self.masked)
        """Also without its comments and strings."""
        self._tags = [tag for tag in _TAG.finditer(code) if not tag[0].startswith("{#")]

    def reads_of(self, relation: Relation) -> list[range]:
        """Where the SQL itself names the relation."""
        named = (tag for tag in self._tags if relation.is_named_by(tag[0]))
        return [range(*tag.span()) for tag in named if self.bare[tag.start()] != " "]

    def jinja_mentions(self, word: str) -> bool:
        """Whether a macro's argument, a variable or the like holds the word."""
        logic = (tag[0] for tag in self._tags if not _CALL.fullmatch(tag[0]))
        return any(mentions(tag, word) for tag in logic)

    @property
    def calls_macros(self) -> bool:
        expressions = (tag[0] for tag in self._tags if tag[0].startswith("{{"))
        return any(not _CALL.fullmatch(tag) and not _THIS.fullmatch(tag) for tag in expressions)

    def parse(self) -> exp.Query | None:
        """None if Jinja shapes it too much, as a loop or an `else` can."""
        try:
            tree = parse_one(self.masked, self.dialect)
        except ValueError:
            return None
        return tree if isinstance(tree, exp.Query) else None


def mentions(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


def _mask(tag: re.Match[str]) -> str:
    call = _CALL.fullmatch(tag[0])
    if not tag[0].startswith("{{") or (call and call[1] == "config"):
        return " " * len(tag[0])
    return (THIS if _THIS.fullmatch(tag[0]) else f"_{tag.start()}").ljust(len(tag[0]), "_")


def identifier(name: str, dialect: str) -> str:
    """A name as the warehouse spells it, in quotes only where it needs them."""
    folded = name.upper() if dialect == "snowflake" else name.lower()
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _RESERVED
    if is_plain and (name == folded or dialect not in ("postgres", "snowflake")):
        return name.lower() if name == folded else name
    return _without_jinja(exp.to_identifier(name, quoted=True).sql(dialect))


def text_literal(value: str, dialect: str) -> str:
    """Labels come from rows, and dbt would run any Jinja in them. So each brace stands alone."""
    parts = re.split(r"(?<=\{)(?=[{%#])", value)
    joined = " || ".join(exp.Literal.string(part).sql(dialect) for part in parts)
    return f"({joined})" if parts[1:] else joined


def _without_jinja(sql: str) -> str:
    if re.search(r"\{[{%#]", sql):
        raise ValueError(f"dbt would take the name {sql} for Jinja.")
    return sql


# Reserved in PostgreSQL, Snowflake or BigQuery, and likely as a column's name.
_RESERVED = frozenset(
    """
    all and any array as asc both by case cast check collate column constraint create cross
    current current_date current_time current_timestamp current_user default desc distinct do
    else end except false fetch for foreign from full grant group groups having in inner
    interval into is join leading left like limit natural new not null offset on only or order
    outer over partition primary qualify range references right row rows sample select set some
    start table then to trailing true union unique user using values when where window with
    """.split()  # noqa: SIM905
)
