"""`mute`: no replies to some alerts, for a while."""

import re
import time
from typing import Annotated, Self

from pydantic import Field, model_validator

from infra.core.alert import Alert
from infra.core.errors import Refused, UsageError
from infra.core.records import DAY, Record
from infra.core.times import format_duration, parse_duration
from jobs.incidents.grouped import combined, grouped_incidents
from jobs.incidents.views.incidents import muted_card, unmuted_card
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import topic_of, triage_in
from jobs.triage.subjects import service_names

_MAX_SECONDS = 30 * DAY
_EVERYTHING = "*"
_ALL = (_EVERYTHING, "all", "everything", "every")
_UNIT = r"(?:[wdhms]|weeks?|days?|hours?|hrs?|min(?:ute)?s?|sec(?:ond)?s?)"
_LENGTH = re.compile(rf"(?<!\S)(?:off|\d[\d.]{{0,9}} ?{_UNIT}(?: ?\d{{1,9}} ?{_UNIT}){{0,3}})(?![^\s,.!])")
_SPELT_OUT = {
    "half an hour": "30m",
    "a couple of hours": "2h",
    **{
        f"{word} {unit}": f"1 {unit}"
        for word in ("a", "an", "one", "the next")
        for unit in ("hour", "day", "week")
    },
    **{f"{word} hours": f"{number}h" for number, word in enumerate(("two", "three", "four"), 2)},
}
_REASON = re.compile(r"[,;]| - |(?<!\S)(?:while|because|since|so|until)(?!\S)")
_FILLER = r"(?:for|on|from|the|this|that|these|it|alerts?|next|another|about|now|please|pls|thanks|[.!])"
_FILLERS = re.compile(rf"^(?:{_FILLER}(?: +|$))+|(?: +{_FILLER})+[ .!]*$")


class Mute(Record):
    """`id` is the text to look for, in lower case, unless the mute is for one thread's alerts."""

    KIND = "mute"
    LISTED = 200

    until: float
    alert: str | None = None  # if set, only alerts with this in their name,
    service: str | None = None  # and only this service's

    def covers(self, alert_name: str, *names: str | None) -> bool:
        services = [each.lower() for each in names if each]
        if self.alert is not None:
            return self.alert in alert_name.lower() and self.service == next(iter(services), None)
        return self.id in (_EVERYTHING, *services) or self.id in alert_name.lower()


class MuteArgs(Args):
    duration: Annotated[str, Syntax("DURATION", positional=True)] = Field(
        max_length=200, description="How long, such as 2h; or off."
    )
    text: Annotated[str | None, Syntax("TEXT", positional=True, phrase=True)] = Field(
        None,
        max_length=200,
        description="A service, text in the alert's name, or all. Default: this thread's alert, or else all.",
    )

    @model_validator(mode="after")
    def _has_a_duration(self) -> Self:
        _ = self.seconds_and_text
        return self

    @property
    def words(self) -> str:
        return " ".join(f"{self.duration} {self.text or ''}".lower().split())

    @property
    def seconds_and_text(self) -> tuple[float, str | None]:
        """In any order, and as people say it: `this for an hour please`. `off` is 0 seconds."""
        words = re.sub(rf"\b(?:{'|'.join(_SPELT_OUT)})\b", lambda found: _SPELT_OUT[found[0]], self.words)
        if not (length := _LENGTH.search(words)):
            raise ValueError("say for how long, such as 2h, or off")
        around = words[: length.start()], _REASON.split(words[length.end() :])[0]
        text = " ".join(filter(None, (_FILLERS.sub("", each.strip()) for each in around)))
        return 0 if length[0] == "off" else parse_duration(length[0]), text or None


def mute(ctx: Context, args: MuteArgs) -> Result:
    seconds, text = args.seconds_and_text
    if seconds > _MAX_SECONDS:
        raise UsageError(
            f"A mute lasts at most {format_duration(_MAX_SECONDS)}.", "For longer, change the alert itself."
        )
    if not text and (several := grouped_incidents(ctx)):
        results = [_mute(ctx, args, each) for each in several if seconds or _mutes_on(ctx, each)]
        return combined(results or [_mute(ctx, args, several[0])])
    incident_id = topic_of(ctx.store, ctx.request.conversation).incident_id
    return _mute(ctx, args, ctx.store.get(Incident, incident_id or ""))


def _mute(ctx: Context, args: MuteArgs, incident: Incident | None) -> Result:
    seconds, text = args.seconds_and_text
    place, until = ctx.request.conversation, ctx.request.at + seconds
    triage = triage_in(ctx.store, place)
    service = (incident.service or incident.labelled) if incident else triage.service if triage else None
    if not seconds:
        return _unmute(ctx, text, incident, service)
    is_service = text in {name.lower() for name in service_names(ctx)}
    if text in _ALL:
        record = Mute(id=_EVERYTHING, until=until)
    elif not is_service and (incident or service):
        alert = text or (incident.name.lower() if incident else "")
        label = (
            " on ".join(filter(None, [alert, service])).lower() if alert else f"alerts on {service}".lower()
        )
        record = Mute(id=label, until=until, alert=alert, service=service.lower() if service else None)
    elif not text and (place.open_thread or re.search(r"\b(?:this|that|it)\b", args.words)):
        raise UsageError(
            "I muted nothing, as I can't tell which alert you mean.",
            "Name a service, as in `mute 1h checkout`. For every alert, `mute 1h all`.",
        )
    else:
        record = Mute(id=text or _EVERYTHING, until=until)
    ctx.store.put(record, round(seconds) + 1)
    target = _in_words(record)
    if record.alert and incident and not text:
        target = " on ".join(filter(None, [incident.name, service]))
    audit(ctx, "muted", target, f"for {format_duration(seconds)}")
    by_name = bool(text) and not is_service and text not in _ALL
    return Result(muted_card(target, until, by_name=by_name), {"muted": seconds, "target": target})


def active_mutes(ctx: Context) -> list[Mute]:
    return [each for each in ctx.store.recent(Mute, Mute.LISTED) if each.until > time.time()]


def is_muted(ctx: Context, alert: Alert, service: str | None) -> bool:
    return any(each.covers(alert.name, service, alert.service) for each in active_mutes(ctx))


def _mutes_on(ctx: Context, incident: Incident) -> list[Mute]:
    names = incident.name, incident.service, incident.labelled
    return [each for each in active_mutes(ctx) if each.covers(*names)]


def _unmute(ctx: Context, text: str | None, incident: Incident | None, service: str | None) -> Result:
    """The mutes with that text; or else those on this thread's alert; or else all."""
    ending = active_mutes(ctx)
    if text and text not in _ALL:
        ending = [each for each in ending if text in (each.id, each.alert, each.service)]
    elif incident and not text:
        own = _mutes_on(ctx, incident)
        ending = own or [each for each in ending if service and each.service == service.lower()]
    elif service and not text:
        ending = [each for each in ending if service.lower() in (each.id, each.service)]
    if not ending:
        raise Refused("There is no such mute.", "`incidents` lists those that there are.")
    for each in ending:
        ctx.store.delete(Mute, each.id)
    target = ", ".join(map(_in_words, ending))
    audit(ctx, "unmuted", target)
    return Result(unmuted_card(target), {"muted": None, "target": target})


def _in_words(mute: Mute) -> str:
    return "every alert" if mute.id == _EVERYTHING else mute.id


MUTE = Command("mute", mute, MuteArgs, "ops", role="operator", effect="adds")
