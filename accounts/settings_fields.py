"""Declaring a setting once, as a field of its section's spec.

The field's type and constraints validate it, and its `title` and `description` word its form
field. It is stored in, and logged from, the model field of the same name. The annotations here
say where it differs from that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from django.db.models import Model, QuerySet
from pydantic.fields import FieldInfo

from core.durations import format_duration
from core.schemas import Input, at_field, each_at_field

Marker = TypeVar("Marker")


@dataclass(frozen=True)
class Column:
    """Where a setting is stored."""

    path: str
    """A model field, and for a relation the field that is logged, as in `owner__handle`."""
    find: Callable[[Any], Any] | None = None
    """Turns the given value, or each item of a list, into what is stored. It may refuse."""
    show: Callable[[Any], Any] | None = None
    """Turns what is stored into what is logged."""
    needs_value: bool = False
    """Whether `null` leaves it as it is."""

    @property
    def field(self) -> str:
        return self.path.partition("__")[0]


@dataclass(frozen=True)
class NoColumn:
    """Another writer of the section stores and logs it, or it is short for another field."""


@dataclass(frozen=True)
class Choices:
    """The values, with their labels, that the form offers."""

    listed: Callable[[], Iterable[tuple[str, str]]]

    @classmethod
    def names_of(cls, model: type[Model], **conditions: Any) -> "Choices":
        return cls(
            lambda: (
                model._default_manager.filter(**conditions)
                .order_by("name")
                .values_list("name", "name")
            )
        )


@dataclass(frozen=True)
class NotInForm:
    """Only the settings file sets it."""


@dataclass(frozen=True)
class NamesApprovers:
    """It names people or teams who will be asked to approve."""


def annotations_of(annotation: Any) -> Iterator[Any]:
    """Every type, constraint and marker of a field, however it is wrapped."""
    yield annotation
    is_field = isinstance(annotation, FieldInfo)
    for inner in (
        [annotation.annotation, *annotation.metadata] if is_field else get_args(annotation)
    ):
        yield from annotations_of(inner)


def classes_of(field: FieldInfo) -> list[type]:
    parts = annotations_of(field)
    return [part for part in parts if isinstance(part, type) and not get_origin(part)]


def fixed_values(field: FieldInfo) -> list[Any]:
    """Those that its literals and enums allow."""
    literals = [part for part in annotations_of(field) if get_origin(part) is Literal]
    return [
        *(value for part in literals for value in get_args(part)),
        *(member.value for each in classes_of(field) if issubclass(each, Enum) for member in each),
    ]


def marker(field: FieldInfo, kind: type[Marker]) -> Marker | None:
    return next((each for each in annotations_of(field) if isinstance(each, kind)), None)


@cache
def _columns(spec: type[Input], key: str) -> dict[str, Column]:
    return {
        name: marker(field, Column) or Column(name)
        for name, field in spec.model_fields.items()
        if name != key and not marker(field, NoColumn)
    }


def describe_rows(
    rows: QuerySet, spec: type[Input], key: str = "name", **more: Column
) -> dict[str, dict[str, Any]]:
    """Every declared setting of these rows as it is logged, by name, in a few queries."""
    columns = _columns(spec, key) | more
    many = [name for name, column in columns.items() if _is_many(rows.model, column)]
    single = {name: column for name, column in columns.items() if name not in many}
    described = {
        entry: {
            name: _shown(single[name], value) for name, value in zip(single, values, strict=True)
        }
        for entry, *values in rows.values_list(key, *(column.path for column in single.values()))
    }
    for name in many:
        items: dict[str, list[str]] = defaultdict(list)
        for entry, item in rows.values_list(key, columns[name].path):
            items[entry] += [item] if item else []
        for entry, values in described.items():
            values[name] = sorted(items[entry])
    return described


def _is_many(model: type[Model], column: Column) -> bool:
    field = model._meta.get_field(column.field)
    return bool(field.many_to_many or field.one_to_many)


def _shown(column: Column, value: Any) -> Any:
    if value is None:
        return ""
    if column.show:
        return column.show(value)
    return format_duration(value) if isinstance(value, timedelta) else value


class RowEditor:
    """Copies specs onto rows. It looks each name up once, so use one editor for one save."""

    def __init__(self, model: type[Model], spec: type[Input], key: str = "name") -> None:
        self._columns = _columns(spec, key)
        self._many = {name for name, column in self._columns.items() if _is_many(model, column)}
        fields: dict[str, Any] = {
            name: model._meta.get_field(c.field) for name, c in self._columns.items()
        }
        self._empty = {name: None if field.null else "" for name, field in fields.items()}
        self._found: dict[tuple[str, str], Any] = {}
        self.model_fields = [c.field for name, c in self._columns.items() if name not in self._many]

    def edit(self, row: Model, spec: Input, names: Iterable[str]) -> dict[str, list[Any]]:
        """Set these fields in memory. Return those that other tables hold, by model field."""
        related, wanted = {}, set(names)
        for name, column in self._columns.items():
            if name not in wanted or (getattr(spec, name) is None and column.needs_value):
                continue
            value = self._stored(name, getattr(spec, name))
            if name in self._many:
                related[column.field] = value
            else:
                setattr(row, column.field, value)
        return related

    def save(self, row: Model, spec: Input, names: Iterable[str]) -> None:
        related = self.edit(row, spec, names)
        row.save()
        for field, items in related.items():
            getattr(row, field).set(items)

    def _stored(self, name: str, value: Any) -> Any:
        if value is None:
            return self._empty[name]
        if not (find := self._columns[name].find):
            return value

        def find_once(given: Any) -> Any:
            if (key := (name, str(given))) not in self._found:
                self._found[key] = find(given)
            return self._found[key]

        if isinstance(value, list):
            return list(dict.fromkeys(each_at_field(name, value, find_once)))
        with at_field(name):
            return find_once(value)
