"""Whether a series left its usual level, judged by its shape alone. docs/metrics.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median

Points = Sequence[tuple[float, float]]

FEWEST_POINTS = 8

_FEWEST_BEFORE = 4  # points of baseline
_SHORTEST_SHARE = 1 / 60  # of the series: a minute of an hour. Anything briefer is a spike.
_RECENT_POINTS = 5
_NOISE_MARGIN = 6  # times the baseline's typical deviation
_CALM_MARGIN = 1.5  # times the spacing of repeats: after a calm this long, they are new and no cycle
_MINOR = 1 / 3  # of its length: earlier excursions this short are no precedent for it
_SUDDEN = 1 / 48  # of the series: a step gets halfway within this


@dataclass(frozen=True)
class Shift:
    before: float
    after: float
    at: float
    ended: float | None
    gradual: bool
    is_recent: bool = False  # so recent that it may yet prove to be a spike

    @property
    def rose(self) -> bool:
        return self.after > self.before

    @property
    def factor(self) -> float:
        """The larger level over the smaller."""
        low, high = sorted((abs(self.before), abs(self.after)))
        return high / low if low and self.before * self.after > 0 else math.inf


def find_shifts(points: Points) -> list[Shift]:
    """At most one upward and one downward. A flat, noisy, sawtooth or periodic series has none."""
    if len(points) < FEWEST_POINTS:
        return []
    return [shift for sign in (1, -1) if (shift := _shift(points, sign) or _recent_shift(points, sign))]


def is_routine(shift: Shift, points: Points, history: Points) -> bool:
    """Whether the hours before the window show it to be part of a cycle, too slow for the window to show.

    Once before may have been the same fault, so it takes twice.
    """
    sign = 1 if shift.rose else -1
    level = sign * (shift.before + shift.after) / 2

    def lengths(series: Points) -> list[float]:
        runs = _runs([sign * value > level for _, value in series])
        return [len(run) * spacing(series) for run in runs]

    longest = max(lengths(points), default=0)
    return sum(length >= _MINOR * longest for length in lengths(history)) >= 2


def is_back(before: float, after: float, value: float) -> bool:
    """A large rise is not over merely because most of it is: 40 times slower is still slow at 10 times."""
    allowed = abs(after - before) / 3
    if after > before >= 0:
        allowed = min(allowed, max(before, allowed / 10))
    return (value - before if after > before else before - value) <= allowed


def spacing(points: Points) -> float:
    """The usual seconds from one value to the next."""
    return median(b[0] - a[0] for a, b in pairwise(points)) if len(points) > 1 else 0


def _shift(points: Points, sign: int) -> Shift | None:
    raw = [sign * value for _, value in points]
    count = len(raw)
    shortest = max(2 if count < 30 else 3, round(count * _SHORTEST_SHARE))
    smooth = _running_median(raw, shortest - 1)
    start_level, peak = median(raw[: max(_FEWEST_BEFORE, count // 12)]), max(smooth)
    runs = _runs([value > (start_level + peak) / 2 for value in smooth])
    if peak <= start_level or not (episode := _episode(runs)):
        return None
    crossed, last = episode[0].start, episode[-1].stop
    high = [raw[index] for run in episode for index in run]
    if crossed < _FEWEST_BEFORE or len(high) < shortest:
        return None
    onset = _onset(raw, smooth, crossed, start_level + (peak - start_level) / 5)
    gradual = crossed - onset > max(2, count * _SUDDEN)
    before, after = median(raw[:onset]), max(median(high), median(high[-shortest:]) if gradual else -math.inf)
    if after - before <= _NOISE_MARGIN * _deviation(raw[:onset]) or after <= _high_mark(raw[:onset]):
        return None
    before, after = sign * before, sign * after
    while last < count and not is_back(before, after, sign * smooth[last]):
        last += 1
    # A lull no longer than those within the episode is no end to it.
    is_over = count - last > _CALM_MARGIN * _longest_lull(episode) and is_back(
        before, after, sign * smooth[-1]
    )
    return Shift(before, after, points[onset][0], points[last][0] if is_over else None, gradual)


def _recent_shift(points: Points, sign: int) -> Shift | None:
    """An alarm may fire on its first high value. The last few count if far beyond all before them."""
    raw = [sign * value for _, value in points]
    usual = median(raw)
    onset = _last_at_most(raw, (usual + raw[-1]) / 2, len(raw))
    if not len(raw) - _RECENT_POINTS <= onset < len(raw) or onset < _FEWEST_BEFORE:
        return None
    after = median(raw[onset:])
    if after - usual <= max(2 * (max(raw[:onset]) - usual), _NOISE_MARGIN * _deviation(raw)):
        return None
    return Shift(sign * usual, sign * after, points[onset][0], None, gradual=False, is_recent=True)


def _onset(raw: Sequence[float], smooth: Sequence[float], halfway: int, a_fifth: float) -> int:
    """Extended back from where it was a fifth and half of the way up, since noise hides the very start."""
    left = _last_at_most(smooth, a_fifth, halfway)
    guess = max(_FEWEST_BEFORE, left - (halfway - left) * 2 // 3)
    # That suits a straight climb. One in stages began when it left its usual level.
    usual, noise = median(raw[:guess]), _deviation(raw[:guess])
    earliest = _last_at_most(smooth, usual + noise, left)
    latest = _last_at_most(smooth, usual + max(_NOISE_MARGIN * noise, abs(usual)), left)
    return max(_FEWEST_BEFORE, min(max(guess, earliest), latest))


def _last_at_most(values: Sequence[float], level: float, end: int) -> int:
    """The index after it."""
    return next((index for index in range(end, 0, -1) if values[index - 1] <= level), 0)


def _longest_lull(runs: Sequence[range]) -> int:
    return max((later.start - run.stop for run, later in pairwise(runs)), default=0)


def _episode(runs: list[range]) -> list[range]:
    """The last runs, as many as came after a calm too long for them to be a cycle."""
    for first in range(len(runs)):
        earlier, episode = runs[:first], runs[first:]
        calm = episode[0].start - (earlier[-1].stop if earlier else 0)
        longest = max(map(len, episode))
        if calm > _CALM_MARGIN * _longest_lull(episode) and all(
            len(run) < _MINOR * longest for run in earlier
        ):
            return episode
    return []


def _runs(flags: Sequence[bool]) -> list[range]:
    groups = (list(indexes) for flag, indexes in groupby(range(len(flags)), flags.__getitem__) if flag)
    return [range(group[0], group[-1] + 1) for group in groups]


def _running_median(values: Sequence[float], reach: int) -> list[float]:
    return [median(values[max(0, index - reach) : index + reach + 1]) for index in range(len(values))]


def _deviation(values: Sequence[float]) -> float:
    """The standard deviation, as estimated from the median one, which spikes do not move."""
    centre = median(values)
    return 1.48 * median(abs(value - centre) for value in values)


def _high_mark(values: Sequence[float]) -> float:
    """A level that the series is at for a fifth of the time is not new."""
    return sorted(values)[len(values) * 4 // 5]
