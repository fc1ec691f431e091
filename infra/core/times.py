"""Durations and times as people write them: 90s, 1h30m, 14:05, 2026-12-01T14:05Z."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?"
    r"(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) ?"
)
_LONGEST = 520 * _UNITS["w"]

# The validation context for what a person or an agent wrote. Only our own records hold plain seconds.
USER_INPUT = "user input"


def parse_duration(text: str) -> float:
    text = text.strip().lower()
    if re.fullmatch(r"\d{1,9}(\.\d{1,9})?", text):
        raise ValueError(f"{text} has no unit; write it like {text}s, {text}m, {text}h or {text}d")
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a length of time; write it like 90s, 15m, 4h or 2d")
    return sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    """At most two units, such as `3 s`, `4 min 10 s` or `2 h 5 min`."""
    whole = round(seconds)
    for large, large_name, small, small_name in (
        (86_400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large} {large_name}" + (f" {rest} {small_name}" if rest else "")
    return f"{whole} s"


def _seconds(value: object, info: ValidationInfo) -> object:
    is_text = isinstance(value, str) or (info.context == USER_INPUT and value is not None)
    return parse_duration(str(value)) if is_text else value


Duration = Annotated[float, Field(gt=0, le=_LONGEST), BeforeValidator(_seconds, json_schema_input_type=str)]


def parse_time(text: str, now: float, zone: tzinfo | None) -> float:
    """Epoch seconds. A time with no zone of its own is in `zone`, or in this machine's if that is None."""
    text = text.strip()
    if text.lower() == "now":
        return now
    with suppress(ValueError):
        return max(0.0, now - parse_duration(text.removesuffix("ago")))
    with suppress(ValueError, OverflowError):
        at = _on_the_clock(text.upper().replace(" UTC", "Z"), now, zone)
        if 1970 < at.year < 3000:
            return at.timestamp()
    raise ValueError(f"{text!r} is not a time; write it like 30m (ago), 14:05 or 2026-12-01T14:05Z")


def _on_the_clock(text: str, now: float, zone: tzinfo | None) -> datetime:
    if ":" not in text[:3]:
        utc_datetime = datetime.fromisoformat(text)
        return utc_datetime if utc_datetime.tzinfo else utc_datetime.replace(tzinfo=zone)
    clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
    zone = clock.tzinfo or zone
    today = datetime.combine(datetime.fromtimestamp(now, zone), clock, zone)
    return today if today.timestamp() <= now else today - timedelta(days=1)


def utc_datetime(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)


def _checked(text: str) -> str:
    parse_time(text, now=1e9, zone=UTC)
    return text


# Kept as typed, because only the job knows the reader's zone.
TimeText = Annotated[str, AfterValidator(_checked)]


def iso_time(at: float | None) -> str | None:
    return None if at is None else utc_datetime(at).isoformat(timespec="seconds").replace("+00:00", "Z")
