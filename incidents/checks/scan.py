"""Measures checks on one table, with a single scan for all that can share it."""

from collections.abc import Mapping, Sequence
from itertools import islice

from sqlglot import exp

from connectors import postgres
from connectors.errors import ConnectorError, Unreachable
from core.errors import suggest
from incidents.checks.kinds import CheckSpec, Metric, TableCheck, Verdict, spec_of
from receipts.proof.records import CheckDefinition


def measure(definitions: Sequence[CheckDefinition], timeout: int) -> dict[str, Verdict]:
    """Return a verdict for each definition's digest. All must name the same table."""
    specs: dict[str, CheckSpec] = {each.digest(): spec_of(each) for each in definitions}
    verdicts: dict[str, Verdict] = {}
    try:
        with postgres.reader(definitions[0].connection, definitions[0].address, timeout) as reader:
            shared = {key: spec for key, spec in specs.items() if isinstance(spec, TableCheck)}
            verdicts |= _scan(reader, definitions[0].table, shared) if shared else {}
            for key, spec in specs.items():
                if isinstance(spec, Metric):
                    verdicts[key] = _metric(reader, spec)
    except ConnectorError as error:
        return dict.fromkeys(specs, _errored(error)) | verdicts
    return verdicts


def _errored(error: ConnectorError) -> Verdict:
    return Verdict("error", None, str(error))


def _metric(reader: postgres.Reader, spec: Metric) -> Verdict:
    try:
        return spec.judge_rows(reader.rows(spec.sql))
    except ConnectorError as error:
        return _errored(error)


def _scan(
    reader: postgres.Reader, table_name: str, specs: Mapping[str, TableCheck]
) -> dict[str, Verdict]:
    try:
        table, columns = reader.find_table(table_name)
    except ConnectorError as error:
        return dict.fromkeys(specs, _errored(error))

    def column(name: str) -> exp.Column:
        alike = [known for known in columns if known.lower() == name.lower()]
        if name not in columns and len(alike) != 1:
            raise ConnectorError(f"{table_name} has no column “{name}”.{suggest(name, columns)}")
        return exp.column(name if name in columns else alike[0], quoted=True)

    def together(keys: list[str]) -> dict[str, Verdict]:
        try:
            wanted = {key: specs[key].aggregates(column) for key in keys}
            query = exp.select(*(each for key in keys for each in wanted[key])).from_(table)
            values = iter(reader.aggregates(query))
        except ConnectorError as error:
            if len(keys) == 1 or isinstance(error, Unreachable):
                return dict.fromkeys(keys, _errored(error))
            # One broken check must not blind the others. Halving finds it in few scans.
            return together(keys[: len(keys) // 2]) | together(keys[len(keys) // 2 :])
        return {key: specs[key].judge(list(islice(values, len(wanted[key])))) for key in keys}

    return together(list(specs))
