"""What would catch the same fault again, at the first table that shows it."""

import re
from contextlib import suppress

from catalog import dbt_projects
from catalog.models import Asset
from checks.monitors.selectors import is_monitor
from connectors.dbt.edits.model_sql import Relation, identifier, text_literal
from connectors.errors import ConnectorError
from core.hooks import Hook
from core.text import listing
from incidents.drafting.context import DraftingContext, built_definition
from incidents.drafting.fixes import Fix, Guard
from incidents.drafting.project_files import ProjectFiles
from receipts.proof import evidence

is_watched_by_validio: Hook[[Asset], bool] = Hook()


def choose(context: DraftingContext, fix: Fix) -> Guard | None:
    """A check that already fails on the first table will do, unless a merge is needed anyway.

    Where the source stays as it is, the first tables are the models that read it.
    """
    standing = [
        Guard(
            asset, f"{'the monitors' if is_monitor(check) else check.label} on {asset}", check.name
        )
        for asset in (fix.edited if fix.absorbed_columns else [fix.origin])
        for check in context.failing_checks(asset)
    ]
    tests = [each for each in standing if each.check.startswith("test.")]
    added = [fix.guard] if fix.guard else []
    return next(iter([*tests, *added, *standing] if fix.diff else [*standing, *added]), None)


def test_for(asset: Asset, found: list[evidence.Evidence]) -> Guard | None:
    """A test of the table for what was measured on it, if that is something that a test can see."""
    dialect = _dialect(asset)
    for each in found:
        match each:
            case evidence.Duplicates(key=[_, *_]):
                key = ", ".join(identifier(name, dialect) for name in each.key)
                present = " and ".join(f"{identifier(n, dialect)} is not null" for n in each.key)
                rest = f"where {present}\ngroup by {key}\nhaving count(*) > 1"
                return _test(asset, f"{listing(each.key)} is unique", key, rest)
            case evidence.DamagedValues(damage="nulls"):
                name = identifier(each.column, dialect)
                return _test(asset, f"{each.column} is never null", name, f"where {name} is null")
    return None


def test_of_spelling(asset: Asset, column: str, wrong: list[str]) -> Guard | None:
    """Fails on those spellings, and on any two that differ only in case or punctuation."""
    dialect = _dialect(asset)
    name = identifier(column, dialect)
    plain = f"replace(replace(replace(lower({name}), ' ', ''), '_', ''), '-', '')"
    listed = ", ".join(text_literal(each, dialect) for each in sorted(wrong))
    rest = f"group by {plain}\nhaving count(distinct {name}) > 1\n    or min({name}) in ({listed})"
    return _test(asset, f"each {column} has one spelling", f"min({name}) as {name}", rest)


def _dialect(asset: Asset) -> str:
    return asset.connection.kind if asset.connection else "postgres"


def _test(asset: Asset, description: str, columns: str, rest: str) -> Guard | None:
    """A test in a file of its own, which needs no edit of anyone's YAML."""
    sources = dbt_projects.dbt_definitions().filter(asset=asset).order_by("key")
    if definition := built_definition(asset) or sources.first():
        relation = Relation.of(definition.key)
        name = re.sub(r"\W+", "_", f"assert {relation.name} {description}".lower(), flags=re.ASCII)
        with suppress(ConnectorError):
            files = ProjectFiles(asset)
            path = f"{files.tests_folder()}/{name[:120]}.sql"
            if files.read(path) is None:
                sql = f"select {columns}\nfrom {relation.jinja}\n{rest}\n"
                label = f"a dbt test that {description} in {asset}"
                return Guard(asset, label, diff=files.diff(path, None, sql))
    return None


def validio_suggestion(asset: Asset, found: list[evidence.Evidence]) -> str:
    validator = next(filter(None, map(_validator, found)), "")
    if not validator or not is_watched_by_validio(asset):
        return ""
    return f"Validio watches {asset}. To catch this there, add {validator}."


def _validator(found: evidence.Evidence) -> str:
    match found:
        case evidence.Duplicates():
            return f"a volume validator that counts duplicates of {listing(found.key) or 'rows'}"
        case evidence.MissingRows(segment=segment) if segment:
            return f"a volume validator, segmented by {listing(segment)}"
        case evidence.MissingRows() | evidence.ExtraRows():
            return "a volume validator"
        case evidence.StoppedLoad():
            return f"a freshness validator on {found.column}"
        case evidence.RespelledCategory() | evidence.DamagedValues(damage="new_category"):
            return f"a categorical distribution validator for categories added to {found.column}"
        case evidence.DamagedValues(damage="level"):
            return f"a numeric validator on the mean of {found.column}"
        case evidence.DamagedValues():
            return f"a volume validator, filtered to rows with such {found.column} values"
    return ""
