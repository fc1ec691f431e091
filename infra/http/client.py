"""Requests to one configured server: a time limit, a bounded reply, and errors that name the cause and fix.

A URL may hold a user and a password. They become a header at once, so no message or log can show them.
"""

import functools
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import httpx
import orjson

from infra.core.errors import (
    QueryRejected,
    SourceDenied,
    SourceError,
    SourceMissing,
    SourceThrottled,
    SourceUnreadable,
    Unavailable,
)
from infra.core.redaction import redact

CONNECT_SECONDS = 5
MAX_REPLY_BYTES = 32_000_000

_DETAIL_CHARS = 200
_URL = re.compile(r"(?i)(?P<scheme>https?://)(?:(?P<login>[^/?#]*)@)?(?P<rest>[^@?#\s]+)")


class ServerDown(SourceUnreadable, Unavailable):
    """It was not reached, or it failed. Another try may work."""


class ReplyTooLarge(SourceUnreadable):
    pass


class HttpClient:
    """Making one calls nothing. It raises only SourceErrors, and follows no redirect."""

    def __init__(
        self,
        name: str,  # for messages: "Prometheus"
        url: str,
        *,
        url_variable: str,  # for messages: "PROMETHEUS_URL"
        credentials: str = "",  # for messages: where they are set, if not in the URL
        headers: Mapping[str, str] | None = None,
        auth: httpx.Auth | None = None,  # for a URL with no user in it
        ca_file: str | None = None,  # a private authority, trusted as well as the usual ones
        ca_variable: str = "SSL_CERT_FILE",  # for messages
    ) -> None:
        self.name = name
        self.url, login = split_login(url, url_variable)
        self._check_url = f"Check {url_variable}."
        self._credentials = credentials or f"the user and password in {url_variable}"
        self._headers = dict(headers or {})
        self._auth = httpx.BasicAuth(*login) if login else auth
        self._ca_file = ca_file
        self._ca_variable = ca_variable

    def json(self, method: str, path: str, *, seconds: float, **request: Any) -> Any:
        """The body of a successful reply. `request` is httpx's: `params`, `json`, `data` or `headers`."""
        return self.decode(self.send(method, path, seconds=seconds, **request))

    def send(self, method: str, path: str, *, seconds: float, **request: Any) -> httpx.Response:
        """The whole reply, whatever its status."""
        deadline = time.monotonic() + seconds
        try:
            with self._client(seconds) as client, client.stream(method, self.url + path, **request) as reply:
                body = bytearray()
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise ReplyTooLarge(
                            f"{self.name}'s reply went on past {MAX_REPLY_BYTES / 1e6:.0f} MB.",
                            "Ask for less, with a shorter --since.",
                        )
                    if time.monotonic() > deadline:  # httpx times each read, and not their sum
                        raise httpx.ReadTimeout("")
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise self._of_transport(error, seconds) from None  # its text may hold a header
        reply.headers.pop("Content-Encoding", None)
        return httpx.Response(
            reply.status_code, headers=reply.headers, content=bytes(body), request=reply.request
        )

    def decode(self, reply: httpx.Response) -> Any:
        if not reply.is_success:
            raise self.error_of(reply)
        try:
            return orjson.loads(reply.content)
        except ValueError:
            raise self.not_understood() from None

    def not_understood(self) -> SourceUnreadable:
        return SourceUnreadable(
            f"The server at {self.url} does not answer as {self.name} does.", self._check_url
        )

    def error_of(self, reply: httpx.Response, detail: str = "") -> SourceError:
        """`detail` is the server's reason, for a caller that knows where to find it."""
        status, detail = reply.status_code, one_line(detail or _detail(reply))
        summary = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
        if status < 400:
            return SourceUnreadable(
                f"{self.name} answered with a redirect (HTTP {status}), which is never followed.",
                f"{self._check_url} It must be the final address, and not a sign-in page's.",
            )
        if status in (401, 403):
            return SourceDenied(f"{self.name} refused access ({summary}).", f"Check {self._credentials}.")
        if status in (404, 405):
            return SourceMissing(f"{self.name} has no {reply.request.url.path} ({summary}).", self._check_url)
        if status == 429:
            return SourceThrottled(f"{self.name} is too busy to answer ({summary}).", "Try again shortly.")
        if status < 500:
            return QueryRejected(f"{self.name} rejected the query ({summary}).")
        return ServerDown(f"{self.name} failed ({summary}).", "Check its health, and try again.")

    def _client(self, seconds: float) -> httpx.Client:
        secure = self.url.startswith("https:")
        return httpx.Client(
            auth=self._auth,
            headers=self._headers,
            # Half, so that a host that never accepts is reported as unreachable rather than slow.
            timeout=httpx.Timeout(seconds, connect=min(CONNECT_SECONDS, seconds / 2)),
            trust_env=secure,  # a proxy may tunnel TLS, but is never handed credentials in the clear
            verify=_certificates(self._ca_file) if secure else False,
        )

    def _of_transport(self, error: Exception, seconds: float) -> SourceError:
        where = f"{self.name} at {self.url}"
        if isinstance(error, httpx.InvalidURL):
            return SourceUnreadable(f"The address of {self.name} is not a valid URL.", self._check_url)
        if isinstance(error, httpx.LocalProtocolError | UnicodeError):
            return SourceDenied(
                f"The credentials for {self.name} cannot be sent in a header.",
                f"Check {self._credentials} for stray characters.",
            )
        if isinstance(error, httpx.TimeoutException) and not isinstance(error, httpx.ConnectTimeout):
            return SourceUnreadable(
                f"{where} did not answer within {seconds:.3g} s.", "Try again, or with a shorter --since."
            )
        reason = one_line(re.sub(r"^\[[^]]*\] | \(_ssl.*", "", str(error))) or "no answer"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return SourceDenied(
                f"The certificate of {where} is not trusted ({reason}).",
                f"If a private authority signed it, name that authority's PEM file in {self._ca_variable}.",
            )
        return ServerDown(f"{where} is unreachable ({reason}).", f"{self._check_url} Is the server up?")


def split_login(url: str, variable: str) -> tuple[str, tuple[str, str] | None]:
    """The address, which is safe to show, and the user and password that were in it."""
    if not (parts := _URL.fullmatch(url.strip())):
        raise SourceUnreadable(
            f"{variable} is not an http or https URL.",
            "Write it like https://user:password@host:port. In a password, write / ? # as %2F %3F %23.",
        )
    user, _, password = (parts["login"] or "").partition(":")
    login = (unquote(user), unquote(password)) if parts["login"] else None
    return parts["scheme"].lower() + parts["rest"].rstrip("/"), login


def one_line(text: str) -> str:
    """A server's own words, masked and short enough for a message."""
    line = " ".join(redact(text[:4000]).split()).rstrip(".")
    return line if len(line) <= _DETAIL_CHARS else line[: _DETAIL_CHARS - 1] + "…"


def _detail(reply: httpx.Response) -> str:
    """The message in an error's body. A proxy's HTML page has none worth showing."""
    try:
        found = orjson.loads(reply.content)
    except ValueError:
        return "" if reply.text.lstrip().startswith("<") else reply.text
    for key in ("error", "message", "Message", "reason"):
        if isinstance(found, dict):
            found = found.get(key, found)
    return found if isinstance(found, str) else ""


@functools.cache
def _certificates(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = httpx.create_ssl_context()
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        raise SourceDenied(
            f"The certificates in {ca_file or 'SSL_CERT_FILE'} cannot be read ({error.strerror}).",
            "Name a readable PEM file.",
        ) from error
    return context
