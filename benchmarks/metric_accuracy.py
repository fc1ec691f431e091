"""Hits and false alarms on metrics: the recordings in tests/data/metrics, and generated series.

python -m benchmarks.metric_accuracy [SEED]
"""

import math
import random
import sys
from collections import Counter

from infra.logsources.base import Window
from tests.support.series import RECORDINGS, START, judged, metric, recorded, shaped, stepping

RUNS = 100  # of each shape
CPU, MEMORY, LATENCY = "cpu_percent", "memory_bytes", "latency_seconds"


def shapes(chance):
    """Each with its query, its level by the minute, and its noise."""
    phase, period = chance.random(), chance.uniform(3, 70)
    at, low, noise = chance.uniform(15, 55), chance.uniform(5, 45), chance.uniform(0.01, 0.15)
    spikes = {chance.randrange(-720, 240) for _ in range(20)}

    def cycle(minute):
        return (minute / period + phase) % 1

    healthy = {
        "flat": (CPU, lambda _: low, noise),
        "very noisy": (LATENCY, lambda _: 0.3, 0.6),
        "spikes": (LATENCY, lambda minute: 4 if int(minute * 4) in spikes else 0.1, noise),
        "sawtooth": (MEMORY, lambda minute: 2e8 + 8e8 * cycle(minute), noise / 5),
        "wave": (CPU, lambda minute: 50 + 42 * math.sin(2 * math.pi * cycle(minute)), noise / 3),
        "regular job": (CPU, lambda minute: 95 if cycle(minute) < 0.2 else low, noise / 3),
        "more traffic": ("rate(requests_total[1m])", stepping(low, 4 * low, at), noise),
    }
    faults = {
        "saturated": (CPU, stepping(low, 97, at), noise / 2),
        "slow": (LATENCY, stepping(0.1, chance.uniform(0.4, 5), at), 2 * noise),
        "leak": (MEMORY, lambda minute: 2e8 + 6e8 * max(0, minute - at) / (60 - at), noise / 3),
    }
    return healthy | {f"fault: {name}": each for name, each in faults.items()}


def is_failing(metrics, **options):
    return any(each.is_trouble and not each.ended for each in judged(*metrics, **options))


def main(seed):
    called, runs = Counter(), Counter()

    def count(name, metrics, **options):
        runs[name] += 1
        called.update(
            (name, alerted) for alerted in (False, True) if is_failing(metrics, alerted=alerted, **options)
        )

    for name in sorted(RECORDINGS):
        for _, metrics, fault_at in recorded(name):
            count(f"{name}: {'faults' if fault_at else 'controls'}", metrics)
            if fault_at:
                count(f"{name}: before a fault", metrics, window=Window(START, fault_at - 60))
    chance = random.Random(seed)
    for _ in range(RUNS):
        for name, (query, level, noise) in shapes(chance).items():
            series = shaped(level, noise, seed=chance.random(), step=chance.choice([15, 60]))
            count(name, [metric("it", query, series)])
    print(f"{'Called failing':32}{'no alert':>10}{'alert':>10}")
    for name, total in runs.items():
        print(f"{name:32}" + "".join(f"{f'{called[name, each]}/{total}':>10}" for each in (False, True)))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "manual")
