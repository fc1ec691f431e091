"""Calls to Slack, with its failures in our terms."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import URLError

import httpx
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_handlers import (
    ConnectionErrorRetryHandler,
    RateLimitErrorRetryHandler,
    ServerErrorRetryHandler,
)
from tenacity import (
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_before_delay,
    wait_exponential,
)

from infra.clouds.reply_limit import limit_replies
from infra.core.environment import Environment
from infra.core.errors import ConfigError, Interrupted, Refused, Unavailable
from infra.core.records import Json

limit_replies()

log = logging.getLogger(__name__)

T = TypeVar("T")

TIMEOUT = 10
MAX_ATTEMPTS = 4
BACKOFF = wait_exponential(0.25, exp_base=4, max=2)
MAX_THROTTLED_SECONDS = 40  # for one call, in all
MAX_PAGES = 25
RESTRICTED = "restricted_action"  # a suffix may say why, as in restricted_action_read_only_channel

_INVITE = "Invite it there with /invite @gemma."
_NEW_TOKEN = "Set SLACK_BOT_TOKEN to the Bot User OAuth Token on the app's OAuth & Permissions page."
_REFUSALS = {
    "not_in_channel": ("The bot is not in that channel.", _INVITE),
    "channel_not_found": ("That channel is private or does not exist.", _INVITE),
    "is_archived": ("That channel is archived.", "Unarchive it, or use another."),
    RESTRICTED: ("The workspace does not let the bot post there.", "Ask an admin to allow it."),
    "file_not_found": ("Slack does not show the bot that file.", "Upload it again where the bot is."),
    "invalid_auth": ("Slack does not accept the bot's token.", _NEW_TOKEN),
    "not_authed": ("Slack does not accept the bot's token.", _NEW_TOKEN),
    "not_allowed_token_type": ("The token is not a bot token (xoxb-…).", _NEW_TOKEN),
    "token_revoked": ("The bot's token was revoked.", _NEW_TOKEN),
    "token_expired": ("The bot's token has expired.", _NEW_TOKEN),
    "account_inactive": ("The app was removed from the workspace.", f"Install it again. {_NEW_TOKEN}"),
    "plan_upgrade_required": ("User groups need a paid Slack plan.", "List people's ids under [access]."),
    "no_such_subteam": ("Slack has no such user group.", "Check the ids that start with S under [access]."),
    "user_not_found": ("Slack does not know that person.", "Check the user's id."),
}
_SERVER_ERRORS = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}


class SlackRefused(Refused):
    def __init__(self, code: str, cause: str, fix: str) -> None:
        super().__init__(f"{cause.removesuffix('.')} ({code}).", fix)
        self.code = code


class NoAnswer(Interrupted):
    """Slack may or may not have acted."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"Slack did not answer ({detail}).", "Try again, or see slack-status.com.")


class ReplyLost(NoAnswer):
    """The request was sent whole, and then its reply timed out or broke off."""


class Throttled(Interrupted):
    def __init__(self, retry_after: object) -> None:
        self.seconds = max(int(str(retry_after)), 1) if str(retry_after).isdecimal() else 1
        super().__init__("Slack is limiting the bot's rate.", f"Try again in {self.seconds} s.")


def web_client(env: Environment) -> WebClient:
    """For Bolt, whose own calls are all safe to repeat."""
    if env.slack_bot_token is None:
        raise ConfigError("SLACK_BOT_TOKEN is not set.", _NEW_TOKEN)
    if not env.slack_api_url.startswith(("https://", "http://")):
        raise ConfigError("SLACK_API_URL is not a web address.", "Write it like https://slack.com/api/.")
    return WebClient(
        token=env.slack_bot_token.get_secret_value(),
        base_url=env.slack_api_url.rstrip("/") + "/",
        timeout=TIMEOUT,
        retry_handlers=[
            ConnectionErrorRetryHandler(2),
            ServerErrorRetryHandler(2),
            RateLimitErrorRetryHandler(2),
        ],
    )


def with_retries(attempt: Callable[[], T], sleep: Callable[[float], None] = time.sleep) -> T:
    """Try again while Slack fails or throttles, within MAX_ATTEMPTS and MAX_THROTTLED_SECONDS."""
    retrying = partial(Retrying, sleep=sleep, reraise=True)
    if_failed = retrying(
        retry=retry_if_exception_type(NoAnswer), wait=BACKOFF, stop=stop_after_attempt(MAX_ATTEMPTS)
    )
    if_throttled = retrying(
        retry=retry_if_exception_type(Throttled),
        wait=_retry_after,
        stop=stop_before_delay(MAX_THROTTLED_SECONDS),
    )
    return if_throttled(lambda: if_failed(attempt))


def at_most_once(call: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
    """For an ephemeral message. It cannot be looked for, and a slow Slack has nearly always shown it."""
    try:
        call(*arguments, **keywords)
    except ReplyLost as error:
        log.warning("a private reply was not confirmed, and is not sent again: %s", error.cause)


def _retry_after(state: Any) -> float:
    """With jitter, so that workers do not return together."""
    return float(state.outcome.exception().seconds) + random.uniform(0, 0.25)


class SlackApi:
    def __init__(self, env: Environment) -> None:
        self.client = web_client(env)
        self.client.retry_handlers = []  # the SDK would repeat a post that Slack has already taken

    def call(self, method: str, **arguments: Any) -> Json:
        """For a method that is safe to repeat."""
        return with_retries(lambda: self.once(method, **arguments))

    def once(self, method: str, **arguments: Any) -> Json:
        return dict(self._reply(method, **arguments).data)

    def granted_scopes(self) -> set[str] | None:
        """None if Slack does not say."""
        headers = with_retries(lambda: self._reply("auth.test")).headers
        listed = next((value for name, value in headers.items() if name.lower() == "x-oauth-scopes"), None)
        return None if listed is None else {scope.strip() for scope in listed.split(",")}

    def _reply(self, method: str, **arguments: Any) -> Any:
        try:
            return getattr(self.client, method.replace(".", "_"))(**arguments)
        except SlackApiError as error:
            raise _explained(method, error.response) from error
        except URLError as error:  # urllib wraps only what fails before the request has been sent
            raise NoAnswer(str(error)) from error
        except (OSError, HTTPException) as error:
            raise ReplyLost(str(error) or type(error).__name__) from error

    def pages(self, method: str, field: str, **arguments: Any) -> Iterator[Json]:
        cursor = None
        for _ in range(MAX_PAGES):
            page = self.call(method, cursor=cursor, **arguments)
            yield from page.get(field) or []
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return


def send(url: str, **body: Any) -> None:
    """POST to an address that Slack gave out. It is a secret itself, and needs no token."""
    try:
        with httpx.stream("POST", url, timeout=TIMEOUT, **body) as reply:
            pass  # the status says it all, so the body is not read
    except (httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError) as error:
        raise ReplyLost(type(error).__name__) from None
    except httpx.HTTPError as error:
        raise NoAnswer(type(error).__name__) from None
    raise_if_busy(reply)
    if not reply.is_success:
        raise SlackRefused(
            f"HTTP {reply.status_code}",
            "Slack no longer takes replies to that command.",
            "Invite the bot with /invite @gemma, and run it again.",
        )


def raise_if_busy(reply: httpx.Response) -> None:
    if reply.status_code == 429:
        raise Throttled(reply.headers.get("Retry-After"))
    if reply.is_server_error:
        raise NoAnswer(f"HTTP {reply.status_code}")


def _explained(method: str, response: Any) -> Refused | Unavailable:
    if isinstance(response, dict):  # what the SDK gives when the body is not JSON
        status, headers, body = response.get("status", 0), response.get("headers", {}), {}
    else:
        status, headers = response.status_code, response.headers
        body = response.data if isinstance(response.data, dict) else {}
    code = str(body.get("error", ""))
    if status == 429 or code in ("ratelimited", "rate_limited"):
        return Throttled(headers.get("Retry-After"))
    if status >= 500:
        return NoAnswer(f"HTTP {status}")
    if code in _SERVER_ERRORS:
        return NoAnswer(code)
    if not code.isidentifier():
        return SlackRefused(f"HTTP {status}", "The reply was not from Slack's API.", "Check SLACK_API_URL.")
    if code == "missing_scope":
        cause = f"The Slack app lacks the scope {body.get('needed') or f'for {method}'}."
        return SlackRefused(code, cause, "Add it under OAuth & Permissions, then reinstall the app.")
    unknown = (f"Slack refused {method}.", f"See docs.slack.dev/reference/methods/{method}.")
    kind = RESTRICTED if code.startswith(RESTRICTED) else code
    return SlackRefused(code, *_REFUSALS.get(kind, unknown))
