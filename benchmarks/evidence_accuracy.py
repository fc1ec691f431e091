"""How often the evidence shows the cause of an incident, and how often a healthy log is called failing.

python -m benchmarks.evidence_accuracy [--lines 100000] [--seeds 1 2 3] [--recorded-only]
python -m benchmarks.evidence_accuracy --weights [--builds DIR]

--weights zeroes each weight in turn, and prints how many cases are lost and won in each set. DIR adds
failed builds: gzipped logs, and a labels.json that lists the lines that state each one's cause.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from agents.parsing.severity import reports_trouble
from agents.ranking.alert import AlertText
from agents.ranking.engine import analyse, evidence_of
from agents.ranking.summary import LogSummary, summarise
from agents.ranking.weights import Weight
from infra.core.evidence import Evidence
from infra.logsources.base import Window
from infra.logsources.files import BytesLog
from tests.support.incidents import CASES, events
from tests.support.recorded import recordings

ROOM = 8000  # characters that any method may show


def triage(lines: Iterable[str], alert: str) -> Evidence:
    return analyse([BytesLog("incident", "\n".join(lines).encode())], alert=alert)


def score_recorded() -> dict[str, dict[str, bool]]:
    """For each measure, whether each recording was right, under the weights that are in force."""
    scores: dict[str, dict[str, bool]] = defaultdict(dict)
    for case in recordings():
        evidence = case.triage()
        scores["right state"][case.name] = evidence.state in case.states
        if case.cause:
            shown = [finding.text for finding in evidence.findings]
            headlines = [finding.headline for finding in evidence.findings]
            scores["cause in the top five"][case.name] = case.has_cause("\n".join(shown)[:ROOM])
            scores["cause first"][case.name] = case.has_cause("".join(shown[:1]))
            scores["cause in the first headline"][case.name] = case.has_cause("".join(headlines[:1]))
    return scores


def score_recorded_baselines() -> dict[str, dict[str, bool]]:
    scores: dict[str, dict[str, bool]] = defaultdict(dict)
    for case in recordings():
        if case.cause:
            lines = case.log.decode(errors="replace").splitlines()
            errors = "\n".join(filter(reports_trouble, lines))
            scores["cause in the last lines"][case.name] = case.has_cause("\n".join(lines)[-ROOM:])
            scores["cause in the last errors"][case.name] = case.has_cause(errors[-ROOM:])
            scores["cause in the last error"][case.name] = case.has_cause(errors.rpartition("\n")[2])
    return scores


class Case(NamedTuple):
    """A log that is grouped once, and judged under many weights."""

    log: LogSummary
    alert: str
    has_cause: Callable[[str], bool]

    def marks(self) -> list[bool]:
        findings = evidence_of([self.log], AlertText(self.alert)).findings
        shown = "\n".join(finding.text for finding in findings)[:ROOM]
        first = findings[0] if findings else None
        return list(
            map(self.has_cause, (shown, first.text if first else "", first.headline if first else ""))
        )


def case_of(log: bytes, alert: str, has_cause: Callable[[str], bool], window: Window | None = None) -> Case:
    return Case(summarise(BytesLog("log", log), window, ""), alert, has_cause)


def holds_any(labels: list[str]) -> Callable[[str], bool]:
    return lambda text: any("".join(label.split()) in "".join(text.split()) for label in labels)


def labelled_sets(builds: Path | None) -> dict[str, list[Case]]:
    sets = defaultdict(list)
    for each in recordings():
        if each.cause:
            sets["recorded"].append(case_of(each.log, each.alert, each.has_cause, each.window))
    for path, seed in product(CASES, (1, 2)):
        case, log = json.loads(path.read_text()), "\n".join(line for _, line in events(path, 4000, seed))
        sets["generated"].append(case_of(log.encode(), case["alert"], holds_any([case["needle"]])))
    if builds:
        for name, labels in json.loads((builds / "labels.json").read_text()).items():
            sets["builds"].append(case_of((builds / name).read_bytes(), "", holds_any(labels)))
    return sets


def zero_each_weight(sets: dict[str, list[Case]]) -> None:
    """A case has three marks: the cause is shown, is first, and is in the first headline."""

    def marks() -> dict[str, list[bool]]:
        return {name: [mark for case in cases for mark in case.marks()] for name, cases in sets.items()}

    usual = marks()
    print(f"{'marks lost and won':22}", *(f"{name:>12}" for name in sets))
    for weight in filter(str.isupper, list(vars(Weight))):
        with patch.object(Weight, weight, 0):
            pairs = [Counter(zip(usual[name], now, strict=True)) for name, now in marks().items()]
        print(
            f"{weight:22}",
            *(f"-{each[True, False]} +{each[False, True]}".rjust(12) for each in pairs),
            flush=True,
        )


def row(measure: str, score: int, runs: int) -> str:
    return f"{measure:28}{score:4} of {runs}  {score / runs:4.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--recorded-only", action="store_true")
    parser.add_argument("--weights", action="store_true")
    parser.add_argument("--builds", type=Path)
    args = parser.parse_args()
    if args.weights:
        zero_each_weight(labelled_sets(args.builds))
        return
    print("Recordings of real programs")
    for measure, cases in score_recorded().items():
        missed = [name for name, right in cases.items() if not right]
        print(row(measure, sum(cases.values()), len(cases)), "missed:" * bool(missed), *missed)
    for measure, cases in score_recorded_baselines().items():
        print(row(measure, sum(cases.values()), len(cases)))
    if args.recorded_only:
        return
    print("\nGenerated incidents")
    scores: Counter[str] = Counter()
    for path, seed in product(CASES, args.seeds):
        case = json.loads(path.read_text())
        lines = [line for _, line in events(path, args.lines, seed)]
        shown = [finding.text for finding in triage(lines, case["alert"]).findings]
        errors = filter(reports_trouble, lines[-5000:])
        healthy = triage((line for _, line in events(path, args.lines, seed, healthy=True)), case["alert"])
        scores["cause in the top five"] += case["needle"] in "\n".join(shown)[:ROOM]
        scores["cause first"] += case["needle"] in "".join(shown[:1])
        scores["cause in the last lines"] += case["needle"] in "\n".join(lines[-500:])[-ROOM:]
        scores["cause in the last errors"] += case["needle"] in "\n".join(errors)[-ROOM:]
        scores["healthy log called failing"] += healthy.state == "failing"
        scores["healthy log given a cause"] += any(finding.role == "cause" for finding in healthy.findings)
    runs = len(CASES) * len(args.seeds)
    for name, score in scores.items():
        print(row(name, score, runs))


if __name__ == "__main__":
    main()
