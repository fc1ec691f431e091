"""Who is affected: the values of fields that set an episode's failing events apart from the rest."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from agents.parsing.fields import fields_of
from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.ranking.detect.signal import Signal
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold
from infra.core.evidence import AffectedValue
from infra.core.redaction import MASK, redact
from infra.logsources.base import LogEvent

_MOST_VALUES = 3
_FAILING_EVENTS, _OTHER_EVENTS = 250, 600  # that are parsed, however long the log
_LONGEST_VALUE = 120

# These say who or where. Any other field may only describe the outcome, as `cached=false` does.
_WHO_OR_WHERE = re.compile(
    r"(?:^|[._-]|(?<=[a-z])(?=[A-Z]))(?i:(?:customer|tenant|account|org|organi[sz]ation|merchant|user|client"
    r"|host|node|pod|instance|server|upstream|backend|version|release|revision|build|route|path|url|uri"
    r"|endpoint|country|region|zone|az|shard|partition|cluster)(?:[._-]?(?:id|name|addr|code))?)$"
)
_NEVER = re.compile(
    r"(?i)(?:level|lvl|severity|priority|status|code|msg|message|logger|err|exception|exc_|stack|fail|reason"
    r"|cause|outcome|result|success|retr[yi]|attempt|time|date|duration|latency|elapsed|bytes|size|length"
    r"|caller|func|module|file|thread|trace|span|component|category)"
    r"|(?:^|[._@])(?:ok|l|m|mt|i|x|t|ts|rt|id|pid|line|lineno|event|log|text|body|stream|source|src|class|kind"
    r"|type|state|action|target|scope|context|channel)$|^name$|(?:request|req|correlation|event)[._-]?id$"
)
_SOURCE_FILE = re.compile(r"(?i)file|^pathname$")
_ADDRESS = re.compile(r"(?i)(?:path|url|uri)$")
_ID_IN_A_PATH = re.compile(r"(?<=/)(?!v\d+(?:/|$))[^/]*\d[^/]*")
_NUMBER = re.compile(r"[\d.,+-]+ ?[a-zµ%]{0,3}")

_Value = tuple[str, str]  # a field, and one of its values


@dataclass(slots=True)
class _Event:
    fields: dict[str, str]
    weight: float  # the lines that it stands for
    line: LogEvent


@dataclass
class _Tally:
    """How many events have each field, and each value: as they were sampled, and as they stand for."""

    events: list[_Event]

    def __post_init__(self) -> None:
        self.sampled: Counter[str] = Counter()
        self.with_field: dict[str, float] = defaultdict(float)
        self.with_value: dict[_Value, float] = defaultdict(float)
        for event in self.events:
            self.sampled.update(event.fields.keys())
            for value in event.fields.items():
                self.with_field[value[0]] += event.weight
                self.with_value[value] += event.weight

    def share(self, value: _Value) -> float:
        return self.with_value.get(value, 0) / self.with_field[value[0]]

    def having(self, value: _Value) -> "_Tally":
        return _Tally([event for event in self.events if event.fields.get(value[0]) == value[1]])


def affected(episode: list[Signal]) -> list[AffectedValue]:
    """Only the episode's own time counts, and of a sampled log only the parts that were read in full."""
    signals = [each for each in episode if any(pattern.severity for pattern in each.patterns)]
    signals = [each for each in signals if each.kind in ("errors", "steady_errors", "new_error")]
    if not signals:
        return []
    logs = list(dict.fromkeys(each.log for each in signals))
    start = min(each.start for each in signals)
    end = math.inf if any(each.ongoing for each in signals) else max(each.end for each in signals)
    risen = {pattern for each in signals for pattern in each.patterns if pattern.severity}

    def fails(pattern: Pattern) -> bool:
        return pattern in risen or (pattern.severity >= Severity.ERROR and pattern.first >= start)

    def works(pattern: Pattern) -> bool:
        return pattern.severity < Severity.ERROR and pattern not in risen

    failing = _Tally(list(_sampled(logs, fails, start, end, troubled=True)))
    if max(failing.sampled.values(), default=0) < Threshold.AFFECTED_EVENTS:
        return []
    others = _Tally(list(_sampled(logs, works, start, end)))
    before = cache(lambda: _Tally(list(_sampled(logs, works, -math.inf, start))))

    def is_no_outcome(value: _Value) -> bool:
        """Events that worked have had it too, or else its name says that it is who or where."""
        if _WHO_OR_WHERE.search(value[0]):
            return True
        return not _NUMBER.fullmatch(value[1]) and (
            value in others.with_value or value in before().with_value
        )

    found = list(filter(is_no_outcome, _standing_out(failing, others)))
    masked = (_masked(value, failing, others) for value in _without_echoes(found, failing, others))
    return list(filter(None, masked))[:_MOST_VALUES]


def _sampled(
    logs: list[LogSummary], kind: Callable[[Pattern], bool], start: float, end: float, troubled: bool = False
) -> Iterator[_Event]:
    most = (_FAILING_EVENTS if troubled else _OTHER_EVENTS) // len(logs)
    for log in logs:

        def wanted(pattern: Pattern, at: float, log: LogSummary = log) -> bool:
            return start <= at <= end and pattern.part is Part.MESSAGE and kind(pattern) and log.covers(at)

        for line, weight in log.sample.events(wanted, most, troubled=troubled):
            yield _Event(_comparable(line), weight, line)


def _comparable(line: LogEvent) -> dict[str, str]:
    fields = {
        name: _route(value) if value.startswith(("/", "http")) and _ADDRESS.search(name) else value
        for name, value in fields_of(line.text).items()
        if _may_matter(name) and 0 < len(value) <= _LONGEST_VALUE
    }
    if line.stream.startswith("pod/"):
        fields.setdefault("pod", line.stream.split("/")[1])
    elif line.stream:
        fields["stream"] = line.stream
    return fields


@lru_cache(maxsize=1024)
def _may_matter(name: str) -> bool:
    return not (_SOURCE_FILE if _WHO_OR_WHERE.search(name) else _NEVER).search(name)


def _route(address: str) -> str:
    host, path = re.split(r"(?<![:/])(?=/)|$", address.partition("?")[0], maxsplit=1)
    return host + _ID_IN_A_PATH.sub(":id", path)


def _standing_out(failing: _Tally, others: _Tally) -> list[_Value]:
    """The most telling first. A field counts only if the values that stand out have most of its failures."""
    total = sum(event.weight for event in failing.events)
    by_field: dict[str, list[_Value]] = defaultdict(list)
    for value in failing.with_value:
        if failing.with_field[value[0]] >= Threshold.AFFECTED_CARRIERS * total and _differs(
            value, failing, others
        ):
            by_field[value[0]].append(value)
    found = [
        value
        for values in by_field.values()
        if sum(map(failing.share, values)) >= Threshold.AFFECTED_TOGETHER
        for value in values
    ]

    def strength(value: _Value) -> tuple[float, bool]:
        gap = sum(failing.share(each) - others.share(each) for each in by_field[value[0]])
        return round(gap, 2), bool(_WHO_OR_WHERE.search(value[0]))

    return sorted(found, key=lambda value: (strength(value), value[0], failing.share(value)), reverse=True)


def _differs(value: _Value, failing: _Tally, others: _Tally) -> bool:
    counts = failing.sampled[value[0]], others.sampled[value[0]]
    if min(counts) < Threshold.AFFECTED_EVENTS:
        return False
    high, low = failing.share(value), others.share(value)
    if high - _share_of_all(value, failing, others) < Threshold.AFFECTED_GAP:
        return False
    pooled = (high * counts[0] + low * counts[1]) / sum(counts)
    chance = math.sqrt(pooled * (1 - pooled) * (1 / counts[0] + 1 / counts[1]))
    odds_differ = high * (1 - low) >= Threshold.AFFECTED_ODDS * low * (1 - high)
    return odds_differ and high - low >= Threshold.AFFECTED_DEVIATIONS * chance


def _share_of_all(value: _Value, failing: _Tally, others: _Tally) -> float:
    lines = failing.with_value[value] + others.with_value.get(value, 0)
    return lines / (failing.with_field[value[0]] + others.with_field[value[0]])


def _without_echoes(found: list[_Value], failing: _Tally, others: _Tally) -> Iterator[_Value]:
    """If one customer fails, so does its whole region, by the numbers. That says nothing more."""
    if not found:
        return
    best = found[0]
    widest = Threshold.AFFECTED_ALIKE * sum(
        _share_of_all(value, failing, others) for value in found if value[0] == best[0]
    )
    said: set[str] = set()
    for value in found:
        is_as_narrow = _share_of_all(value, failing, others) <= widest
        if value[1] not in said and (
            is_as_narrow or _narrows(value, failing.having(best), others.having(best))
        ):
            said.add(value[1])
            yield value


def _narrows(value: _Value, failing: _Tally, others: _Tally) -> bool:
    return value in failing.with_value and _differs(value, failing, others)


def _masked(value: _Value, failing: _Tally, others: _Tally) -> AffectedValue | None:
    """From its whole line, since what is around a value may be what shows it to be a secret."""
    name = value[0]
    line = next(event.line for event in failing.events if event.fields.get(name) == value[1])
    shown = _comparable(line._replace(text=redact(line.text))).get(name)
    if shown is None or MASK in shown:
        return None
    return AffectedValue(
        field=name,
        value=redact(shown),
        share_of_failing=round(failing.share(value), 3),
        share_of_all=round(_share_of_all(value, failing, others), 3),
    )
