"""Whether an incident in a whole system gets the same verdict and service from a log server as from files.

    python -m benchmarks.same_as_files [DIR]

Each recording in DIR is shipped, a line to an event, to a real OpenSearch (scripts/install-test-search)
and to the tests' Loki. It is triaged at its alert, and just before its fault. Exits 1 if any answer differs.
"""

import argparse
import io
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bot.cli import app
from infra.logsources.base import Window
from infra.logsources.files import FileLog
from tests.standins.loki import Loki
from tests.support.opensearch import OpenSearch, document, running_opensearch
from tests.support.recorded import shipped

SYSTEMS = Path(__file__).parents[1] / "tests" / "data" / "systems"


def answer(case: dict[str, Any], address: str, moment: list[str]) -> tuple[str, str | None]:
    services = (f"[services.{name}]\ndepends_on = {calls}\n" for name, calls in case["depends_on"].items())
    Path("gemma-sre.toml").write_text(f"[service_defaults]\nlogs = ['{address}']\n{''.join(services)}")
    words = ["gemma-sre", "logs", case["alerted"], *moment, "--no-model", "--json"]
    with patch.object(sys, "argv", words), redirect_stdout(io.StringIO()) as output:
        app.main()
    result = json.loads(output.getvalue())
    return result["state"], result["cause_service"]


def compare(folder: Path, server: OpenSearch) -> Iterator[tuple[str, bool]]:
    case, documents = json.loads((folder / "case.json").read_text()), []
    end = datetime.fromisoformat(case["alert_time"]).timestamp()
    moments = [["--until", case["alert_time"], "--alert", case["alert"]]]
    moments += [["--until", case["calm_until"]]] if case.get("calm_until") else []
    with Loki() as loki, tempfile.TemporaryDirectory() as home, chdir(home):
        for name in case["depends_on"]:
            log = b"".join(FileLog(folder / f"{name}.log*").chunks())
            Path(f"{name}.log").write_bytes(log)
            lines = shipped(log, Window(end - 3600, end)) if log else []
            loki.add(lines, app=name)
            documents += [document(at, line, service=name) for at, line in lines]
        server.add(folder.name, documents)
        os.environ.update(OPENSEARCH_URL=server.url, LOKI_ADDR=loki.url)
        for moment in moments:
            expected = answer(case, "file:{service}.log", moment)
            for address in (f"opensearch:{folder.name}?service:{{service}}", 'loki:{app="{service}"}'):
                scheme, found = address.partition(":")[0], answer(case, address, moment)
                if found != expected:
                    print(f"{folder.name} until {moment[1]}: {scheme} {found}, files {expected}", flush=True)
                yield scheme, found == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("systems", metavar="DIR", type=Path, nargs="?", default=SYSTEMS)
    cases = sorted(parser.parse_args().systems.resolve().glob("*/case.json"))
    with running_opensearch() as server:
        marks = Counter(mark for case in cases for mark in compare(case.parent, server))
    for scheme in ("opensearch", "loki"):
        print(
            f"{scheme:12} the same in {marks[scheme, True]} of {marks[scheme, True] + marks[scheme, False]}"
        )
    sys.exit(not all(same for _, same in marks))


if __name__ == "__main__":
    main()
