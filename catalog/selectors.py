import re
from collections.abc import Collection
from functools import reduce
from itertools import pairwise
from operator import add

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When
from django.db.models.functions import Abs, Length

from catalog.models import DEFAULT_DOMAIN, Alias, Asset, Connection, Definition, Domain, Job
from connectors.dataset_names import identify
from connectors.formats.tables import Table
from core.errors import NotFound, unknown
from core.search import contains_word
from core.sql import any_of
from core.text import LINE_LIMIT, listing

MAX_COMPARED = 2000


def assets() -> QuerySet[Asset]:
    return Asset.objects.select_related("domain", "owner", "connection")


def assets_by_id(pks: list[int]) -> QuerySet[Asset]:
    return assets().filter(pk__in=any_of(pks))


def in_domains(names: Collection[str], path: str) -> Q:
    """Rows whose asset, at `path`, is governed by one of these domains (rule 7)."""
    named = Q(**{f"{path}__domain__name__in": names})
    return named | Q(**{f"{path}__domain": None}) if DEFAULT_DOMAIN in names else named


def asset_by_name(name: str) -> Asset:
    """Find an asset by name or alias, or raise NotFound with suggestions (rule 12)."""
    if found := _named(name) or _dataset(name) or _imported_table(name):
        return found
    raise NotFound(unknown("asset", name, _names_like(name)))


def _named(name: str) -> Asset | None:
    return assets().filter(name=name).first() or assets().filter(aliases__name=name).first()


def _dataset(address: str) -> Asset | None:
    """Resolve a partition's URL, or another spelling of a folder's, to its dataset."""
    parts = re.fullmatch(r"(\w+://[^/]*)/(.+)", address)
    return _named(identify(parts[1], parts[2]).key) if parts else None


def _imported_table(name: str) -> Asset | None:
    """Tools differ in a table's case and quotes, so any spelling will do if it fits only one."""
    if (table := Table.parse(name)) is None:
        return None
    spelled = Q(name__iexact=table.full_name) | Q(aliases__name__iexact=table.full_name)
    found = list(assets().filter(spelled, definitions__table_name=table.name).distinct())
    return found[0] if len(found) == 1 else None


def _names_like(name: str) -> list[str]:
    """Candidates for suggestions: names that share most quarters of this one, by length."""
    name = name[:LINE_LIMIT]
    cuts = [len(name) * quarter // 4 for quarter in range(5)]
    lacks = [
        Case(When(name__icontains=name[start:end], then=0), default=1)
        for start, end in pairwise(cuts)
    ]
    nearness = (reduce(add, lacks), Abs(Length("name") - len(name)), "name")
    return [
        *Asset.objects.order_by(*nearness).values_list("name", flat=True)[:MAX_COMPARED],
        *Alias.objects.order_by(*nearness).values_list("name", flat=True)[:MAX_COMPARED],
    ]


def search_assets(text: str = "") -> QuerySet[Asset]:
    found = assets().order_by("name")
    for word in text.split():
        aliased = Alias.objects.filter(contains_word(word, "name")).values("asset")
        found = found.filter(contains_word(word, "name", "owner__name") | Q(pk__in=aliased))
    return found


def domain_by_name(name: str) -> Domain:
    if domain := Domain.objects.filter(name=name).first():
        return domain
    raise NotFound(unknown("domain", name, Domain.objects.values_list("name", flat=True)))


def jobs() -> QuerySet[Job]:
    """The jobs that a step may start."""
    listed = Job.objects.filter(is_retired=False, tests=None).select_related("connection", "undo")
    return listed.order_by("name")


def job_by_name(name: str) -> Job:
    if job := jobs().filter(name=name).first():
        return job
    if Job.objects.filter(name=name, is_retired=False).exists():
        raise NotFound(
            f"“{name}” only runs tests, so it cannot be a step. "
            "Name a test among the checks or gates, and Spellbook runs the job itself."
        )
    remedy = "Only jobs that the settings list can be started."
    raise NotFound(f"{unknown('job', name, jobs().values_list('name', flat=True))} {remedy}")


def connection_named(name: str) -> QuerySet[Connection]:
    """For a name that is known to be listed. `connection_by_name` checks one that a user gave."""
    return Connection.objects.filter(name=name)


def connection_by_name(name: str, *kinds: str) -> Connection:
    suitable, kind = Connection.objects.filter(kind__in=kinds), listing(kinds, "or")
    if connection := suitable.filter(name=name).first():
        return connection
    raise NotFound(unknown(f"{kind} connection", name, suitable.values_list("name", flat=True)))


def all_names(names: Collection[str]) -> list[str]:
    """These names and their aliases, since the log has an asset's name from before a rename."""
    return [*names, *Alias.objects.filter(asset__name__in=names).values_list("name", flat=True)]


def current_assets() -> QuerySet[Asset]:
    """All but those that were dropped from their project, or disabled in it."""
    is_defined = Exists(Definition.objects.filter(asset=OuterRef("pk")))
    return Asset.objects.filter(Q(is_declared=True, is_abandoned=False) | is_defined)
