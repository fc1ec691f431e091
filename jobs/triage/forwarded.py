"""Triage of a message that a person forwarded, pasted, chose in its menu or pointed at in a thread."""

from infra.core.errors import UsageError
from infra.core.records import HOUR
from infra.logsources.base import Window
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.triage.commands import LogsArgs, UploadsArgs, latest_uploads, logs, triage_uploads
from jobs.triage.pipeline import TRIAGE_TIMEOUT, triage
from jobs.triage.stages import TriageRun
from jobs.triage.subjects import service_named_in, service_subject

_STILL_CURRENT = 6 * HOUR  # an older alert is read as it was then


class ForwardedArgs(Args):
    text: str = ""
    paste: str | None = None  # the part of it that looks like a log
    at: float | None = None  # when it was posted


def triage_message(ctx: Context, args: ForwardedArgs) -> Result:
    text = args.text
    if not text:
        theirs = [each for each in ctx.ui.chat.thread(ctx.request.conversation) if not each.by_us]
        if uploads := latest_uploads(theirs):
            return triage_uploads(ctx, UploadsArgs(uploads=uploads))
        text = theirs[0].text if theirs else ""
    service = service_named_in(ctx, text.replace(args.paste, "") if args.paste else text)
    if args.paste and not service:
        return logs(ctx, LogsArgs.model_validate({"text": args.paste}))
    if service is None:
        raise UsageError(
            "That message has no log, and names no service that I know.",
            "Mention me with `logs SERVICE`, or attach the log. `services` lists those that I know.",
        )
    now = ctx.request.at
    posted = min(args.at or now, now)
    window = Window(posted - HOUR, now if now - posted < _STILL_CURRENT else posted + HOUR)
    subject = service_subject(ctx, service)
    return triage(ctx, TriageRun(subject.new_triage(ctx.request, window, text), subject))


FORWARDED = Command("forwarded", triage_message, ForwardedArgs, "triage", timeout=TRIAGE_TIMEOUT)
