"""Evidence in words: its verdict, its findings, and what was and was not read."""

import re
from datetime import datetime
from itertools import islice

from agents.parsing.severity import severity_of
from agents.parsing.tracebacks import Part, body, is_library_frame, parts_of, speaker
from infra.core.card import Block, Bold, Code, Link, Note, Paragraph, Preformatted, Span, Time, Tone
from infra.core.evidence import Evidence, Finding, SourceCoverage, Timeline
from jobs.runtime.views.fitting import Fittable, shortened
from jobs.runtime.views.text import counted

_FIRST_FINDING_CHARS = 1200
_OTHER_FINDING_CHARS = 450
_LEADING_TIME = re.compile(
    r"^(\[)?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?(?(1)\])\s"
)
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
    if not (coverage.lines or evidence.shows_trouble):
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
    """If `roomy`, each is whole and as it was written."""
    blocks: list[Block] = []
    several = len({finding.service for finding in evidence.findings}) > 1
    for rank, finding in enumerate(evidence.findings):
        room = _OTHER_FINDING_CHARS if rank else _FIRST_FINDING_CHARS
        whose = f" {finding.service}: " if several else " "
        blocks += [
            Paragraph([Bold(finding.id), whose, *details(finding, evidence)]),
            Preformatted(finding.text if roomy else _readable(finding, room)),
        ]
    return blocks


def kind_of(finding: Finding, evidence: Evidence) -> str:
    """No more than the logs show. Only the model, or a known failure, names a cause."""
    if finding.silent_for:
        return "Went silent"
    if finding.slower_than:
        return "Slowed down"
    if not evidence.shows_trouble:
        return "Worth a look"
    if finding.role != "cause":
        return "Symptom only" if finding.role == "symptom" else "What stands out"
    if not is_error(finding):
        return "Logged as it began"
    errors = (each.first_seen for each in evidence.findings if is_error(each) and each.first_seen)
    return "First error" if finding.first_seen and finding.first_seen <= min(errors) else "Main error"


def is_error(finding: Finding) -> bool:
    return any(severity_of(line) for line in (finding.headline, finding.text))


def one_line(finding: Finding) -> str:
    return " · ".join(finding.summary.splitlines()[:2]) or _undated(finding.headline)


def brief(finding: Finding) -> str:
    """The line that matters, and the frame or the details that go with it."""
    if finding.summary:
        return "\n".join(_abridged(line, 170) for line in finding.summary.splitlines())
    rows = finding.text.splitlines()
    centre = _headline_index(rows, finding)
    parts = parts_of(rows)
    frames = [
        index for index, part in enumerate(parts) if part is Part.FRAME and not is_library_frame(rows[index])
    ]
    # Python prints the innermost frame just before its exception, and other languages just after.
    is_python = any('File "' in rows[index] for index in frames)
    nearest = (
        [each for each in frames if each < centre][-1:]
        if is_python
        else [each for each in frames if each > centre][:1]
    )
    following = [] if Part.FRAME in parts or finding.silent_for else range(centre + 1, len(rows))[:2]
    context = (shortened(_undated(rows[index]), 100) for index in nearest or following)
    return "\n".join([_abridged(_undated(finding.headline), 240), *filter(None, context)])


def is_counted_whole(finding: Finding, evidence: Evidence) -> bool:
    return all(each.status == "complete" for each in evidence.coverage.sources if each.name == finding.source)


def details(finding: Finding, evidence: Evidence) -> list[Span]:
    """Why it was chosen, how often it came, and since when."""
    whole = is_counted_whole(finding, evidence)
    line: list[Span] = [
        f"{finding.why} · ",
        "once" if finding.count == 1 else f"{finding.count:,}{'' if whole else '+'} times",
    ]
    if finding.first_seen:
        line += [", at " if finding.count == 1 else ", first at ", Time(finding.first_seen)]
    return [*line, " · ", Link(finding.link, "console")] if finding.link else line


def coverage_blocks(evidence: Evidence) -> list[Fittable]:
    chronic = [Note(f"Put aside as chronic: {evidence.chronic}")] if evidence.chronic else []
    return [*sparkline_blocks(evidence), *chronic, *extent(evidence), *shortfall_blocks(evidence)]


def sparkline_blocks(evidence: Evidence) -> list[Fittable]:
    if not (evidence.timeline and (line := sparkline(evidence.timeline, evidence.onset))):
        return []
    return [Paragraph(["Error rate ", Code(line), " ▲ marks the onset" if "▲" in line else ""])]


def extent(evidence: Evidence, *, named: bool = True) -> list[Fittable]:
    """How much was read."""
    coverage = evidence.coverage
    if not coverage.lines:
        return []
    amount = (
        "only a part: "
        if not (coverage.complete or named)
        else "all " * (coverage.complete and coverage.lines > 1)
    )
    read: list[Span] = [f"Read {amount}{counted(coverage.lines, 'line')}"]
    if named:
        read.append(" of " + ", ".join(source.name for source in coverage.sources if source.lines))
    if coverage.start and coverage.end:
        read += [", ", Time(coverage.start), " to ", Time(coverage.end)]
    return [Note([*read, "."])]


def shortfall_blocks(evidence: Evidence) -> list[Fittable]:
    prominent = Note if evidence.coverage.lines else Paragraph
    sources = evidence.coverage.sources
    return [prominent(_shortfall(each)) for each in sources if each.status != "complete" or each.note]


def _readable(finding: Finding, room: int) -> str:
    if not finding.summary:
        return excerpt(finding, room)
    rows = finding.text.splitlines()
    frames = (
        row for row, part in zip(rows, parts_of(rows), strict=True) if part is Part.FRAME and len(rows) > 1
    )
    own = (shortened(row, 120) for row in frames if not is_library_frame(row))
    return "\n".join([finding.summary, *islice(own, 6)])


def _undated(line: str) -> str:
    return _LEADING_TIME.sub("", body(line) if speaker(line) else line).strip()


def _abridged(line: str, room: int) -> str:
    """A long line's reason is as often at its end as at its start."""
    return line if len(line) <= room else f"{line[: room // 2].rstrip()} … {line[3 - room // 2 :].lstrip()}"


def _headline_index(lines: list[str], finding: Finding) -> int:
    return next((index for index, line in enumerate(lines) if finding.headline.strip() in line), 0)


def excerpt(finding: Finding, room: int) -> str:
    """The headline, and as many of the lines nearest to it as there is room for."""
    if len(finding.text) <= room:
        return finding.text
    lines = finding.text.splitlines()
    centre = _headline_index(lines, finding)
    first, last, used = centre, centre, len(lines[centre])
    for index in sorted(range(len(lines)), key=lambda index: abs(index - centre))[1:]:
        if (used := used + len(lines[index]) + 1) > room:
            break
        first, last = min(first, index), max(last, index)
    kept = "\n".join(lines[first : last + 1])
    kept = kept if len(kept) <= _FIRST_FINDING_CHARS else kept[:_FIRST_FINDING_CHARS] + "…"
    return ("…\n" if first else "") + kept + ("\n…" if last < len(lines) - 1 else "")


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
