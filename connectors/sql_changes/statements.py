"""Reads the one statement that a step may run. The server confirms this reading before it runs."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, cast, get_args

from sqlglot import exp

from connectors.sql import dotted, parse_one
from connectors.sql_changes.tokens import Token, fold, tokenize
from core.text import TEXT_LIMIT

OWN_SCHEMA = "spellbook_undo"
Verb = Literal["insert", "update", "delete", "merge"]

_FUNCTIONS = """
    abs age array_agg array_append array_cat array_length array_position array_remove
    array_replace array_to_string avg bool_and bool_or btrim cardinality ceil ceiling char_length
    chr coalesce concat concat_ws count date date_bin date_part date_trunc decode dense_rank div
    encode extract first_value floor format gen_random_uuid greatest initcap json_build_object
    jsonb_agg jsonb_array_length jsonb_build_array jsonb_build_object jsonb_set jsonb_strip_nulls
    jsonb_typeof lag last_value lead least left length lower lpad ltrim make_date make_interval
    make_timestamp make_timestamptz max md5 min mod now nullif overlay position power rank
    regexp_match regexp_replace replace reverse right round row_number rpad rtrim sign split_part
    sqrt starts_with string_agg string_to_array strpos substr substring sum timezone to_char
    to_date to_jsonb to_number to_timestamp translate trim trunc upper
"""
FUNCTIONS = frozenset(_FUNCTIONS.split())
_KEYWORDS_AND_TYPES = """
    all and any array as between bit by case cast char character conflict decimal distinct else
    except exists filter from group having ilike in insert intersect interval join lateral like
    limit materialized not numeric offset on or over row select set some then time timestamp
    timestamptz union using values varchar varying when where zone
"""
_BEFORE_A_BRACKET = FUNCTIONS.union(_KEYWORDS_AND_TYPES.split())
# In FROM, these may mean a system table or a function, even where a WITH has taken the name.
_BUILT_IN = re.compile(
    r"pg_.*|(current_|session_|system_)?user|(current_|local)time(stamp)?"
    r"|current_(role|catalog|schema|date)"
)


@dataclass(frozen=True)
class Statement:
    verb: Verb
    table: str
    reads: list[str]
    text: str


@dataclass(frozen=True)
class Parsed:
    statement: Statement
    around_table: tuple[str, str]
    """The text on either side of the table's name, without a closing semicolon."""
    alias: str
    verbs: set[str]
    """A MERGE, or an INSERT with ON CONFLICT, can do several things."""
    sets: set[str]
    """The columns that it updates."""
    with_clause: str
    reach: str
    """A condition that holds for each row that it could update or delete."""

    def on(self, table: str) -> str:
        return table.join(self.around_table)


def parse_statement(text: str) -> Statement:
    """Raise ValueError, with a phrase that follows "The statement", unless a step may run it."""
    return parse(text).statement


def is_off_limits(schema: str) -> bool:
    return schema in (OWN_SCHEMA, "information_schema") or schema.startswith("pg_")


def parse(text: str) -> Parsed:
    if len(text) > TEXT_LIMIT:
        raise ValueError(f"is longer than {TEXT_LIMIT:,} characters.")
    tokens = tokenize(text)
    while tokens and tokens[-1].text == ";":
        tokens.pop()
    top = [token for token in tokens if not token.depth]
    verb = next((token for token in top if token.plain in get_args(Verb)), None)
    if not verb or tokens[0].plain not in (verb.plain, "with") or ";" in (t.text for t in tokens):
        raise ValueError("must be exactly one INSERT, UPDATE, DELETE or MERGE.")
    _check_clauses(tokens)
    tree = parse_one(_without_comments(text, tokens), "postgres")
    if tree is None or tree.key != verb.plain:
        raise ValueError("must be exactly one INSERT, UPDATE, DELETE or MERGE.")
    _check_calls(tokens, tree)
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if not isinstance(target, exp.Table):
        raise ValueError("must name the table that it changes, as schema.table.")
    own_names = {_name(cte.args["alias"].this) for cte in tree.find_all(exp.CTE)}
    reads = {
        _table_name(table)
        for table in tree.find_all(exp.Table)
        if table is not target and not _is_one_of(table, own_names)
    }
    name = _table_name(target)
    alias = target.args.get("alias")
    first, last = target.parts[0].meta["start"], target.parts[-1].meta["end"] + 1
    verbs = _verbs(verb, top)
    return Parsed(
        Statement(cast(Verb, verb.plain), name, sorted(reads - {name}), text),
        around_table=(text[:first], text[last : tokens[-1].end]),
        alias=_name(alias.this if alias else target.this),
        verbs=verbs,
        sets=_updated_columns(tree),
        with_clause=text[: verb.start],
        reach=_reach(text[: tokens[-1].end], top[top.index(verb) :], verbs),
    )


def _without_comments(text: str, tokens: list[Token]) -> str:
    """Every token keeps its place and its line."""
    kept = ["\n" if character == "\n" else " " for character in text]
    for token in tokens:
        kept[token.start : token.end] = token.text
    return "".join(kept)


def _check_clauses(tokens: list[Token]) -> None:
    for token, following in zip(tokens, [*tokens[1:], tokens[0]], strict=True):
        if token.plain == "for" and following.plain in ("update", "share", "no", "key"):
            raise ValueError("cannot lock rows with FOR UPDATE or FOR SHARE.")
        if token.depth and token.plain in get_args(Verb):
            raise ValueError(f"must change one table, so it cannot hold another {token.text}.")
        if token.plain in ("returning", "table"):
            raise ValueError(f"cannot use {token.plain.upper()}.")
        # PostgreSQL reads (5).pg_sleep as pg_sleep(5).
        if token.text in (")", "]") and following.text == ".":
            raise ValueError("cannot pick a field out of brackets, which may call a function.")


def _check_calls(tokens: list[Token], tree: exp.Expr) -> None:
    """By token, since sqlglot renames the functions that it knows."""
    listing_columns = [node.this for node in tree.find_all(exp.TableAlias)]
    if isinstance(tree.this, exp.Schema):
        listing_columns.append(tree.this.this.this)
    not_calls = {name.meta.get("start") for name in listing_columns if name}
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if after.text != "(" or token.kind not in ("word", "quoted") or token.start in not_calls:
            continue
        if before.text == ".":
            raise ValueError(f"calls {token.text} with a schema. Only built-in functions may run.")
        if token.plain not in _BEFORE_A_BRACKET:
            raise ValueError(f"calls {token.text}, which is not among the functions allowed.")
    # There a function's alias stands for a plain value, so alias.pg_sleep would be a call.
    for source in tree.find_all(exp.Table, exp.Lateral):
        if not isinstance(source.this, exp.Identifier | exp.Subquery):
            raise ValueError("can read only tables, subqueries and VALUES, not a function.")
    for column in tree.find_all(exp.Column):
        if column.db:
            raise ValueError(f"must write {column.sql('postgres')} as table.column.")


def _name(identifier: exp.Expr) -> str:
    return identifier.name if identifier.args.get("quoted") else fold(identifier.name)


def _is_one_of(table: exp.Table, own_names: set[str]) -> bool:
    name = _name(table.this)
    return not table.db and name in own_names and not _BUILT_IN.fullmatch(name)


def _table_name(table: exp.Table) -> str:
    parts = [_name(part) for part in table.parts]
    if len(parts) not in (2, 3):
        raise ValueError(f"must name “{dotted(parts)}” with its schema, as schema.table.")
    if is_off_limits(parts[-2]):
        raise ValueError(f"cannot touch the schema {parts[-2]}.")
    return dotted(parts)


def _verbs(verb: Token, top: list[Token]) -> set[str]:
    if verb.plain in ("update", "delete"):
        return {verb.plain}
    return {token.plain for token in top} & {"insert", "update", "delete"}


def _updated_columns(tree: exp.Expr) -> set[str]:
    return {
        _name(name)
        for update in tree.find_all(exp.Update, exp.OnConflict)
        for assignment in update.expressions
        for name in (assignment.this or assignment).find_all(exp.Identifier)
    }


def _reach(text: str, top: list[Token], verbs: set[str]) -> str:
    """Cut from the author's own text, which writing it anew from the tree might alter."""
    verb, words = top[0].plain, [token.plain for token in top]
    if verbs <= {"insert"}:
        return "false"
    if verb == "insert" or ("by", "source") in pairwise(words):
        return "true"

    def find(*wanted: str) -> list[Token]:
        return [
            token
            for before, token in pairwise(top)
            if token.plain in wanted and before.plain not in ("distinct", "delete", ".")
        ]

    if verb == "merge":
        ends = zip(top, words[1:], words[2:], strict=False)
        end = next(t for t, *rest in ends if t.plain == "when" and "matched" in rest)
        on = [token for token in find("on") if token.start < end.start][-1]
        source, condition = text[find("using")[0].end : on.start], text[on.end : end.start]
        return f"EXISTS (SELECT FROM {source} WHERE {condition})"
    if not (clauses := find("from", "using", "where")):
        return "true"
    rest = text[clauses[0].end :]
    return rest if clauses[0].plain == "where" else f"EXISTS (SELECT FROM {rest})"
