"""Finds the alert channels as `serve` starts. One that is gone must not cost the others their triage."""

import logging
import threading
import time

from bot.wiring import ListenerWiring
from infra.chat.slack.api import SlackApi, SlackRefused
from infra.core.card import Bullets, Card
from infra.core.errors import GemmaError, Refused
from infra.core.records import DAY, short_id
from infra.core.request import Place
from jobs.runtime.views.text import with_code

log = logging.getLogger(__name__)


def alert_channels(wiring: ListenerWiring) -> frozenset[str]:
    names = wiring.settings.slack.alert_channels
    if not names:
        log.warning("no alert will be triaged: set alert_channels under [slack] in gemma-sre.toml")
    found, problems = {}, []
    for name in names:
        try:
            found[name] = wiring.slack_without_redis().channel_id(name)
        except SlackRefused:
            raise  # the token or a scope is wrong, for every channel
        except Refused as refusal:
            problems.append(str(refusal))
    threading.Thread(target=_report, args=(wiring, found, problems), daemon=True).start()
    return frozenset(found.values())


def _report(wiring: ListenerWiring, found: dict[str, str], problems: list[str]) -> None:
    try:
        problems += filter(None, (_problem_with(wiring, *channel) for channel in found.items()))
        for problem in problems:
            log.error("an alert channel is not served: %s", problem)
        if problems:
            _tell_operators(wiring, problems)
    except GemmaError as error:
        log.warning("the operators were not told of the alert channels' state: %s", error)


def _problem_with(wiring: ListenerWiring, name: str, channel: str) -> str | None:
    try:
        info = SlackApi(wiring.settings.env).call("conversations.info", channel=channel).get("channel", {})
    except SlackRefused as refusal:
        return f"{name}: {refusal}"
    if info.get("is_archived"):
        return f"{name} is archived. Unarchive it, or take it out of alert_channels."
    return None if info.get("is_member", True) else f"The bot is not in {name}. Type `/invite @gemma` there."


def _tell_operators(wiring: ListenerWiring, problems: list[str]) -> None:
    """Once a day, however often `serve` restarts."""
    card = Card(
        "I cannot triage the alerts in every channel.", [Bullets([*map(with_code, problems)])], "warning"
    )
    for operator in wiring.settings.access.operators:
        for user in wiring.slack.group_members(operator) if operator.startswith("S") else [operator]:
            key = short_id("alert-channels", user, time.time() // DAY, *problems)
            try:
                wiring.slack.show(Place(channel=user), key, card)
            except Refused as refusal:
                log.warning("%s was not told: %s", user, refusal)
