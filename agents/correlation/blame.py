"""Walk from the alerted service to the one at fault: at each step, to the callee that best explains it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agents.correlation.graph import Graph
from agents.correlation.requests import Requests
from agents.correlation.ties import echo, names, shared_request
from agents.correlation.trouble import Sign, Trouble, is_client_leaving, is_passed_on
from agents.parsing.tracebacks import Part
from agents.parsing.words import word_set, words_of
from agents.ranking.weights import Blame, Threshold

_REJECTION_WORDS = word_set("invalid malformed syntax duplicate violates validation")
_CRASH_WORDS = word_set("uncaught unhandled fatal panic 500")


@dataclass(frozen=True)
class Hop:
    """A service on the way, and the case for it."""

    trouble: Trouble
    start: float | None
    points: float = 0.0
    sign: Sign | None = None
    why: str = ""
    request: str | None = None
    through: tuple[str, ...] = ()  # the services between it and the step before
    tied: bool = False


@dataclass
class Walk:
    steps: list[Hop]  # from the alerted service to the one at fault
    also_suspected: list[str] = field(default_factory=list)


class Walker:
    def __init__(self, troubles: Mapping[str, Trouble], graph: Graph, requests: Requests) -> None:
        self._troubles = troubles
        self._graph = graph
        self._requests = requests

    def walk(self, steps: list[Hop]) -> Walk:
        close: list[str] = []
        while options := self._options(steps):
            best = options[0]
            if best.points < Threshold.BLAME_POINTS:
                least = Threshold.BLAME_POINTS - Threshold.CLOSE_POINTS
                close += [each.trouble.name for each in options if each.points >= least and each.tied]
                break
            least = max(best.points - Threshold.CLOSE_POINTS, Threshold.BLAME_POINTS)
            equals = [each for each in options if each.points >= least]
            close += [each.trouble.name for each in equals]
            best = min(equals, key=lambda each: each.start or math.inf) if best.tied else best
            # One on the way there has errors of its own to say where to look.
            nearer = [
                each
                for each in options
                if each.trouble.name in best.through and each.points >= Threshold.BLAME_POINTS
            ]
            steps = [*steps, min(nearer, key=lambda each: len(each.through), default=best)]
        on_the_way = {name for step in steps for name in (step.trouble.name, *step.through)}
        culprit = steps[-1].trouble.name
        # One that calls the service at fault is explained by it.
        rivals = [
            name
            for name in dict.fromkeys(close)
            if name not in on_the_way and not self._is_explained(name, culprit, steps[-1])
        ]
        return Walk(steps, rivals or self._not_ruled_out(steps[-1]))

    def _not_ruled_out(self, last: Hop) -> list[str]:
        """If the last service only says that something did not answer, its callees that fell quiet."""
        trouble = last.trouble
        if not (self._graph.known and trouble.errors and _only_passes_on(trouble) and trouble.cannot_reach):
            return []
        callees = (
            self._troubles[name] for name in self._graph.callees(trouble.name) if name in self._troubles
        )
        return [each.name for each in callees if not (_is_working(each, last.start) or _just_changed(last))]

    def _is_explained(self, name: str, culprit: str, last: Hop) -> bool:
        trouble = self._troubles[name]
        start = min((sign.start for sign in trouble.errors if sign.start), default=last.start)
        step = self.step(Hop(trouble, start), last.trouble)
        return culprit in self._graph.below(name) and step.points >= Threshold.BLAME_POINTS

    def _options(self, steps: list[Hop]) -> list[Hop]:
        """Best first; of equals, the one that began first."""
        caller, passed = steps[-1], {step.trouble.name for step in steps}
        below = self._graph.below(caller.trouble.name)
        callees = [self._troubles[name] for name in below if name in self._troubles and name not in passed]
        named = [each.name for each in callees if names(caller.trouble, each, list(self._troubles))[0]]
        options = []
        for callee in callees:
            way = tuple(below[callee.name])
            elsewhere = bool(named) and not any(
                callee.name == name or (self._graph.known and callee.name in self._graph.below(name))
                for name in named
            )
            step = self.step(caller, callee, way, elsewhere)
            if self._graph.known or step.points > self.step(step, caller.trouble).points:
                options.append(step)
        return sorted(options, key=lambda step: (-step.points, step.start or math.inf))

    def step(self, caller: Hop, callee: Trouble, way: tuple[str, ...] = (), elsewhere: bool = False) -> Hop:
        """The case that the callee is why the caller fails, made with the best of its signs."""
        above = caller.trouble
        addressed, mentioned = names(above, callee, list(self._troubles))
        naming = Blame.ADDRESSED if addressed else Blame.MENTIONED * mentioned
        reasons = [f"{above.name}'s errors name it"] * mentioned
        alive = above.is_refused and _is_working(callee, caller.start)
        points = naming - Blame.STILL_SERVING * alive - Blame.OWN_CHANGE * _just_changed(caller)
        cases = [Hop(callee, None, points, None, "".join(reasons), None, way, mentioned)]
        if _rejects(callee):
            return Hop(callee, None, through=way)
        for sign in callee.signs:
            repeated = echo(above, callee, sign) if sign.kind in ("errors", "down", "change") else 0
            request = shared_request(above, callee, sign, self._requests)
            tied = bool(mentioned or repeated or request)
            own = _own_points(caller, callee, sign, tied)
            # Some request always has a warning, and a healthy service changes all day.
            if not own or (
                own == Blame.HINT
                and not (repeated or sign.is_error or sign.kind in ("slow", "silent", "idle"))
            ):
                continue
            timing = _timing(caller, sign, tied)
            points = own + naming + (timing if own > Blame.HINT or repeated or request else min(timing, 0))
            points += Blame.ECHO * (1 + repeated) / 2 * bool(repeated) + Blame.SAME_REQUEST * bool(request)
            points += Blame.CHANGED * (sign.kind != "change" and _changed_before(callee, sign))
            if not tied:
                points -= Blame.NAMES_ANOTHER * elsewhere + Blame.CALLER_DIED * bool(above.of("down"))
                points -= Blame.OWN_BUG * (above.has_a_bug and not sign.step)
                points -= Blame.OWN_CHANGE * (sign.kind == "silent" and _just_changed(caller))
            if not self._graph.known:
                points -= Blame.PASSES_ON * (sign.kind == "errors" and _only_passes_on(callee))
            why = [
                *reasons,
                *[f"{above.name}'s errors repeat its words"] * bool(repeated),
                *[
                    f"request {request} went through both"
                    if not above.errors
                    else f"request {request} failed in both"
                ]
                * bool(request),
            ]
            cases.append(
                Hop(
                    callee,
                    sign.start,
                    points,
                    sign,
                    "; ".join(why) or _UNTIED[sign.kind].format(above.name),
                    request,
                    way,
                    tied,
                )
            )
        return _best(cases)


def _best(cases: list[Hop]) -> Hop:
    best = max(cases, key=_rank)
    enough = [(each.sign, each) for each in cases if each.sign and each.points >= Threshold.BLAME_POINTS]
    if best.sign and best.sign.kind == "change":  # which the ranking finds again, as the root line
        better = [each for sign, each in enough if sign.kind != "change"]
    elif best.sign and best.sign.kind == "errors" and not best.sign.is_flood:  # a crash says more
        better = [each for sign, each in enough if sign.kind == "down" and sign.signal]
    else:
        better = []
    return replace(max(better, key=_rank), points=best.points) if better else best


def _rank(step: Hop) -> tuple[float, float]:
    return step.points, -(step.start or math.inf)


_UNTIED = {
    "errors": "its errors began no later than {}'s trouble",
    "down": "it stopped as {}'s trouble began",
    "slow": "it slowed down while {} waited",
    "silent": "it went silent while {} still called it",
    "idle": "its work stopped while {} still called it",
    "skipped": "its requests stopped short as {}'s trouble began",
    "metric": "a metric of its own moved no later than {}'s trouble",
    "change": "it changed just before {}'s trouble",
}


def _own_points(caller: Hop, callee: Trouble, sign: Sign, tied: bool) -> float:
    """What the sign is worth, given the kind of trouble that it must explain."""
    above = caller.trouble
    match sign.kind:
        case "errors":
            if is_client_leaving(sign.pattern) or (sign.status and sign.status < 500 and not tied):
                return 0
            if sign.is_error:
                return Blame.TROUBLE if _are_enough(caller, sign, tied) else Blame.HINT
            # Warnings explain only a flood; and lines that report no trouble, as about a lock, only a wait.
            flood = above.failures >= Threshold.FEWEST_ERRORS or above.of("silent")
            fits = flood and (sign.pattern.severity or above.waits)
            lasts = sign.is_lasting and sign.count >= Threshold.FEWEST_ERRORS
            return Blame.TROUBLE if lasts and (tied or (fits and sign.signal)) else Blame.HINT
        case "down":
            return Blame.DOWN
        case "slow":
            return Blame.TROUBLE if _explains_the_wait(above, sign) else Blame.HINT
        case "silent":
            # A callee also falls silent when nobody calls it.
            called = above.cannot_reach or above.of("slow") or _fell_silent_first(caller, sign)
            return Blame.TROUBLE if called else Blame.HINT * tied
        case "idle":
            return Blame.HINT * above.times_out
        case "skipped":
            assert sign.step
            return Blame.TROUBLE * (sign.step.reached or not above.has_a_bug)
        case "metric":
            return Blame.TROUBLE
        case "change":
            return Blame.HINT * (tied and not above.is_refused)


def _are_enough(caller: Hop, sign: Sign, tied: bool) -> bool:
    """A few errors explain many failures only if they go on too, and slowness only if they are tied."""
    above = caller.trouble
    if not (tied or sign.is_flood) and (sign.is_chronic or (above.of("slow") and not above.errors)):
        return False
    if above.failures and sign.count >= Threshold.MINOR_SHARE * above.failures:
        return True
    goes_on = sign.pattern.last > (caller.start or -math.inf)
    return sign.count >= Threshold.FEWEST_STARTS and (tied or goes_on or not above.failures)


def _timing(caller: Hop, sign: Sign, tied: bool) -> float:
    """A cause comes first, but trouble that was harmless for long is no cause."""
    if sign.start is None or caller.start is None:
        return 0
    above = caller.trouble
    late = Threshold.SKEW
    if sign.signal and sign.signal.step:  # a slow request is logged as it ends, and only some are measured
        late += sign.signal.step[1].seconds + Threshold.SKEW
    if sign.start > caller.start + late:
        return -Blame.CAME_LATER
    earliest = min([caller.start, *(each.start for each in above.errors if each.start)])
    sparse = above.failures < 2 * Threshold.FEWEST_ERRORS or sign.kind == "metric"
    lead = Threshold.ONE_EPISODE if sparse else Threshold.TIMEOUT if above.waits else Threshold.SPREAD
    if sign.start >= earliest - lead:
        return Blame.CAME_FIRST
    return 0 if tied and sign.start >= earliest - Threshold.ONE_EPISODE else -Blame.CAME_LATER


def _explains_the_wait(caller: Trouble, sign: Sign) -> bool:
    """A callee that lost 50 ms is not why its caller lost three seconds."""
    added = _added_seconds(sign)
    waits = [_added_seconds(each) for each in caller.of("slow")]
    if waits and added >= Threshold.MINOR_SHARE * min(waits):
        return True
    return added >= Threshold.SURE_SECONDS / 2 and (caller.waits or caller.cannot_reach or not caller.errors)


def _added_seconds(sign: Sign) -> float:
    assert sign.signal
    assert sign.signal.step
    before, after = sign.signal.step
    return after.seconds - before.seconds


def _fell_silent_first(caller: Hop, sign: Sign) -> bool:
    """A caller with no timeout hangs with its callee, a little later."""
    if not (caller.trouble.of("silent") and sign.signal and sign.start and caller.start):
        return False
    pace = (sign.signal.end - sign.signal.start) / sign.signal.strength
    return caller.start - sign.start > Threshold.SKEW + Threshold.STOPPED_EVIDENCE * pace


def _is_working(callee: Trouble, since: float | None) -> bool:
    after = (since or math.inf) + Threshold.SKEW
    lines = sum(log.traffic - log.traffic_until(after) for log in callee.service.summaries if log.timed)
    return lines >= Threshold.LINES_TO_CARRY_ON


def _just_changed(caller: Hop) -> bool:
    """By its own clock, so no skew is allowed for."""
    start = caller.start or math.inf
    return any(
        sign.start and -1 <= start - sign.start <= Threshold.SHORTEST_BURST and not sign.line.pattern.severity
        for sign in caller.trouble.of("change")
        if sign.line
    )


def _changed_before(callee: Trouble, sign: Sign) -> bool:
    start = sign.start or math.inf
    return any(each.start and -1 <= start - each.start <= Threshold.SPREAD for each in callee.of("change"))


def _rejects(callee: Trouble) -> bool:
    """It only refuses what it is sent, and nothing changed in it, so the fault is the sender's."""
    errors = callee.errors
    return (
        bool(errors)
        and all(sign.words & _REJECTION_WORDS or sign.status in (400, 422) for sign in errors)
        and not any(map(_crashed, errors))
        and not callee.of("down", "slow", "silent", "metric")
        and not any(_changed_before(callee, sign) for sign in errors)
    )


def _crashed(sign: Sign) -> bool:
    assert sign.line
    return (
        sign.status >= 500
        or sign.pattern.part is Part.RAISED
        or bool(words_of(sign.line.head) & _CRASH_WORDS)
    )


def _only_passes_on(trouble: Trouble) -> bool:
    return all(is_passed_on(sign) or sign.status for sign in trouble.errors)
