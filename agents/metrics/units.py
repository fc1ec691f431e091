"""A metric's values as people write them."""

from infra.core.evidence import MetricChange, MetricUnit

_TIME = ((3600, " h"), (60, " min"), (1, " s"), (1e-3, " ms"))
_STEPS = {
    "bytes": ((2**40, " TiB"), (2**30, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")),
    "number": ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")),
    "percent": ((1, "%"),),
    "seconds": _TIME,
}
_CONVERSIONS: dict[str, tuple[float, MetricUnit]] = {
    "ratio": (100, "percent"),
    "milliseconds": (1e-3, "seconds"),
    "microseconds": (1e-6, "seconds"),
}


def format_value(value: float, unit: MetricUnit) -> str:
    factor, unit = _CONVERSIONS.get(unit, (1, unit))
    value, steps = value * factor, _STEPS[unit]
    size, suffix = next((step for step in steps if abs(value) >= step[0]), steps[-1])
    scaled = value / size
    if unit == "percent" and 99 < scaled < 100:  # the nines of a success rate
        return f"{scaled:.4g}%"
    return (f"{scaled:.0f}" if abs(scaled) >= 10 else f"{scaled:.2g}") + suffix


def format_change(change: MetricChange) -> str:
    return f"{format_value(change.before, change.unit)} → {format_value(change.after, change.unit)}"


def describe_change(change: MetricChange) -> str:
    """As a sentence, with no time."""
    before, after = (format_value(value, change.unit) for value in (change.before, change.after))
    verb = "fell" if change.after < change.before else "climbed steadily" if change.gradual else "rose"
    series = f" ({change.series})" if change.series else ""
    return f"{change.name} of {change.service}{series} {verb} from {before} to {after}"
