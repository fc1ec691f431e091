"""Judge: the state at the window's end, from the signals and the alert."""

import math
from dataclasses import dataclass, field

from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.ranking.alert import AlertText
from agents.ranking.detect.signal import Signal
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold
from infra.core.evidence import LogState


@dataclass(frozen=True)
class Assessment:
    state: LogState
    episode: list[Signal] = field(default_factory=list)  # the current one; if there is none, the last
    earlier: list[Signal] = field(default_factory=list)  # other trouble, which began before it


def judge(logs: list[LogSummary], signals: list[Signal], alert: AlertText) -> Assessment:
    """`logs` share one time axis."""
    trouble = [signal for signal in signals if signal.conclusive or _bears_out(signal, alert)]
    current, over = [each for each in trouble if each.ongoing], [each for each in trouble if not each.ongoing]
    if current:
        episode = _latest_episode(current, signals)
        earlier = [
            each
            for each in trouble
            if each.conclusive and each.kind in ("errors", "slowness") and each not in episode
        ]
        return Assessment("failing", episode, earlier)
    unread = bool(logs) and max(logs, key=lambda log: log.end).cut_short
    unread |= any(log.partial for log in logs) or (bool(alert) and all(map(_is_stale, logs)))
    unread |= alert.about_latency and any(_is_in_doubt(each) for each in signals)
    if over := [signal for signal in over if signal.conclusive and signal.kind != "steady_errors"]:
        episode = _latest_episode(over, signals)
        unproven = any(_ended_the_work(each) or _ends_on_an_error(each) for each in episode)
        return Assessment("unknown" if unread or unproven else "recovered", episode)
    return Assessment("quiet" if not unread and _can_show_calm(logs, alert) else "unknown")


def _is_stale(log: LogSummary) -> bool:
    """Its few lines are from long before the alert, so they say nothing about it."""
    since = (log.watched_until or log.end) - log.end
    return since > max(Threshold.NEW_ERROR_SECONDS, log.end - log.start)


def _is_in_doubt(signal: Signal) -> bool:
    """A large number with no unit may be slow in seconds, or fast in any smaller unit."""
    typical = signal.step[1] if signal.step and signal.kind == "steady_slowness" else None
    return bool(typical and not typical.unit and typical.seconds >= Threshold.GUESSED_SECONDS)


def _ends_on_an_error(signal: Signal) -> bool:
    """The proof of recovery is normal traffic after the last error, other than a chronic one."""
    log = signal.log
    return signal.kind == "errors" and any(
        each.severity >= Severity.ERROR
        and each.last > signal.end
        and log.traffic - log.traffic_until(each.last) < Threshold.LINES_TO_SURVIVE
        and each.between(-math.inf, signal.start - log.second) < Threshold.ROUTINE_COUNT
        for each in log.patterns
    )


def _can_show_calm(logs: list[LogSummary], alert: AlertText) -> bool:
    patterns = [pattern for log in logs for pattern in log.patterns if pattern.words]
    frames = sum(pattern.count for pattern in patterns if pattern.part is Part.FRAME)
    messages = sum(pattern.count for pattern in patterns if pattern.part is Part.MESSAGE)
    worded = messages if frames else sum(pattern.count for pattern in patterns)
    # A log that gives no durations cannot show that the service is fast.
    timed = sum(pattern.count for pattern in patterns if pattern.has_durations)
    blind = alert.about_latency and timed < Threshold.SLIGHT_SHARE * worded
    # Text with no times and no routine may not be a log at all.
    blind |= bool(alert) and not any(log.timed or log.has_baseline for log in logs)
    return worded >= (Threshold.FEWEST_LINES_UNDER_ALERT if alert else Threshold.FEWEST_LINES) and not blind


def _ended_the_work(signal: Signal) -> bool:
    """Much of the usual traffic stopped with the errors. Heartbeats or a shutdown prove nothing."""
    log, since = signal.log, signal.start - Threshold.SHORTEST_SILENCE * signal.log.second
    usual = {each: each.between(-math.inf, signal.start) for each in log.work if not each.severity}
    stopped = sum(usual[each] for each in usual if since <= each.last <= signal.end + log.second)
    return signal.kind == "errors" and stopped > max(
        Threshold.ROUTINE_SPREAD * sum(usual.values()), Threshold.ROUTINE_LINES
    )


def _bears_out(signal: Signal, alert: AlertText) -> bool:
    """Whether a signal that means little by itself is what the alert is about."""
    match signal.kind:
        case "steady_errors":
            requests = _fails_enough_work(signal, alert)
            about = alert.about_errors or alert.about_restarts
            mostly = bool(alert) and signal.share >= Threshold.MOSTLY_ERRORS
            return mostly or (about and (requests or signal.share >= Threshold.STEADY_ERRORS))
        case "steady_slowness":
            assert signal.step
            slow = signal.step[1].seconds >= (alert.seconds or Threshold.SURE_SECONDS)
            return alert.about_latency and slow and not _is_in_doubt(signal)
        case "new_error":
            return bool(alert) and not alert.about_a_rate
        case "slowness":
            return alert.about_latency
        case "crash_loop" | "same_runs":
            return alert.about_restarts
        case "silence" if signal.line:  # an orderly stop
            return alert.about_restarts
        case _:
            return bool(alert)


def _fails_enough_work(signal: Signal, alert: AlertText) -> bool:
    """The share of requests or jobs that fail is higher than that of the lines, where each writes several."""
    log = signal.log
    requests = sum(pattern.count for pattern in log.messages if pattern.status)
    failed = sum(pattern.count for pattern in log.routine if pattern.status >= 500)
    if requests:
        return requests > failed >= requests * (alert.share or Threshold.FAILED_REQUESTS)
    jobs, failed = (max(each.count for each in patterns) for patterns in (log.messages, signal.patterns))
    return (
        failed >= jobs * max(alert.share or 0, Threshold.STEADY_ERRORS)
        and signal.share >= Threshold.FAILED_REQUESTS
    )


def _latest_episode(trouble: list[Signal], signals: list[Signal]) -> list[Signal]:
    """The last group of errors to begin that no older one dwarfs, with all else that it overlaps."""
    errors = sorted((each for each in trouble if each.kind == "errors"), key=lambda each: each.start)
    others = [each for each in trouble if each.kind != "errors"]
    if any(each.conclusive or each.kind == "new_error" for each in trouble):
        errors = [each for each in errors if each.conclusive or _severity(each) >= Severity.ERROR]
        signals = list(filter(_is_serious, signals))
    if not errors:
        return others
    heaviest = max(map(_gravity, errors))
    leads = [each for each in errors if _gravity(each) >= Threshold.MINOR_SHARE * heaviest]
    lead = leads[-1]
    start, reach = lead.start, Threshold.ONE_EPISODE * lead.log.second
    for signal in reversed(leads):
        start = signal.start if start - signal.start <= reach + _pace(lead) else start
    overlapping = [
        each
        for each in signals
        if each.kind == "errors"
        and (each.ongoing or each.end >= start - lead.log.second)
        and start - reach <= each.start <= max(signal.end for signal in leads)
    ]
    return overlapping + [each for each in others if each.kind not in ("steady_errors", "new_error")]


def _is_serious(signal: Signal) -> bool:
    """More of a familiar warning is the trouble only where there is nothing worse."""
    new = signal.ongoing and signal.rise == math.inf and _severity(signal) > Severity.NONE
    return signal.conclusive or new or _severity(signal) >= Severity.ERROR


def _severity(signal: Signal) -> Severity:
    return max((pattern.severity for pattern in signal.patterns), default=Severity.NONE)


def _gravity(signal: Signal) -> float:
    return signal.share * Threshold.MINOR_SHARE ** (2 * max(Severity.ERROR - _severity(signal), 0))


def _pace(signal: Signal) -> float:
    """A sparse error is first seen some time after it began."""
    return Threshold.STOPPED_EVIDENCE * (signal.end - signal.start) / signal.count
