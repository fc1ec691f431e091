"""Where a log changed, judged from the few segments of it that have been read.

A flood need not say "error": it is any kind of line whose share of the log has risen sharply.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from agents.sampling.pager import Pager, Segment, time_of
from agents.sampling.signatures import Signature, Signatures
from infra.logsources.base import LogEvent, MatchCounts, Window

_FEWEST_LINES = 8
_SHARPNESS = 3  # times the earlier odds that a line is of the kind
_VOLUME_SHARPNESS = 5  # traffic comes in bursts, so a change in volume alone must be larger
_LEAST_EVIDENCE = 7  # a log-likelihood ratio: about one false alarm in a thousand kinds
_SURE_ABSENCE = 5  # a kind is absent from a segment in which this many were to be expected
_SPLITS = 40
_ONE_FLOOD_SECONDS = 60
_BRIEFEST_SECONDS = 0.25  # anything shorter is one event of many lines, unless it fills a page


class Spike(NamedTuple):
    """Compares by importance."""

    ongoing: bool
    trouble: bool
    share: float
    began: Window  # somewhere in here
    signature: Signature | None = None


def find_spikes(pager: Pager, signatures: Signatures) -> list[Spike]:
    """The most important first."""
    events = _read_in_full(pager)
    places: dict[Signature, list[int]] = defaultdict(list)
    for place, event in enumerate(events):
        places[signature := signatures.of(event)].append(place)
        for limit in signatures.slower_than(event):
            places[signature._replace(slower_than=limit)].append(place)
    for signature in [signature for signature, where in places.items() if len(where) < _FEWEST_LINES]:
        # Rare kinds are pooled, for a flood in which no two lines are alike.
        where = places.pop(signature)
        places[Signature(b"", signature.trouble)] += [] if signature.slower_than else where
    spikes = []
    for signature, where in places.items():
        where.sort()
        spikes.append(_spike(events, where, signature) or _burst(events, where, signature))
    spikes.append(_change_in_volume(pager.segments))
    return sorted(filter(None, spikes), key=lambda spike: spike[:3], reverse=True)


def main_spike(spikes: list[Spike]) -> Spike | None:
    """A flood has several kinds of line, and began with the earliest of them."""
    if not spikes:
        return None
    top = spikes[0]
    flood = [
        spike
        for spike in spikes
        if (spike.ongoing, spike.trouble) == (top.ongoing, top.trouble)
        and spike.share >= top.share / 4
        and spike.began.end >= top.began.end - _ONE_FLOOD_SECONDS
    ]
    return min(flood, key=lambda spike: spike.began.end)


def steepest_step(tally: MatchCounts, window: Window, *, lasting: bool) -> list[float]:
    """The bin, if any, at which the count stepped up most clearly: for good, or else for a dozen bins."""
    width = tally.bin_seconds
    starts = range(int(window.start // width + 1) * width, int(window.end), width)
    counts = [tally.matches.get(start, 0) for start in starts]
    reach, steps = len(counts) if lasting else 12, []
    for index in range(1, len(counts)):
        before, after = counts[max(0, index - reach) : index], counts[index : index + reach]
        usual, now = sum(before) / len(before), sum(after) / len(after)
        clarity = (now - usual) / math.sqrt(1 / len(before) + 1 / len(after))
        if now > 1.3 * usual and clarity > 6 * math.sqrt(usual + 1):
            steps.append((clarity, starts[index]))
    return [max(steps)[1]] if steps else []


def _read_in_full(pager: Pager) -> list[LogEvent]:
    events = pager.events()
    times = [time_of(event) for event in events]
    return [
        event
        for start, end in pager.spans
        for event in events[bisect_left(times, start) : bisect_right(times, end)]
    ]


def _spike(events: list[LogEvent], places: list[int], signature: Signature) -> Spike | None:
    last_split = len(places) - _FEWEST_LINES
    if last_split < 0:
        return None
    splits = {*range(min(_SPLITS, last_split + 1)), *range(0, last_split, len(places) // _SPLITS + 1)}
    best = max(splits, key=lambda split: _evidence(places, split))
    step = len(places) // _SPLITS + 1
    nearby = range(max(0, best - step), min(last_split, best + step) + 1)
    best = max(nearby, key=lambda split: _evidence(places, split))
    first, last, count = places[best], places[-1], len(places) - best
    brief = time_of(events[last]) - time_of(events[first]) < _BRIEFEST_SECONDS and count < 200
    if brief or _evidence(places, best) < _LEAST_EVIDENCE:
        return None
    share = count / (last + 1 - first)
    margin = math.ceil(_SURE_ABSENCE / share)
    began = Window(time_of(events[max(0, first - margin)]), time_of(events[first]))
    return Spike(len(events) - last <= margin, signature.trouble, share, began, signature)


def _burst(events: list[LogEvent], places: list[int], signature: Signature) -> Spike | None:
    """A chronic error that flared up and settled again shows as a rise only up to its peak."""
    run = min(100, len(places) // 4)
    if not signature.trouble or run < _FEWEST_LINES:
        return None
    peak = min(range(run, len(places)), key=lambda index: places[index] - places[index - run])
    return _spike(events, places[: peak + 1], signature)


def _evidence(places: list[int], split: int) -> float:
    """How much better two shares, divided at `places[split]`, explain the lines than one share does."""
    before, after = split, len(places) - split
    lines_before, lines_after = places[split], places[-1] + 1 - places[split]
    if not lines_before or after * (lines_before - before) < _SHARPNESS * before * (lines_after - after):
        return 0
    overall = len(places) / (places[-1] + 1)
    sides = ((before, lines_before), (after, lines_after))
    return sum(count * math.log(count / lines / overall) for count, lines in sides if count)


def _change_in_volume(segments: list[Segment]) -> Spike | None:
    """The same lines as ever, but far more or far fewer of them."""
    ordered = sorted((each for each in segments if len(each.events) >= 100), key=lambda each: each.window)
    if not ordered:
        return None
    low, high = sorted((ordered[0].rate, ordered[-1].rate))
    if high < _VOLUME_SHARPNESS * low:
        return None
    between = math.sqrt(low * high)
    changes = (pair for pair in pairwise(ordered) if (pair[0].rate < between) != (pair[1].rate < between))
    before, after = list(changes)[-1]
    return Spike(True, False, 0, Window(*sorted((before.window.end, after.window.start))))
