"""The parts of a line, and its place in a Python, Java, Go, Node or Rust traceback."""

import re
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
    r"""\s+(?:File ["<]|at \S|\.\.\. \d+ |from \S+:\d+|\d+: \S|\S+\.(?:go|rs|s):\d+)"""
    r"""|[\w./*()\[\]-]{1,200}\((?:0x[^)]{0,200}|\.\.\.|\{.{0,200})?\)$|created by \S+|#\d+ +[/0]"""
)
_LINK = re.compile(
    r"\s*(?:Traceback \(most|During handling of|The above exception"
    r"|goroutine \d+ \[|stack backtrace:|\[signal )"
)
_PADDED_HEADER = re.compile(r" {1,4}(?:INFO|WARN|ERROR|DEBUG|\[?\d{4}-\d\d-\d\d)")
_CAUSED_BY = re.compile(r"\s*(?:Caused by|\[cause\]):")
_LIBRARY = re.compile(
    r"site-packages|dist-packages|/lib/python|<frozen|node_modules|node:internal|/go/src/|/pkg/mod/|/rustc/"
    r"|\bat (?:java|javax|jakarta|jdk|sun|kotlin|scala|org|io|reactor)\."
)
_ESCAPE = re.compile(r'\\(?:r\\n|[nt"\\/]|u00[2-7][0-9a-f])')
_UNESCAPED = {r"\r\n": "\n", r"\n": "\n", r"\t": "\t"}


class Part(Enum):
    MESSAGE = auto()  # stands on its own
    FRAME = auto()
    DETAIL = auto()  # indented or blank, or joins the parts of a traceback
    RAISED = auto()  # names the exception


def part_of(text: str) -> Part:
    said = body(text)
    if _FRAME.match(said):
        return Part.FRAME
    if _CAUSED_BY.match(said) or _names_exception(said):
        return Part.RAISED
    if (not said[:1].strip() and not _PADDED_HEADER.match(said)) or _LINK.match(said):
        return Part.DETAIL
    return Part.MESSAGE


def body(text: str) -> str:
    prefix = _PREFIX.match(text)
    return text[prefix.end() :] if prefix else text


def speaker(text: str) -> str:
    """The process that wrote the line, where several share a stream."""
    prefix = _PREFIX.match(text)
    return next(filter(None, prefix.groups()), "") if prefix else ""


def opens_traceback(text: str) -> bool:
    return body(text).startswith(("Traceback (most", "goroutine ", "panic: "))


def is_library_frame(text: str) -> bool:
    return bool(_LIBRARY.search(text))


def root_exception(lines: list[str]) -> int | None:
    """Java and Node print the root of a chain last; Python prints it first."""
    raised = [index for index, line in enumerate(lines) if part_of(line) is Part.RAISED]
    causes = [index for index in raised if _CAUSED_BY.match(body(lines[index]))]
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


def _names_exception(said: str) -> bool:
    first_word = said.lstrip()[:200].partition(" ")[0]
    if said.startswith(("panic: ", "fatal error: ")):
        return True
    return bool(EXCEPTION.search(first_word)) or bool(re.fullmatch(r"(?:\w+\.){1,9}[A-Z]\w+:", first_word))
