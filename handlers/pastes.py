"""What people hand the bot to triage: an attached log, a pasted one, or somebody else's message."""

import re
from typing import Any

from infra.chat.base import Upload
from jobs.triage.commands import UPLOADS
from jobs.triage.forwarded import FORWARDED

FENCED = re.compile(r"```\n?(.+?)```", re.DOTALL)
_PROSE = re.compile(r"(?<!\S)[A-Za-z']+ [a-z']+ ")
_LOG_LINE = re.compile(
    r"\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b|(?:Error|Exception)(?::|$)"
    r"|^\s*(?:Traceback \(|File \"|at \S+ ?\(|panic:|(?i:error|fatal)\S{0,12}:)"
)
_ALERT = re.compile(
    r"(?i)\[(?:firing|alerting|triggered)\b|cloudwatch alarm \|"
    r"|^\W*(?:alert|alarm|triggered|firing|problem)\W?:"
)
_POINTS_AT_THE_THREAD = re.compile(
    r"(?i)(?:(?:please|can you|could you) )*"
    r"(?:triage|(?:analy[sz]e|investigate|read|(?:take a )?look (?:at|into))"
    r"(?= ))(?: (?:this|that|it|the))?(?: (?:attached )?(?:log|file|alert|attachment)(?: file)?)?(?: above)?"
    r"(?:,? please)?\W*"
)


def triage_of_uploads(
    uploads: list[Upload], alert: str, no_model: bool = False
) -> tuple[str, dict[str, Any]]:
    return UPLOADS.name, {
        "uploads": [each.model_dump() for each in uploads],
        "alert": alert,
        "no_model": no_model,
    }


def triage_of_message(text: str, posted_at: object = None) -> tuple[str, dict[str, Any]]:
    """With no text, of what the thread holds."""
    at = str(posted_at) if re.fullmatch(r"\d{1,11}(?:\.\d+)?", str(posted_at)) else None
    # An alert has times in it, as a log does.
    paste = None if is_pasted_alert(text.partition("\n")[0]) and "```" not in text else pasted_log(text)
    return FORWARDED.name, {"text": text, "paste": paste, "at": at and float(at)}


def is_pasted_alert(text: str) -> bool:
    return bool(_ALERT.search(text)) and not text.endswith("?")


def points_at_the_thread(text: str) -> bool:
    return bool(_POINTS_AT_THE_THREAD.fullmatch(text))


def pasted_log(text: str) -> str | None:
    fenced = "\n".join(FENCED.findall(text))
    if fenced:
        lines = fenced.splitlines()
        return fenced if len(lines) >= 3 or any(map(_LOG_LINE.search, lines)) else None
    # People mention times and errors too, but not at the start of a line.
    marks = (_LOG_LINE.search(line) for line in text.splitlines())
    starts = (mark.string[: mark.start()] for mark in marks if mark)
    return text if sum(not _PROSE.search(start) for start in starts) >= 2 else None
