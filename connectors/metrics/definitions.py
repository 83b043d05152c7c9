"""What each metric and dimension of a semantic manifest rests on. It needs no MetricFlow."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from connectors.formats.documents import mapping, mappings, text

MAX_INPUTS = 200
"""Counting each use. MetricFlow plans every one, so a short chain could otherwise take hours."""
_MEASURE_KEYS = ("measure", "base_measure", "conversion_measure")
_METRIC_KEYS = ("metrics", "metric", "numerator", "denominator", "base_metric", "conversion_metric")
# These change no result. dbt derives `input_measures` from the rest.
_NOT_COVERED = ("description", "label", "metadata", "config", "input_measures")
Element = dict[str, Any]


@dataclass
class Definition:
    """A metric, with all that decides its value."""

    metrics: dict[str, Element] = field(default_factory=dict)
    """Itself first."""
    measures: dict[str, Element] = field(default_factory=dict)
    models: dict[str, Element] = field(default_factory=dict)
    """The semantic models that it measures."""
    paths: list[list[str]] = field(default_factory=list)
    """The dimensions and entities that its filters name."""
    uses: int = 0

    @property
    def needs_grain(self) -> bool:
        """Whether it has a value only for each day, month or so on, as a running total does."""
        return any(
            metric["type"] == "cumulative"
            or any(i.get("offset_window") or i.get("offset_to_grain") for i in inputs_of(metric))
            for metric in self.metrics.values()
        )


class Definitions:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.models: dict[str, Element] = {m["name"]: m for m in document["semantic_models"]}
        self.metrics: dict[str, Element] = {m["name"]: m for m in document["metrics"]}
        self.measures = {
            measure["name"]: (measure, model)
            for model in self.models.values()
            for measure in model["measures"]
        }

    def definition(self, name: str) -> Definition:
        """Raises ValueError, with a phrase that follows the metric's name, if it cannot be used."""
        found = Definition()
        self._add(name, found)
        if not found.models:
            raise ValueError("measures no semantic model.")
        return found

    def _add(self, name: str, found: Definition) -> None:
        found.uses += 1
        if found.uses > MAX_INPUTS:
            raise ValueError(f"is made from itself, or from over {MAX_INPUTS} metrics.")
        if name not in self.metrics:
            raise ValueError(f"is made from “{name[:100]}”, which is no metric.")
        found.metrics[name] = metric = self.metrics[name]
        for measure in map(name_of, inputs_of(metric, _MEASURE_KEYS)):
            if measure not in self.measures:
                raise ValueError(f"is made from “{measure[:100]}”, which is no measure.")
            found.measures[measure], model = self.measures[measure]
            found.models[model["name"]] = model
        # From dbt 1.12, a simple metric aggregates its own expression.
        own = mapping(metric, "type_params", "metric_aggregation_params")
        if stated := self.models.get(text(own.get("semantic_model")).lower()):
            found.models[stated["name"]] = stated
        from connectors.metrics.filter_templates import references_in  # It imports Jinja.

        references = list(references_in(metric))
        for each in inputs_of(metric):
            self._add(name_of(each), found)
        for function, path in references:
            found.paths.append(path)
            for named in (part for part in path if function == "Metric" and part in self.metrics):
                self._add(named, found)

    def digest(self, definition: Definition) -> str:
        """It changes with whatever could change the metric's value, but for the data."""
        stated = [list(definition.metrics.values()), list(definition.measures.values())]
        defaults = [model["defaults"] for model in definition.models.values()]
        words = set(re.findall(r"\w+", json.dumps(_covered([stated, defaults])).lower()))
        models = [_outline(model, words) for model in definition.models.values()]
        joined = [self._along(path) for path in definition.paths]
        return _digest([stated, models, joined, self.document["project_configuration"]])

    def dimension_digest(self, name: str) -> str:
        return _digest(self._along(name.split("__")))

    def _along(self, path: list[str]) -> list[Element]:
        """The models that a join could pass through, with the dimensions that the path names."""
        found = []
        for model in self.models.values():
            keys = {each["name"] for each in model["entities"] if each.get("type") != "foreign"}
            keys.add(text(model["primary_entity"]).lower())
            offered = {each["name"] for each in [*model["entities"], *model["dimensions"]]}
            if any(key in path and (offered - {key}) & set(path) for key in keys):
                found.append(_outline(model, set(path)))
        return found


def name_of(reference: Element) -> str:
    return text(reference.get("name")).lower()


def inputs_of(metric: Element, keys: tuple[str, ...] = _METRIC_KEYS) -> Iterator[Element]:
    parameters = mapping(metric, "type_params")
    nested = (mapping(parameters, f"{kind}_type_params") for kind in ("cumulative", "conversion"))
    for holder in (parameters, *nested):
        for value in filter(None, map(holder.get, keys)):
            for each in value if isinstance(value, list) else [value]:
                yield from [{"name": each}] if isinstance(each, str) else mappings([each])


def _outline(model: Element, names: set[str]) -> Element:
    """Without its measures, and with only these dimensions and those that decide its joins."""
    dimensions = [
        each
        for each in model["dimensions"]
        if each["name"] in names
        or each.get("is_partition")
        or mapping(each, "type_params", "validity_params")
    ]
    return model | {"measures": None, "dimensions": dimensions}


def _covered(value: Any) -> Any:
    """Unset keys are left out, since each release of dbt adds some."""
    if isinstance(value, dict):
        stated = {k: v for k, v in value.items() if v is not None and v is not False}
        return {key: _covered(each) for key, each in stated.items() if key not in _NOT_COVERED}
    return [_covered(each) for each in value] if isinstance(value, list) else value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_covered(value), sort_keys=True).encode()).hexdigest()
