"""HTTP clients that act as an agent on the API, and as a person in a browser."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from core.errors import SpellbookError

Found = TypeVar("Found")


class Refused(SpellbookError):
    def __init__(self, request: Request, error: HTTPError) -> None:
        said = error.read().decode() if "json" in error.headers.get("Content-Type", "") else ""
        super().__init__(f"{request.get_method()} {request.full_url} got {error.code}. {said}")
        self.status = error.code


def wait_for(find: Callable[[], Found | None], what: str, seconds: float = 90) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise SpellbookError(f"Gave up waiting for {what} after {seconds:.0f} seconds.")
        time.sleep(0.2)
    return found


class _Client:
    def __init__(self, address: str) -> None:
        self.address = address
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def _send(self, request: Request) -> bytes:
        try:
            with self._opener.open(request, timeout=30) as response:
                return bytes(response.read())
        except HTTPError as error:
            raise Refused(request, error) from None


class Api(_Client):
    def __init__(self, address: str, token: str) -> None:
        super().__init__(address)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def raw(self, method: str, path: str, body: object = None, idempotency_key: str = "") -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = self._headers | ({"Idempotency-Key": idempotency_key} if idempotency_key else {})
        return self._send(Request(f"{self.address}/api/v1{path}", data, headers, method=method))

    def get(self, path: str, **query: str) -> Any:
        return json.loads(self.raw("GET", f"{path}?{urlencode(query)}"))

    def post(self, path: str, body: object, idempotency_key: str = "") -> Any:
        return self.send("POST", path, body, idempotency_key)

    def send(self, method: str, path: str, body: object, idempotency_key: str = "") -> Any:
        """Sent again for as long as a proposal's preview is still running."""
        while True:
            try:
                return json.loads(self.raw(method, path, body, idempotency_key))
            except Refused as refused:
                if "The preview is still running" not in str(refused):
                    raise

    def record_change(self, hours_ago: float, asset: str, summary: str) -> None:
        happened_at = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
        self.post("/changes", {"asset": asset, "summary": summary, "happened_at": happened_at})

    def receipt(self, incident_id: int) -> bytes | None:
        try:
            return self.raw("GET", f"/incidents/{incident_id}/receipt")
        except Refused as refused:
            if refused.status == 404:
                return None
            raise


@dataclass
class Form:
    action: str
    hidden: dict[str, str] = field(default_factory=dict)
    buttons: list[tuple[str, str]] = field(default_factory=list)


class _Forms(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[Form] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attributes}
        if tag == "form":
            self.found.append(Form(given.get("action", "")))
        elif tag == "input" and given.get("type") == "hidden":
            self.found[-1].hidden[given["name"]] = given.get("value", "")
        elif tag == "button" and "name" in given:
            self.found[-1].buttons.append((given["name"], given.get("value", "")))


class Visitor(_Client):
    """Presses only the buttons that a page really shows."""

    def read(self, path: str) -> bytes:
        return self._send(Request(urljoin(self.address, path)))

    def press(self, path: str, name: str, value: str, **typed: str) -> None:
        self.post(path, self.form_with(path, name, value), typed | {name: value})

    def form_with(self, path: str, name: str, value: str) -> Form:
        """The page's first form that has this button."""
        for form in _Forms(self.read(path).decode()).found:
            if (name, value) in form.buttons:
                return form
        raise SpellbookError(f"{path} shows no button for {name}={value}.")

    def submit(self, path: str) -> None:
        """Send a page's only form."""
        (form,) = _Forms(self.read(path).decode()).found
        self.post(path, form, {})

    def post(self, path: str, form: Form, fields: dict[str, str]) -> None:
        target = urljoin(urljoin(self.address, path), form.action)
        self._send(Request(target, urlencode(form.hidden | fields).encode()))
