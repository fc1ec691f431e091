"""The known failures, as `data/*.toml` describes them.

Patterns are regular expressions, matched in any case within one line. Every repeat needs a bound, which
keeps matching linear.
"""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, ConfigDict

from agents.known_failures.results import FailureMatch

Figures = Mapping[str, int | str]
Regex = str  # compiled when it is first needed, as most are only for model servers


class KnownFailure(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str  # stored with incidents, so it is never renamed
    title: str
    source: str

    patterns: tuple[Regex, ...] = ()  # count only on a line that is not marked as a warning or less
    notices: tuple[Regex, ...] = ()  # count at any level, as their programs report them mildly
    needs: Regex = ""  # must also be somewhere in the evidence
    server_only: bool = False  # the words are common, and mean this only in a model server's log
    # A healthy server also rejects the odd request, so a rejection counts only where it leads the evidence.
    kind: Literal["cause", "rejection", "symptom"] = "cause"
    figures: tuple[Regex, ...] = ()  # named groups fill the sentences; a name ending in _tokens is a number

    explanation: str
    details: tuple[str, ...] = ()
    steps: tuple[str, ...]
    server_steps: tuple[str, ...] = ()  # added for a model server, where the failure can be anyone's
    remedies: tuple[str, ...] = ()  # best first; fixes.py has their names

    @property
    def regexes(self) -> list[Regex]:
        return [*self.patterns, *self.notices, *self.figures, self.needs]

    def told(self, figures: Figures, *, server: bool, finding: str | None = None) -> FailureMatch:
        return FailureMatch(
            id=self.id,
            title=self.title,
            explanation=" ".join([self.explanation, *_filled(self.details, figures)]),
            steps=_filled(self.steps + (self.server_steps if server else ()), figures),
            figures=dict(figures),
            finding=finding,
            symptom=self.kind == "symptom",
        )


@cache
def known_failures() -> Mapping[str, KnownFailure]:
    """By id. Where two match the same words, the earlier wins."""
    data = sorted(files(__package__).joinpath("data").iterdir(), key=lambda file: file.name)
    tables = (table for file in data for table in tomllib.loads(file.read_text("utf-8"))["failure"])
    return {table["id"]: KnownFailure.model_validate(table) for table in tables}


@cache
def compiled(regex: Regex) -> re.Pattern[str]:
    return re.compile(regex, re.IGNORECASE)


def _filled(sentences: tuple[str, ...], figures: Figures) -> list[str]:
    """Without those that speak of a figure that the message did not give."""
    filled = []
    for sentence in sentences:
        with suppress(KeyError):
            filled.append(sentence.format_map(figures))
    return filled
