"""A spec's fields as form fields. Every value travels as text, as it does in the settings file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from annotated_types import MaxLen
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from core.durations import format_duration
from core.errors import Invalid
from core.text import TEXT_LIMIT

Widget = Literal["line", "text", "lines", "ticks", "rows", "select", "checkbox", "json"]
ARROW = " -> "


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    widget: Widget
    is_required: bool = False
    default: Any = None
    hint: str = ""
    choices: tuple[tuple[str, str], ...] = ()
    """Values and their labels: all that it takes or, for a line, suggestions."""
    columns: tuple[str, ...] = ()

    def text(self, value: Any) -> str:
        if value is None or value == "":
            return ""
        match self.widget:
            case "checkbox":
                return "on" if value else ""
            case "lines" | "ticks":
                return "\n".join(map(str, value))
            case "rows":
                return "\n".join(ARROW.join(row[name] for name in self.columns) for row in value)
            case "json":
                return json.dumps(value, indent=2)
        if isinstance(value, timedelta):
            return format_duration(value)
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    def value(self, text: str) -> Any:
        if self.widget == "checkbox":
            return bool(text)
        if not (lines := [line.strip() for line in text.split("\n") if line.strip()]):
            return None
        match self.widget:
            case "lines" | "ticks":
                return lines
            case "rows":
                return [self._row(line) for line in lines]
            case "json":
                try:
                    return json.loads(text)
                except (ValueError, RecursionError):
                    raise Invalid("is not valid JSON.") from None
        return text

    def _row(self, line: str) -> dict[str, str]:
        cells = line.rsplit(ARROW.strip(), len(self.columns) - 1)
        if len(cells) != len(self.columns):
            raise Invalid(f"Write each line as {ARROW.join(self.columns)}.")
        return dict(zip(self.columns, cells, strict=True))


def field_of(spec: type[BaseModel], name: str) -> Field:
    info = spec.model_fields[name]
    parts = list(_parts(info))
    classes = [part for part in parts if isinstance(part, type) and not get_origin(part)]
    choices = [
        *(value for part in parts if get_origin(part) is Literal for value in get_args(part)),
        *(member.value for each in classes if issubclass(each, Enum) for member in each),
    ]
    nested = next((each for each in classes if issubclass(each, BaseModel)), None)
    origins: set[Any] = {get_origin(part) for part in parts}
    widget: Widget = "line"
    if (
        list in origins
        and nested
        and all(f.annotation is str for f in nested.model_fields.values())
    ):
        widget = "rows"
    elif nested or dict in origins:
        widget = "json"
    elif list in origins:
        widget = "lines"
    elif choices:
        widget = "select"
    elif bool in classes:
        widget = "checkbox"
    elif MaxLen(TEXT_LIMIT) in parts:
        widget = "text"
    return Field(
        name,
        name.replace("_", " ").capitalize(),
        widget,
        info.is_required(),
        None if info.is_required() else info.get_default(call_default_factory=True),
        info.description or ("Such as 30m, 1h or 2d." if timedelta in classes else ""),
        tuple((str(each), str(each).capitalize()) for each in choices),
        tuple(nested.model_fields) if nested else (),
    )


def _parts(annotation: Any) -> Iterator[Any]:
    """Every type and constraint in an annotation, however it is wrapped."""
    yield annotation
    is_field = isinstance(annotation, FieldInfo)
    for inner in (
        [annotation.annotation, *annotation.metadata] if is_field else get_args(annotation)
    ):
        yield from _parts(inner)
