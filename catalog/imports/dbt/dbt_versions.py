"""Stores every version of each dbt test, so that an edit can be compared with a diff."""

from django.utils import timezone

from catalog.imports import bulk
from catalog.models import DbtTestVersion
from connectors.dbt.versions import Version


def save_versions(origin: str, versions: list[Version]) -> None:
    stored, now = DbtTestVersion.objects.filter(origin=origin), timezone.now()
    wanted = {(each.key, each.checksum, each.path): each for each in versions}
    known, outdated, restored = set(), [], []
    for pk, is_current, *row in stored.values_list("pk", "is_current", "key", "checksum", "path"):
        known.add(identity := tuple(row))
        if is_current and identity not in wanted:
            outdated.append(pk)
        elif not is_current and identity in wanted:
            restored.append(pk)
    stored.filter(pk__in=outdated).update(is_current=False)
    stored.filter(pk__in=restored).update(is_current=True, current_since=now)
    new = (vars(version) for identity, version in wanted.items() if identity not in known)
    bulk.insert([DbtTestVersion(origin=origin, current_since=now, **each) for each in new])
