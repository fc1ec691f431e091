"""How often a triage across services names the one at fault, and what reading ten of them costs.

    python -m benchmarks.service_at_fault [--dir DIR] [--weights] [--speed]

DIR holds cases laid out as in tests/data/systems. --weights zeroes each weight in turn.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from agents.parsing.severity import Severity
from agents.ranking.weights import Blame
from benchmarks.evidence_accuracy import row
from benchmarks.evidence_speed import GEMMA_SRE, in_turns, incident, triage
from tests.support.systems import SYSTEMS, Incident, incidents


def marks(cases: list[Incident], linked: bool = True) -> dict[tuple[str, str], bool]:
    return {(measure, case.name): right for case in cases for measure, right in case.marks(linked).items()}


def most_errors(case: Incident) -> str:
    errors: Counter[str] = Counter()
    for service in case.services:
        patterns = (each for log in service.summaries for each in log.messages)
        errors[service.name] = sum(each.count for each in patterns if each.severity >= Severity.ERROR)
    return errors.most_common(1)[0][0]


def score(cases: list[Incident]) -> None:
    for title, linked in (("With depends_on", True), ("With no links", False)):
        print(title)
        found = marks(cases, linked)
        for measure, total in Counter(measure for measure, _ in found).items():
            missed = [name for (each, name), right in found.items() if each == measure and not right]
            print(row(measure, total - len(missed), total), "missed:" * bool(missed), *missed)
    print("Baselines for the service")
    faults = {case: case.label["cause_service"] for case in cases if not case.label["healthy"]}
    print(row("the alerted one", sum(case.names[0] == name for case, name in faults.items()), len(faults)))
    print(
        row("the most errors", sum(most_errors(case) == name for case, name in faults.items()), len(faults))
    )


def zero_each_weight(cases: list[Incident]) -> None:
    def both() -> list[bool]:
        return [right for linked in (True, False) for right in marks(cases, linked).values()]

    usual = both()
    print("marks lost and won")
    for weight in filter(str.isupper, list(vars(Blame))):
        with patch.object(Blame, weight, 0):
            pairs = Counter(zip(usual, both(), strict=True))
        print(f"{weight:22}-{pairs[True, False]} +{pairs[False, True]}", flush=True)


def compare_speed() -> None:
    with tempfile.TemporaryDirectory() as name:
        parts = [Path(name, f"service-{number}.log") for number in range(10)]
        for path in parts:
            triage(path, incident(100_000))
        costs = in_turns(
            {
                "one log of 1,000,000": triage(Path(name, "whole.log"), incident(1_000_000)),
                "ten of 100,000": [GEMMA_SRE, "logs", *parts, "--no-model", "--json"],
            }
        )
    one, ten = costs.values()
    for label, cost in costs.items():
        print(f"{label:24}{cost}")
    print(f"{ten.seconds / one.seconds:.2f} times the CPU, and {ten.elapsed / one.elapsed:.2f} on the clock")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dir", type=Path, default=SYSTEMS)
    parser.add_argument("--weights", action="store_true")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    if args.speed:
        compare_speed()
    else:
        (zero_each_weight if args.weights else score)(incidents(args.dir))


if __name__ == "__main__":
    main()
