"""`spellbook review`: what a branch of a dbt project would do. It needs no installation."""

import json
import os
import pkgutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from connectors.dbt.local_project import LocalProject
from connectors.formats.documents import mapping, mappings, text
from connectors.git import Repository
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.reviews.commits import review_commits
from connectors.reviews.readers import Catalog, Reader
from connectors.transport.http import Api
from core.errors import Invalid, SpellbookError
from spellbook.cli.installation import has_installation, installation
from spellbook.cli.server import server_api

PREVIEW_URL = "SPELLBOOK_PREVIEW_URL"
NO_CATALOG = (
    "Owners and readers are those that the dbt project names. For the rest, and their deadlines, "
    "set `SPELLBOOK_URL` and `SPELLBOOK_TOKEN`."
)


def review(arguments: Namespace) -> None:
    if _is_from_a_fork():
        raise SpellbookError("This pull request is from a fork, and code from a fork is never run.")
    project = LocalProject.at(arguments.folder)
    if (repository := Repository.find(project.folder)) is None:
        raise Invalid(f"{project.folder} is in no git repository.")
    connection = _connection(project, arguments)
    with _catalog() as catalog:
        found = review_commits(
            connection,
            repository,
            arguments.base,
            "HEAD",
            catalog and cache(catalog),
            is_trusted=not connection.preview_url,
            with_data=not arguments.no_data,
            progress=lambda doing: print(doing, file=sys.stderr, flush=True),
        )
        found.notes += [] if catalog else [NO_CATALOG]
        if arguments.json:
            print(json.dumps(found.as_json(), indent=2))
        else:
            as_of = f"<sub>As of commit {repository.resolve()[:7]}.</sub>"
            print("### Spellbook", *found.paragraphs(), as_of, sep="\n\n")


def _is_from_a_fork() -> bool:
    """As GitHub Actions, GitLab, Azure Pipelines and CircleCI say it."""
    variable = os.environ.get
    event = variable("GITHUB_EVENT_PATH")
    pull = mapping(json.loads(Path(event).read_bytes()), "pull_request") if event else {}
    head, base = (mapping(mapping(pull, side), "repo").get("id") for side in ("head", "base"))
    source, target = (variable(f"CI_MERGE_REQUEST_{n}PROJECT_ID") for n in ("SOURCE_", ""))
    is_marked = variable("SYSTEM_PULLREQUEST_ISFORK") == "True" or variable("CIRCLE_PR_REPONAME")
    return head != base or source != target or bool(is_marked)


def _connection(project: LocalProject, arguments: Namespace) -> DbtCoreConnection:
    target = project.target(arguments.profiles_dir, arguments.target)
    preview = {"preview_url": f"${{{PREVIEW_URL}}}"} if os.environ.get(PREVIEW_URL) else {}
    return DbtCoreConnection.model_validate({"name": "dbt"} | project.settings(target) | preview)


@contextmanager
def _catalog() -> Iterator[Catalog | None]:
    """A server's if there is a token, or else that of this machine's installation."""
    if api := server_api(timeout=60):
        with api:
            api.get("/api/v1/assets", limit=1)  # A wrong address also answers 404.
            yield lambda key: _ask(api, key)
    elif has_installation():
        with installation():
            yield pkgutil.resolve_name("catalog.blast_radius:readers_of")
    else:
        yield None


def _ask(api: Api, key: str) -> list[Reader]:
    reply = api.call("GET", "/api/v1/blast-radius", params={"asset": key}, allow=[404])
    return [
        Reader(text(each.get("name")), text(each.get("owner")), text(each.get("next_acts_at")))
        for each in mappings(mapping(reply.json()).get("downstream"))
    ]
