"""The share of the engine's CPU time that goes to saying who is affected.

python -m benchmarks.affected_speed [--lines 1000000]
"""

import argparse
import os
import time
from contextlib import ExitStack
from unittest.mock import patch

from agents.ranking import engine
from agents.ranking.line_sample import LineSample
from infra.logsources.files import BytesLog
from tests.support.customers import as_access, as_json, as_logfmt, requests, tyrell

STEPS = ((LineSample, "add"), (LineSample, "finish"), (engine, "affected"))


def timed(function, spent):
    def run(*args):
        began = time.thread_time()
        result = function(*args)
        spent.append(time.thread_time() - began)
        return result

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lines", type=int, default=1_000_000)
    lines = parser.parse_args().lines
    for name, form in (("JSON", as_json), ("logfmt", as_logfmt), ("access log", as_access)):
        log = BytesLog(name, "".join(f"{form(*event)}\n" for event in requests(tyrell, lines)).encode())
        spent: list[float] = []
        with ExitStack() as patches:
            for owner, step in STEPS:
                patches.enter_context(patch.object(owner, step, timed(getattr(owner, step), spent)))
            began = sum(os.times()[:4])
            (found,) = engine.analyse([log]).affected
            whole = sum(os.times()[:4]) - began
        print(f"{name:12}{sum(spent) / whole:5.1%} of {whole:.1f} s of CPU; found {found}")


if __name__ == "__main__":
    main()
