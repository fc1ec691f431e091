"""Two runs, or two deployments' answers, side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents.benchmarks.comparison import (
    Difference,
    Pair,
    best_pair,
    pairs,
    server_differences,
    workload_differences,
)
from agents.benchmarks.quiz import QUESTIONS
from agents.benchmarks.results import Cell, Run
from infra.core.card import Block, Bold, Bullets, Card, Facts, Note, Paragraph, Table
from jobs.runtime.views.text import MISSING, amount, dollars

_COLUMNS = {"Tok/s": "output_throughput", "TTFT": "median_ttft_ms", "TPOT": "median_tpot_ms"}
_MAX_ROWS = 24
_MAX_CHARS = 120


@dataclass(frozen=True)
class QuizResult:
    name: str
    replies: Sequence[str]

    @property
    def correct(self) -> int:
        return sum(each.is_answered_by(reply) for each, reply in zip(QUESTIONS, self.replies, strict=True))

    def same_as(self, other: "QuizResult") -> int:
        return sum(mine == theirs for mine, theirs in zip(self.replies, other.replies, strict=True))


def comparison_card(a: Run, b: Run, wide: bool) -> Card:
    shared, best, unfair = pairs(a, b), best_pair(a, b), workload_differences(a, b)
    blocks: list[Block] = [Facts([("A", _summary(a, best.a)), ("B", _summary(b, best.b))])]
    if cost := best.ratio("usd_per_million_output_tokens"):
        blocks.append(Paragraph(f"At their best, B's tokens cost {cost:.2f}× A's."))
    if unfair:
        blocks += [Paragraph([Bold("Warning:"), " their settings differ."]), _listed(unfair)]
    if servers := server_differences(a, b):
        blocks += [Paragraph("The servers differ."), _listed(servers)]
    if shared:
        blocks += [Paragraph([Bold("B over A")]), _table(shared if wide else shared[:_MAX_ROWS], wide)]
        blocks.append(Note("Times are medians, in ms: below 1×, B is quicker."))
    blocks += map(Note, _caveats(a, b))
    return Card(_headline(a, b, shared, best), blocks, "warning" if unfair else "plain")


def asking_card(a: str, b: str) -> Card:
    return Card(f"Asking {a} and {b} the same {len(QUESTIONS)} questions. The result will follow.")


def answers_card(a: QuizResult, b: QuizResult) -> Card:
    total = len(QUESTIONS)
    blocks: list[Block] = [Facts([(each.name, f"{each.correct} of {total} correct") for each in (a, b)])]
    differing = [
        f"{question.text} {a.name}: {first[:_MAX_CHARS]!r}; {b.name}: {second[:_MAX_CHARS]!r}"
        for question, first, second in zip(QUESTIONS, a.replies, b.replies, strict=True)
        if first != second
    ]
    if differing:
        blocks += [Paragraph([Bold("Where they differ")]), Bullets(differing)]
    blocks.append(
        Note("Asked at temperature 0. So few questions can show a broken build, not rank good ones.")
    )
    return Card(f"{a.name} and {b.name} gave {a.same_as(b)} of {total} identical answers.", blocks)


def _headline(a: Run, b: Run, shared: list[Pair], best: Pair) -> str:
    ratios = [pair.ratio("output_throughput") or 1 for pair in shared or [best]]
    typical = math.prod(ratios) ** (1 / len(ratios))
    basis = "over the cells that they share" if shared else "at their best; they share no cell"
    return f"{b.label} has {typical:.2f}× the throughput of {a.label}, {basis}."


def _summary(run: Run, best: Cell) -> str:
    usd = best.usd_per_million_output_tokens
    parts = (
        run.label,
        run.server.model,
        run.server.hardware,
        f"at best {amount(best.output_throughput)} tokens/s (concurrency {best.max_concurrency:,})",
        f"{dollars(usd)} a million output tokens" if usd else "no price",
    )
    return " · ".join(part[:_MAX_CHARS] for part in parts if part)


def _listed(differences: list[Difference]) -> Bullets:
    return Bullets(
        [
            f"{each.setting}: {_unique_flags(each.a, each.b)} → {_unique_flags(each.b, each.a)}"
            for each in differences
        ]
    )


def _unique_flags(mine: str, theirs: str) -> str:
    """Of a command line, the flags that the other lacks."""
    others = theirs.split(" --")
    own = [
        f"--{part}" if number else part for number, part in enumerate(mine.split(" --")) if part not in others
    ]
    return " ".join(own)[: 2 * _MAX_CHARS] or "none"


def _table(shared: list[Pair], wide: bool) -> Table:
    def entry(pair: Pair, figure: str) -> str:
        ratio = MISSING if (found := pair.ratio(figure)) is None else f"{found:.2f}×"
        return (
            f"{amount(getattr(pair.a, figure))} → {amount(getattr(pair.b, figure))} ({ratio})"
            if wide
            else ratio
        )

    rows = [
        [*map(str, pair.a.key), *(entry(pair, figure) for figure in _COLUMNS.values())] for pair in shared
    ]
    return Table(["In", "Conc", *_COLUMNS], rows)


def _caveats(a: Run, b: Run) -> Iterator[str]:
    for side, run in (("A", a), ("B", b)):
        if failed := sum(cell.failed for cell in run.results):
            yield f"Requests that failed in {side}, and are left out of its times: {failed:,}."
        if any(cell.client_bound for cell in run.results):
            yield f"The client was the bottleneck in part of {side}."
