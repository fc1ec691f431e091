"""The plan for one queried log: all of it if the budget allows, else the parts that explain a failure."""

from collections.abc import Callable

from agents.parsing.sample import Sample
from agents.sampling.coverage import Reading, describe
from agents.sampling.kinds import Kinds
from agents.sampling.reader import Reader, length, time_of
from agents.sampling.rises import Rise, find_rises, foremost, steepest_step
from agents.sampling.sieve import Sieve
from infra.core.errors import OverBudget, SourceError
from infra.logsources.base import Budget, CountedLog, QueriedLog, Tally, Window

LEAD_SECONDS = 60  # read at every level before an onset
LONG_LEAD_SECONDS = 120  # when pages are left over

_TROUBLE_WORDS = ("error", "exception", "fail", "fatal", "panic", "refused", "timeout", "timed out")
_BASELINE_REQUESTS = 2  # kept back while reading closely
_NEAR_PAGES = 4  # a shorter gap is read through, as halving it would save nothing


class Sampler:
    def __init__(self, log: QueriedLog, window: Window, budget: Budget, grep: str = "") -> None:
        self.budget = budget
        self._reader = Reader(log, window, budget)
        self._grep = grep
        self._kinds = Kinds()
        self._sieve: Sieve | None = None
        self._tally: Tally | None = None
        self._onset: float | None = None
        self._failure: SourceError | None = None

    @property
    def wants_more(self) -> bool:
        return not self._failure and bool(self._reader.gaps())

    def begin(self) -> None:
        """Reads the first page, which for most logs is also the last."""
        self._attempt(lambda: self._reader.probe(self._reader.window.start))

    def finish(self) -> Sample:
        if self.wants_more:
            self._attempt(self._read)
        reader, searched = self._reader, self._sieve.searched if self._sieve else None
        total = self._tally.lines if self._tally else None
        events = reader.events()
        reading = Reading(reader, len(events), total, self._onset, searched, self._failure)
        return Sample(events, reader.whole_spans(), describe(reading))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except OverBudget as error:
            # The most useful pages come first, so running out of requests is a proper end.
            if self.budget.left > 1 or len(self._reader.stretches) < 2:
                self._failure = error
        except SourceError as error:
            self._failure = error

    def _read(self) -> None:
        if self._grep and self._pages_needed(max) > self._reader.pages_left / 3:
            self._reader = Reader(self._reader.log, self._reader.window, self.budget, self._grep)
            self._reader.probe(self._reader.window.start)
        self._read_tail()
        if self._read_whole():
            return
        for moment in self._leads():
            self._straddle(moment)
        self._explain()
        self._read_whole()

    def _read_tail(self) -> None:
        reader = self._reader
        for _ in range(3):  # more than once only where the service cannot read backwards
            stretch = next(reader.backwards(reader.window), None)
            if not stretch or (
                stretch.events and not reader.gaps(Window(stretch.window.end, reader.window.end))
            ):
                return

    def _read_whole(self) -> bool:
        """Goes on while the rest fits, and for a few pages while it might."""
        reader = self._reader
        pages, hopeful = reader.forwards(reader.window), reader.pages_left / 6
        while reader.gaps():
            if 1.15 * self._pages_needed(max) > reader.pages_left:
                hopeful -= 1
                if hopeful < 0 or self._pages_needed(min) > reader.pages_left:
                    return False
            next(pages)
        return True

    def _pages_needed(self, guess: Callable[[float, float], float], within: Window | None = None) -> float:
        """`guess` picks each gap's rate from those at its two ends."""
        reader = self._reader
        lines = (
            length(gap) * guess(reader.nearest(gap.start).rate, reader.nearest(gap.end).rate)
            for gap in reader.gaps(within)
        )
        return sum(max(1, each / reader.page_lines) for each in lines)

    def _leads(self) -> list[float]:
        """Moments worth a look, from the two ways of making the service do the work."""
        reader = self._reader
        if reader.containing:
            return []
        ongoing = any(rise.ongoing and rise.trouble for rise in find_rises(reader, self._kinds))
        leads = []
        if isinstance(reader.log, CountedLog) and reader.pages_left >= _NEAR_PAGES:
            budget = self.budget.part(5, share_of_time=1 / 4)
            self._tally = reader.log.count(reader.window, _TROUBLE_WORDS, self._bytes_in_window(), budget)
            leads += steepest_step(self._tally, reader.window, lasting=ongoing) if self._tally else []
        self._sieve = Sieve(reader, self._kinds)
        self._sieve.run(self.budget.part(self.budget.left // 3, share_of_time=1 / 3))
        return leads if ongoing else leads + self._sieve.floods()[:1]

    def _bytes_in_window(self) -> float:
        events = self._reader.stretches[0].events
        line_bytes = sum(len(event.text) for event in events) / max(1, len(events))
        return self._pages_needed(max) * self._reader.page_lines * line_bytes

    def _explain(self) -> None:
        reader = self._reader
        rise = self._locate()
        while not rise and self._survey(parts=8):
            rise = self._locate()
        onset = rise.began.end if rise else self._silence()
        if onset is None:
            return
        self._onset = None if rise and reader.gaps(rise.began) else onset
        self._read_back(Window(onset - LEAD_SECONDS, onset), keep=_BASELINE_REQUESTS)
        if rise and (other := self._locate(besides=rise)):
            self._read_back(Window(other.began.end - LEAD_SECONDS, other.began.end), keep=_BASELINE_REQUESTS)
        # With no sieve, only the baseline can tell a new line from one that is merely rare.
        sifted = self._sieve and self._sieve.searched and self._sieve.searched.end >= onset
        while self._survey(parts=4) or (not sifted and self._survey(parts=16, until=onset)):
            pass
        long_lead = Window(onset - LONG_LEAD_SECONDS, onset)
        if self._pages_needed(max, long_lead) <= reader.pages_left:
            self._read_back(long_lead)

    def _locate(self, besides: Rise | None = None) -> Rise | None:
        """The most important rise, once its beginning has been read or pages run short."""
        reader = self._reader
        while True:
            rises = find_rises(reader, self._kinds)
            rise = foremost([each for each in rises if not besides or _adds_to(besides, each)])
            gaps = reader.gaps(rise.began) if rise else []
            if not rise or not gaps or reader.pages_left < 2:
                return rise
            gap = max(gaps, key=length)
            first = self._sieve.first_seen(rise.kind) if self._sieve and rise.kind else None
            if self._pages_needed(max, gap) <= _NEAR_PAGES:
                self._read_back(gap, keep=_BASELINE_REQUESTS)
                if reader.gaps(gap):
                    return rise
            elif first and gap.start < first < gap.end and reader.gaps(Window(first, first)):
                self._straddle(first)
            else:
                self._straddle((gap.start + gap.end) / 2)

    def _straddle(self, moment: float) -> None:
        """Reads a page, or two, with `moment` near the middle."""
        reader = self._reader
        for gap in reader.gaps():
            if gap.start <= moment <= gap.end:
                half_page = min(reader.page_seconds(gap.start), reader.page_seconds(gap.end)) / 2
                reader.probe(max(gap.start, moment - half_page))
                if reader.gaps(Window(moment, moment)):
                    reader.probe(moment)
                return

    def _survey(self, parts: int, until: float | None = None) -> bool:
        """Reads a page in the widest gap, unless that is already under one of `parts` of the window."""
        reader = self._reader
        window = Window(reader.window.start, until or reader.window.end)
        gap = max(reader.gaps(window), key=length, default=None)
        if not gap or length(gap) * parts <= length(window) or reader.pages_left < 1:
            return False
        self._straddle((gap.start + gap.end) / 2)
        return True

    def _silence(self) -> float | None:
        """When a busy log stopped, if it did."""
        reader = self._reader
        while True:
            last = max(time_of(stretch.events[-1]) for stretch in reader.stretches if stretch.events)
            if reader.window.end - last <= LEAD_SECONDS:
                return None
            gaps = reader.gaps(Window(last, reader.window.end))
            if not gaps or reader.pages_left < _NEAR_PAGES:
                return last
            self._straddle((gaps[-1].start + gaps[-1].end) / 2)

    def _read_back(self, window: Window, keep: int = 0) -> None:
        pages = self._reader.backwards(window)
        while self.budget.left > keep and self._reader.pages_left >= 1 and next(pages, None):
            pass


def _adds_to(known: Rise, rise: Rise) -> bool:
    """Whether `rise` is trouble that began well before `known`, or trouble where `known` is none."""
    if not known.trouble:
        return rise.trouble
    return rise.trouble and rise.ongoing and rise.began.end < known.began.start - LEAD_SECONDS / 2
