from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from sqlglot import exp

from checks.kinds.base import (
    Columns,
    TableCheck,
    Verdict,
    count,
    count_distinct,
    nothing_there,
    verdict,
)
from checks.kinds.value_profiles import profile_repeated_value
from checks.tables import Table
from core.text import Line, counted


class Unique(TableCheck):
    """Passes when no value repeats. Its value is the number of surplus rows.

    Nulls in a single column are ignored.
    """

    kind: Literal["unique"]
    column: Line | None = None
    columns: Annotated[list[Line], Field(min_length=1, max_length=32)] | None = Field(
        None, title="Or several columns"
    )

    about = "No value repeats."
    shape = "duplicates"
    probe_description = "Counts duplicates of column, or of columns together."

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if (self.column is None) == (self.columns is None):
            raise ValueError("needs either column or columns.")
        return self

    @property
    def key(self) -> list[str]:
        return self.columns or [self.column or ""]

    def named_columns(self) -> list[dict[str, list[str]]]:
        return [{"columns" if self.columns else "column": self.key}]

    def expectation(self) -> str:
        return f"{' + '.join(self.key)} is unique"

    def aggregates(self, column: Columns) -> list[exp.Expr]:
        parts = [column(name) for name in self.key]
        key = parts[0] if len(parts) == 1 else exp.Tuple(expressions=parts)
        return [count(key.copy()), count_distinct(key)]

    def judge(self, values: Sequence[Any]) -> Verdict:
        total, distinct = values
        name = " + ".join(self.key)
        if not total:
            return nothing_there(f"{name} holds no values.")
        if total == distinct:
            return verdict(True, 0, f"All {counted(total, 'value')} of {name} differ.")
        repeats = total - distinct
        return verdict(
            False, repeats, f"{name} has {counted(repeats, 'duplicate')} in {total:,} rows."
        )

    @property
    def can_profile(self) -> bool:
        return self.column is not None

    def profile(self, table: Table) -> dict[str, Any]:
        return profile_repeated_value(table, self.key[0], lambda groups: groups.having(count() > 1))
