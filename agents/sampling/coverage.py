"""What was read of a queried log and what was skipped, in words."""

from typing import Literal, NamedTuple

from agents.sampling.pager import Pager, length
from infra.core.errors import OverBudget, SourceDenied, SourceError, SourceMissing, SourceThrottled
from infra.core.evidence import SourceCoverage
from infra.core.redaction import redact
from infra.core.times import format_duration
from infra.logsources.base import Window

_FAILURES: dict[type[SourceError], Literal["missing", "denied", "throttled", "cut_short"]] = {
    SourceMissing: "missing",
    SourceDenied: "denied",
    SourceThrottled: "throttled",
    OverBudget: "cut_short",
}


class SamplingResult(NamedTuple):
    pager: Pager
    lines: int
    total: int | None  # as the service counted them
    onset: float | None
    searched: Window | None  # for rare lines
    failure: SourceError | None


def describe(result: SamplingResult) -> SourceCoverage:
    pager, lines, failure = result.pager, result.lines, result.failure
    name = pager.log.name
    if failure:
        status = _FAILURES.get(type(failure)) or ("cut_short" if lines else "failed")
        kept = f" What was read before that is kept: {_extent(result)}." if lines else ""
        if lines and pager.partial:
            status, kept = "cut_short", f" The {lines:,} lines that came are kept."
        return SourceCoverage(name=name, status=status, lines=lines, note=redact(f"{failure}{kept}"))
    if pager.left_out:
        note = redact(pager.left_out)
        return SourceCoverage(name=name, status="sampled" if lines else "failed", lines=lines, note=note)
    if pager.gaps():
        return SourceCoverage(name=name, status="sampled", lines=lines, note=_sampled(result))
    if lines:
        return SourceCoverage(name=name, status="complete", lines=lines)
    period = format_duration(length(pager.window))
    if pager.containing:
        note = f"No line in these {period} has that text. Try a shorter --grep, or a longer --since."
    else:
        note = (
            f"It has no lines in these {period}. Try a longer --since, or check that the service logs here."
        )
    return SourceCoverage(name=name, status="empty", note=note)


def _extent(result: SamplingResult) -> str:
    pager = result.pager
    read = sum(map(length, pager.spans))
    of_total = f" of {result.total:,}" if result.total and result.total > result.lines else ""
    period = f"{format_duration(max(read, 1))} of {format_duration(length(pager.window))}"
    return f"{result.lines:,}{of_total} lines, and every line for {period}"


def _sampled(result: SamplingResult) -> str:
    pager, onset, searched = result.pager, result.onset, result.searched
    note = f"Too busy to read whole: read {_extent(result)}"
    lead = next((onset - start for start, end in pager.spans if onset and start <= onset <= end), 0)
    note += f", including the {format_duration(lead)} before it changed." if lead >= 1 else "."
    if not searched:
        note += " The rest was skipped"
    elif searched.end >= pager.window.end:
        note += " The rest was searched for rare lines only"
    else:
        note += f" The rest was skipped, but for rare lines in the first {format_duration(length(searched))}"
    return f"{note}, so counts are of the lines read. For more, narrow --since and --until, or use --grep."
