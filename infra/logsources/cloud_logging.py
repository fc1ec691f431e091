"""Google Cloud Logging, through `entries.list`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from google.api_core import exceptions as api
from google.cloud.logging import Client

from infra.clouds.gcp import TIMEOUT_SECONDS, client_arguments, error_message, gcp_errors, gcp_project
from infra.core.environment import Environment
from infra.core.errors import (
    ConfigError,
    GemmaError,
    QueryRejected,
    SourceDenied,
    SourceError,
    SourceMissing,
    SourceThrottled,
    SourceUnreadable,
    Unavailable,
)
from infra.logsources.base import (
    QUOTABLE,
    Budget,
    LogPage,
    LogQuery,
    LogRef,
    SharedRateLimit,
    SourceContext,
    Window,
)
from infra.logsources.entries import event_of
from infra.logsources.rate_limit import RateLimiter

PAGE_ENTRIES = 1000
FILTER_CHARS = 20_000
REQUESTS_A_MINUTE = 56  # of a project's 60; the rest is for people with gcloud

# An entry with no request, such as all of a program's output, is compared as if its status were 0.
_SUCCESSFUL_REQUEST = "httpRequest.status>=100 AND httpRequest.status<400 AND severity<WARNING"
_SEARCH_CHARS = 500
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def open_log(ref: LogRef, context: SourceContext) -> "CloudLoggingLog":
    return CloudLoggingLog(ref, context.env, context.shared_limit)


class CloudLoggingLog:
    def __init__(self, ref: LogRef, env: Environment, shared_limit: SharedRateLimit | None) -> None:
        self._ref = ref
        self._env = env
        self._shared_limit = shared_limit
        self._has_request_log = False

    @property
    def name(self) -> str:
        return str(self._ref)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        with self._errors():
            project = self._project
        body = {
            "resourceNames": [f"projects/{project}"],
            "filter": self._filter(query),
            "orderBy": "timestamp desc" if query.newest_first else "timestamp asc",
            "pageSize": min(query.limit or PAGE_ENTRIES, PAGE_ENTRIES),
        } | ({"pageToken": query.cursor} if query.cursor else {})
        return self._limiter.send(lambda: self._list(body, budget), budget)

    def link(self, window: Window, containing: str = "") -> str | None:
        try:
            project = self._project
        except GemmaError:
            return None
        # The console reads bare parentheses as its own syntax, even after one decoding.
        query = quote(self._selection(containing), safe="").replace("%28", "%2528").replace("%29", "%2529")
        times = f"{_stamp(window.start)}%2F{_stamp(window.end)}"
        page = "https://console.cloud.google.com/logs/query"
        return f"{page};query={query};timeRange={times}?project={quote(project, safe='')}"

    @cached_property
    def _project(self) -> str:
        return gcp_project(self._ref.project, self._env)

    @cached_property
    def _limiter(self) -> RateLimiter:
        return RateLimiter(f"Cloud Logging in {self._project}", REQUESTS_A_MINUTE, 61, self._shared_limit)

    @cached_property
    def _client(self) -> Any:
        return Client(project=self._project, _use_grpc=False, **client_arguments(self._env))

    def _list(self, body: dict[str, Any], budget: Budget) -> LogPage:
        timeout = max(1, min(TIMEOUT_SECONDS, budget.seconds_left))
        with self._errors():
            # Client.list_entries follows page tokens by itself and takes no timeout: it cannot be budgeted.
            reply = self._client.logging_api.api_request("POST", "/entries:list", data=body, timeout=timeout)
            entries = reply.get("entries") or []
            events = [event for event in map(event_of, entries) if event.at is not None]
        self._has_request_log |= any("httpRequest" in entry for entry in entries)
        return LogPage(events, reply.get("nextPageToken") or None)

    def _selection(self, containing: str) -> str:
        target = self._ref.target.strip()
        selection = f"({target}\n)" if "--" in target else f"({target})"  # a comment runs to its line's end
        text = max(_CONTROL.split(containing), key=len)[:_SEARCH_CHARS]
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'{selection} AND "{escaped}"' if text else selection

    def _filter(self, query: LogQuery) -> str:
        start, end = query.window
        # Entries have nanoseconds and our times do not, so the end is the next microsecond, left out.
        text = f'{self._selection(query.containing)} AND timestamp>="{_stamp(start)}"'
        text += f' AND timestamp<"{_stamp(end + 1e-6)}"'
        if query.excluding and self._has_request_log:
            text += f" AND NOT ({_SUCCESSFUL_REQUEST})"  # these have no text for a phrase to match
        for phrase in filter(QUOTABLE.fullmatch, query.excluding):
            if len(longer := f'{text} AND NOT "{phrase}"') <= FILTER_CHARS:
                text = longer
        return text

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with gcp_errors("read Cloud Logging"):
                try:
                    yield
                except (api.BadRequest, api.Forbidden, api.NotFound, api.TooManyRequests) as error:
                    raise self._explained(error) from error
        except (SourceError, Unavailable):
            raise
        except ConfigError as error:
            raise SourceDenied(error.cause, error.fix) from error
        except GemmaError as error:
            raise SourceUnreadable(error.cause, error.fix) from error
        except (ValueError, AttributeError) as error:
            raise SourceUnreadable(
                "The answer was not Cloud Logging's.", "Check GEMMA_SRE_GCP_ENDPOINT and any proxy."
            ) from error

    def _explained(self, error: api.GoogleAPICallError) -> SourceError:
        message = error_message(error)
        if isinstance(error, api.NotFound):
            return SourceMissing(
                f"Cloud Logging has no project {self._project}.", "Check `project` in gemma-sre.toml."
            )
        if isinstance(error, api.Forbidden):
            return SourceDenied(
                f"Access to the logs of {self._project} was denied: {message}.",
                "Grant roles/logging.viewer to the account that I use.",
            )
        if isinstance(error, api.TooManyRequests):
            return SourceThrottled(
                f"Cloud Logging throttled the reading: {self._project} has a quota of 60 requests a minute.",
                "Try again in a minute.",
            )
        return QueryRejected(
            f"Cloud Logging rejected the filter: {message}.", "Try the text after `gcp:` in Logs Explorer."
        )


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
