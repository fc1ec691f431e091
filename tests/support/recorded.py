"""The logs of real programs in tests/data/recorded, with their labels."""

import json
import lzma
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import accumulate
from pathlib import Path

from agents.parsing.reader import events
from agents.ranking.engine import analyse
from infra.core.evidence import Evidence
from infra.logsources.base import Window
from infra.logsources.files import BytesLog

FOLDER = Path(__file__).parents[1] / "data" / "recorded"


@dataclass(frozen=True)
class Recording:
    name: str
    log: bytes
    fault: str
    alert: str
    end: str
    states: list[str]
    cause: list[str]

    @property
    def window(self) -> Window:
        end = datetime.fromisoformat(self.end).timestamp()
        return Window(end - 3600, end)

    def triage(self) -> Evidence:
        return analyse([BytesLog(self.name, self.log)], alert=self.alert, window=self.window)

    def has_cause(self, text: str) -> bool:
        return any(re.search(pattern, text) for pattern in self.cause)


@cache
def recordings() -> list[Recording]:
    return [
        Recording(name, lzma.decompress((FOLDER / f"{name}.log.xz").read_bytes()), **labels)
        for name, labels in json.loads((FOLDER / "cases.json").read_text()).items()
    ]


def shipped(log: bytes, window: Window) -> list[tuple[float, str]]:
    """Each line as it was written, with the time that a shipper would have given it."""
    lines = log.decode(errors="replace").removesuffix("\n").split("\n")
    times = list(accumulate((event.at or window.end for event in events(BytesLog("", log))), max))
    assert len(times) == len(lines)
    # Loki orders by time alone, and a shipper's clock moves on from line to line.
    return [(at + index * 1e-6, line) for index, (at, line) in enumerate(zip(times, lines, strict=True))]
