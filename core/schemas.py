"""The base class for user input, and readable messages for its validation errors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from core.errors import Invalid, NotFound, suggest, unknown
from core.text import printable

Location = tuple[str | int, ...]
MAX_PROBLEMS = 50  # Finding the names near a wrong one is slow in a large catalog.


class Input(BaseModel):
    """Refuses unknown fields, because a misspelt one would silently do nothing."""

    # Each is built when it is first used. A command uses few, and would wait for hundreds.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_near_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        errors = [
            InitErrorDetails(
                type=PydanticCustomError("unknown_field", "{hint}", {"hint": cls._hint(str(key))}),
                loc=(printable(str(key)[:100]),),
                input=None,
            )
            for key in data
            if key not in cls.model_fields
        ]
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors[:20])
        # An empty YAML value and a JSON null both ask for the field's default.
        fields = cls.model_fields
        return {
            name: fields[name].get_default() if value is None else value
            for name, value in data.items()
            if value is not None or not fields[name].is_required()
        }

    def gives(self, field: str) -> bool:
        return field in self.model_fields_set

    @classmethod
    def _hint(cls, key: str) -> str:
        near = suggest(key, cls.model_fields) or f" Use {', '.join(cls.model_fields)}."
        return f"is not a known field.{near}"


class Problem(NamedTuple):
    location: Location
    message: str

    def __str__(self) -> str:
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.location)
        return f"{path.lstrip('.')}: {self.message}" if path else self.message


class InvalidFields(Invalid):
    """Says where each problem is, so that a file can give its line and a form its field."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(" ".join(map(str, problems[:10])))
        self.problems = problems


@contextmanager
def at_field(*location: str | int) -> Iterator[None]:
    """Report the block's errors against this field of the input."""
    try:
        yield
    except InvalidFields as error:
        nested = [Problem((*location, *each.location), each.message) for each in error.problems]
        raise InvalidFields(nested) from None
    except (Invalid, NotFound) as error:
        raise InvalidFields([Problem(location, str(error))]) from None


Item = TypeVar("Item")
Found = TypeVar("Found")


def each_at_field(field: str, items: Iterable[Item], find: Callable[[Item], Found]) -> list[Found]:
    found = []
    for position, item in enumerate(items):
        with at_field(field, position):
            found.append(find(item))
    return found


def at_positions(items: Iterable[Item], work: Callable[[Item], object]) -> None:
    """Call `work` on every item, then raise all their problems together, by position."""
    problems: list[Problem] = []
    for position, item in enumerate(items):
        try:
            with at_field(position):
                work(item)
        except InvalidFields as error:
            problems += error.problems
            if len(problems) >= MAX_PROBLEMS:
                break
    if problems:
        raise InvalidFields(problems)


def problems_from(errors: Iterable[Mapping[str, Any]], data: object = None) -> list[Problem]:
    """Turn pydantic's errors about `data` into sentences that quote no secret."""
    return [_problem(error, _without_tags(error["loc"], data)) for error in errors]


def _without_tags(location: Location, data: Any) -> Location:
    """Pydantic adds a level named after an item's `kind`, which the user never wrote."""
    kept: list[str | int] = []
    tag = None
    for part in location:
        if part == tag:
            tag = None
            continue
        kept.append(part)
        try:
            data = data[part]
        except (KeyError, IndexError, TypeError):
            data = None
        tag = data.get("kind") if isinstance(data, dict) else None
    return tuple(kept)


def _problem(error: Mapping[str, Any], location: Location) -> Problem:
    context = error.get("ctx", {})
    match error["type"]:
        case "missing":
            return Problem(location, "is required.")
        case "value_error":
            return Problem(location, str(context["error"]))
        case "union_tag_not_found":
            return Problem((*location, "kind"), "is required.")
        case "union_tag_invalid":
            kinds = [kind.strip(" '") for kind in context["expected_tags"].split(",")]
            message = unknown("kind", printable(context["tag"]), kinds)
            return Problem((*location, "kind"), f"{message} The kinds are {', '.join(kinds)}.")
        case "model_type" | "model_attributes_type" | "dict_type":
            return Problem(location, "must be a mapping of fields to values.")
    return Problem(location, error["msg"].rstrip(".?") + ("?" if error["msg"][-1] == "?" else "."))


Model = TypeVar("Model", bound=BaseModel)


def parse(schema: type[Model], data: object) -> Model:
    try:
        return schema.model_validate(data, context="new input")
    except ValidationError as error:
        raise InvalidFields(problems_from(error.errors(), data)) from None
