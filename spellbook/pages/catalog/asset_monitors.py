"""The part of an asset's page that is about its monitors."""

from typing import Any, get_args

from django import forms

from accounts.actors import Actor
from catalog.models import Asset
from catalog.query_permissions import deciders_of
from checks.monitors.anomalies import Measure
from checks.monitors.scan_requests import scan_now
from checks.monitors.selectors import TableProfile, anomalies_of, table_statuses
from checks.monitors.tuning import MonitorSettings, last_tuning, tune_monitors
from core.forms import CheckboxesField, Form
from core.schemas import parse
from incidents.coverage import LABELS
from spellbook.pages.common import Action, PageRequest, form_data
from spellbook.pages.monitor_charts import anomaly_charts, usual_charts

MEASURES: dict[Measure, str] = {
    "freshness": "Freshness",
    "volume": "Volume",
    "schema": "Schema",
    "uniqueness": "Uniqueness of keys",
    "nulls": "Null rates",
    "categories": "Mix of categories",
    "level": "Level of numbers",
    "text": "Shape of text",
}
_SENSITIVITIES = [
    ("low", "Low: only large changes"),
    ("normal", "Normal"),
    ("high", "High: smaller changes, and more false alarms"),
]


class TuningForm(Form):
    enabled = forms.BooleanField(label="Scan this table", required=False)
    measures = CheckboxesField(label="Watch", choices=list(MEASURES.items()), required=False)
    sensitivity = forms.ChoiceField(choices=_SENSITIVITIES)
    time_column = forms.ChoiceField(label="Date its rows by", required=False)
    ignore_columns = CheckboxesField(label="Ignore these columns", required=False)

    def offer(self, current: MonitorSettings, profile: TableProfile) -> None:
        spelt = {name.lower(): name for name in [*current.ignore_columns, *profile.columns]}
        self.initial = current.model_dump() | {
            "measures": [each for each in MEASURES if each not in current.ignore_measures],
            "ignore_columns": [spelt[name.lower()] for name in current.ignore_columns],
        }
        self.set_choices("ignore_columns", ((name, name) for name in spelt.values()))
        clocks = dict.fromkeys(filter(None, [current.time_column, *profile.columns]))
        self.set_choices("time_column", [("", "Whichever suits"), *((c, c) for c in clocks)])


class AssetMonitors:
    def __init__(self, request: PageRequest, asset: Asset) -> None:
        self._asset, self._status = asset, table_statuses([asset])[asset.pk]
        self._form = TuningForm(form_data(request, "tune"), auto_id="tuning_%s")
        self._profile = TableProfile()
        if monitor := self._status.monitor:
            self._profile = TableProfile.model_validate(monitor.profile or {})
            self._form.offer(MonitorSettings.of(monitor), self._profile)

    def actions(self) -> dict[str, Action]:
        return {"scan": self._scan, "tune": self._tune}

    def _scan(self, actor: Actor) -> str:
        scan_now(actor, self._asset)
        return "It is being scanned."

    def _tune(self, actor: Actor) -> str:
        with self._form.submitted() as data:
            watched = data.pop("measures")
            data["ignore_measures"] = [each for each in get_args(Measure) if each not in watched]
            wanted = parse(MonitorSettings, data | {"time_column": data["time_column"] or None})
            is_changed = tune_monitors(actor, self._asset, wanted)
        return "Its monitors are tuned." if is_changed else "That is already how they are set."

    def context(self) -> dict[str, Any]:
        status, monitor = self._status, self._status.monitor
        anomalies = anomalies_of(status.run) if status.run else []
        shown = {"status": status, "label": LABELS[status.state], "anomalies": anomalies}
        if monitor is None:
            return {"monitors": shown}
        settings = MonitorSettings.of(monitor)
        faults = anomaly_charts(self._asset.name, anomalies)
        shown |= {
            "profile": self._profile,
            "settings": settings,
            "ignored": [MEASURES[each].lower() for each in settings.ignore_measures],
            "last_tuned": last_tuning(self._asset),
            "may_tune": deciders_of(self._asset),
            "form": self._form,
            "charts": faults + usual_charts(monitor, besides=anomalies) if status.run else [],
        }
        return {"monitors": shown}
