"""The Bolt app. Its listeners only read an event and queue it."""

import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from slack_bolt import Ack, App, BoltContext
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from bot.processes.logs import bind_request_id
from bot.slack.after_ack import AfterAck
from bot.slack.resolve_form import ResolveForm
from bot.slack.token_form import TokenForm
from bot.wiring import ListenerWiring
from handlers.alerts.events import read_channel_message, stays_in_history
from handlers.buttons import read_click, read_home_opened
from handlers.commands import read_slash_command
from handlers.mentions import read_direct_message, read_mention
from handlers.resolve_form import CALLBACK as RESOLVE_CALLBACK
from handlers.resolve_form import read_submission
from handlers.shortcut import SHORTCUT, read_shortcut
from handlers.token_form import CALLBACK
from infra.chat.slack.api import web_client
from infra.chat.slack.blocks import render
from infra.core.errors import GemmaError, Unavailable, UsageError
from infra.core.records import MINUTE
from infra.core.request import Request
from jobs.capacity.token import TOKEN
from jobs.incidents.closing import RESOLVE
from jobs.runtime.dispatch import submit
from jobs.runtime.views.errors import error_card, not_queued_card

log = logging.getLogger(__name__)
# Bolt finds SLACK_BOT_TOKEN by itself, and warns at every start that it will use our client instead.
logging.getLogger("slack_bolt.App").addFilter(lambda record: "`token` will be unused" not in str(record.msg))

# With no Redis, nothing else will try again.
_RETRY_NOTICE = Retrying(retry=retry_if_exception_type(Unavailable), stop=stop_after_attempt(5), reraise=True)
_IN_ORDER_SECONDS = 0.75

Payload = dict[str, Any]
Accept = Callable[[Request | None], None]


def build_app(wiring: ListenerWiring, alert_channels: frozenset[str], *, verify_signatures: bool) -> App:
    env = wiring.settings.env
    app = App(
        client=web_client(env),
        signing_secret=env.slack_signing_secret.get_secret_value() if env.slack_signing_secret else "",
        request_verification_enabled=verify_signatures,
        # Slack never resends what was acknowledged, so what cannot be found again goes to Redis first.
        process_before_response=True,
    )
    accept, token_form = _acceptor(wiring), TokenForm(wiring.settings)
    resolve_form = ResolveForm(wiring)
    app.view(CALLBACK)(token_form.on_submission)

    @app.command(re.compile(""))  # whatever the workspace has named it
    def on_command(ack: Ack, body: Payload) -> None:
        try:
            if (request := read_slash_command(body)).command == TOKEN.name:
                token_form.open(request, body["trigger_id"])
            else:
                _queue(wiring, request)
        except UsageError as error:
            ack(**render(error_card(error), datetime.now(UTC)))
        except Unavailable as error:
            ack(**render(not_queued_card(error), datetime.now(UTC)))
        else:
            ack()

    @app.action(re.compile(""))
    def on_click(ack: Ack, body: Payload) -> None:
        if (click := read_click(body)) and click.command == RESOLVE.name:
            resolve_form.open(click, body["trigger_id"])
        else:
            accept(click)
        ack()

    @app.view(RESOLVE_CALLBACK)
    def on_resolve(ack: Ack, body: Payload) -> None:
        accept(read_submission(body))
        ack()

    @app.message_shortcut(SHORTCUT)
    def on_shortcut(ack: Ack, body: Payload) -> None:
        accept(read_shortcut(body))
        ack()

    _listen_to_events(app, wiring, alert_channels, accept)
    return app


def _listen_to_events(
    app: App, wiring: ListenerWiring, alert_channels: frozenset[str], accept: Accept
) -> None:
    after_ack = AfterAck()

    def accept_alert(event: Payload, our_ids: set[str | None]) -> None:
        accept(read_channel_message(event, our_ids))

    @app.event("app_mention")
    def on_mention(event: Payload, context: BoltContext) -> None:
        accept(read_mention(event, context.bot_user_id or ""))

    @app.event("message")
    def on_message(event: Payload, context: BoltContext) -> None:
        if event.get("channel_type") in ("im", "mpim"):
            accept(read_direct_message(event, context.bot_user_id or ""))
        elif event.get("channel") in alert_channels:
            take = partial(accept_alert, event, {context.bot_id, context.bot_user_id})
            if stays_in_history(event):  # so catching up finds it, should we die first
                after_ack.do(take)
            else:
                after_ack.finish(_IN_ORDER_SECONDS)  # a resolve should not overtake its alert
                take()

    @app.event("app_home_opened")
    def on_home_opened(event: Payload) -> None:
        if request := read_home_opened(event):
            with suppress(Unavailable):  # the tab stays as it was, and says when that was
                _queue(wiring, request)

    @app.event(re.compile(""))
    def on_anything_else() -> None:
        """Slack keeps resending an event that nobody acknowledges."""


def _queue(wiring: ListenerWiring, request: Request) -> None:
    with bind_request_id(request.id):
        try:
            submit(wiring.jobs, request)
        except Unavailable as error:
            log.error("%s was not queued: %s", request.command, error)
            raise
        log.info("%s accepted from %s", request.command, request.actor.id)


def _acceptor(wiring: ListenerWiring) -> Accept:
    notices = ThreadPoolExecutor(2)  # so that a slow Slack cannot make an acknowledgement late
    quiet_until: dict[str, float] = {}  # by channel: a storm of alerts must not become a storm of notices

    def report_not_queued(request: Request, error: Unavailable) -> None:
        if alert := request.actor.is_system:
            if time.monotonic() < quiet_until.get(request.place.channel, 0):
                return
            quiet_until[request.place.channel] = time.monotonic() + MINUTE
        chat, card = wiring.slack_without_redis(), not_queued_card(error, alert=alert)
        try:
            _RETRY_NOTICE(chat.show, request.place, request.id, card)
        except GemmaError as failure:
            with bind_request_id(request.id):
                log.error("could not say that %s was not queued: %s", request.command, failure)

    def accept(request: Request | None) -> None:
        if request is None:
            return
        try:
            _queue(wiring, request)
        except Unavailable as error:
            notices.submit(report_not_queued, request, error)

    return accept
