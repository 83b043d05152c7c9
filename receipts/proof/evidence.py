"""What the diagnosis measured on one table. It holds counts and names, never a row (rule 13).

These are stored in the log. Add kinds and optional fields; never rename or remove one.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Period(_Frozen):
    """The rows whose `column` is at or after `start`, and before `end`."""

    column: str
    start: AwareDatetime
    end: AwareDatetime


class Duplicates(_Frozen):
    kind: Literal["duplicates"] = "duplicates"
    key: list[str]
    """The columns that should be unique. Empty if the table has no key."""
    surplus_rows: int
    exact_copies: int
    """How many of the surplus rows equal another row in every column."""
    period: Period | None = None


class MissingColumn(_Frozen):
    kind: Literal["missing_column"] = "missing_column"
    column: str
    renamed_to: str = ""
    """Its likely new name. Empty if it seems to have been dropped."""


class RetypedColumn(_Frozen):
    kind: Literal["retyped_column"] = "retyped_column"
    column: str
    old_type: str
    new_type: str


class RespelledCategory(_Frozen):
    kind: Literal["respelled_category"] = "respelled_category"
    column: str
    old: str
    new: str
    period: Period | None = None


class MissingRows(_Frozen):
    kind: Literal["missing_rows"] = "missing_rows"
    rows: int
    expected_rows: int | None = None
    segment: dict[str, str] = {}
    """A column and its label, if only those rows are missing."""
    period: Period | None = None


class ExtraRows(_Frozen):
    """More rows than usual, which are not known to be duplicates."""

    kind: Literal["extra_rows"] = "extra_rows"
    rows: int
    expected_rows: int
    period: Period | None = None


Damage = Literal[
    "nulls",
    "blanks",
    "masks",
    "format",
    "level",
    "new_category",
    "zeros",
    "negatives",
    "length",
    "mix",
]


class DamagedValues(_Frozen):
    kind: Literal["damaged_values"] = "damaged_values"
    column: str
    damage: Damage
    rows: int | None = None
    factor: float | None = None
    """For a level: how many times its usual size it is."""
    period: Period | None = None


class StoppedLoad(_Frozen):
    kind: Literal["stopped_load"] = "stopped_load"
    column: str
    newest: AwareDatetime


class MissingTable(_Frozen):
    kind: Literal["missing_table"] = "missing_table"


Evidence = Annotated[
    Duplicates
    | MissingColumn
    | RetypedColumn
    | RespelledCategory
    | MissingRows
    | ExtraRows
    | DamagedValues
    | StoppedLoad
    | MissingTable,
    Field(discriminator="kind"),
]
