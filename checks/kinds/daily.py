from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from django.utils import timezone
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from accounts.settings_fields import NotInForm
from catalog.models import Asset
from catalog.specs import Names
from checks.baselines.calendars import DAY
from checks.baselines.detector import HISTORY
from checks.kinds.base import Readings, as_number
from checks.kinds.metric import Metric
from checks.kinds.series import Series
from checks.tables import Table, Target
from connectors.errors import ConnectorError
from core.errors import Invalid
from core.schemas import at_field
from core.text import Text

DAYS_READ = HISTORY.days + 7


class Daily(Series):
    """Passes when the newest whole day's value is within min and max, or its learned baseline.

    Past days are read too, so it needs no time to learn, and a mended day can prove a fix.
    """

    kind: Literal["daily"]
    sql: Text = Field(description="One SELECT with the columns day and value, a row for each day.")
    segment_by: Annotated[SkipJsonSchema[Names | None], NotInForm()] = None

    about = "Each day's number is within bounds, or like those of earlier days."

    def expectation(self) -> str:
        return f"Each day's value is {self._expected()}"

    def validate_for(self, asset: Asset) -> None:
        with at_field("segment_by"):
            if self.segment_by:
                raise Invalid("A daily check has no segments.")
        Metric(name=self.name, asset=self.asset, sql=self.sql).validate_for(asset)

    def measure(self, table: Table, target: Target) -> Readings:
        today = timezone.now().date()
        first = today - timedelta(DAYS_READ)
        query = (
            f"SELECT days.day, days.value FROM (\n{self.sql.rstrip().rstrip(';')}\n) AS days "
            f"WHERE days.day >= '{first}' AND days.day < '{today + DAY}'"
        )
        rows = table.rows(query, DAYS_READ + 2)
        found = {_day(day): as_number(value or 0) for day, value in rows}
        if len(found) != len(rows):
            raise ConnectorError("The query returned a day twice. Group by its day.")
        # Yesterday may be only half loaded until something of today has arrived.
        has_today = found.get(today, 0) not in (0, found.get(today - DAY))
        last = today - DAY if has_today else today - 2 * DAY
        start = min((day for day, value in found.items() if value), default=today)
        days = [start + timedelta(n) for n in range((last - start).days + 1)]
        by_day = {datetime.combine(day, time(), UTC): found.get(day, 0.0) for day in days}
        return Readings({}, days=by_day)


def _day(value: object) -> date:
    if not isinstance(value, date):
        raise ConnectorError("The query's day is not a date or a time.")
    return value.date() if isinstance(value, datetime) else value
