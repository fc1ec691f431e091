"""Turns due timers into jobs. Every `serve` runs one, and each timer goes to just one of them."""

import time

from bot.wiring import Wiring
from infra.core.request import NOWHERE, SYSTEM, Request
from infra.settings.base import Settings
from infra.store.base import TIMER_REPEAT_SECONDS, Timer
from jobs.deployments.recovery import RECOVER_TIMERS
from jobs.incidents.monitor import MONITOR
from jobs.runtime.command import Command

_DEDUPLICATE_SECONDS = 20


def tick(wiring: Wiring) -> None:
    now = time.time()
    due: dict[tuple[Command, str], Timer] = {}
    for timer in wiring.store.claim_due(now, TIMER_REPEAT_SECONDS):
        if command := wiring.jobs.commands.get(timer.command):  # or else a newer release's clock will run it
            due.setdefault((command, "all" if command.one_at_a_time else timer.id), timer)
    for (command, key), timer in due.items():
        # The queue ignores an id that is still waiting or running; a lost job's id ages out.
        _enqueue(wiring, command, f"{key}-{int(now // _DEDUPLICATE_SECONDS)}", {"id": timer.id})
    wiring.meter.clock_ticked()
    for command in (RECOVER_TIMERS, MONITOR) if _should_monitor(wiring.settings) else (RECOVER_TIMERS,):
        if not wiring.store.rate_limit(command.name, 1, wiring.settings.incidents.watch_every):
            _enqueue(wiring, command, str(int(now // command.timeout)), {})


def _should_monitor(settings: Settings) -> bool:
    return bool(settings.slack.alert_channels and settings.env.slack_bot_token)


def _enqueue(wiring: Wiring, command: Command, key: str, args: dict[str, str]) -> None:
    request = Request(
        id=f"timer-{command.name}-{key}", actor=SYSTEM, place=NOWHERE, command=command.name, args=args
    )
    wiring.jobs.enqueue(request, remember=False)
