"""The parts of a line, and its place in a Python, Java, Go, Node, Ruby or Rust traceback."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from agents.parsing.severity import EXCEPTION

# A tag such as vLLM's or Compose's, then a header that a logger, syslog or `aws logs tail` repeats.
_PREFIX = re.compile(
    r"(?P<speaker>\([\w-]{1,40} pid=\d+\) |\[rank\d+\]: ?|#\d+ (?=\d+\.\d)"
    r"|[a-z][\w.-]{0,60} {2,40}\| )?"
    r"(?:[A-Z]{4,8} \d\d-\d\d [\d:.]{8,12} \[[^\] ]{1,80}\] "
    r"|(?:<\d+>)?(?:[A-Z][a-z]{2} [ \d]\d [\d:]{8}|\d{4}-\S{14,30}) \S{1,64} "
    r"(?P<process>[\w./-]{1,48}\[\d+\]): "
    r"|(?:<\d+>)?[A-Z][a-z]{2} [ \d]\d [\d:]{8} [a-z]\S{0,63} [a-z][\w/-]{0,47}: "
    r"|<\d+>1 \S{20,32} \S{1,255} (?P<app>\S{1,48} \S{1,128}) \S{1,32} (?:-|(?:\[[^\]]{1,500}\]){1,9}) "
    r"|\d{4}-\S{21}\+00:00 (?P<stream>[\w.-]{1,100}/\S{1,400}) "
    r"|\d{4}-\d\d-\d\d[T ][\d:.,]{8,18}(?:Z|[+-][\d:]{4,5})? (?: {1,3}(?=[A-Z]{3,5}\b|\[|info|warn|\d))?"
    r"|(?<=\d )\d+\.\d+ )?"
)
_FRAME = re.compile(
    r"""\s+(?:File ["<]|at \S|\.\.\. \d+ |from \S+:\d+|\d+: \S|\S+\.(?:go|rs|s|rb|ru):\d+)"""
    r"""|[\w./*()\[\]-]{1,200}\((?:0x[^)]{0,200}|\.\.\.|\{.{0,200})?\)$|created by \S+|#\d+ +[/0]"""
)
# Whatever comes before such a frame is a header, and the lines around it have the same one.
_FRAME_UNDER_HEADER = re.compile(r"""  File ["<]|(?:\t| {4}|#011)at [\w.$/<> ]{1,300}\(""")
_RAISED_NAME = re.compile(r"(?:\w+\.){0,9}_?[A-Z]\w*[a-z]\w*(?=: |:?$)")
_LINKS = ("Traceback (most", "During handling of", "The above exception", "stack backtrace:", "[signal ")
_CAUSED_BY = ("Caused by:", "[cause]:", "---> ")
_PADDED_HEADERS = ("INFO", "WARN", "ERROR", "DEBUG", "20", "[20")
_LIBRARIES = (
    *("site-packages", "dist-packages", "/lib/python", "<frozen", "node_modules", "node:internal"),
    *("/go/src/", "/pkg/mod/", "/rustc/", "/gems/", "at java", "at jakarta.", "at jdk.", "at sun."),
    *("at kotlin", "at scala.", "at org.", "at io.", "at reactor.", "at System.", "at Microsoft."),
)
_NO_DIGITS = str.maketrans("", "", "0123456789 ")
CONTEXT_LINES = 4  # above a line, that can show it to be part of a traceback

_ESCAPE = re.compile(r'\\(?:r\\n|[nt"\\/]|u00[2-7][0-9a-f])')
_UNESCAPED = {r"\r\n": "\n", r"\n": "\n", r"\t": "\t"}


class Part(Enum):
    MESSAGE = auto()  # stands on its own
    FRAME = auto()
    DETAIL = auto()  # indented or blank, or joins the parts of a traceback
    RAISED = auto()  # names the exception


def part_of(text: str, above: Sequence[str] = ()) -> Part:
    """`above` holds the lines just before it."""
    frame = next(filter(None, map(_FRAME_UNDER_HEADER.search, reversed(above))), None)
    under_frame = frame and _same_header(text[: frame.start()], frame.string[: frame.start()])
    said = body(text[frame.start() :] if frame and under_frame else text)
    start = said.lstrip()
    if _FRAME.match(said) or (_FRAME_UNDER_HEADER.search(text) and len(unfolded(text)) == 1):
        return Part.FRAME
    if frame and under_frame and "File" in frame[0] and said.startswith("    "):
        return Part.DETAIL  # the frame's code, which may well mention an error
    if start.startswith(_CAUSED_BY) or _names_exception(start):
        return Part.RAISED
    if frame and under_frame and "File" in frame[0] and _RAISED_NAME.match(said):
        return Part.RAISED  # in Python, whatever its name
    padded = len(said) - len(start) <= 4 and start.startswith(_PADDED_HEADERS)
    joins = start.startswith(_LINKS) or opens_traceback(text)
    return Part.DETAIL if joins or (not said[:1].strip() and not padded) else Part.MESSAGE


def parts_of(lines: Sequence[str]) -> list[Part]:
    return [part_of(line, lines[max(index - CONTEXT_LINES, 0) : index]) for index, line in enumerate(lines)]


def body(text: str) -> str:
    prefix = _PREFIX.match(text)
    return text[prefix.end() :] if prefix else text


def speaker(text: str) -> str:
    """The process that wrote the line, where several share a stream."""
    prefix = _PREFIX.match(text)
    return next(filter(None, prefix.groups()), "") if prefix else ""


def opens_traceback(text: str) -> bool:
    return text.endswith("Traceback (most recent call last):") or body(text).startswith("goroutine ")


def is_library_frame(text: str) -> bool:
    return any(library in text for library in _LIBRARIES)


def root_exception(lines: Sequence[str], parts: Sequence[Part]) -> int | None:
    """Java and Node print the root of a chain last; Python prints it first."""
    raised = [index for index, part in enumerate(parts) if part is Part.RAISED]
    causes = [index for index in raised if any(mark in lines[index] for mark in _CAUSED_BY)]
    return causes[-1] if causes else next(iter(raised), None)


def unfolded(text: str) -> list[str]:
    """A JSON, logfmt or rsyslog line, with the traceback that it holds laid out as lines."""
    if text.count("#012") > 1:
        return text.replace("#011", "\t").split("#012")
    if "\\" not in text or not (text.endswith("}") or '="' in text):
        return [text]
    return _ESCAPE.sub(_unescape, text).split("\n")


def _unescape(escape: re.Match[str]) -> str:
    if escape[0].startswith(r"\u"):
        return chr(int(escape[0][2:], 16))
    return _UNESCAPED.get(escape[0], escape[0][1])


def _same_header(one: str, other: str) -> bool:
    return one.translate(_NO_DIGITS) == other.translate(_NO_DIGITS)


def _names_exception(said: str) -> bool:
    first_word = said[:200].partition(" ")[0]
    qualified = "." in first_word and first_word.endswith(":") and _RAISED_NAME.match(first_word)
    return bool(said.startswith(("panic: ", "fatal error: ")) or EXCEPTION.search(first_word) or qualified)
