"""What changed shortly before the trouble began, in the alerted service and in the one at fault."""

import logging
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait

from infra.changes.base import Change, ChangeFeed, PartlyRead, most_relevant, numbered
from infra.core.errors import GemmaError
from infra.core.records import MINUTE
from infra.core.redaction import redact
from infra.core.times import utc_datetime
from infra.logsources.base import LogRef, Window
from jobs.deployments.views.settings import settings_text
from jobs.operations.record import recent_operations
from jobs.runtime.context import Context
from jobs.triage.record import Triage
from jobs.triage.subjects import log_refs

log = logging.getLogger(__name__)

SECONDS = 20  # for all feeds, which are read side by side

_LOOK_BACK = 30 * MINUTE
_CLOCK_SKEW = MINUTE
_MAX_CHANGES = 4  # for one service
_MORE_CHANGES = 2  # for each other one


def changes_before(ctx: Context, triage: Triage) -> tuple[list[Change], list[str]]:
    if triage.operation_id or triage.service is None:
        return [], []  # a failed operation is its own change
    evidence = triage.evidence
    services = {triage.service: triage.discovered or log_refs(ctx, triage.service)}
    if evidence.cause_service and evidence.cause_service != triage.service:
        services[evidence.cause_service] = log_refs(ctx, evidence.cause_service)
    onsets = [at.timestamp() for at in (evidence.onset, *(link.at for link in evidence.chain)) if at]
    end = max(onsets) + _CLOCK_SKEW if onsets else triage.window.end if triage.window else triage.at
    return _changes(ctx, services, Window(min(onsets, default=end) - _LOOK_BACK, end))


def changes_in(
    ctx: Context, service: str, refs: list[LogRef], window: Window
) -> tuple[list[Change], list[str]]:
    """The changes, oldest first, and one line for each feed that could not be read whole."""
    return _changes(ctx, {service: refs}, window)


def _changes(
    ctx: Context, services: Mapping[str, list[LogRef]], window: Window
) -> tuple[list[Change], list[str]]:
    feeds = ctx.adapters.change_feeds(services)
    pool = ThreadPoolExecutor(len(feeds) or 1)
    readings = [pool.submit(_read, feed, window, ctx.request.id) for feed in feeds]
    pool.shutdown(wait=False)
    wait(readings, SECONDS)
    results = [
        reading.result() if reading.done() else ([], _not_checked(feed, f"It took over {SECONDS} s."))
        for feed, reading in zip(feeds, readings, strict=True)
    ]
    found = [*_operations(ctx, services, window), *(change for changes, _ in results for change in changes)]
    chosen = _in_turns(found)[: _MAX_CHANGES + _MORE_CHANGES * (len(services) - 1)]
    notes = dict.fromkeys(redact(note) for _, note in results if note)
    return numbered(sorted(chosen, key=lambda change: change.at)), list(notes)


def _read(feed: ChangeFeed, window: Window, request_id: str) -> tuple[list[Change], str]:
    try:
        return feed.between(window), ""
    except PartlyRead as partly:
        return partly.changes, partly.cause
    except GemmaError as error:
        return [], _not_checked(feed, error.cause)
    except Exception:  # never worth the triage
        log.exception("%s crashed; reference %s", feed.name, request_id)
        return [], _not_checked(feed, "I hit a bug.")


def _not_checked(feed: ChangeFeed, why: str) -> str:
    return f"{feed.name} was not checked for changes. {why}"


def _in_turns(changes: list[Change]) -> list[Change]:
    """Each service's newest from each source comes first, so that a busy one crowds out no other."""
    turns: Counter[tuple[str, str]] = Counter()

    def rank(change: Change) -> tuple[bool, int]:
        turns[change.service, change.source] += 1
        return not change.related, turns[change.service, change.source]

    return sorted(most_relevant(changes, len(changes)), key=rank)


def _operations(ctx: Context, services: Mapping[str, object], window: Window) -> list[Change]:
    """On any deployment, since other services call the model."""
    began = [
        each
        for each in recent_operations(ctx.store)
        if each.began_at and window.start <= each.began_at <= window.end
    ]
    return [
        Change(
            at=utc_datetime(each.began_at or 0),
            who=(each.decider or each.proposer).id,
            what=" ".join(
                filter(None, [str(each.change), settings_text(each.change.overrides), f"({each.state})"])
            ),
            source="gemma-sre",
            service=each.change.deployment if each.change.deployment in services else "",
        )
        for each in began
    ]
