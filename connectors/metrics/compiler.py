"""Compiles questions with MetricFlow, which is optional and slow to import. It runs nothing."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import sqlglot
from sqlglot import exp

from connectors.formats.sql import parse_one, single_select
from connectors.metrics.row_counts import with_row_counts
from core.errors import Invalid, SpellbookError, Unavailable
from core.text import printable, shorten

if TYPE_CHECKING:
    from metricflow.engine.metricflow_engine import MetricFlowEngine

NOT_INSTALLED = (
    "Answers need MetricFlow, which is not installed. "
    "Install Spellbook again from the same source, with that extra: '.[metrics]' in a checkout."
)
GRAINS = ("day", "week", "month", "quarter", "year")
_RENDERERS = {
    "postgres": ("postgres", "PostgresSQLSqlPlanRenderer"),
    "snowflake": ("snowflake", "SnowflakeSqlPlanRenderer"),
    "bigquery": ("big_query", "BigQuerySqlPlanRenderer"),
    "databricks": ("databricks", "DatabricksSqlPlanRenderer"),
}
_PLACEHOLDER = "spellbook_values_"
# An engine's caches, and the counter that names its subqueries, are shared.
_one_at_a_time = threading.Lock()


class Grouping(NamedTuple):
    """Something that a metric can be grouped or filtered by."""

    name: str
    model: str
    """The semantic model that it is in."""
    is_entity: bool = False

    def template(self) -> str:
        if self.is_entity:
            return f"{{{{ Entity('{self.name}') }}}}"
        *path, entity, name = self.name.split("__")
        return f"{{{{ Dimension('{entity}__{name}', entity_path={path}) }}}}"


class Span(NamedTuple):
    """Whole days, weeks or so on, from the first day of one to the last of another."""

    since: date
    until: date
    grain: str

    def template(self) -> str:
        # MetricFlow's own time constraint drops the last day where time is kept by the hour.
        time = f"{{{{ TimeDimension('metric_time', '{self.grain}') }}}}"
        return f"{time} BETWEEN '{self.since}' AND '{self.until}'"


@dataclass(frozen=True)
class Compiled:
    template: str
    """One SELECT. The filters' values are not in it, so neither MetricFlow nor a guard sees one."""
    dialect: str
    positions: list[int]
    """Where a row has the period, if there is a grain, then each grouping, and last the value."""

    def sql(self, values: Sequence[Sequence[str]] | None = None) -> str:
        """With each filter's values, in order. Without them, NULL takes their place."""
        sql = self.template
        for token in reversed(sqlglot.tokenize(sql, self.dialect)):
            if not (written := sql[token.start : token.end + 1]).startswith(_PLACEHOLDER):
                continue
            given = values[int(written.removeprefix(_PLACEHOLDER))] if values else []
            literals = ", ".join(exp.Literal.string(each).sql(self.dialect) for each in given)
            sql = sql[: token.start] + (literals or "NULL") + sql[token.end + 1 :]
        return sql


def is_installed() -> bool:
    return find_spec("metricflow") is not None


@dataclass(frozen=True)
class Compiler:
    manifest: str
    """The semantic manifest, as JSON."""
    dialect: str

    def groupings(self, metric: str) -> list[Grouping]:
        """Its categorical dimensions, and then its entities."""
        with self._using(metric) as engine:
            dimensions = {
                each.dunder_name: Grouping(each.dunder_name, model.semantic_model_name)
                for each in engine.list_dimensions([metric])
                if each.type.value == "categorical" and (model := each.semantic_model_reference)
            }
            entities = {
                each.name: Grouping(
                    each.name, each.semantic_model_reference.semantic_model_name, is_entity=True
                )
                for each in engine.entities_for_metrics([metric])
            }
        return [*dimensions.values(), *entities.values()]

    def grains(self, metric: str) -> list[str]:
        with self._using(metric) as engine:
            names = {each.dunder_name for each in engine.list_dimensions([metric])}
        finest = [n for n, grain in enumerate(GRAINS) if f"metric_time__{grain}" in names]
        return list(GRAINS[min(finest, default=0) :])

    def compile(
        self,
        metric: str,
        *,
        grain: str | None = None,
        group_by: Sequence[Grouping] = (),
        filters: Sequence[Grouping] = (),
        span: Span | None = None,
    ) -> Compiled:
        columns = [*([f"metric_time__{grain}"] if grain else []), *(g.name for g in group_by)]
        # As text, a value is compared with its label, whatever the column's type.
        text = exp.DataType.build("text").sql(self.dialect)
        conditions = [
            f"CAST({each.template()} AS {text}) IN ({_PLACEHOLDER}{n})"
            for n, each in enumerate(filters)
        ]
        conditions += [span.template()] if span else []
        with self._using(metric) as engine:
            from metricflow.engine.metricflow_engine import MetricFlowQueryRequest

            explained = engine.explain(
                MetricFlowQueryRequest.create(
                    metric_names=[metric],
                    group_by_names=columns,
                    where_constraints=conditions,
                )
            )
            template = explained.sql_statement.without_descriptions.sql
        positions = _positions(template, self.dialect, [*columns, metric], len(filters))
        return Compiled(template, self.dialect, positions)

    @contextmanager
    def _using(self, metric: str) -> Iterator["MetricFlowEngine"]:
        if not is_installed():
            raise Unavailable(NOT_INSTALLED)
        try:
            with _one_at_a_time:
                yield _engine(self.manifest, self.dialect)
        except SpellbookError:
            raise
        except Exception as error:  # It has no base class of errors, and sees no row.
            said = shorten(" ".join(printable(str(error)).split()), 600) or type(error).__name__
            raise Invalid(f"MetricFlow cannot compile this for {metric}: {said}") from None


def _positions(template: str, dialect: str, columns: list[str], filters: int) -> list[int]:
    """Refuses SQL that an expression has turned into anything but the SELECT that was asked for."""
    try:
        query = cast(exp.Query, parse_one(single_select(template, dialect), dialect))
    except ValueError as error:
        raise Invalid(f"The SQL of {columns[-1]} {error}") from None
    selected = [name.lower() for name in query.named_selects]
    found = [each.name for each in query.find_all(exp.Column) if _PLACEHOLDER in each.name]
    is_filtered = set(found) == {f"{_PLACEHOLDER}{n}" for n in range(filters)}
    is_whole = is_filtered and len(found) == template.count(_PLACEHOLDER)
    if sorted(selected) != sorted(columns) or not is_whole:
        raise Invalid(
            f"The SQL of {columns[-1]} lacks a column or a filter that was asked for. "
            "Look for a quote, bracket or comment left open in its expressions."
        )
    return [selected.index(name) for name in columns]


@lru_cache(maxsize=8)
def _engine(manifest: str, dialect: str) -> "MetricFlowEngine":
    from metricflow.engine.metricflow_engine import MetricFlowEngine
    from metricflow.protocols.sql_client import SqlEngine
    from metricflow_semantics.model.dbt_manifest_parser import (
        parse_manifest_from_dbt_generated_manifest as parse,
    )
    from metricflow_semantics.model.semantic_manifest_lookup import SemanticManifestLookup

    parsed = parse(manifest)
    document: Mapping[str, Any] = json.loads(parsed.json())
    counted = type(parsed).parse_obj({**document, "metrics": with_row_counts(document["metrics"])})
    module, renderer = _RENDERERS[dialect]
    # Explaining needs only these two of a client, so MetricFlow is given no way to run a query.
    client: Any = SimpleNamespace(
        sql_engine_type=SqlEngine[dialect.upper()],
        sql_plan_renderer=getattr(import_module(f"metricflow.sql.render.{module}"), renderer)(),
    )
    return MetricFlowEngine(SemanticManifestLookup(counted), client)
