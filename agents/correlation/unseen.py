"""A service whose own log looks calm can still be failing, in what it calls or in steps that it now skips."""

import math
from collections.abc import Mapping

from agents.correlation.blame import Hop
from agents.correlation.graph import Graph
from agents.correlation.requests import Requests
from agents.correlation.ties import requests_of
from agents.correlation.trouble import Sign, Trouble
from agents.parsing.severity import EXCEPTION
from agents.parsing.tracebacks import Part
from agents.ranking.alert import AlertText
from agents.ranking.weights import Threshold


def unseen_trouble(
    name: str, troubles: Mapping[str, Trouble], graph: Graph, requests: Requests, alert: AlertText
) -> list[Hop]:
    """The walk's first steps, or none. With no alert, the trouble must be in this service's requests."""
    alerted, below = troubles[name], graph.below(name)
    if alert and _is_refuted(alerted, alert):
        alert = AlertText("")
    found = []
    for trouble in (each for each in troubles.values() if each is alerted or each.name in below):
        for sign in trouble.of("skipped", "metric") if trouble is alerted else trouble.signs:
            ours = [each for each in requests_of(sign, requests) if requests.within(each, name)]
            related = bool(ours) or (trouble is alerted and sign.kind == "metric")
            if (related and _is_sure(sign)) or (alert and _bears_out(trouble, sign, alert)):
                why = (
                    f"it went wrong in {name}'s request {ours[-1]}"
                    if ours
                    else "it is in trouble, as the alert says"
                )
                way = tuple(below.get(trouble.name, ()))
                step = Hop(
                    trouble, sign.start, _strength(sign), sign, why, ours[-1] if ours else None, way, related
                )
                found.append(step)
    if not found:
        return []
    best = max(found, key=lambda step: (step.tied, step.points))
    if best.trouble is alerted:
        return [Hop(alerted, best.start, sign=best.sign)]
    return [Hop(Trouble(alerted.service, []), None), best]


def _strength(sign: Sign) -> float:
    if sign.step:
        return sign.step.strength
    return sign.signal.strength if sign.signal else Threshold.CERTAIN * (sign.kind != "errors")


def _is_refuted(alerted: Trouble, alert: AlertText) -> bool:
    """Its log gives each request's status, so it would show what the alert claims."""
    statuses = sum(each.count for log in alerted.service.summaries for each in log.messages if each.status)
    return "5xx" in alert.words and statuses >= Threshold.ROUTINE_LINES


def _is_sure(sign: Sign) -> bool:
    """It means trouble even with no alert."""
    signal = sign.signal
    if sign.kind == "errors" and signal and signal.kind == "errors":
        return signal.ongoing and (signal.conclusive or (sign.is_error and signal.rise == math.inf))
    return sign.kind in ("metric", "skipped") or (
        sign.kind == "slow" and bool(signal and signal.ongoing and signal.conclusive)
    )


def _bears_out(trouble: Trouble, sign: Sign, alert: AlertText) -> bool:
    signal = sign.signal
    if alert.about_restarts and not alert.about_errors:
        return False  # its own log would show that
    match sign.kind:
        case "errors" if sign.start and sign.is_error and not alert.about_a_rate:
            assert sign.line
            raised = sign.line.pattern.part is Part.RAISED or EXCEPTION.search(sign.line.head)
            return _is_sure(sign) or (bool(raised) and not alert.about_latency)
        case "errors":
            return bool(sign.start) and _is_sure(sign)
        case "slow":
            return alert.about_latency and bool(signal and signal.ongoing)
        case "silent":
            return bool(signal and signal.conclusive) and not trouble.of("idle")
        case _:
            return sign.kind in ("down", "skipped", "metric")
