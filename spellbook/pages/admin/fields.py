"""The Django form field for a setting's declaration. The spec, not the field, validates it."""

from datetime import timedelta
from itertools import islice
from typing import Any, get_origin

import yaml
from annotated_types import MaxLen
from django import forms
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from accounts.settings_fields import Choices, annotations_of, classes_of, fixed_values, marker
from core.errors import Invalid
from core.forms import CheckboxesField, LineField, LinesField, TextField
from core.text import TEXT_LIMIT
from spellbook.settings_file.yaml_document import parse_text

MAX_CHOICES = 500
_ACRONYMS = {"api", "http", "id", "sql", "ui", "url"}


class _Paragraphs(TextField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class _Pairs(LinesField):
    """A list of mappings with two keys, each written as `one -> other`."""

    def __init__(self, keys: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.keys = keys

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(" -> ".join(pair[key] for key in self.keys) for pair in value)
        return value

    def clean(self, value: Any) -> list[Any]:
        pairs = [[part.strip() for part in line.rsplit("->", 1)] for line in super().clean(value)]
        if any(len(pair) != 2 for pair in pairs):
            raise forms.ValidationError(f"Write each line as {' -> '.join(self.keys)}.")
        return [dict(zip(self.keys, pair, strict=True)) for pair in pairs]


class _Yaml(_Paragraphs):
    """A nested value, written and read as in the settings file."""

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            return yaml.safe_dump(value, sort_keys=False, allow_unicode=True) if value else ""
        return value

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return parse_text(text, str(self.label)).data if text.strip() else None
        except Invalid as error:
            raise forms.ValidationError(str(error).splitlines()[0]) from None


def form_field(name: str, info: FieldInfo, saved: Any) -> forms.Field:
    parts = list(annotations_of(info))
    classes = classes_of(info)
    origins: set[Any] = set(map(get_origin, parts))
    nested = [each for each in classes if issubclass(each, BaseModel)]
    fixed = fixed_values(info)
    choices = _listed(info) or [(str(value), str(value).capitalize()) for value in fixed]
    words = (word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    label = info.title or " ".join(words)

    def options(hint: str = "") -> dict[str, Any]:
        help_text = " ".join(filter(None, [info.description, hint]))
        return {"label": label[0].upper() + label[1:], "help_text": help_text, "required": False}

    if list in origins and len(nested) == 1 and len(nested[0].model_fields) == 2:
        return _Pairs(list(nested[0].model_fields), **options("One on each line."))
    if nested or dict in origins:
        hint = "In YAML, as in the settings file."
        return _Yaml(rows=8, is_code=True, strip=False, **options(hint))
    if list in origins and choices:
        return CheckboxesField(choices=choices, **options())
    if list in origins:
        return LinesField(**options("One on each line."))
    if fixed:
        blank = [("", "")] if info.default is None else []
        coerce: Any = type(fixed[0])
        return forms.TypedChoiceField(choices=blank + choices, coerce=coerce, **options())
    if bool in classes:
        return forms.BooleanField(**options())
    if MaxLen(TEXT_LIMIT) in parts or "\n" in str(saved):
        return _Paragraphs(strip=False, **options())
    hint = "Such as 30m, 1h or 2d." if timedelta in classes else ""
    field = LineField(
        suggestions=f"{name}-choices" if choices else "", strip=False, **options(hint)
    )
    field.widget.attrs |= {"autocapitalize": "none", "spellcheck": "false"}
    vars(field)["suggestions"] = choices
    return field


def _listed(info: FieldInfo) -> list[tuple[str, str]]:
    """Empty if there are too many to send with a page."""
    declared = marker(info, Choices)
    choices = list(islice(declared.listed(), MAX_CHOICES + 1)) if declared else []
    return choices if len(choices) <= MAX_CHOICES else []
