"""Markdown tables for the fields of a pydantic model."""

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema

from accounts.settings_fields import annotations_of, classes_of, fixed_values
from core.durations import format_duration
from core.secrets import Secret

# The first that fits names a field's type. A bool is an int, and so is a size.
_TYPE_NAMES = {
    bool: "true or false",
    ByteSize: "size",
    timedelta: "duration",
    int: "integer",
    float: "number",
    Decimal: "number",
    BaseModel: "mapping",
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(' '.join(each.split()).replace('|', '&#124;') for each in cells)} |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def code(values: Iterable[object], separator: str = ", ") -> str:
    return separator.join(f"`{value}`" for value in values)


def docstring(model: type) -> str:
    """Its own, and never a base class's."""
    return inspect.cleandoc(model.__doc__ or "")


def field_table(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    """Empty if the model has no other fields."""
    left_out = set(without)
    rows = [
        (f"`{name}`", _type(field), _default(field), _meaning(field))
        for name, field in model.model_fields.items()
        if name not in left_out and not _is_internal(field)
    ]
    return table(["Field", "Type", "Default", "Meaning"], rows) if rows else ""


def nested_models(model: type[BaseModel]) -> Iterator[tuple[str, type[BaseModel]]]:
    """The fields that hold one kind of mapping, each with that mapping's model."""
    for name, field in model.model_fields.items():
        found = [each for each in classes_of(field) if issubclass(each, BaseModel)]
        if len(found) == 1 and "kind" not in found[0].model_fields:
            yield name, found[0]


def _is_internal(field: FieldInfo) -> bool:
    return any(type(part) is SkipJsonSchema for part in annotations_of(field))


def _type(field: FieldInfo) -> str:
    parts, classes = list(annotations_of(field)), classes_of(field)
    origins: set[Any] = set(map(get_origin, parts))
    choices = fixed_values(field)
    if dict in origins:
        return "mapping"
    if choices:
        return f"{'list of ' if list in origins else ''}{code(choices)}"
    if list in origins:
        return "list"
    if get_args(Secret)[-1] in parts:
        return "secret"
    if str in classes:
        return "text"
    names = (
        name for kind, name in _TYPE_NAMES.items() if any(issubclass(c, kind) for c in classes)
    )
    return next(names, "text")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    value: Any = field.get_default(call_default_factory=True)
    if value in (None, "", [], {}):
        return ""
    match value:
        case timedelta():
            return f"`{format_duration(value)}`"
        case ByteSize():
            return f"`{value.human_readable()}`"
        case str():
            return f"`{value}`"
    return f"`{json.dumps(value)}`"


def _meaning(field: FieldInfo) -> str:
    """A description may carry on from the label that the field has in its form."""
    return f"*{field.title}* {field.description or ''}" if field.title else field.description or ""
