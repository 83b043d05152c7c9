"""Weighs where a fault was first seen, for and against each candidate cause."""

from collections.abc import Sequence

from catalog import lineage
from core.text import short_listing, shorten
from incidents.diagnosis.candidates import FURTHEST_FAILING, POSSIBLE_FROM, Candidate
from incidents.diagnosis.context import DiagnosisContext
from incidents.diagnosis.upstream.origins import Origin
from incidents.diagnosis.upstream.sentences import details, sentence

MAX_NAMED = 4
GOOD_FIT = POSSIBLE_FROM + 1


def weigh_origins(
    context: DiagnosisContext, origins: Sequence[Origin], candidates: list[Candidate]
) -> list[Candidate]:
    """Adjust `candidates`, and return a new one for each origin that none of them is on."""
    # A split, or an import, may have taken one out of the incident's lineage.
    origins = [each for each in origins if each.asset_id in context.above.get(each.failing_id, ())]
    certain = [each for each in origins if each.is_certain]
    for candidate in candidates:
        _weigh_against(candidate, context, certain)
    by_asset = {each.asset_id: each for each in reversed(origins)}
    added = (_weigh_for(each, context, candidates) for each in reversed(by_asset.values()))
    return list(filter(None, added))


def _weigh_against(cause: Candidate, context: DiagnosisContext, origins: list[Origin]) -> None:
    fed = {pk for pk, _ in context.furthest if cause.asset_id in context.above[pk]}
    relevant = [each for each in origins if each.failing_id in fed]
    if not fed or fed - {each.failing_id for each in relevant}:
        return
    below = [
        e for e in relevant if cause.asset_id in lineage.distances(e.asset_id, context.parents)
    ]
    if not below:
        first = context.assets[relevant[0].asset_id]
        cause.weigh(-4, f"The fault is already in {first}, which this does not feed.")
    elif not any(cause.asset_id in _reached(each, context, each.clean) for each in below):
        # Only a little: a sound table can still have changed in a way that breaks a join.
        first = context.assets[below[0].asset_id]
        cause.weigh(-1.5, f"What {first} reads from it does not show the fault.")


def _reached(origin: Origin, context: DiagnosisContext, barred: list[int]) -> set[int]:
    """The origin, and what feeds it other than through `barred`."""
    parents = context.parents | {pk: [] for pk in barred}
    return set(lineage.distances(origin.asset_id, parents)).difference(barred)


def _weigh_for(
    origin: Origin, context: DiagnosisContext, candidates: list[Candidate]
) -> Candidate | None:
    name = context.assets[origin.asset_id].name
    said = [sentence(name, each) for each in origin.evidence]
    facts = [f"{text}. {details(each)}" for text, each in zip(said, origin.evidence, strict=True)]
    is_first = f"{name} is the first table in which the fault was measured."
    # Its own SQL, an ephemeral model or its loader: whatever lies between it and other tables.
    writers = _reached(origin, context, origin.inputs)
    explaining = [c for c in candidates if c.asset_id in writers and c.points >= POSSIBLE_FROM]
    for cause in explaining:
        cause.weigh(4 if origin.is_certain else 0, is_first)
        if fact := facts[0].strip() if cause.change else details(origin.evidence[0]):
            cause.weigh(0, fact)
        _weigh_inputs(cause, context, origin, share=0)
        if cause.asset_id == origin.asset_id:
            cause.evidence = origin.evidence
            cause.supporting = _without_repeats(cause.supporting, context, origin)
            # Such as "is late" or "changed its columns", which the measurement says better.
            cause.title = cause.title if cause.change else shorten(said[0], 400)
    if any(cause.evidence for cause in explaining):
        return None
    table = Candidate(shorten(said[0], 400), origin.asset_id, evidence=origin.evidence)
    table.weigh(POSSIBLE_FROM + 1, is_first)
    for fact in filter(None, [details(origin.evidence[0]), *facts[1:MAX_NAMED]]):
        table.weigh(0, fact.strip())
    if not origin.is_certain:
        table.weigh(-0.5, "Nothing shows when that began, so it may always have been so.")
    # A model seldom breaks by itself, so a change further up that fits well goes first.
    above = lineage.distances(origin.asset_id, context.parents)
    rivals = [c for c in candidates if c.change and c.asset_id in above and c.points >= GOOD_FIT]
    is_rivalled = explaining or (rivals and not origin.inputs_unchanged)
    _weigh_inputs(table, context, origin, share=origin.is_certain and not is_rivalled)
    explained, total = context.explained_by(origin.asset_id), len(context.above)
    if explained < total:
        table.weigh(-(1 - explained / total), "Some failing assets do not read from it.")
    return table


def _without_repeats(points: list[str], context: DiagnosisContext, origin: Origin) -> list[str]:
    """Less what the failing checks say of the origin, which its measurement says again."""
    own = (symptom for pk, symptom in context.symptoms if pk == origin.asset_id)
    for detail in (each.detail for each in own if each.evidence):
        points = [each.removesuffix(f" {detail}") for each in points]
    place = FURTHEST_FAILING.format(context.assets[origin.asset_id].name)
    return [each for each in points if each != place]


def _weigh_inputs(
    cause: Candidate, context: DiagnosisContext, origin: Origin, share: float
) -> None:
    """`share` is how much of the points count. The sentences are always given."""

    def named(ids: list[int]) -> str:
        return short_listing([context.assets[pk].name for pk in ids], MAX_NAMED)

    inputs = [pk for pk in origin.inputs if pk in context.assets]
    name = context.assets[origin.asset_id]
    clean = [pk for pk in inputs if pk in origin.clean]
    unknown = [pk for pk in inputs if pk in origin.unmeasured]
    if not inputs:
        cause.weigh(5 * share, f"{name} reads no other table, so the fault came in with its rows.")
    elif clean:
        cause.weigh((1 if unknown else 2.5) * share, f"It is not in {named(clean)}, just upstream.")
    if unknown:
        reason = origin.unmeasured[unknown[0]]
        cause.weigh(-0.25, f"{named(unknown)}, just upstream, could not be measured. {reason}")
