"""CSV that a spreadsheet shows as text and never runs."""

import csv
import io
from collections.abc import Iterable

_STARTS_A_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # The last four are the wide forms.


def csv_row(cells: Iterable[object]) -> str:
    row = io.StringIO()
    csv.writer(row, quoting=csv.QUOTE_ALL).writerow(_as_text(str(cell)) for cell in cells)
    return row.getvalue()


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell
