"""Splits by service what `docker compose logs` and `kubectl logs --prefix` print."""

import re
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from infra.core.errors import SourceError
from infra.logsources.base import StreamedLog

_COLOUR = rb"(?:\x1b\[[0-9;]{0,20}[mK])*"
_PREFIX = re.compile(
    rb"(?m)^%b(?:\[pod/(?P<pod>[\w.-]{1,253})/[\w.-]{1,63}\]"
    rb"|(?P<container>[a-z][\w.-]{0,80})(?P<padding> {1,60})\|)%b(?: |\r?$)(?:\x1b\[0m)?" % (_COLOUR, _COLOUR)
)
_EXITED = re.compile(rb"%b(?P<container>[a-z][\w.-]{0,80}) exited with code \d" % _COLOUR)
_REPLICA = re.compile(r"[-_]\d{1,3}$")
# What a Deployment or a CronJob, a DaemonSet or a Job, and a StatefulSet add to a pod's name.
_POD_SUFFIX = re.compile(
    r"-(?:(?:(?=[a-z]*\d)[a-z\d]{4,10}|[bcdf]{5,10})-[a-z\d]{5}|[b-df-hj-np-tv-xz\d]{5}|(?=[a-z]*\d)[a-z\d]{5}|\d+)$"
)
_LEVELS = {b"trace", b"debug", b"info", b"notice", b"warn", b"warning", b"error", b"fatal", b"critical"}

_OPENING_BYTES = 32_768
_PREFIXED_SHARE = 0.6  # `docker compose up` opens with lines of its own
_CHUNK_BYTES = 1 << 19


class Rewindable:
    """A pipe, whose opening can be looked at before it is read."""

    def __init__(self, log: StreamedLog) -> None:
        self.name, self.zone = log.name, log.zone
        self._rest = log.chunks()

    @cached_property
    def _first(self) -> bytes | SourceError:
        try:
            return next(self._rest, b"")
        except SourceError as error:
            return error

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self._first, SourceError):
            raise self._first
        if self._first:
            yield self._first
        while chunk := next(self._rest, None):  # `yield from` would close the pipe after a look
            yield chunk


class _ServiceLog:
    """One service's lines, kept in an unnamed temporary file so that memory stays flat."""

    def __init__(self, name: str, whole: StreamedLog) -> None:
        self.name, self.zone = f"{name} in {whole.name}", whole.zone
        self.replicas = 0
        self.failure: SourceError | None = None
        self.spool = tempfile.SpooledTemporaryFile(max_size=2 * _CHUNK_BYTES)  # noqa: SIM115
        weakref.finalize(self, self.spool.close)

    def chunks(self) -> Iterator[bytes]:
        """Where there are several replicas the prefix stays, as it keeps their tracebacks apart."""
        self.spool.seek(0)
        while chunk := self.spool.read(_CHUNK_BYTES) + self.spool.readline():
            yield chunk if self.replicas > 1 else _PREFIX.sub(b"", chunk)
        if self.failure:
            raise self.failure


def split_by_service(log: StreamedLog) -> dict[str, StreamedLog]:
    """Empty for any other log, of which only the opening is read."""
    if not _is_combined(log):
        return {}
    services: dict[str, _ServiceLog] = {}
    names: dict[bytes, str] = {}  # of each pod's or container's service
    name = ""
    try:
        for chunk in log.chunks():
            lines = defaultdict(list)
            for line in chunk.removesuffix(b"\n").split(b"\n"):
                if found := _PREFIX.match(line) or _EXITED.match(line):
                    replica = found["container"] or found["pod"]
                    if not (name := names.get(replica, "")):
                        suffix = _REPLICA if found["container"] else _POD_SUFFIX
                        name = names[replica] = suffix.sub("", replica.decode())
                        services[name] = services.get(name) or _ServiceLog(name, log)
                        services[name].replicas += 1
                lines[name].append(line)  # one with no prefix goes with the line above it
            for each in lines.keys() & services.keys():
                services[each].spool.write(b"\n".join([*lines[each], b""]))
                services[each].spool.flush()
    except SourceError as error:
        for service in services.values():
            service.failure = error
    return dict(services)


def _is_combined(log: StreamedLog) -> bool:
    try:
        lines = list(filter(bytes.strip, next(log.chunks(), b"")[:_OPENING_BYTES].split(b"\n")))
    except SourceError:
        return False  # whoever reads it will say why
    prefixes = list(filter(None, map(_PREFIX.match, lines)))
    if len(prefixes) < _PREFIXED_SHARE * len(lines) or any(each["container"] in _LEVELS for each in prefixes):
        return False
    # A program's own first column is neither numbered nor padded as Compose's is.
    return any(
        each["pod"] or len(each["padding"]) > 1 or _REPLICA.search(each["container"].decode())
        for each in prefixes
    )
