"""Runs `token` inside the bot, after the acknowledgement, so that the secret never enters a queue."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import SecretStr
from slack_bolt import Ack

from bot.processes.logs import about_request
from bot.wiring import ListenerServices, Wiring
from handlers.commands import FIELD, form_for, read_submission
from infra.chat.slack.api import SlackApi, SlackRefused
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.request import Request
from infra.settings.base import Settings
from jobs.capacity.token import checked
from jobs.runtime.dispatch import handle_once
from jobs.runtime.views.errors import error_card

log = logging.getLogger(__name__)


class TokenForm:
    """The command runs twice, and the role is checked both times: to open the form, and to store."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(4)

    def open(self, request: Request, trigger: str) -> None:
        self._threads.submit(_serve, _Opening(self._settings, request, trigger))

    def on_submission(self, ack: Ack, body: dict[str, Any]) -> None:
        request, typed = read_submission(body)
        try:
            token = checked(typed)
        except UsageError as error:
            ack(response_action="errors", errors={FIELD: str(error)})
        else:
            ack()
            self._threads.submit(_serve, _Submitted(self._settings, request, token))


class _Opening(Wiring):
    redis_patience = ListenerServices.redis_patience  # a trigger lasts three seconds

    def __init__(self, settings: Settings, request: Request, trigger: str) -> None:
        super().__init__(settings, request)
        self._trigger = trigger

    def ask_secret(self, purpose: str) -> None:
        form = form_for(self.request, purpose)
        try:
            SlackApi(self.settings.env).once("views.open", trigger_id=self._trigger, view=form)
        except SlackRefused as error:
            raise Refused(f"The form did not open ({error.code}).", "Run `/gemma token` again.") from error


class _Submitted(Wiring):
    def __init__(self, settings: Settings, request: Request, token: SecretStr) -> None:
        super().__init__(settings, request)
        self._token = token

    def ask_secret(self, purpose: str) -> SecretStr:
        return self._token


def _serve(services: Wiring) -> None:
    with about_request(services.request.id):
        try:
            _serve_without_retry(services)
        except Exception:  # an executor would keep it to itself
            log.exception("the outcome of %s was not shown", services.request.id)


def _serve_without_retry(services: Wiring) -> None:
    """A retry would have neither the trigger nor the token, so the person is told instead."""
    try:
        handle_once(services)
    except GemmaError as error:
        services.chat.show_ephemeral(services.request.place, services.request.actor.id, error_card(error))
