"""What changed shortly before the trouble began: our own operations, and what the clouds recorded."""

import logging
from concurrent.futures import ThreadPoolExecutor

from infra.changes.base import Change, ChangeFeed, IncompleteRead, most_relevant, numbered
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

_LOOK_BACK = 30 * MINUTE
_CLOCK_SKEW = MINUTE
_MAX_CHANGES = 4


def changes_before(ctx: Context, triage: Triage) -> tuple[list[Change], list[str]]:
    if triage.operation_id or triage.service is None:
        return [], []  # a failed operation is its own change
    onset = triage.evidence.onset
    end = onset.timestamp() + _CLOCK_SKEW if onset else triage.window.end if triage.window else triage.at
    refs = triage.discovered or log_refs(ctx, triage.service)
    return changes_in(ctx, triage.service, refs, Window(end - _LOOK_BACK - _CLOCK_SKEW, end))


def changes_in(
    ctx: Context, service: str, refs: list[LogRef], window: Window
) -> tuple[list[Change], list[str]]:
    """The changes, oldest first, and one line for each feed that could not be read whole."""
    names = [service, *(ref.target for ref in refs)]

    def read(feed: ChangeFeed) -> tuple[list[Change], str]:
        try:
            return feed.between(window, names), ""
        except IncompleteRead as partly:
            return partly.changes, partly.cause
        except GemmaError as error:
            return [], redact(f"{feed.name} was not checked for changes. {error.cause}")
        except Exception:  # never worth the triage
            log.exception("%s crashed; reference %s", feed.name, ctx.request.id)
            return [], f"{feed.name} was not checked for changes: I hit a bug."

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(read, ctx.adapters.change_feeds(refs)))
    found = [change for changes, _ in results for change in changes]
    chosen = sorted(
        most_relevant([*_operations(ctx, service, window), *found])[:_MAX_CHANGES],
        key=lambda change: change.at,
    )
    return numbered(chosen), [note for _, note in results if note]


def _operations(ctx: Context, service: str, window: Window) -> list[Change]:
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
            related=each.change.deployment == service,
        )
        for each in began
    ]
