"""What a metric measures, read from its name and its query, and so which of its moves are trouble."""

import re
from collections.abc import Sequence
from typing import Literal

from agents.metrics.shifts import Shift
from infra.core.evidence import MetricUnit

MetricKind = Literal["errors", "latency", "headroom", "cpu", "memory", "backlog", "traffic", "other"]

# The first that fits.
_KINDS: tuple[tuple[MetricKind, str], ...] = (
    (
        "errors",
        r"err(?:or)?s?|fail\w*|[45]xx|restarts?|timeouts?|throttl\w+|dropped|rejected|unhealthy|oom\w*",
    ),
    ("headroom", r"free\w*|avail\w*|idle|up|healthy|ready|success\w*|hits?|balance|remaining|apdex"),
    ("latency", r"latency|p\d\d+|duration|response time|slow\w*|ttft|quantile|pauses?|delay"),
    ("cpu", r"cpu|load\d*"),
    ("memory", r"mem|memory|rss|heap|swap|disk|fds|files|threads|goroutines"),
    ("backlog", r"queued?|backlog|lag|pending|waiting|depth|age|visible|pool|conn\w*|locks?|in ?flight"),
    ("traffic", r"req|requests?|[rqt]ps|traffic|throughput|invocations|network|users|sessions|rate|increase"),
)
_SELECTOR = re.compile(r"\{[^{}]*\}|\b(?:by|without|on|ignoring)\s*\([^()]*\)")
_FAILING_STATUS = re.compile(r"""=~?\s*["'](?:5[\d.x\[\\]|error|fail)""")
_INVERTED = re.compile(r"(?<![\w.])1(?:00)?(?:\.0)?\s*-|(?i:total)\w*\s*-")  # 1 - idle; total - free
_TIMES_100 = re.compile(r"\*\s*100\b(?!\.\d*[1-9])|(?<![\w.])100\s*[*-]")
_TIMES_1000 = re.compile(r"\*\s*1000\b|\b1000\s*\*")
_ONE = 1.05  # two rates are not read at the same moment, so their ratio can pass 1
_IN_SECONDS = {"seconds": 1, "milliseconds": 1e-3, "microseconds": 1e-6}

# As multiples of the usual level
_NOTICEABLE = 1.5
_NOTICEABLE_GROWTH = 1.25  # memory and disks are steady, and a leak is slow
_SLOWER = 2.5  # a quantile jumps by less as it passes from one bucket to the next
_SEVERE = 3
_SEVERE_GROWTH = 2
_COLLAPSE = 5  # of traffic: it halves every evening
# As shares of the whole
_FULL = 0.85
_NOTICEABLE_USE = 0.1
_NOTICEABLE_ERRORS = 0.005
_SEVERE_ERRORS = 0.02
# In their own units
_NOTICEABLE_SECONDS = 0.01
_SEVERE_SECONDS = 0.2
_NOTICEABLE_COUNT = 5  # of connections, or of items that wait


def kind_of(name: str, query: str) -> MetricKind:
    bare = _SELECTOR.sub("", query)
    by_name = _kind_named(name)
    by_query = "errors" if _FAILING_STATUS.search(query) else _kind_named(bare)
    if by_query == "headroom" and _INVERTED.search(bare):
        by_query = _kind_named(bare, but="headroom")
    if by_query == "traffic" and re.search(r"_sum\b.*/.*_count\b", bare, re.DOTALL):  # a mean
        by_query = "latency" if "seconds" in bare else "other"
    # "cpu" may measure idle time, and "requests" those that failed.
    if by_name == "other" or (by_name in ("cpu", "memory", "traffic") and by_query in ("headroom", "errors")):
        return by_query
    return by_name


def unit_of(name: str, query: str, kind: MetricKind, values: Sequence[float]) -> MetricUnit:
    bare, top = _SELECTOR.sub("", query), max(map(abs, values))
    words = set(_words(f"{name} {bare}").split())
    divides = bool(re.search(r"/\s*[a-z(]", bare))
    rescaled = bool(re.search(r"[*/]\s*\(?\d|\d\s*\*", bare))
    if _TIMES_100.search(bare) or (words & {"percent", "percentage", "pct"} and top > _ONE):
        return "percent"
    if kind == "cpu" and "seconds" in words and not rescaled:
        return "ratio"  # of one core, as `top` shows it
    if words & {"ms", "millis", "milliseconds"} or ("seconds" in words and _TIMES_1000.search(bare)):
        return "milliseconds"
    if "seconds" in words and kind in ("latency", "backlog", "other") and not rescaled:
        return "seconds"
    if top <= _ONE and (divides or words & {"ratio", "fraction", "percent", "perc", "utilization", "cpu"}):
        return "ratio"
    if top <= 100 and words & {"cpu", "utilization", "utilisation", "util"} and not words & {"cores", "load"}:
        return "percent"
    return "bytes" if "bytes" in words and not (divides or rescaled) else "number"


def is_noticeable(shift: Shift, kind: MetricKind, unit: MetricUnit) -> bool:
    """Large enough to mention. A steady series can leave its level by an amount that nobody cares about."""
    distance = abs(shift.after - shift.before)
    if (share := _share(distance, unit)) is not None:
        if kind == "errors" or (kind == "headroom" and _was_whole(shift, unit)):
            return share >= _NOTICEABLE_ERRORS and (kind != "errors" or shift.factor >= _NOTICEABLE)
        return share >= _NOTICEABLE_USE and (
            shift.factor >= _NOTICEABLE_GROWTH or _is_full(shift.after, kind, unit)
        )
    if unit in _IN_SECONDS and distance * _IN_SECONDS[unit] < _NOTICEABLE_SECONDS:
        return False
    if kind in ("backlog", "memory") and distance < _NOTICEABLE_COUNT and shift.after % 1 in (0, 0.5):
        return False
    return shift.factor >= (_NOTICEABLE_GROWTH if kind == "memory" else _NOTICEABLE)


def is_harmful(shift: Shift, kind: MetricKind) -> bool:
    """Whether it went the way that trouble takes it."""
    if kind == "traffic":
        return not shift.rose and not shift.gradual and shift.factor >= _COLLAPSE
    if kind == "latency":
        return shift.rose and shift.factor >= _SLOWER
    return kind == "other" or shift.rose != (kind == "headroom")


def is_severe(shift: Shift, kind: MetricKind, unit: MetricUnit) -> bool:
    """Whether a harmful shift is trouble even with no alert, and nothing wrong in the logs."""
    share = _share(abs(shift.after - shift.before), unit)
    match kind:
        case "errors":
            return shift.factor >= _SEVERE and (share is None or share >= _SEVERE_ERRORS)
        case "latency":
            slow = unit not in _IN_SECONDS or shift.after * _IN_SECONDS[unit] >= _SEVERE_SECONDS
            return slow and shift.factor >= _SEVERE
        case "headroom":
            return shift.factor >= _COLLAPSE or (_was_whole(shift, unit) and (share or 0) >= _SEVERE_ERRORS)
        case "memory" if share is None:  # with no limit to compare it to, only a leak: a step is a cache
            return shift.factor >= (_SEVERE_GROWTH if shift.gradual else _SEVERE)
        case "traffic":
            return shift.after <= 0
    return _is_full(shift.after, kind, unit) if share is not None else shift.rose and shift.factor >= _SEVERE


def is_saturated(value: float, kind: MetricKind, unit: MetricUnit) -> bool:
    """Neither more traffic nor having been so all along excuses this. Past the whole, it has more cores."""
    return _is_full(value, kind, unit) and (_share(value, unit) or 0) <= _ONE


def _is_full(value: float, kind: MetricKind, unit: MetricUnit) -> bool:
    share = _share(value, unit)
    return share is not None and (1 - share if kind == "headroom" else share) >= _FULL


def _was_whole(shift: Shift, unit: MetricUnit) -> bool:
    """As a success rate is, for which a fall of a few points is an outage."""
    return (_share(shift.before, unit) or 0) > 0.98


def _share(value: float, unit: MetricUnit) -> float | None:
    return value if unit == "ratio" else value / 100 if unit == "percent" else None


def _kind_named(text: str, but: str = "") -> MetricKind:
    words = _words(text)
    fitting = (kind for kind, pattern in _KINDS if kind != but and re.search(rf"\b(?:{pattern})\b", words))
    return next(fitting, "other")


def _words(text: str) -> str:
    """`CPUUtilization` and `cpu_utilization` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]|[45]xx)|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return " ".join(re.findall(r"[a-z\d]+", spaced.lower().replace("un healthy", "unhealthy")))
