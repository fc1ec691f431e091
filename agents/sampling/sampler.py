"""The plan for one queried log: all of it if the budget allows, else the parts that explain a failure."""

import math
from collections.abc import Callable

from agents.parsing.sample import LogSample
from agents.sampling.coverage import SamplingResult, describe
from agents.sampling.pager import Pager, length, time_of
from agents.sampling.rare_lines import RareLineSearch
from agents.sampling.signatures import Signatures
from agents.sampling.spikes import Spike, find_spikes, main_spike, steepest_step
from infra.core.errors import OverBudget, SourceError
from infra.core.redaction import SearchText
from infra.logsources.base import Budget, CountedLog, MatchCounts, QueriedLog, Window

LEAD_SECONDS = 60  # read at every level before an onset
LONG_LEAD_SECONDS = 120  # when pages are left over

_TROUBLE_WORDS = ("error", "exception", "fail", "fatal", "panic", "refused", "timeout", "timed out")
_BASELINE_REQUESTS = 2  # kept back while reading closely
_NEAR_PAGES = 4  # a shorter gap is read through, as halving it would save nothing


class Sampler:
    def __init__(self, log: QueriedLog, window: Window, budget: Budget, grep: str = "") -> None:
        self.budget = budget
        self._pager = Pager(log, window, budget, tolerant=True)
        self._grep = grep
        self._signatures = Signatures()
        self._search: RareLineSearch | None = None
        self._histogram: MatchCounts | None = None
        self._onset: float | None = None
        self._failure: SourceError | None = None

    @property
    def wants_more(self) -> bool:
        return not self._failure and bool(self._pager.gaps())

    def begin(self) -> None:
        """Reads the first page, which for most logs is also the last."""
        self._attempt(lambda: self._pager.probe(self._pager.window.start))

    def finish(self) -> LogSample:
        if self.wants_more:
            self._attempt(self._read)
        pager, searched = self._pager, self._search.searched if self._search else None
        total = self._histogram.lines if self._histogram else None
        events = pager.events()
        if pager.containing:  # the service also matched masked text, which even a count would give away
            wanted = SearchText(pager.containing)
            events = [event for event in events if wanted.is_in(event.text)]
        failure = self._failure or pager.partial
        result = SamplingResult(pager, len(events), total, self._onset, searched, failure)
        return LogSample(events, pager.whole_spans(), describe(result), partial=bool(pager.partial))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except OverBudget as error:
            # The most useful pages come first, so running out of requests is a proper end.
            if self.budget.left > 1 or len(self._pager.segments) < 2:
                self._failure = error
        except SourceError as error:
            self._failure = error

    def _read(self) -> None:
        if self._grep and self._pages_needed(max) > self._pager.pages_left / 3:
            self._pager = Pager(self._pager.log, self._pager.window, self.budget, self._grep, tolerant=True)
            self._pager.probe(self._pager.window.start)
        self._read_tail()
        if self._read_whole():
            return
        for moment in self._leads():
            self._straddle(moment)
        self._explain()
        self._read_whole()

    def _read_tail(self) -> None:
        pager = self._pager
        for _ in range(3):  # more than once only where the service cannot read backwards
            segment = next(pager.backwards(pager.window), None)
            if not segment or (
                segment.events and not pager.gaps(Window(segment.window.end, pager.window.end))
            ):
                return

    def _read_whole(self) -> bool:
        """Goes on while the rest fits, and for a few pages while it might."""
        pager = self._pager
        pages, hopeful = pager.forwards(pager.window), pager.pages_left / 6
        while pager.gaps():
            if 1.15 * self._pages_needed(max) > pager.pages_left:
                hopeful -= 1
                if hopeful < 0 or self._pages_needed(min) > pager.pages_left:
                    return False
            next(pages)
        return True

    def _pages_needed(self, guess: Callable[[float, float], float], within: Window | None = None) -> float:
        """`guess` picks each gap's rate from those at its two ends."""
        pager = self._pager
        lines = (
            length(gap) * guess(pager.nearest(gap.start).rate, pager.nearest(gap.end).rate)
            for gap in pager.gaps(within)
        )
        return sum(max(1, each / pager.page_lines) for each in lines)

    def _leads(self) -> list[float]:
        """Moments worth a look, from the two ways of making the service do the work."""
        pager = self._pager
        if pager.containing:
            return []
        ongoing = any(spike.ongoing and spike.trouble for spike in find_spikes(pager, self._signatures))
        leads = []
        if isinstance(pager.log, CountedLog) and pager.pages_left >= _NEAR_PAGES:
            budget = self.budget.part(5, share_of_time=1 / 4)
            self._histogram = pager.log.count(pager.window, _TROUBLE_WORDS, self._bytes_in_window(), budget)
            leads += steepest_step(self._histogram, pager.window, lasting=ongoing) if self._histogram else []
        self._search = RareLineSearch(pager, self._signatures)
        self._search.run(self.budget.part(self.budget.left // 3, share_of_time=1 / 3))
        return leads if ongoing else leads + self._search.floods()[:1]

    def _bytes_in_window(self) -> float:
        events = self._pager.segments[0].events
        line_bytes = sum(len(event.text) for event in events) / max(1, len(events))
        return self._pages_needed(max) * self._pager.page_lines * line_bytes

    def _explain(self) -> None:
        pager = self._pager
        spike = self._locate()
        while not spike and self._spot_check(parts=8):
            spike = self._locate()
        onset = spike.began.end if spike else self._silence()
        if onset is None:
            return
        self._onset = None if spike and pager.gaps(spike.began) else onset
        self._read_back(Window(onset - LEAD_SECONDS, onset), keep=_BASELINE_REQUESTS)
        if spike and (other := self._locate(besides=spike)):
            self._read_back(Window(other.began.end - LEAD_SECONDS, other.began.end), keep=_BASELINE_REQUESTS)
        # With no search for rare lines, only the baseline can tell a new line from one that is merely rare.
        searched = self._search and self._search.searched and self._search.searched.end >= onset
        while self._spot_check(parts=4) or (not searched and self._spot_check(parts=16, until=onset)):
            pass
        long_lead = Window(onset - LONG_LEAD_SECONDS, onset)
        if self._pages_needed(max, long_lead) <= pager.pages_left:
            self._read_back(long_lead)

    def _locate(self, besides: Spike | None = None) -> Spike | None:
        """The most important rise, once its beginning has been read or pages run short."""
        pager = self._pager
        while True:
            spikes = find_spikes(pager, self._signatures)
            spike = main_spike([each for each in spikes if not besides or _adds_to(besides, each)])
            gaps = pager.gaps(spike.began) if spike else []
            if not spike or not gaps or pager.pages_left < 2:
                return spike
            gap = max(gaps, key=length)
            first = self._search.first_seen(spike.signature) if self._search and spike.signature else None
            if self._pages_needed(max, gap) <= _NEAR_PAGES:
                self._read_back(gap, keep=_BASELINE_REQUESTS)
                if pager.gaps(gap):
                    return spike
            elif first and gap.start < first < gap.end and pager.gaps(Window(first, first)):
                self._straddle(first)
            else:
                self._straddle((gap.start + gap.end) / 2)

    def _straddle(self, moment: float) -> None:
        """Reads a page, or two, with `moment` near the middle."""
        pager = self._pager
        for gap in pager.gaps():
            if gap.start <= moment <= gap.end:
                half_page = min(pager.page_seconds(gap.start), pager.page_seconds(gap.end)) / 2
                pager.probe(max(gap.start, moment - half_page))
                if pager.gaps(Window(moment, moment)):
                    pager.probe(moment)
                return

    def _spot_check(self, parts: int, until: float | None = None) -> bool:
        """Reads a page in the widest gap, unless that is already under one of `parts` of the window."""
        pager = self._pager
        window = Window(pager.window.start, until or pager.window.end)
        gap = max(pager.gaps(window), key=length, default=None)
        if not gap or length(gap) * parts <= length(window) or pager.pages_left < 1:
            return False
        self._straddle((gap.start + gap.end) / 2)
        return True

    def _silence(self) -> float | None:
        """When a busy log stopped, if it did."""
        pager = self._pager
        while True:
            last = max((time_of(each.events[-1]) for each in pager.segments if each.events), default=math.inf)
            if pager.window.end - last <= LEAD_SECONDS:
                return None
            gaps = pager.gaps(Window(last, pager.window.end))
            if not gaps or pager.pages_left < _NEAR_PAGES:
                return last
            self._straddle((gaps[-1].start + gaps[-1].end) / 2)

    def _read_back(self, window: Window, keep: int = 0) -> None:
        pages = self._pager.backwards(window)
        while self.budget.left > keep and self._pager.pages_left >= 1 and next(pages, None):
            pass


def _adds_to(known: Spike, spike: Spike) -> bool:
    """Whether `rise` is trouble that began well before `known`, or trouble where `known` is none."""
    if not known.trouble:
        return spike.trouble
    return spike.trouble and spike.ongoing and spike.began.end < known.began.start - LEAD_SECONDS / 2
