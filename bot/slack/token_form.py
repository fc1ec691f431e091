"""Runs `token` inside the bot, after the acknowledgement, so that the secret never enters a queue."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import SecretStr
from slack_bolt import Ack

from bot.processes.logs import bind_request_id
from bot.slack.ui import SlackUi
from bot.wiring import ListenerWiring, Wiring
from handlers.token_form import FIELD, form_for, read_submission
from infra.chat.slack.api import SlackApi, SlackRefused
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.request import Request
from infra.settings.base import Settings
from jobs.capacity.token import checked
from jobs.runtime.context import Context
from jobs.runtime.dispatch import handle_once
from jobs.runtime.views.errors import error_card

log = logging.getLogger(__name__)


class TokenForm:
    """The command runs twice, and the role is checked both times: to open the form, and to store."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(4)

    def open(self, request: Request, trigger: str) -> None:
        wiring = ListenerWiring(self._settings)  # a trigger lasts three seconds
        self._threads.submit(_run, wiring.context(request, _OpeningUi(wiring, request, trigger)))

    def on_submission(self, ack: Ack, body: dict[str, Any]) -> None:
        request, typed = read_submission(body)
        try:
            token = checked(typed)
        except UsageError as error:
            ack(response_action="errors", errors={FIELD: str(error)})
        else:
            ack()
            wiring = Wiring(self._settings)
            self._threads.submit(_run, wiring.context(request, _SubmittedUi(wiring, request, token)))


class _OpeningUi(SlackUi):
    def __init__(self, wiring: Wiring, request: Request, trigger: str) -> None:
        super().__init__(wiring.settings, request, wiring)
        self._trigger = trigger

    def ask_secret(self, purpose: str) -> None:
        form = form_for(self._request, purpose)
        try:
            SlackApi(self._settings.env).once("views.open", trigger_id=self._trigger, view=form)
        except SlackRefused as error:
            raise Refused(f"The form did not open ({error.code}).", "Run `/gemma token` again.") from error


class _SubmittedUi(SlackUi):
    def __init__(self, wiring: Wiring, request: Request, token: SecretStr) -> None:
        super().__init__(wiring.settings, request, wiring)
        self._token = token

    def ask_secret(self, purpose: str) -> SecretStr:
        return self._token


def _run(ctx: Context) -> None:
    with bind_request_id(ctx.request.id):
        try:
            _run_without_retry(ctx)
        except Exception:  # an executor would keep it to itself
            log.exception("the outcome of %s was not shown", ctx.request.id)


def _run_without_retry(ctx: Context) -> None:
    """A retry would have neither the trigger nor the token, so the person is told instead."""
    try:
        handle_once(ctx)
    except GemmaError as error:
        ctx.ui.chat.show_ephemeral(ctx.request.place, ctx.request.actor.id, error_card(error))
