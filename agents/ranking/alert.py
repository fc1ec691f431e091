"""What an alert's text says that bears on reading the log."""

import re
from dataclasses import dataclass

from agents.parsing.durations import durations
from agents.parsing.words import stems

_ERRORS = stems("error errors fail failing failure exception 5xx 4xx success availability unavailable burn")
_LATENCY = stems("latency slow slowness duration apdex response lag timeout")
_RESTARTS = stems("restart crash loop looping backoff down ready unhealthy health exited")
_RATE = stems("rate ratio percent high elevated spike many above below")
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d+)?) ?%")


@dataclass(frozen=True)
class AlertText:
    """False if there is no alert."""

    text: str

    def __bool__(self) -> bool:
        return bool(self.text.strip())

    @property
    def words(self) -> frozenset[str]:
        return stems(self.text)

    @property
    def about_errors(self) -> bool:
        return bool(self.words & _ERRORS) or "error" in self.text.lower() or "fail" in self.text.lower()

    @property
    def about_latency(self) -> bool:
        return bool(self.words & _LATENCY) or any(each in self.text.lower() for each in ("p9", "p50"))

    @property
    def about_restarts(self) -> bool:
        return bool(self.words & _RESTARTS)

    @property
    def about_a_rate(self) -> bool:
        """One failure cannot have set it off."""
        return bool(self.words & _RATE) or "%" in self.text

    @property
    def seconds(self) -> float | None:
        """0.5 for "p95 above 500 ms". An alert that gives both names its limit lower than its value."""
        return min((each.seconds for each in durations(self.text) if each.unit), default=None)

    @property
    def share(self) -> float | None:
        """Of failures: 0.05 for "errors above 5%", and for "success below 95%"."""
        found = _PERCENT.search(self.text)
        return min(float(found[1]), abs(100 - float(found[1]))) / 100 if found else None
