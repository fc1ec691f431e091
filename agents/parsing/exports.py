"""Entries out of what CLIs and consoles export: JSON in any layout, CSV, YAML and journald's fields."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import orjson

from agents.parsing.entries import PAYLOAD_FIELDS, TEXT_FIELDS, TIME_FIELDS, Entry, is_envelope, text_of
from infra.core.errors import SourceUnreadable
from infra.logsources.entries import json_line

_GROUP = 4096
_LONGEST_ENTRY = 16 << 20
_DEEPEST_ENTRY = 100
_PREAMBLE = rb"(?:\s*(?:```|//|#|\$ |-- ).{0,500}\n){0,5}\s*"  # a code fence, a comment or the command
_LIST = r'"(?:events|entries|results|hits|logs|data|items)"\s*:\s*'
_OF_ONE_ENTRY = {"msg", "level", "ts", *TEXT_FIELDS, *TIME_FIELDS}  # whatever list it also holds
_DOCUMENT = re.compile(
    _PREAMBLE
    + rb"(?:\{[^\[]{0,2000}?%b)?\[\s*" % _LIST.encode()
    + rb'(?=\{\s*"|\[\s*(?:\{|\d{13},)|"(?:[^"\\\n]|\\.)*+"\s*(?:,\s*"|\]\s*\Z)|\]\s*[,}]|\]\s*\Z)'
)
_NEXT_ENTRY = re.compile(r"[\s,]*")
_NEXT_PAGE = re.compile(rf"{_LIST}\[|^\[", re.MULTILINE)
_INDENTED_OBJECT = re.compile(rb"(?m)^\{\r?\n(?:[ \t].*\n)++\}")
_YAML = re.compile(_PREAMBLE + rb"(?=(?:---\r?\n)?(?:[a-z ].*\n){0,60}?(?:insertId|textPayload): )")
_JOURNAL_ENTRY = re.compile(rb"(?m)^(\S.{15,50}) \[s=[0-9a-f]+;.*\n")  # its time and its cursor
_JOURNAL_FIELD = re.compile(r"(?m)^ {4}(\w+)=(.*(?:\n {5}.*)*)")
_COLUMNS = {
    **{field.lower(): field for field in (*TEXT_FIELDS[::-1], *TIME_FIELDS)},
    **dict.fromkeys(("msg", "content", "_raw", "line", "_source", "document"), "message"),
    **dict.fromkeys(("date", "datetime", "_time"), "time"),
    **dict.fromkeys(("level", "severity", "log.level"), "severity"),
    **dict.fromkeys(("kubernetes.pod.name", "kubernetes.pod_name"), "logStreamName"),
    **dict.fromkeys(("error.stack_trace", "stack_trace", "stacktrace", "exception"), "traceback"),
}
_DETAILS = (
    *("method", "url", "url.path", "url.original", "status", "statuscode", "error", "error.message"),
    *("duration", "durationms", "latency", "latencyms", "responsetime"),
)


def unwrapped(chunks: Iterator[bytes]) -> tuple[Iterable[list[Entry]], Iterable[bytes]]:
    """An export's entries, or else the log's text. The other of the two is empty."""
    head, chunks = _peek(chunks)
    if b"\r" in head and b"\n" not in head:
        head, chunks = _peek(chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks)
    if (opening := _DOCUMENT.match(head)) and not _opens_with_an_entry(head[:65_536]):
        return _grouped(_document(chunks, opening.end())), ()
    if opening := _YAML.match(head):
        documents = _cut_before(b"\n---", itertools.chain([next(chunks)[opening.end() :]], chunks))
        return _grouped(itertools.chain.from_iterable(map(_yaml_entries, documents))), ()
    if _JOURNAL_ENTRY.search(head, 0, 8192):
        return _grouped(_journal_entries(chunks)), ()
    if sum(map(len, _INDENTED_OBJECT.findall(head, 0, 65_536))) * 3 > len(head[:65_536]):
        head, chunks = _peek(_INDENTED_OBJECT.sub(_on_one_line, each) for each in _cut_before(b"\n{", chunks))
    lines = list(filter(bytes.strip, head[:65_536].splitlines()[:50]))
    objects = [each for each in map(_parsed, lines) if isinstance(each, dict)]
    if sum(map(is_envelope, objects)) * 2 > len(lines):
        return map(_json_lines, chunks), ()
    if len(set(map(tuple, objects))) > 2 * len(set(map(frozenset, objects))):  # keys in no fixed order
        return (), (b"\n".join(map(_with_sorted_keys, chunk.splitlines())) + b"\n" for chunk in chunks)
    if header := _csv_header(head[:65_536].splitlines()[:12]):
        return _grouped(_csv_rows(chunks, *header)), ()
    return (), chunks


def _opens_with_an_entry(head: bytes) -> bool:
    indented = _INDENTED_OBJECT.match(head)
    first = _parsed(indented[0] if indented else head.partition(b"\n")[0])
    return isinstance(first, dict) and not _OF_ONE_ENTRY.isdisjoint(first)


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(chunks, b"")
    return head, itertools.chain(filter(None, [head]), chunks)


def _cut_before(start: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, in chunks that end only where an entry does. `start` opens with a newline."""
    held = b""
    try:
        for chunk in chunks:
            end = chunk.rfind(start) + 1
            if end or len(held) > _LONGEST_ENTRY:
                yield held + chunk[:end]
                held = b""
            held += chunk[end:]
    except SourceUnreadable:
        yield held
        raise
    yield held


def _on_one_line(found: re.Match[bytes]) -> bytes:
    value = _parsed(found[0])
    return (
        found[0] if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    )


def _with_sorted_keys(line: bytes) -> bytes:
    value = _parsed(line)
    return json_line(value).encode() if isinstance(value, dict) else line


def _journal_entries(chunks: Iterable[bytes]) -> Iterator[Entry]:
    """From `journalctl -o verbose`."""
    stamp, fields = b"", b""
    for chunk in chunks:
        rest, *parts = _JOURNAL_ENTRY.split(chunk.replace(b"\r\n", b"\n"))
        fields = (fields + rest)[:_LONGEST_ENTRY]
        for following in zip(parts[::2], parts[1::2], strict=True):
            if stamp:
                yield _journal_entry(stamp, fields)
            stamp, fields = following
    yield _journal_entry(stamp, fields)


def _journal_entry(stamp: bytes, fields: bytes) -> Entry:
    entry = dict(_JOURNAL_FIELD.findall(fields.decode(errors="replace")))
    # Further lines of a message stand under its first.
    message = entry.get("MESSAGE", "").replace("\n" + " " * len("    MESSAGE="), "\n")
    return entry | {"MESSAGE": message, "time": stamp.decode(errors="replace")}


def _yaml_entries(documents: bytes) -> Iterator[Entry]:
    """Built from the parser's events: four times as fast as a loader, and no alias or depth can blow up."""
    import yaml

    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(
            documents.replace(b"\n```", b"\n"), getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        ):
            if isinstance(event, yaml.ScalarEvent):
                number = None if event.style else _parsed(event.value.encode())
                stack[-1].append(number if isinstance(number, int | float) else event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                pairs = zip(map(str, items[::2]), items[1::2], strict=False)
                stack[-1].append(dict(pairs) if isinstance(event, yaml.MappingEndEvent) else items)
            elif isinstance(event, yaml.DocumentEndEvent):
                yield from (each for each in stack.pop() if isinstance(each, dict))
                stack.append([])
            if len(stack) > _DEEPEST_ENTRY:
                raise yaml.YAMLError
    except yaml.YAMLError as error:
        raise SourceUnreadable(
            "This YAML export is damaged, or ends too early.", "Export it again."
        ) from error


def _grouped(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    group: list[Entry] = []
    size = 0
    try:
        for entry in entries:
            group.append(entry)
            size += len(text_of(entry))
            if len(group) == _GROUP or size > 1 << 20:
                yield group
                group, size = [], 0
    except SourceUnreadable:
        yield group
        raise
    yield group


def _parsed(line: bytes) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None


def _json_lines(chunk: bytes) -> list[Entry]:
    entries = _parsed(b"[%b]" % chunk.strip().replace(b"\n", b","))  # one call is faster than one a line
    if isinstance(entries, list) and set(map(type, entries)) == {dict}:
        return entries
    return [_json_line(line.decode(errors="replace")) for line in chunk.splitlines() if line.strip()]


def _json_line(line: str) -> Entry:
    try:
        entry = json.loads(line.rstrip(", "))  # more lenient than orjson, as about half a surrogate pair
    except (ValueError, RecursionError):
        entry = None
    return entry if isinstance(entry, dict) else {"message": line}


def _document(chunks: Iterator[bytes], start: int) -> Iterator[Entry]:
    """The items of a JSON array too large to parse whole, and of any further pages after it."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, inside = "", True
    for chunk in itertools.chain([next(chunks)[start:]], chunks):
        text += chunk.decode(errors="replace")
        at = 0
        while opening := (_NEXT_ENTRY.match if inside else _NEXT_PAGE.search)(text, at):
            at = opening.end()
            if not (inside := not text.startswith("]", at)):
                continue
            try:
                item, at = decode(text, at)
            except (ValueError, RecursionError):
                break  # the rest of it is in the next chunk
            yield _as_entry(item)
        text = text[at:] if inside else ""
        if len(text) > _LONGEST_ENTRY:
            break
    if inside:
        raise SourceUnreadable("This JSON export is damaged, or ends too early.", "Export it again.")


def _as_entry(item: object) -> Entry:
    match item:
        case str():
            return {"message": item}
        case [int() as at, *_, str() as text]:  # as `--query 'events[].[timestamp,message]'` gives
            return {"timestamp": at, "message": text}
        case list():  # a row of Logs Insights
            return {str(cell.get("field")): cell.get("value") for cell in item if isinstance(cell, dict)}
        case {"_source": dict() as source}:  # a hit of Elasticsearch or OpenSearch
            return _as_entry(source)
        case dict():
            return item if is_envelope(item) else {"message": json_line(item)}
    return {"message": str(item)}


def _csv_header(lines: list[bytes]) -> tuple[int, str] | None:
    """The number of the header's line, and its delimiter."""
    for (number, line), delimiter in itertools.product(enumerate(lines), ",;\t|"):
        names = {_column(cell) for cell in line.decode(errors="replace").split(delimiter)}
        has_text = any(name in TEXT_FIELDS or name.partition(".")[0] in PAYLOAD_FIELDS for name in names)
        if has_text and names & set(TIME_FIELDS):
            return number, delimiter
    return None


def _column(cell: str) -> str:
    name = cell.strip().strip('"').strip()
    return _COLUMNS.get(name.lower(), name)


def _csv_rows(chunks: Iterator[bytes], header_line: int, delimiter: str) -> Iterator[Entry]:
    csv.field_size_limit(_LONGEST_ENTRY)
    lines = (line for chunk in chunks for line in io.StringIO(chunk.decode(errors="replace"), newline=""))
    header = next(itertools.islice(lines, header_line, None), "")
    padded = f"{delimiter} " in header
    rows = csv.reader(itertools.chain([header], lines), delimiter=delimiter, skipinitialspace=padded)
    try:
        cells = next(rows, [])
        names = [_column(cell) for cell in cells]
        if "message" in cells:  # then a column such as `line` is not another name for it
            names = [cell if name == "message" else name for cell, name in zip(cells, names, strict=True)]
        for row in rows:
            if any(row):
                yield _nested(names, row, delimiter)
    except csv.Error as error:
        raise SourceUnreadable(
            f"Row {rows.line_num:,} of this CSV is damaged.", "Export it again."
        ) from error


@lru_cache(maxsize=1024)
def _is_detail(column: str) -> bool:
    """A structured log's message may be just "request completed", with the rest in other columns."""
    return column.lower().replace("_", "").endswith(_DETAILS)


def _nested(names: list[str], row: list[str], delimiter: str) -> Entry:
    """Columns such as `jsonPayload.message` go back where the JSON export has them."""
    if len(row) > len(names) and names[-1] in TEXT_FIELDS:  # a last column that nobody quoted
        row[len(names) - 1 :] = [delimiter.join(row[len(names) - 1 :])]
    entry: Entry = {}
    for name, cell in zip(names, row, strict=False):
        if not cell or (cell == "-" and name not in TEXT_FIELDS):  # Kibana writes a dash for no value
            continue
        *path, field = name.split(".") if name.startswith((*PAYLOAD_FIELDS, "resource", "labels")) else [name]
        inner = entry
        for step in path:
            if not isinstance(inner.get(step), dict):
                inner[step] = {}
            inner = inner[step]
        # The date and the time of day may be two columns.
        inner[field] = f"{inner[field]} {cell}" if name == "time" and field in inner else cell
    if "message" in entry:
        details = (f"{name}={cell}" for name, cell in entry.items() if _is_detail(name))
        entry["message"] = " ".join([entry["message"], *details])
    if traceback := entry.pop("traceback", None):
        entry["message"] = f"{entry.get('message', '')}\n{traceback}".lstrip("\n")
    return entry
