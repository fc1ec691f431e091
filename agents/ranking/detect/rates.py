"""Where the rate of a series of events changed, by likelihood."""

import math
from collections.abc import Sequence
from itertools import pairwise


def surprise(inside: float, total: float, share: float) -> float:
    """The evidence against one steady rate, when `inside` of `total` events fell in `share` of the log."""
    if not total or not 0 < share < inside / total:
        return 0.0
    outside = total - inside
    rest = outside * math.log(outside / total / (1 - share)) if outside else 0.0
    return inside * math.log(inside / total / share) + rest


def longest_pause(places: Sequence[float]) -> float:
    return max((later - earlier for earlier, later in pairwise(places)), default=0)


def steepest_rise(offsets: Sequence[float], end: float) -> tuple[int, float]:
    """The index from which the events come thickest until `end`, and the evidence for it. They start at 0."""
    total = len(offsets)
    evidence = [
        surprise(total - index, total, (end - offset + 1) * (1 + 1 / (total - index)) / (end + 1))
        for index, offset in enumerate(offsets)
    ]
    best = max(evidence, default=0.0)
    return (evidence.index(best) if best else 0), best


def steepest_fall(offsets: Sequence[float], end: float) -> tuple[int, float]:
    """The index of the last event before they thin out, and the evidence that they do."""
    index, evidence = steepest_rise([end - offset for offset in reversed(offsets)], end - offsets[0])
    return len(offsets) - 1 - index, evidence
