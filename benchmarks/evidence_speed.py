"""Time and memory of the whole `gemma-sre logs FILE --no-model` process, as ratios from one run.

    python -m benchmarks.evidence_speed [--lines 1000000] [--drain-python PATH] [--scale]

drain3 pins old libraries, so it lives in an environment of its own: pass that one's Python.
CPU seconds are those of all its processes; seconds on the clock mean something only on an idle machine.
A shared machine's speed drifts, so the short runs take three turns each.
"""

import argparse
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tests.support.incidents import case_named, events, render

GEMMA_SRE = str(Path(sys.executable).with_name("gemma-sre"))
DRAIN = r"""
import sys
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

config = TemplateMinerConfig()
if sys.argv[2] == "masked":
    masks = {"IP": r"\b\d{1,3}(\.\d{1,3}){3}\b", "ID": r"\b[0-9a-f-]{12,}\b", "NUM": r"\b\d+\b"}
    config.masking_instructions = [MaskingInstruction(regex, name) for name, regex in masks.items()]
miner = TemplateMiner(config=config)
for line in open(sys.argv[1]):
    miner.add_log_message(line.rstrip())
"""


class Cost(NamedTuple):
    seconds: float
    elapsed: float
    megabytes: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s of CPU {self.elapsed:6.1f} s on the clock {self.megabytes:5.0f} MB"


def measure(*command: str | Path) -> Cost:
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return Cost(
        usage.ru_utime + usage.ru_stime,
        time.monotonic() - began,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024),
    )


def triage(path: Path, lines: Iterable[str]) -> list[str | Path]:
    """Write the log, and give the command that reads it."""
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return [GEMMA_SRE, "logs", path, "--no-model", "--json"]


def in_turns(commands: dict[str, list[str | Path]]) -> dict[str, Cost]:
    """The median of three."""
    rounds = [{name: measure(*command) for name, command in commands.items()} for _ in range(3)]
    return {name: sorted(each[name] for each in rounds)[1] for name in commands}


def incident(lines: int, form: str = "text") -> Iterable[str]:
    return (render(at, line, form) for at, line in events(case_named("hikari-connection-leak"), lines))


def with_ids(lines: Iterable[str]) -> Iterable[str]:
    rng, base62 = random.Random(1), string.ascii_letters + string.digits
    return (f"{line} trace={''.join(rng.choices(base62, k=16))}" for line in lines)


def with_words(lines: Iterable[str], form: str) -> Iterable[str]:
    """Every fifth line gives way to one whose words are never seen again."""
    rng = random.Random(1)
    for index, line in enumerate(lines):
        if index % 5 or " INFO " not in line:
            yield line
        else:
            words = ("".join(rng.choices("ghijklmnopqrstuvwxyz", k=7)) for _ in range(form.count("{}")))
            yield f"{line[:24]} INFO {form.format(*words)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--drain-python", help="a Python that has drain3")
    parser.add_argument("--scale", action="store_true", help="also run ten times the lines")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        text, other = Path(name, "text"), Path(name, "other")
        short = {
            "text": triage(text, incident(args.lines)),
            "JSON lines, CloudWatch": triage(Path(name, "aws"), incident(args.lines, "cloudwatch")),
            "JSON lines, Cloud Logging": triage(Path(name, "gcp"), incident(args.lines, "gcp")),
            "start-up alone": triage(other, ["ERROR one line"]),
        }
        if args.drain_python:
            short["drain3, plain"] = [args.drain_python, "-c", DRAIN, text, "plain"]
        costs = in_turns(short)

        def report(label: str, cost: Cost) -> None:
            cpu, clock = cost.seconds / costs["text"].seconds, cost.elapsed / costs["text"].elapsed
            print(f"{label:28}{cost}  {cpu:5.1f} and {clock:4.1f} times as long as text", flush=True)

        for label, cost in costs.items():
            report(label, cost)
        if args.drain_python:
            report("drain3, masked", measure(args.drain_python, "-c", DRAIN, text, "masked"))
        report("a base62 id on every line", measure(*triage(other, with_ids(incident(args.lines)))))
        for label, form in (
            ("varied e-mail addresses", "sent to {}.{}@{}.com"),
            ("lines that never repeat", "{} " * 6),
        ):
            report(label, measure(*triage(other, with_words(incident(args.lines), form))))
        if args.scale:
            report("ten times the lines", measure(*triage(other, incident(10 * args.lines))))
            report("the same, with the ids", measure(*triage(other, with_ids(incident(10 * args.lines)))))


if __name__ == "__main__":
    main()
