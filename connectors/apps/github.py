"""Reads one repository's pull requests, keeps a comment on them, and opens and closes them."""

import re
import time
from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from connectors.base import Connector
from connectors.errors import ConnectorError, RateLimited, Refused
from connectors.transport.access_tokens import TokenCache
from connectors.transport.addresses import ServiceAddress
from connectors.transport.http import Api, Reply
from core import secrets
from core.durations import Duration
from core.secrets import Secret
from core.text import Line, printable

PAGE_SIZE = 100

MAX_PAGES = 100
MAX_TITLE = 256
_NEEDS = "Its token or app needs to read and write pull requests in that repository."
Item = TypeVar("Item", bound=BaseModel)
Words = Annotated[str, AfterValidator(printable)]


def _repository(name: str) -> str:
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", name, re.ASCII):
        raise ValueError("must be written as owner/name.")
    return name


class GitHubConnection(Connector):
    kind: Literal["github"]
    repository: Annotated[Line, AfterValidator(_repository)] = Field(
        description="Such as acme/analytics. Use one connection for each."
    )
    token: Secret | None = Field(None, description="A fine-grained token for that repository.")
    app_id: Line | None = Field(
        None, description="A GitHub App's ID or client ID, in place of a token."
    )
    private_key: Secret | None = Field(None, description="The GitHub App's key, in PEM.")
    webhook_secret: Secret | None = Field(None, description="Without it, Spellbook only polls.")
    api_url: ServiceAddress = Field(
        "https://api.github.com", description="For Enterprise Server, https://HOST/api/v3."
    )
    branch: Line | None = Field(
        None, description="Where a merge counts. By default the repository's default branch."
    )
    projects: dict[Line, Line] = Field(
        {},
        max_length=100,
        description="Each dbt project's folder, by the project's name. By default any project, "
        "at the top.",
    )
    comments: bool | None = Field(
        None,
        description="A comment names assets and owners, so by default only a private repository "
        "gets one.",
    )
    data_diffs: bool = Field(
        False,
        description="Build each pull request, so that its comment has columns and a data diff. "
        "Whoever can push may then learn what the role of previews can read.",
    )
    sync_every: Duration = Field(
        timedelta(minutes=5),
        description="How often it polls for missed webhooks. The first poll goes back a week.",
    )

    @model_validator(mode="after")
    def _has_one_sign_in(self) -> Self:
        if bool(self.token) == bool(self.app_id) or bool(self.app_id) != bool(self.private_key):
            raise ValueError("needs either a token, or a GitHub App's app_id and private_key.")
        return self

    def test(self) -> str:
        if self.webhook_secret:
            secrets.resolve(self.webhook_secret)
        with GitHub(self) as github:
            next(github.pages(Listed, "/pulls", state="all"), None)
        return "can read pull requests. Only a comment can test that it may write."


class _User(BaseModel):
    login: Words
    type: str = "User"


class _Repository(BaseModel):
    private: bool
    default_branch: str


class _Base(BaseModel):
    ref: Words
    repo: _Repository


class _Source(BaseModel):
    full_name: str


class _Head(BaseModel):
    sha: Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]
    repo: _Source | None = None  # Null for a fork that was deleted.


class Listed(BaseModel):
    number: int
    state: Literal["open", "closed"]
    updated_at: AwareDatetime
    merged_at: AwareDatetime | None
    head: _Head
    base: _Base

    @property
    def version(self) -> str:
        """Unlike `updated_at`, it does not move when somebody comments."""
        return f"{self.state} {bool(self.merged_at)} {self.head.sha} {self.base.ref}"


class Pull(Listed):
    title: Words
    html_url: Annotated[Words, Field(pattern="^https?://")]
    merged_by: _User | None
    changed_files: int

    def is_from(self, repository: str) -> bool:
        return bool(self.head.repo and self.head.repo.full_name.lower() == repository.lower())


class File(BaseModel):
    filename: Words
    previous_filename: Words | None = None
    status: str
    additions: int
    deletions: int
    patch: str = ""
    """Its hunks. GitHub leaves them out for a binary file, and past its limits on size."""

    @property
    def is_whole(self) -> bool:
        marks = [line[:1] for line in self.patch.split("\n")]
        counts = (marks.count("+"), marks.count("-"))
        return bool(self.patch) and counts == (self.additions, self.deletions)


class _Comment(BaseModel):
    id: int
    body: str | None = ""
    user: _User | None = None


class _Installation(BaseModel):
    id: int
    app_slug: str


class _AccessToken(BaseModel):
    token: str


class _Session(NamedTuple):
    token: str
    login: str | None = None


_INSTALLATION_TOKEN_SECONDS = 3600
_app_sessions = TokenCache[_Session]()


def _app_jwt(app_id: str, private_key: str) -> str:
    import jwt

    now = int(time.time())
    # GitHub refuses an issue time in its future, and an expiry over ten minutes away.
    claims = {"iss": app_id, "iat": now - 60, "exp": now + 540}
    try:
        return jwt.encode(claims, private_key, "RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise Refused("private_key is not an RSA private key. Give the app's whole .pem.") from None


class GitHub(Api):
    def __init__(self, connection: GitHubConnection) -> None:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        self._token = secrets.resolve(connection.token or "")
        self._app_id = secrets.resolve(connection.app_id or "")
        self._private_key = secrets.resolve(connection.private_key or "")
        super().__init__("GitHub", connection.api_url, headers, needs=_NEEDS)
        self._name, self._root = connection.repository, f"/repos/{connection.repository}"
        self._credentials = (self.address, self._name, self._app_id, self._private_key)

    def _session(self) -> _Session:
        if not self._app_id:
            return _Session(self._token)
        return _app_sessions.get(self._credentials, self._sign_in_as_app)

    def token(self) -> str:
        return self._session().token

    def _sign_in_as_app(self) -> tuple[_Session, float]:
        signed = _app_jwt(self._app_id, self._private_key)
        found = self._call_with(signed, "GET", f"{self._root}/installation", [401, 404])
        if found.status == 401:
            raise Refused(
                "GitHub refused the app. Check app_id, private_key and this machine's clock.", 401
            )
        if found.status == 404:
            raise Refused(f"The GitHub App is not installed on {self._name}. Install it.", 404)
        installation = found.read(_Installation)
        path = f"/app/installations/{installation.id}/access_tokens"
        only_ours = {"repositories": [self._name.partition("/")[2]]}
        reply = self._call_with(signed, "POST", path, json=only_ours, repeatable=True)
        session = _Session(reply.read(_AccessToken).token, f"{installation.app_slug}[bot]")
        return session, _INSTALLATION_TOKEN_SECONDS

    def _call(self, method: str, path: str, allow: Container[int] = (), **options: Any) -> Reply:
        token = self._session().token
        try:
            return self._call_with(token, method, path, allow, **options)
        except Refused as refusal:
            if not self._app_id or refusal.http_status not in (401, 403):
                raise
        # The token was revoked, or predates a change of the app's permissions.
        _app_sessions.forget(self._credentials)
        return self._call_with(self._session().token, method, path, allow, **options)

    def _call_with(
        self, token: str, method: str, path: str, allow: Container[int] = (), **options: Any
    ) -> Reply:
        headers = {"Authorization": f"Bearer {token}"}
        reply = self.call(method, path, allow=(301, 401, 403, 404, 429), headers=headers, **options)
        if pause := _pause_asked(reply):
            raise RateLimited(
                "GitHub is limiting the rate of calls. Spellbook waits for it.", pause
            )
        if reply.status < 300 or reply.status in allow:
            return reply
        if reply.status == 301:
            raise Refused(f"{self._name} has moved. Give the connection its new repository.", 301)
        # GitHub answers 404 to a token that may not see the repository.
        raise Refused(
            f"GitHub refused {method} {path} (HTTP {reply.status}). {_NEEDS}", reply.status
        )

    def pages(self, shape: type[Item], path: str, **query: str) -> Iterator[Item]:
        for page in count(1):
            params = query | {"per_page": PAGE_SIZE, "page": page}
            reply = self._call("GET", self._root + path, params=params)
            yield from reply.read(list[shape])  # type: ignore[valid-type]
            # The link itself is not followed, so the token goes to no other address.
            if 'rel="next"' not in reply.headers.get("Link", ""):
                return
            if page == MAX_PAGES:
                raise ConnectorError(f"GitHub lists over {MAX_PAGES * PAGE_SIZE:,} at {path}.")

    def updated_since(self, since: datetime) -> Iterator[Listed]:
        for pull in self.pages(Listed, "/pulls", state="all", sort="updated", direction="desc"):
            if pull.updated_at < since:
                return
            yield pull

    def pull(self, number: int) -> Pull | None:
        reply = self._call("GET", f"{self._root}/pulls/{number}", allow=[404])
        if reply.status != 404:
            return reply.read(Pull)
        next(self.pages(Listed, "/pulls"), None)  # Raises, if it is the token that is at fault.
        return None

    def pull_from(self, branch: str, state: Literal["open", "all"] = "all") -> Pull | None:
        """The newest pull request of one of the repository's own branches."""
        head = f"{self._name.partition('/')[0]}:{branch}"
        listed = next(self.pages(Listed, "/pulls", state=state, head=head), None)
        return self.pull(listed.number) if listed else None

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull:
        fields = {"head": branch, "base": base, "title": title[:MAX_TITLE], "body": body}
        return self._call("POST", f"{self._root}/pulls", json=fields).read(Pull)

    def close_pull(self, number: int) -> None:
        path = f"{self._root}/pulls/{number}"
        self._call("PATCH", path, json={"state": "closed"}, repeatable=True)

    def files(self, number: int) -> list[File]:
        return list(self.pages(File, f"/pulls/{number}/files"))

    def find_comment(self, number: int, marker: str) -> int | None:
        """Anyone can copy the marker, so the author must be ours too."""
        comments = self.pages(_Comment, f"/issues/{number}/comments")
        marked = [each for each in comments if (each.body or "").startswith(marker)]
        if not marked:
            return None
        login = self._session().login
        if login is None:
            # An installation's token, given as `token`, belongs to no user.
            me = self._call("GET", "/user", allow=[403])
            login = me.read(_User).login if me.status == 200 else None
        ours = (
            each.id
            for each in marked
            if each.user and (each.user.login == login if login else each.user.type == "Bot")
        )
        return next(ours, None)

    def edit_comment(self, comment: int, text: str) -> bool:
        """False if somebody has deleted it."""
        path = f"{self._root}/issues/comments/{comment}"
        reply = self._call("PATCH", path, allow=[404], json={"body": text}, repeatable=True)
        return reply.status != 404

    def add_comment(self, number: int, text: str) -> int:
        path = f"{self._root}/issues/{number}/comments"
        return self._call("POST", path, json={"body": text}).read(_Comment).id


def _pause_asked(reply: Reply) -> timedelta | None:
    if reply.status not in (403, 429):
        return None
    wait, reset = (
        reply.headers.get(name, "")[:11] for name in ("Retry-After", "X-RateLimit-Reset")
    )
    if wait.isdecimal():
        seconds = float(wait)
    elif reply.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        seconds = int(reset) - time.time()
    elif reply.status == 429 or b"rate limit" in reply.body:
        seconds = 60
    else:
        return None
    return timedelta(seconds=min(max(seconds, 1), 3600))
