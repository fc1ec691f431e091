"""Files, standard input and pastes: whatever their compression and encoding, they come out as UTF-8 lines."""

import codecs
import glob
import io
import itertools
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

from xopen import xopen

from infra.core.errors import OlderFileUnreadable, SourceDenied, SourceError, SourceMissing, SourceUnreadable
from infra.logsources.base import LogRef, ProgressCallback, SourceContext

MIB = 1 << 20
MAX_FILE_BYTES = 8192 * MIB  # after decompression
MAX_UPLOAD_BYTES = 256 * MIB  # likewise
MAX_EXPANSION = 500  # logs shrink 5 to 100 times; only a bomb nears gzip's ceiling of 1,032

_BLOCK = MIB // 2
_READ = 8192  # of a compressed file; small, since a read that meets damage gives nothing
_LONGEST_CHUNK = 4 * MIB  # a longer line is passed on in pieces
# A log has too little prose to tell one legacy code page from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_TEXT_BYTES = b"\a\b\t\n\v\f\r\x1b" + bytes(range(32, 256))
_HOLE = bytes(16)  # a log that was truncated under its writer has a run of NULs where its text was
_ROTATION = re.compile(r"(?:\.(?P<number>\d{1,3}))?(?P<compressed>\.(?:gz|xz|bz2|zst|zip))?$")


def open_log(ref: LogRef, context: SourceContext) -> "FileLog":
    return FileLog(ref.target, context.progress, ZoneInfo(ref.timezone) if ref.timezone else None)


class FileLog:
    """A path, a glob (its files are read oldest first), or `-` for standard input."""

    def __init__(
        self, path: str | Path, progress: ProgressCallback | None = None, zone: tzinfo | None = None
    ) -> None:
        self.zone = zone
        self._path = str(path)
        self._progress = progress or (lambda done, total: None)

    @property
    def name(self) -> str:
        return "standard input" if self._path == "-" else self._path

    def chunks(self) -> Iterator[bytes]:
        if self._path == "-":
            return self._read(self.name, sys.stdin.buffer, 0, None)
        return self._files()

    def _files(self) -> Iterator[bytes]:
        """A file that cannot be read is reported last, so that it never keeps the others from being read."""
        sizes = self._matches()
        done, total = 0, sum(sizes.values())
        failure: SourceError | None = None
        for path, size in sizes.items():
            failure = failure and OlderFileUnreadable(str(failure))
            try:
                # Given no name, xopen goes by the content: a browser unpacks a .gz and keeps its name.
                with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
                    yield from self._read(str(path), file, done, total or None, size)
            except OSError as error:
                failure = _explained(path, error)
            except SourceError as error:
                failure = error
            done += size
        if failure:
            raise failure

    def _matches(self) -> dict[Path, int]:
        path = Path(self._path).expanduser()
        try:
            names = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207 - may be absolute
            found = list(filter(Path.is_file, map(Path, names)))
            found.sort(key=lambda each: (_rotation_order(each.name), each.stat().st_mtime))
            return {each: each.stat().st_size for each in found or [path]}
        except OSError as error:
            raise _explained(path, error) from error

    def _read(
        self, name: str, file: IO[bytes], done: int, total: int | None, size: int = 0
    ) -> Iterator[bytes]:
        for chunk in _chunks(name, file, size, MAX_FILE_BYTES):
            self._progress(done + file.tell() if size else (done := done + len(chunk)), total)
            yield chunk


class BytesLog:
    """A paste or an upload."""

    def __init__(self, name: str, data: bytes, zone: tzinfo = UTC) -> None:
        self.name = name
        self.zone = zone
        self._data = data

    def chunks(self) -> Iterator[bytes]:
        file = io.BufferedReader(io.BytesIO(self._data))
        return _chunks(self.name, file, len(self._data), MAX_UPLOAD_BYTES)


def _rotation_order(name: str) -> tuple[int, bool]:
    """Oldest first by logrotate's names, which outlast a copy as times of change do not."""
    suffixes = _ROTATION.search(name)
    assert suffixes
    return -int(suffixes["number"] or -1), not suffixes["compressed"]


def _explained(path: Path, error: OSError) -> SourceError:
    match error:
        case FileNotFoundError() | NotADirectoryError():
            return SourceMissing(f"There is no file {path}.", "Check the path.")
        case PermissionError():
            return SourceDenied(f"{path} may not be read.", "Check its permissions.")
        case IsADirectoryError():
            return SourceUnreadable(f"{path} is a folder.", "Name a log file in it.")
    return SourceUnreadable(f"{path} could not be read: {error.strerror}.")


def _chunks(name: str, file: IO[bytes], size: int, limit: int) -> Iterator[bytes]:
    """`size` is the file's own, or 0 for a pipe."""
    unpacked = 0
    for chunk in _text_of_members(name, file):
        unpacked += len(chunk)
        if unpacked > limit:
            raise SourceUnreadable(
                f"{name} is past the limit of {limit // MIB:,} MiB of text.",
                "Cut out the hours around the incident.",
            )
        if size and unpacked > max(8 * MIB, MAX_EXPANSION * size):
            raise SourceUnreadable(
                f"{name} expands more than {MAX_EXPANSION} times, which is past the limit.",
                "If it really is a log, unpack it first.",
            )
        yield chunk.removeprefix(codecs.BOM_UTF8)


def _text_of_members(name: str, file: IO[bytes]) -> Iterator[bytes]:
    """As in a glob, one that cannot be read is reported last."""
    failure: SourceError | None = None
    for member in _members(name, file):
        failure = failure and OlderFileUnreadable(str(failure))
        label = name if member is file else f"{member.name} in {name}"
        try:
            yield from _whole_lines(_as_utf8(label, _decompressed(label, member)))
        except SourceError as error:
            failure = error
    if failure:
        raise failure


def _members(name: str, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The files in a zip archive, oldest first, or else the file itself."""
    if not file.seekable() or not _is_zip(file):
        yield file
        return
    try:
        with zipfile.ZipFile(file) as archive:
            for info in sorted(
                archive.infolist(), key=lambda info: (_rotation_order(info.filename), info.date_time)
            ):
                if not (info.is_dir() or Path(info.filename).name.startswith(".")):  # as macOS adds
                    yield archive.open(info)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise SourceUnreadable(
            f"{name} is a zip archive that is damaged or has a password.", "Unpack it, and give the log."
        ) from error


def _is_zip(file: IO[bytes]) -> bool:
    start, zipped = file.tell(), zipfile.is_zipfile(file)
    file.seek(start)
    return zipped


def _decompressed(name: str, file: IO[bytes]) -> Iterator[bytes]:
    pieces: list[bytes] = []
    try:
        unpacked = xopen(file, "rb", threads=0)
        size = _BLOCK if unpacked is file else _READ
        while piece := unpacked.read(size):
            pieces.append(piece)
            if len(pieces) * size >= _BLOCK:
                yield b"".join(pieces)
                pieces.clear()
    except Exception as error:  # each codec has error types of its own
        if pieces:
            yield b"".join(pieces)
        raise SourceUnreadable(f"{name} is damaged or ends too early: {error}.", "Fetch it again.") from error
    yield b"".join(pieces)


def _as_utf8(name: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    head = next(blocks)
    blocks = itertools.chain([head], blocks)
    if not _is_plain(sample := _sample(head.replace(_HOLE, b""))):
        from charset_normalizer import from_bytes

        best = from_bytes(sample, threshold=1, cp_isolation=_ENCODINGS).best()
        if best and best.encoding != "utf_8":
            blocks = map(str.encode, codecs.iterdecode(blocks, best.encoding, "replace"))
    head = next(blocks, b"")
    _refuse_binary(name, head)
    yield head
    yield from blocks


def _sample(head: bytes) -> bytes:
    """The text around the first character that is not ASCII, cut between characters in any encoding."""
    found = re.match(rb"(?s)(?:[\0-\x7f]{4})*+(?:....){0,64}(?<![\x80-\xff])", head + b"\n\n\n")
    return found[0][-1024:] if found else b""


def _is_plain(sample: bytes) -> bool:
    """Valid UTF-8 is not put to the guess, which can take lines full of colour codes for UTF-16."""
    return b"\0" not in sample and sample.decode(errors="ignore").encode() == sample


def _refuse_binary(name: str, head: bytes) -> None:
    if head[257:262] == b"ustar":
        raise SourceUnreadable(f"{name} is a tar archive, not a text log.", "Unpack it, and give one log.")
    sample = head.replace(_HOLE, b"").lstrip(b"\0")[:8192]
    if (head and not sample) or len(sample.translate(None, _TEXT_BYTES)) > 0.05 * len(sample):
        raise SourceUnreadable(
            f"{name} is binary, not a text log.",
            "Give plain text, or a whole gzip, xz, bzip2, zstd or zip file.",
        )


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        if end := block.rfind(b"\n") + 1:  # as nearly always, so it is done with one copy
            yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:]
            continue
        rest += block
        end = rest.rfind(b"\r", 0, -1) + 1
        if not end and len(rest) >= _LONGEST_CHUNK:
            end = rest.rfind(b" ") + 1 or len(rest)
        if end:
            yield rest[:end]
            rest = rest[end:]
    if rest:
        yield rest
