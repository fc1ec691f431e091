"""Evidence in words: its verdict, its findings, and what was and was not read."""

from datetime import datetime

from infra.core.card import Block, Bold, Code, Link, Note, Paragraph, Preformatted, Span, Time, Tone
from infra.core.evidence import Evidence, Finding, SourceCoverage, Timeline
from jobs.runtime.views.text import counted

_FIRST_FINDING_CHARS = 1200
_OTHER_FINDING_CHARS = 450
_SHORTFALLS = {
    "empty": "had no lines",
    "sampled": "was sampled",
    "cut_short": "was cut short",
    "missing": "was not found",
    "denied": "denied me access",
    "throttled": "throttled me",
    "failed": "could not be read",
}


def verdict(subject: str, evidence: Evidence) -> tuple[list[Span], Tone]:
    coverage = evidence.coverage
    if not coverage.lines:
        if all(source.status in ("empty", "complete") for source in coverage.sources):
            return [f"{subject}: no log lines to read"], "warning"
        return [f"{subject}: I could not read the logs"], "warning"
    if evidence.state == "failing":
        since: list[Span] = [" since ", Time(evidence.onset)] if evidence.onset else []
        return [f"{subject}: failing", *since], "bad"
    if evidence.state == "recovered":
        began: list[Span] = [" from trouble that began at ", Time(evidence.onset)] if evidence.onset else []
        return [f"{subject}: recovered", *began], "good"
    if evidence.state == "unknown":
        return [f"{subject}: I can't tell from these logs"], "warning"
    return [f"{subject}: no new trouble in the logs" + ("" if coverage.complete else " that I read")], "plain"


def finding_blocks(evidence: Evidence, *, roomy: bool = False) -> list[Block]:
    blocks: list[Block] = []
    partly_read = {source.name for source in evidence.coverage.sources if source.status != "complete"}
    for rank, finding in enumerate(evidence.findings):
        room = _OTHER_FINDING_CHARS if rank else _FIRST_FINDING_CHARS
        blocks += [
            Paragraph(_caption(finding, finding.source in partly_read)),
            Preformatted(finding.text if roomy else excerpt(finding, room)),
        ]
    return blocks


def coverage_blocks(evidence: Evidence) -> list[Block]:
    blocks: list[Block] = []
    if evidence.timeline and (line := sparkline(evidence.timeline, evidence.onset)):
        blocks.append(Paragraph(["Error rate ", Code(line), " ▲ marks the onset" if "▲" in line else ""]))
    if evidence.chronic:
        blocks.append(Note(f"Put aside as chronic: {evidence.chronic}"))
    coverage = evidence.coverage
    if coverage.lines:
        names = ", ".join(source.name for source in coverage.sources if source.lines)
        extent = "all " if coverage.complete and coverage.lines > 1 else ""
        read: list[Span] = [f"Read {extent}{counted(coverage.lines, 'line')} of {names}"]
        if coverage.start and coverage.end:
            read += [", ", Time(coverage.start), " to ", Time(coverage.end)]
        blocks.append(Note([*read, "."]))
    prominent = Note if coverage.lines else Paragraph
    return blocks + [
        prominent(_shortfall(source))
        for source in coverage.sources
        if source.status != "complete" or source.note
    ]


def excerpt(finding: Finding, room: int) -> str:
    """The headline, and as many of the lines nearest to it as there is room for."""
    if len(finding.text) <= room:
        return finding.text
    lines = finding.text.splitlines()
    centre = next((index for index, line in enumerate(lines) if finding.headline.strip() in line), 0)
    first, last, used = centre, centre, len(lines[centre])
    for index in sorted(range(len(lines)), key=lambda index: abs(index - centre))[1:]:
        if (used := used + len(lines[index]) + 1) > room:
            break
        first, last = min(first, index), max(last, index)
    kept = "\n".join(lines[first : last + 1])
    kept = kept if len(kept) <= _FIRST_FINDING_CHARS else kept[:_FIRST_FINDING_CHARS] + "…"
    return ("…\n" if first else "") + kept + ("\n…" if last < len(lines) - 1 else "")


def _caption(finding: Finding, partly_read: bool) -> list[Span]:
    caption: list[Span] = [
        Bold(finding.id),
        f" {finding.why} · ",
        "once" if finding.count == 1 else f"{finding.count:,}{'+' if partly_read else ''} times",
    ]
    if finding.first_seen:
        caption += [", at " if finding.count == 1 else ", first at ", Time(finding.first_seen)]
    if finding.link:
        caption += [" · ", Link(finding.link, "console")]
    return caption


def _shortfall(source: SourceCoverage) -> str:
    if source.note and source.name in source.note:
        return source.note
    return f"{source.name} {_SHORTFALLS.get(source.status, 'was read')}. {source.note}".strip()


_BARS = "▁▂▃▄▅▆▇█"
_NOT_READ, _ONSET = "·", "▲"
_FEWEST_LINES = 50  # with fewer, the bars would be noise


def sparkline(timeline: Timeline, onset: datetime | None) -> str:
    """Empty if there is nothing to draw."""
    rates = [
        None if lines is None or errors is None else errors / max(lines, 1)
        for lines, errors in zip(timeline.lines, timeline.errors, strict=True)
    ]
    peak = max((rate for rate in rates if rate is not None), default=0)
    if not peak or sum(lines or 0 for lines in timeline.lines) < _FEWEST_LINES:
        return ""
    # Against a floor, so that a steady trickle of errors does not look like a wall of them.
    scale = (len(_BARS) - 1) / max(peak, 0.1)
    bars = [_NOT_READ if rate is None else _BARS[round(rate * scale)] for rate in rates]
    if onset and timeline.bucket_seconds:
        bars.insert(max(0, int((onset - timeline.start).total_seconds() // timeline.bucket_seconds)), _ONSET)
    return "".join(bars)
