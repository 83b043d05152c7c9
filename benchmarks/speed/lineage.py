"""The blast radius on 100,000 assets and 300,000 edges, for a small, a middling and a total reach.

Each asset has an alias and an owner, and reads three from the newer half of those before it.
The bare query returns only ids. The walk also finds depths, and is what every entrance rests on.
The answer is the JSON of `blast-radius --json`, with names, aliases, owners and depths. Its second
reference fetches the same columns but for depth, and leaves them as rows. Medians, taken in turns.
"""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from benchmarks import sandbox
from benchmarks.speed.figures import Figure, Run, in_turns, ms

ROUNDS, PARENTS, OWNERS, TARGET = 5, 3, 50, 2
SHARES_REACHED = (0.001, 0.2, 0.99)
Edges = list[tuple[int, int]]

_WALK = """
    WITH RECURSIVE reached (id) AS (
        SELECT %s::bigint
        UNION SELECT downstream_id FROM catalog_edge JOIN reached ON upstream_id = reached.id
    )
"""
BARE = f"{_WALK} SELECT id FROM reached"
WITH_COLUMNS = f"""{_WALK}
    SELECT asset.name, array_agg(alias.name), asset.kind, owner.handle, asset.acts_at
    FROM reached JOIN catalog_asset asset USING (id)
    LEFT JOIN catalog_alias alias ON alias.asset_id = asset.id
    LEFT JOIN accounts_ownergroup owner ON owner.id = asset.owner_id
    GROUP BY asset.id, owner.id
"""


def _rows(sql: str, *arguments: int) -> list[tuple[Any, ...]]:
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(sql, arguments or None)
        return cursor.fetchall() if cursor.description else []


def _name(number: int) -> str:
    return f"analytics.model_{number}"


def _owner(number: int) -> str:
    return f"owner{number % OWNERS}@example.com"


def _edges(assets: int) -> Edges:
    chance = random.Random(1)
    earlier = ((pk, range(max(1, pk // 2 - PARENTS), pk)) for pk in range(2, assets + 1))
    return [(up, pk) for pk, pks in earlier for up in chance.sample(pks, min(PARENTS, len(pks)))]


def _seed(assets: int, edges: Edges) -> None:
    from accounts.actors import COMMAND
    from accounts.models import OwnerGroup
    from catalog.imports import bulk
    from catalog.models import Alias, Asset, Edge
    from spellbook.settings_file.apply import apply_settings

    people = [{"email": _owner(number), "name": f"Owner {number}"} for number in range(OWNERS)]
    apply_settings(COMMAND, {"people": people, "agents": [{"name": "agent"}]})
    owners, pks = OwnerGroup.objects.in_bulk(field_name="handle"), range(1, assets + 1)
    bulk.insert(
        [
            Asset(name=_name(pk), owner=owners[_owner(pk)], acts_at="" if pk % 997 else "10:00 UTC")
            for pk in pks
        ]
    )
    bulk.insert([Alias(asset_id=pk, name=f"model.shop.model_{pk}") for pk in pks])
    bulk.insert([Edge(upstream_id=up, downstream_id=down, origin="dbt") for up, down in edges])
    _rows("VACUUM ANALYZE")


def _origins(assets: int, edges: Edges) -> Iterator[tuple[int, dict[int, int]]]:
    """The asset nearest to each share, with the right depths. No code of the product finds them."""
    readers = defaultdict(list)
    for up, down in edges:
        readers[up].append(down)

    def below(origin: int) -> dict[int, int]:
        depths, queue = {origin: 0}, [origin]
        for up in queue:
            for down in readers[up]:
                if down not in depths:
                    depths[down] = depths[up] + 1
                    queue.append(down)
        return {pk: depth for pk, depth in depths.items() if depth}

    tried = {pk: len(below(pk)) for pk in [1, *range(assets // 20, assets, assets // 100)]}
    for share in SHARES_REACHED:
        misses = {pk: abs(reach - share * assets) for pk, reach in tried.items() if reach}
        origin = min(misses, key=misses.__getitem__)
        yield origin, below(origin)


def _medians(*works: Callable[[], object]) -> list[float]:
    return [median(times) for times in in_turns(ROUNDS, *works)]


def _radius(origin: int, depths: dict[int, int]) -> Iterator[Figure]:
    from catalog import lineage
    from catalog.selectors import asset_by_name
    from spellbook.api.blast_radius import BlastRadius

    asset = asset_by_name(_name(origin))

    def answer() -> str:
        return BlastRadius.of(asset_by_name(asset.name)).model_dump_json(indent=2)

    assert lineage.depths(asset) == depths
    assert len(_rows(BARE, origin)) == len(_rows(WITH_COLUMNS, origin)) == len(depths) + 1
    assert [
        (each["depth"], each["name"], each["aliases"], each["owner"])
        for each in json.loads(answer())["downstream"]
    ] == sorted((n, _name(pk), [f"model.shop.model_{pk}"], _owner(pk)) for pk, n in depths.items())
    bare, walk, fuller, whole = _medians(
        lambda: _rows(BARE, origin),
        lambda: lineage.depths(asset),
        lambda: _rows(WITH_COLUMNS, origin),
        answer,
    )
    same_columns = f"; with the same columns {ms(fuller)}, so {whole / fuller:.1f}x"
    for work, took, more in (("walk", walk, ""), ("whole answer", whole, same_columns)):
        yield Figure(
            f"Reaching {len(depths):,} assets, the {work}",
            ms(took),
            f"bare query {ms(bare)}, so {took / bare:.1f}x{more}",
            f"{TARGET}x the bare query",
            took <= TARGET * bare,
        )


def _entrances(origin: int, reach: int, sink: int) -> Iterator[Figure]:
    from django.test import Client

    from accounts import selectors, tokens
    from accounts.actors import COMMAND, Actor
    from incidents.actions import IncidentDraft, open_incident
    from incidents.diagnosis.updates import diagnose
    from receipts import log
    from receipts.proof import events

    person, browser = selectors.person_by_email(_owner(0)), Client(SERVER_NAME="127.0.0.1")
    browser.force_login(person)
    token = tokens.issue_token(COMMAND, selectors.agent_by_name("agent"), ["read"])
    actor, draft = Actor("browser", person=person), IncidentDraft(title="Late", asset=_name(origin))
    incident = open_incident(actor, draft)
    at_the_end = open_incident(actor, IncidentDraft(title="Late", asset=_name(sink)))

    def get(path: str, **headers: str) -> bytes:
        reply = browser.get(path, headers=headers)
        assert reply.status_code == 200
        return reply.content

    def over_http() -> bytes:
        return get(f"/api/v1/blast-radius?asset={_name(origin)}", authorization=f"Bearer {token}")

    def diagnose_afresh() -> None:
        at_the_end.save(update_fields=["needs_diagnosis"])
        diagnose(at_the_end.pk)

    (context,) = log.history(incident.log_subject).all(events.ContextAttached)
    page = get(incident.get_absolute_url())
    assert context.event.downstream_count == len(json.loads(over_http())["downstream"]) == reach
    assert f"{reach:,} assets downstream".encode() in page
    works: dict[str, Callable[[], object]] = {
        "The whole answer from the API": over_http,
        "Opening an incident on that asset": lambda: open_incident(actor, draft),
        f"Its page, of {len(page) / 1000:,.0f} kB": lambda: get(incident.get_absolute_url()),
        "Diagnosing the asset furthest downstream": diagnose_afresh,
    }
    bare, *times = _medians(lambda: _rows(BARE, origin), *works.values())
    assert log.history(at_the_end.log_subject).last(events.Diagnosed)
    for work, took in zip(works, times, strict=True):
        yield Figure(work, ms(took), f"bare query {ms(bare)}, so {took / bare:.1f}x")


def measure(run: Run) -> Iterator[Figure]:
    assets = run.size(100_000, least=200)
    edges = _edges(assets)
    with sandbox.database(run.folder):
        _seed(assets, edges)
        yield Figure("Catalog", f"{assets:,} assets, {len(edges):,} edges")
        origins = list(_origins(assets, edges))
        del edges  # Or the collector would walk them during the product's turn.
        for origin, depths in origins:
            yield from _radius(origin, depths)
        yield from _entrances(origin, len(depths), sink=assets)
