"""How often the evidence shows the cause of an incident, and how often a healthy log is called failing.

python -m benchmarks.evidence_accuracy [--lines 100000] [--seeds 1 2 3]
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable
from itertools import product

from agents.parsing.severity import reports_trouble
from agents.ranking.engine import analyse
from infra.core.evidence import Evidence
from infra.logsources.files import BytesLog
from tests.support.incidents import CASES, events

ROOM = 8000  # characters that any method may show


def triage(lines: Iterable[str], alert: str) -> Evidence:
    return analyse([BytesLog("incident", "\n".join(lines).encode())], alert=alert)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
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
        print(f"{name:28}{score:4} of {runs}  {score / runs:4.0%}")


if __name__ == "__main__":
    main()
