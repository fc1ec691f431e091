"""Google's JSON APIs, for those whose SDK is not worth its weight."""

from collections.abc import Iterator
from typing import Any

from google.api_core import exceptions as api
from google.auth.transport.requests import AuthorizedSession

from infra.clouds.gcp import TIMEOUT_SECONDS, gcp_credentials
from infra.core.environment import Environment
from infra.core.records import Json

_MAX_PAGES = 20
_TRANSIENT = {"rateLimitExceeded", "resourceNotReady"}  # Compute Engine sends these as 403 and 400


class GoogleApi:
    """Call it inside `gcp_errors`: it raises what Google's own clients do, such as NotFound and Conflict."""

    def __init__(self, host: str, env: Environment, seconds: float = TIMEOUT_SECONDS) -> None:
        """`host` is the first label of the API's address, such as `compute`."""
        self._base = (env.gemma_sre_gcp_endpoint or f"https://{host}.googleapis.com").rstrip("/")
        self._session = AuthorizedSession(gcp_credentials(env))
        self._seconds = seconds

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        reply = self._session.request(
            method, f"{self._base}/{path}", params=query, json=body, timeout=self._seconds
        )
        if not reply.ok:
            error = api.from_http_response(reply)
            reasons = {each.get("reason") for each in error.errors if isinstance(each, dict)}
            raise api.ServiceUnavailable(error.message) if reasons & _TRANSIENT else error
        try:
            document = reply.json() if reply.content else {}
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise api.BadGateway("the reply was not a JSON object")
        return document

    def get(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except api.NotFound:
            return None

    def items(self, path: str, **query: Any) -> list[Json]:
        return [item for page in self.pages(path, _MAX_PAGES, **query) for item in page.get("items", ())]

    def pages(self, path: str, max_pages: int, **query: Any) -> Iterator[Json]:
        """The last one still has a `nextPageToken` if there were more than `max_pages`."""
        token = None
        for _ in range(max_pages):
            yield (page := self.call("GET", path, pageToken=token, **query))
            if not (token := page.get("nextPageToken")):
                return
