"""From evidence, or a pasted error, to the known failure at its root."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agents.known_failures.entries import Figures, KnownFailure, compiled, known_failures
from agents.known_failures.lines import is_mild, is_quoting, plain
from agents.known_failures.results import FailureMatch
from agents.parsing.severity import http_status
from infra.core.evidence import Evidence, Finding

_PASTE_CHARS = 40_000  # read from each end of a longer paste
_FIGURE_CHARS = 1200  # from the start of a message's line
_MODEL_SERVER = re.compile(
    r"vllm|gemma|EngineCore|\(APIServer pid|llama[-_.](?:server|cpp|model)|\.gguf|safetensors|hugging ?face"
    r"|/opt/ml/|nvidia",
    re.IGNORECASE,
)


class _Passage(NamedTuple):
    finding: str | None
    text: str  # made plain


class _Sighting(NamedTuple):
    failure: KnownFailure
    line_start: int


def recognise(evidence: Evidence, *, server: bool = False) -> FailureMatch | None:
    """The first known cause in order of rank, or else what is known of the symptoms.

    `server` says that the log is a model server's. Without it, the text has to show that.
    """
    if not evidence.shows_trouble:
        return None
    related = [each for rank, each in enumerate(evidence.findings) if rank == 0 or each.role != "other"]
    passages = [_Passage(finding.id, plain(finding.text)) for finding in related]
    headlines = [_Passage(finding.id, plain(_subject(finding))) for finding in related[:2]]
    return _root_of(passages, headlines, server)


def recognise_text(text: str, *, server: bool = False) -> FailureMatch | None:
    if len(text) > 2 * _PASTE_CHARS:
        tail = text[-_PASTE_CHARS:]
        text = text[:_PASTE_CHARS] + "\n" + (tail.partition("\n")[2] or tail)  # half a line has no level
    passages = [_Passage(None, plain(text))]
    return _root_of(passages, passages, server)


def recognise_id(failure_id: str) -> FailureMatch:
    """For a model server's failure that was seen in its state or metrics, and not in its log."""
    return known_failures()[failure_id].told({}, server=True)


def _subject(finding: Finding) -> str:
    """Without the lines that merely lay near it, unless it is an access log's 4xx, which gives no reason."""
    return finding.text if http_status(finding.headline) // 100 == 4 else finding.headline


def _root_of(
    passages: Sequence[_Passage], headlines: Sequence[_Passage], server: bool
) -> FailureMatch | None:
    whole = "\n".join(passage.text for passage in passages)
    server = server or bool(_MODEL_SERVER.search(whole))
    possible = [
        failure
        for failure in known_failures().values()
        if (server or not failure.server_only) and compiled(failure.needs).search(whole)
    ]
    searches = (
        ("cause", passages),
        ("symptom", passages[:1]),
        ("rejection", headlines),
        # Any service fails a probe or restarts. Below another service's own error, that explains nothing.
        ("symptom", passages[1:] if server else []),
    )
    for kind, searched in searches:
        failures = [failure for failure in possible if failure.kind == kind]
        for finding, text in searched:
            if first := min(_sightings(failures, text), key=lambda each: each.line_start, default=None):
                return first.failure.told(_figures(first, text), server=server, finding=finding)
    return None


def _sightings(failures: Sequence[KnownFailure], text: str) -> Iterator[_Sighting]:
    for failure in failures:
        for pattern in (*failure.patterns, *failure.notices):
            for line_start, before in _mentions(compiled(pattern), text):
                if not is_quoting(before) and (pattern in failure.notices or not is_mild(before)):
                    yield _Sighting(failure, line_start)
                    break


def _mentions(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    """For each line that matches: where it starts, and what it says before the first match."""
    last = -1
    for found in pattern.finditer(text):
        if (line_start := text.rfind("\n", 0, found.start()) + 1) > last:
            yield line_start, text[line_start : found.start()]
            last = line_start


def _figures(sighting: _Sighting, text: str) -> Figures:
    message = text[sighting.line_start :][:_FIGURE_CHARS].replace("\n", " ")
    figures: dict[str, int | str] = {}
    for pattern in sighting.failure.figures:
        found = compiled(pattern).search(message)
        for name, value in found.groupdict().items() if found else ():
            figures.setdefault(name, int(value.replace(",", "")) if name.endswith("_tokens") else value)
    return figures
