"""Finds a dbt project's repository: a local checkout, or Spellbook's clone from GitHub."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast

from django.conf import settings

from catalog.commits.models import DbtProject
from catalog.dbt_projects import ORIGIN_PREFIX, origins_defining
from catalog.models import Asset, Connection
from connectors.apps.github import GitHubConnection
from connectors.apps.github_clone import GitHubClone, web_url
from connectors.dbt.commits import history
from connectors.dbt.commits.checkouts import Checkout, project_name
from connectors.errors import ConnectorError
from connectors.git import GitError, Repository
from connectors.jobs.dbt_core import DbtCoreConnection
from core.errors import SpellbookError

OUR_BRANCHES = "spellbook/"


@dataclass(frozen=True)
class BranchHead:
    """The newest commit of the branch that the project is built from. Diffs are made for it."""

    repository: Repository
    branch: str
    """Empty if the checkout is on no branch."""
    sha: str
    folder: Path | None
    """The project's, if it is on this machine."""
    github: GitHubConnection | None = None
    """Set if `repository` is Spellbook's clone."""

    @property
    def name(self) -> str:
        return self.branch or "HEAD"


def discover_projects() -> None:
    for connection in Connection.objects.filter(kind="dbt_core").order_by("-name"):
        project_at(connection)


def project_at(connection: Connection) -> DbtProject | None:
    """The project of a dbt Core connection, with its folder. It reads files, and calls nothing."""
    dbt, folder = cast(DbtCoreConnection, connection.connector), None
    with suppress(ConnectorError):  # Only workers need to have it.
        folder = dbt.project_folder()
    if not (name := dbt.project_name or (folder and project_name(folder))):
        return None
    project = DbtProject.objects.get_or_create(origin=ORIGIN_PREFIX + name)[0]
    if folder and project.path != folder:
        checkout = Checkout.at(folder)
        project.folder = str(folder)
        project.web_url = history.web_url(checkout.repository) if checkout else ""
        project.save(update_fields=["folder", "web_url"])
    return project


def project_of(asset: Asset) -> DbtProject | None:
    """The one that builds it, or else one that reads it. None if its code is nowhere in reach."""
    if not (origin := next(iter(origins_defining(asset)), None)):
        job = asset.jobs.filter(connection__kind="dbt_core", is_retired=False).first()
        return project_at(job.connection) if job else None
    if not DbtProject.objects.filter(origin=origin).exclude(folder="").exists():
        discover_projects()
    project = DbtProject.objects.filter(origin=origin).first() or DbtProject(origin=origin)
    return project if project.folder or github_of(project) else None


def github_of(project: DbtProject) -> GitHubConnection | None:
    """The connection that lists the project, or else one for its checkout's remote."""
    listed = Connection.objects.filter(kind="github").order_by("name")
    connections = [cast(GitHubConnection, each.connector) for each in listed]
    remote = project.web_url.lower()
    found = [each for each in connections if project.name in each.projects]
    found += [each for each in connections if remote.endswith(f"/{each.repository.lower()}")]
    found += [each for each in connections if not each.projects and not remote]
    return next(iter(found), None)


def branch_head(asset: Asset) -> BranchHead | None:
    """It may call GitHub. None if the asset's project is in no repository that can be read."""
    project = project_of(asset)
    with suppress(ConnectorError):
        return head_of(project) if project else None
    return None


def head_of(project: DbtProject) -> BranchHead | None:
    """GitHub's if it has the project, since people merge there. Otherwise the checkout's."""
    try:
        return github_head(project) or local_head(project)
    except SpellbookError as error:
        if local := local_head(project):
            return local
        raise ConnectorError(str(error)) from None


def local_head(project: DbtProject, branch: str = "") -> BranchHead | None:
    if not project.path or (checkout := Checkout.at(project.path)) is None:
        return None
    repository = checkout.repository
    branch = branch or repository.branch()
    if branch.startswith(OUR_BRANCHES):  # Someone is looking at a fix that is not merged.
        usual = repository.symbolic_ref("refs/remotes/origin/HEAD").partition("/origin/")[2]
        names = [name for name in (usual, "main", "master") if name]
        branch = next((name for name in names if repository.resolve(f"refs/heads/{name}")), "")
    sha = repository.resolve(f"refs/heads/{branch}" if branch else "HEAD")
    # A merge on the server counts once it is fetched, also before it is pulled.
    fetched = repository.resolve(f"{branch}@{{upstream}}") if branch else ""
    if fetched and sha and repository.contains(fetched, sha):
        sha = fetched
    return BranchHead(repository, branch, sha, checkout.folder) if sha else None


def github_head(project: DbtProject) -> BranchHead | None:
    if (github := github_of(project)) is None:
        return None
    clone = clone_of(github)
    try:
        branch = clone.fetch()
    except OSError as error:
        raise GitError(f"Cannot use the folder {clone.folder}: {error.strerror}.") from None
    folder = PurePosixPath(github.projects.get(project.name, project.prefix).strip("/"))
    repository = Repository(clone.folder, f"{folder}/" if folder.parts else "")
    sha = repository.resolve(f"refs/heads/{branch}")
    if repository.read(sha, f"{repository.prefix}dbt_project.yml") is None:
        return None
    DbtProject.objects.filter(pk=project.pk, web_url="").update(web_url=web_url(github))
    return BranchHead(repository, branch, sha, project.path, github)


def clone_of(github: GitHubConnection) -> GitHubClone:
    return GitHubClone(github, settings.RUNS_FOLDER.with_name("repositories"))
