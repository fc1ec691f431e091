"""Opens the Resolve button's form from the listener, as a click's trigger would expire in a queue."""

import logging
from concurrent.futures import ThreadPoolExecutor

from bot.processes.logs import bind_request_id
from bot.wiring import ListenerWiring
from handlers.resolve_form import form_for
from infra.chat.slack.api import SlackApi
from infra.core.errors import GemmaError
from infra.core.request import Request
from jobs.incidents.views.closing import no_form_card

log = logging.getLogger(__name__)


class ResolveForm:
    """It shows nothing of the incident, so the role is checked only when it is submitted."""

    def __init__(self, wiring: ListenerWiring) -> None:
        self._wiring = wiring
        self._threads = ThreadPoolExecutor(2)  # so that a slow Slack cannot make the acknowledgement late

    def open(self, click: Request, trigger: str) -> None:
        self._threads.submit(self._open, click, trigger)

    def _open(self, click: Request, trigger: str) -> None:
        with bind_request_id(click.id):
            try:
                SlackApi(self._wiring.settings.env).once(
                    "views.open", trigger_id=trigger, view=form_for(click)
                )
            except GemmaError as error:
                log.warning("the form to resolve an incident did not open: %s", error)
                self._offer_the_command(click)

    def _offer_the_command(self, click: Request) -> None:
        try:
            chat = self._wiring.slack_without_redis()
            chat.show_ephemeral(click.place, click.actor.id, no_form_card(click.args["id"]))
        except GemmaError as error:
            log.error("could not say that the form did not open: %s", error)
