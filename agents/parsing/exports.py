"""Entries out of the documents that CLIs and consoles export: JSON lines, one large JSON value, or CSV."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator

import orjson

from agents.parsing.entries import PAYLOAD_FIELDS, TEXT_FIELDS, TIME_FIELDS, Entry, is_envelope, text_of
from infra.core.errors import SourceUnreadable

_GROUP = 4096
_LONGEST_ENTRY = 16 << 20
_DOCUMENT = re.compile(
    rb"(?:(?:```|//|#).{0,500}\n){0,5}"  # a paste may open with a code fence or a comment
    rb'\s*(?:\{[^\[{]{0,2000}?"(?:events|entries|results)"\s*:\s*)?\[\s*(?=\{\s*"|\[\s*\{|\]\s*[,}]|\]\s*\Z)'
)
_NEXT_ENTRY = re.compile(r"[\s,]*")
_NEXT_PAGE = re.compile(r'"(?:events|entries|results)"\s*:\s*\[|^\[', re.MULTILINE)
_YAML = re.compile(rb"---\r?\n(?:.*\n){0,40}?insertId: ")
_COLUMNS = {
    **{field.lower(): field for field in (*TEXT_FIELDS[::-1], *TIME_FIELDS)},
    **dict.fromkeys(("msg", "content", "_raw", "line"), "message"),
    **dict.fromkeys(("date", "datetime", "_time"), "time"),
    **dict.fromkeys(("level", "severity"), "severity"),
}


def exported_entries(head: bytes, chunks: Iterator[bytes]) -> Iterator[list[Entry]] | None:
    """None if this is no export. `chunks` is the whole log, and `head` its start."""
    if opening := _DOCUMENT.match(head):
        return _grouped(_document(chunks, opening.end()))
    first_lines = head[:65_536].splitlines()[:12]
    if sum(is_envelope(_parsed(line)) for line in first_lines) * 2 > sum(
        map(bool, map(bytes.strip, first_lines))
    ):
        return map(_json_lines, chunks)
    if header := _csv_header(first_lines):
        return _grouped(_csv_rows(chunks, *header))
    if _YAML.match(head):
        raise SourceUnreadable("This export is YAML.", "Run `gcloud logging read` again with --format=json.")
    return None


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
        entry = json.loads(line)  # more lenient than orjson, as about half a surrogate pair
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
    if isinstance(item, list):  # a row of Logs Insights
        return {str(cell.get("field")): cell.get("value") for cell in item if isinstance(cell, dict)}
    return (
        item
        if isinstance(item, dict) and is_envelope(item)
        else {"message": json.dumps(item, ensure_ascii=False)}
    )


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
        names = [_column(cell) for cell in next(rows, [])]
        for row in rows:
            if any(row):
                yield _nested(names, row, delimiter)
    except csv.Error as error:
        raise SourceUnreadable(
            f"Row {rows.line_num:,} of this CSV is damaged.", "Export it again."
        ) from error


def _nested(names: list[str], row: list[str], delimiter: str) -> Entry:
    """Columns such as `jsonPayload.message` go back where the JSON export has them."""
    if len(row) > len(names) and names[-1] in TEXT_FIELDS:  # a last column that nobody quoted
        row[len(names) - 1 :] = [delimiter.join(row[len(names) - 1 :])]
    entry: Entry = {}
    for name, cell in zip(names, row, strict=False):
        if not cell:
            continue
        *path, field = name.split(".")
        inner = entry
        for step in path:
            if not isinstance(inner.get(step), dict):
                inner[step] = {}
            inner = inner[step]
        inner[field] = cell
    return entry
