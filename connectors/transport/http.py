"""One way to call an outside HTTP API: with timeouts, bounded retries and errors safe to store."""

import json
import ssl
import time
from base64 import b64encode
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlsplit

from pydantic import TypeAdapter, ValidationError

from connectors.errors import ConnectorError, InternalFault, Refused, Unreachable
from connectors.transport.addresses import TIMEOUT_SECONDS, is_loopback, resolve_address
from core import secrets

if TYPE_CHECKING:
    import httpx2

TRIES = 3
FIRST_PAUSE_SECONDS = 0.5
# A longer Retry-After would hold a worker. The next sweep tries again instead.
MAX_PAUSE_SECONDS = 5
MAX_REPLY_BYTES = 64 * 2**20
Shape = TypeVar("Shape")


@dataclass(frozen=True)
class Reply:
    system: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise ConnectorError(
                f"{self.system} did not answer in JSON. Check the connection's url."
            ) from None

    def read(self, shape: type[Shape]) -> Shape:
        try:
            return TypeAdapter(shape).validate_python(self.json())
        except ValidationError:
            raise ConnectorError(
                f"That is not {self.system}'s answer. Check the connection's url."
            ) from None


class NotSent(Unreachable):
    """The system did not act on the call: no connection was made, or it asked us to slow down."""


def segment(name: object) -> str:
    """`name` as one part of a path, whatever it holds."""
    quoted = quote(str(name), safe="")
    return quoted.replace(".", "%2E") if quoted in (".", "..") else quoted


@cache
def trusted_certificates() -> ssl.SSLContext:
    """Loading them takes longer than most calls do."""
    return ssl.create_default_context()


def basic(username: str, password: str) -> dict[str, str]:
    """The header for basic authentication. Either may be a reference to a secret."""
    pair = f"{secrets.resolve(username)}:{secrets.resolve(password)}"
    return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}


class Api:
    """A reply's text can quote a row or a secret, so no error here repeats it (rule 13)."""

    def __init__(
        self,
        system: str,
        address: str,
        headers: Mapping[str, str] | None = None,
        *,
        needs: str = "Check the connection's credentials and what they may do.",
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        """`needs` is the remedy for a 401 or 403."""
        import httpx2

        self.system, self.address, self._needs = system, resolve_address(address), needs
        self.headers = dict(headers or {})
        is_local = is_loopback(urlsplit(self.address).hostname or "")
        self._client = httpx2.Client(
            timeout=timeout, verify=trusted_certificates(), trust_env=not is_local
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=query or None).json()

    def call(
        self,
        method: str,
        path: str,
        *,
        allow: Container[int] = (),
        repeatable: bool = False,
        **options: Any,
    ) -> Reply:
        """Return a 2xx reply, or one whose status is in `allow`. `options` go to httpx.

        A call that may have been acted on is repeated only if it is a GET or `repeatable`.
        """
        for tried in range(1, TRIES + 1):
            pause = FIRST_PAUSE_SECONDS * 2 ** (tried - 1)
            try:
                reply = self._send(method, path, options)
                if 200 <= reply.status < 300 or reply.status in allow:
                    return reply
                asked = reply.headers.get("Retry-After", "")
                pause = int(asked) if asked.isdecimal() and len(asked) < 10 else pause
                raise self._explain(method, path, reply.status)
            except Unreachable as error:
                may_repeat = method == "GET" or repeatable or isinstance(error, NotSent)
                if not may_repeat or tried == TRIES or pause > MAX_PAUSE_SECONDS:
                    if isinstance(error, NotSent) and tried > 1 and repeatable:
                        # An earlier try may have got through.
                        raise Unreachable(str(error)) from None
                    raise
            time.sleep(pause)
        raise AssertionError("The last try returns or raises.")

    def _send(self, method: str, path: str, options: dict[str, Any]) -> Reply:
        import httpx2

        headers = self.headers | options.get("headers", {})
        try:
            with self._client.stream(
                method, self.address + path, **options | {"headers": headers}
            ) as response:
                return Reply(
                    self.system, response.status_code, response.headers, self._read(response)
                )
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise NotSent(
                f"{self.system} cannot be reached. Check the connection's url and its certificate."
            ) from None
        except httpx2.TimeoutException:
            raise Unreachable(f"{self.system} did not answer in time.") from None
        except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
            raise Refused(
                f"A secret or name for {self.system} holds a character that HTTP cannot carry."
            ) from None
        except httpx2.HTTPError:
            raise Unreachable(f"The connection to {self.system} was lost.") from None

    def _read(self, response: "httpx2.Response") -> bytes:
        body, give_up_at = bytearray(), time.monotonic() + 6 * TIMEOUT_SECONDS
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise ConnectorError(f"{self.system} sent more than {MAX_REPLY_BYTES >> 20} MB.")
            if time.monotonic() > give_up_at:
                raise Unreachable(f"{self.system} did not finish its answer in time.")
        return bytes(body)

    def _explain(self, method: str, path: str, status: int) -> ConnectorError:
        call = f"{method} {path.partition('?')[0]} (HTTP {status})"
        if status == 429:
            return NotSent(f"{self.system} is limiting the rate of calls. Try again later.")
        if status >= 500 or status == 408:
            fault = InternalFault if status == 500 else Unreachable
            return fault(f"{self.system} failed on {call}. Check that it is healthy.")
        if status in (401, 403):
            return Refused(f"{self.system} refused {call}. {self._needs}", status)
        if status == 404 or status < 400:
            remedy = "Check the name, and the connection's url."
            return Refused(f"{self.system} has nothing at {call}. {remedy}", status)
        return Refused(f"{self.system} refused {call}.", status)
