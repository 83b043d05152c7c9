"""Records a project's builds and commits, and the change that each commit makes to each asset.

A change is dated by the first build that ran it, since that is when it could break anything. One
that is recorded before any such build is dated by its commit, and dated again later.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.db.models import Min, Q
from django.utils import timezone

from accounts.actors import Actor
from catalog.changes import RECENT
from catalog.commits.models import CodeChange, Commit, DbtBuild, DbtProject
from catalog.imports.import_log import SUBJECT, Imported
from catalog.models import AssetChange, Definition
from connectors.dbt import code_text
from connectors.dbt.commits.code_edits import MAX_DIFF, Edit, NodeCode, cut
from connectors.dbt.commits.history import History
from connectors.dbt.manifest import EPHEMERAL
from core.text import listing, short_listing, shorten
from receipts import log

BUILDABLE = ("model.", "seed.", "snapshot.")
# A table of these forms holds nothing from an earlier version of its code.
_REBUILT_WHOLE = ("table", "view", "seed", EPHEMERAL)
Kind = AssetChange.Kind


@dataclass(frozen=True)
class Run:
    build: DbtBuild
    keys: Collection[str]
    """The nodes that it built, or failed to build."""


@dataclass
class HistoryRecorder:
    """Use it inside an import."""

    actor: Actor
    imported: Imported
    project: DbtProject
    history: History
    run: Run | None = None
    """The build that was made from this history's commit and uncommitted edits, if any."""
    described_at: Mapping[int, datetime | None] = field(default_factory=dict)
    """When the manifest that last changed each asset was written, before this import."""
    _explained: set[int] = field(default_factory=set)

    def record(self) -> None:
        """The edits that the import's manifest showed give way to the commits that made them."""
        self._from_manifest = {
            change.asset_id: change
            for change in self.imported.changes
            if change.kind == Kind.SQL_EDITED or change.summary.startswith("The seed file")
        }
        self._update_earlier()
        self._had_edits = set(self._explained)
        uncommitted = self._by_asset(self.history.uncommitted)
        self._new_edits = defaultdict(list, {pk: list(edits) for pk, edits in uncommitted.items()})
        self._record_new_commits()
        for asset_id, edits in uncommitted.items():
            self._add(asset_id, edits, None, self._columns(asset_id, edits))
        replaced = [self._from_manifest[pk] for pk in self._explained & self._from_manifest.keys()]
        gone = set(map(id, replaced))
        self.imported.changes = [c for c in self.imported.changes if id(c) not in gone]

    @cached_property
    def _definitions(self) -> list[Definition]:
        defined = Definition.objects.filter(origin=self.project.origin)
        fields = ("key", "asset", "form", "path", "code", "checksums", "parents")
        return [each for each in defined.only(*fields) if each.key.startswith(BUILDABLE)]

    @cached_property
    def _nodes(self) -> list[tuple[int, NodeCode]]:
        return [
            (d.asset_id, NodeCode(d.key, d.path, d.code, [*d.checksums, *d.parents]))
            for d in self._definitions
        ]

    @cached_property
    def _built_assets(self) -> set[int]:
        """An ephemeral model is built as a part of its readers."""
        by_key = {each.key: each for each in self._definitions}
        found = [by_key[key] for key in self.run.keys if key in by_key] if self.run else []
        seen = {each.key for each in found}
        for each in found:
            parents = (by_key[key] for key in each.parents if key in by_key and key not in seen)
            inlined = [parent for parent in parents if parent.form == EPHEMERAL]
            seen.update(parent.key for parent in inlined)
            found += inlined
        return {each.asset_id for each in found}

    def _build_of(self, asset_id: int) -> DbtBuild | None:
        return self.run.build if self.run and asset_id in self._built_assets else None

    def _by_asset(self, edits: list[Edit]) -> dict[int, list[Edit]]:
        found = defaultdict(list)
        for edit in edits:
            for asset_id in {pk for pk, node in self._nodes if edit.reaches(node)}:
                found[asset_id].append(edit)
        return found

    def assets_reached_by(self, paths: Collection[str]) -> set[int]:
        """By the history's edits of those files."""
        committed = (edit for commit in self.history.commits for edit in commit.edits)
        edits = [edit for edit in (*committed, *self.history.uncommitted) if edit.path in paths]
        return set(self._by_asset(edits))

    def _update_earlier(self) -> None:
        shas = [commit.sha for commit in self.history.commits]
        earlier = CodeChange.objects.filter(project=self.project, commit__sha__in=shas)
        earlier = earlier.filter(Q(build=None) | Q(change__asset__in=self._from_manifest))
        for code in earlier.select_related("change__asset", "commit"):
            change = code.change
            is_news = change.happened_at > (
                self.described_at.get(change.asset_id) or timezone.now()
            )
            if is_news or not (code.build_id or (code.commit and code.commit.is_from_first_read)):
                self._explained.add(change.asset_id)
            self._mark_built(code)

    def _mark_built(self, code: CodeChange) -> None:
        if code.build_id or (build := self._build_of(code.change.asset_id)) is None:
            return
        code.build = build
        code.save(update_fields=["build"])
        if not (code.commit and code.commit.is_from_first_read):
            change = code.change
            # A build that nobody reported may have run it since its commit.
            change.happened_after = min(change.happened_at, build.built_at)
            change.happened_at, change.is_new = build.built_at, True
        self._save(code.change)

    def _save(self, change: AssetChange) -> None:
        change.save()
        log.append(SUBJECT, self.actor.frozen(), change.as_event())

    def _record_new_commits(self) -> None:
        stored, now = self.project.commits.all(), timezone.now()
        shas = [commit.sha for commit in self.history.commits]
        known = set(stored.filter(sha__in=shas).values_list("sha", flat=True))
        oldest = stored.aggregate(at=Min("committed_at"))["at"]
        new, is_after = defaultdict(list), False
        for each in self.history.commits:
            if each.sha in known:
                is_after = True
                continue
            commit = Commit.objects.create(
                project=self.project,
                **each.model_dump(exclude={"edits", "committed_at"}),
                committed_at=min(each.committed_at, now),
                # A deeper clone than the first brings commits from before all that is known.
                is_from_first_read=oldest is None or (each.committed_at < oldest and not is_after),
            )
            for asset_id, edits in self._by_asset(each.edits).items():
                new[asset_id].append((commit, edits))
                self._new_edits[asset_id] += edits
        stored.filter(sha__in=shas).update(listed_at=now)
        for asset_id, commits in new.items():
            self._add_commits(asset_id, commits)

    def _add_commits(self, asset_id: int, commits: list[tuple[Commit, list[Edit]]]) -> None:
        undone = self._undone_files(asset_id, commits)
        for commit, all_edits in commits:
            edits = [edit for edit in all_edits if edit.path not in undone]
            # The manifest shows that the asset's last commit came after the previous import.
            is_latest = commit is commits[-1][0] and asset_id in self._from_manifest
            if is_latest and commit.is_from_first_read:
                commit.is_from_first_read = False
                commit.save(update_fields=["is_from_first_read"])
            is_old = commit.is_from_first_read and commit.committed_at < timezone.now() - RECENT
            if edits and not is_old:
                self._add(asset_id, edits, commit, self._columns(asset_id, edits))

    def _columns(self, asset_id: int, edits: list[Edit]) -> list[str]:
        """The manifests show exactly what all of an asset's edits did, but not which did what."""
        own = sorted({name for edit in edits for name in edit.columns})
        if all(edit.only_adds_columns for edit in edits):
            return own
        shown = self._from_manifest.get(asset_id)
        together, everyones = shown.columns if shown else [], self._new_edits[asset_id]
        if len(everyones) == len(edits) and asset_id not in self._had_edits:
            return together
        estimated = {name for edit in everyones for name in edit.columns}
        is_confirmed = all(edit.columns for edit in everyones) and estimated == set(together)
        return own if is_confirmed else []

    def _undone_files(self, asset_id: int, commits: list[tuple[Commit, list[Edit]]]) -> set[str]:
        """Those that end as they began, where no version in between can have left a trace."""
        if any(d.form not in _REBUILT_WHOLE for d in self._definitions if d.asset_id == asset_id):
            return set()
        edits = [edit for commit, each in commits for edit in each if not commit.is_from_first_read]
        first = {edit.path: edit.before for edit in reversed(edits)}
        last = {edit.path: edit.after for edit in edits}
        undone = {path for path in first if first[path] == last[path]}
        return undone if self._build_of(asset_id) else set()

    def _add(
        self, asset_id: int, edits: list[Edit], commit: Commit | None, columns: list[str]
    ) -> None:
        self._explained.add(asset_id)
        digest = code_text.digest([(edit.path, edit.before, edit.after) for edit in edits])
        paths, shown = [edit.path for edit in edits], self._from_manifest.get(asset_id)
        earlier = CodeChange.objects.filter(change__asset=asset_id).order_by("pk").last()
        # An edit that the manifest shows again was discarded in between.
        is_again = earlier and earlier.build and shown
        if earlier and (earlier.commit, earlier.digest) == (None, digest) and not is_again:
            self._mark_built(earlier)
            if commit:
                earlier.commit, earlier.change.link = commit, commit.link
                earlier.change.summary = summary(commit, paths, earlier.change.columns)
                earlier.save(update_fields=["commit"])
                self._save(earlier.change)
            return
        build = self._build_of(asset_id)
        is_seed = all(path.lower().endswith(".csv") for path in paths)
        change = AssetChange(
            asset_id=asset_id,
            kind=Kind.OTHER if is_seed else Kind.SQL_EDITED,
            columns=columns,
            summary=summary(commit, paths, columns),
            link=commit.link if commit else "",
            happened_at=_took_effect(commit, build),
        )
        diff = cut("".join(edit.diff for edit in edits), MAX_DIFF)
        self.imported.changes.append(change)
        self.imported.code.append(
            CodeChange(
                change=change,
                project=self.project,
                commit=commit,
                build=build,
                paths=paths,
                diff=diff,
                digest=digest,
            )
        )


def summary(commit: Commit | None, paths: list[str], columns: list[str]) -> str:
    files = short_listing(paths, 3)
    changed = f" It changed {listing(columns)}." if columns else ""
    if commit is None:
        return f"An uncommitted edit was made to {files}.{changed}"
    pull = f", in pull request #{commit.pull_request}" if commit.pull_request else ""
    who = f"by {commit.author}{'' if f'#{commit.pull_request}' in commit.subject else pull}"
    subject = shorten(commit.subject, 100)
    return f"Commit {commit.sha[:12]} {who}, “{subject}”, edited {files}.{changed}"


def _took_effect(commit: Commit | None, build: DbtBuild | None) -> datetime:
    if commit and (commit.is_from_first_read or not build):
        return commit.committed_at
    return build.built_at if build else timezone.now()
