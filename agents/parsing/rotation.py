"""Which service a log file is of, by its name, and which files are rotated parts of one log."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from infra.core.errors import SourceError
from infra.logsources.base import StreamedLog

_COMPRESSION = re.compile(r"\.(?:gz|xz|bz2|zst|zip)$")
_EXTENSION = r"\.(?:log|txt|json|jsonl|ndjson|csv|out|err)"
# As logrotate, Logback, Python and lumberjack write it: app.log.1, app.log-20261201, app-2026-12-01.0.log
_ROTATION = re.compile(
    r"(?:[._-](?P<date>20\d\d-?[01]\d-?[0-3]\d[\dT_:-]*))?(?:\.(?P<number>\d{1,3}))?"
    rf"(?P<extension>{_EXTENSION})?$"
)
_SUFFIXES = re.compile(rf"(?:{_EXTENSION}|\.(?:access|error|stdout|stderr))+$")


class _RotatedLog:
    def __init__(self, parts: Sequence[StreamedLog]) -> None:
        self.name, self.zone = f"{parts[-1].name} and {len(parts) - 1} older", parts[-1].zone
        self._parts = parts

    def chunks(self) -> Iterator[bytes]:
        """A damaged part is reported last, so that it never keeps the newer ones from being read."""
        failure = None
        for part in self._parts:
            try:
                yield from part.chunks()
            except SourceError as error:
                failure = error
        if failure:
            raise failure


def join_rotated(files: Sequence[StreamedLog]) -> list[tuple[str, StreamedLog]]:
    """Each log with its service's name, in the order given."""
    logs: dict[PurePath, dict[tuple[bool, str, int], StreamedLog]] = defaultdict(dict)
    for file in files:
        path = PurePath(file.name)
        name = _COMPRESSION.sub("", path.name)
        rotation = _ROTATION.search(name, 1)
        live = name[: rotation.start()] + (rotation["extension"] or "") if rotation else name
        logs[path.parent / live].setdefault(_age(rotation), file)  # an unpacked copy is read once
    names = _service_names([path.name for path in logs])
    in_order = ([parts[age] for age in sorted(parts)] for parts in logs.values())
    return [
        (name, parts[0] if len(parts) == 1 else _RotatedLog(parts))
        for name, parts in zip(names, in_order, strict=True)
    ]


def _age(rotation: re.Match[str] | None) -> tuple[bool, str, int]:
    """Oldest first. Numbers count up within a date, and otherwise down to the live file."""
    date, number = rotation.group("date", "number") if rotation else (None, None)
    return (False, date, int(number or 0)) if date else (True, "", -int(number or -1))


def _service_names(file_names: list[str]) -> list[str]:
    """Up to the first dot, unless that would make one service of nova.api.log and nova.compute.log."""
    stems = [_SUFFIXES.sub("", name) or name for name in file_names]
    firsts = Counter(stem.partition(".")[0] for stem in set(stems))
    return [first if (first := stem.partition(".")[0]) and firsts[first] == 1 else stem for stem in stems]
