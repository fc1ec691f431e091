"""`mute`: no replies to some alerts, for a while."""

import time
from contextlib import suppress
from typing import Annotated, Self

from pydantic import Field, model_validator

from infra.core.alert import Alert
from infra.core.errors import Refused, UsageError
from infra.core.records import DAY, Record
from infra.core.times import format_duration, parse_duration
from jobs.incidents.views.incidents import muted_card, unmuted_card
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import topic_of

_MAX_SECONDS = 30 * DAY
_EVERYTHING = "*"


class Mute(Record):
    """`id` is the text to look for, in lower case."""

    KIND = "mute"
    LISTED = 200

    until: float

    def covers(self, alert_name: str, *names: str | None) -> bool:
        return (
            self.id in (_EVERYTHING, *(each.lower() for each in names if each))
            or self.id in alert_name.lower()
        )


class MuteArgs(Args):
    duration: Annotated[str, Syntax("DURATION", positional=True)] = Field(
        max_length=200, description="How long, such as 2h; or off."
    )
    text: Annotated[str | None, Syntax("TEXT", positional=True)] = Field(
        None,
        max_length=200,
        description="A service, or text in the alert's name. Default: this thread's alert, or else all.",
    )

    @model_validator(mode="after")
    def _has_a_duration(self) -> Self:
        _ = self.seconds_and_text
        return self

    @property
    def seconds_and_text(self) -> tuple[float, str | None]:
        """In either order. `off` is 0 seconds."""
        for duration, text in ((self.duration, self.text), (self.text, self.duration)):
            with suppress(ValueError):
                return 0 if (duration or "").lower() == "off" else parse_duration(duration or ""), text
        raise ValueError("say for how long, such as 2h, or off")


def mute(ctx: Context, args: MuteArgs) -> Result:
    seconds, text = args.seconds_and_text
    if seconds > _MAX_SECONDS:
        raise UsageError(
            f"A mute lasts at most {format_duration(_MAX_SECONDS)}.", "For longer, change the alert itself."
        )
    incident = ctx.store.get(Incident, topic_of(ctx.store, ctx.request.conversation).incident_id or "")
    if not seconds:
        return _unmute(ctx, text, incident)
    text = text or (incident.name if incident else None)
    target = text or "every alert"
    record = Mute(id=(text or _EVERYTHING).lower(), until=ctx.request.at + seconds)
    ctx.store.put(record, round(seconds) + 1)
    audit(ctx, "muted", target, f"for {format_duration(seconds)}")
    return Result(muted_card(target, record.until), {"muted": seconds, "target": target})


def active_mutes(ctx: Context) -> list[Mute]:
    return [each for each in ctx.store.recent(Mute, Mute.LISTED) if each.until > time.time()]


def is_muted(ctx: Context, alert: Alert, service: str | None) -> bool:
    return any(each.covers(alert.name, service, alert.service) for each in active_mutes(ctx))


def _unmute(ctx: Context, text: str | None, incident: Incident | None) -> Result:
    """The mute with that text; or else those on this thread's alert; or else all."""
    ending = active_mutes(ctx)
    if text:
        ending = [each for each in ending if each.id == text.lower()]
    elif incident:
        ending = [each for each in ending if each.covers(incident.name, incident.service, incident.labelled)]
    if not ending:
        raise Refused("There is no such mute.", "`incidents` lists those that there are.")
    for each in ending:
        ctx.store.delete(Mute, each.id)
    target = ", ".join("every alert" if each.id == _EVERYTHING else each.id for each in ending)
    audit(ctx, "unmuted", target)
    return Result(unmuted_card(target), {"muted": None, "target": target})


MUTE = Command(
    "mute",
    mute,
    MuteArgs,
    "ops",
    "Stop replying to some alerts for a while.",
    "mute 2h checkout",
    role="operator",
    effect="adds",
)
