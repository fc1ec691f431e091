"""What was changed in a cloud, by anyone, and the port to a record of that."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Protocol

from pydantic import BaseModel, ValidationInfo, field_validator

from infra.core.errors import (
    ConfigError,
    GemmaError,
    Refused,
    SourceDenied,
    SourceThrottled,
    SourceUnreadable,
    Unavailable,
)
from infra.core.redaction import redact, redact_secrets
from infra.core.times import utc_datetime
from infra.logsources.base import Window

MAX_CHANGES = 10  # from one feed
_MAX_CHARS = 200
# The parts of a log's address that many services share: products, stages, resource types and regions.
_GENERIC_NAME = re.compile(
    r"aws|ecs|eks|ec2|rds|lambda|sagemaker|endpoints|containerinsights|apprunner|codebuild|gemma-sre|app"
    r"|application|cluster|instance|service|default|error|logs?|var|stdout|stderr|prod|production|staging"
    r"|(?:cloud|k8s|gce|gae)_\w+|(?:us|eu|europe|asia)-[a-z]+-?\d+(?:-?[a-z])?|.*:.*"
)


class Change(BaseModel):
    id: str = ""  # C1, C2, … within one triage, so that the model can cite it
    at: datetime
    who: str  # empty where the cloud does not say
    what: str
    source: str
    link: str | None = None
    related: bool = False  # it names the service, and was not merely made in the same account

    @field_validator("who", "what")
    @classmethod
    def _one_safe_line(cls, text: str, field: ValidationInfo) -> str:
        mask = redact_secrets if field.field_name == "who" else redact
        return " ".join(mask(text).split())[:_MAX_CHARS]

    @property
    def who_in_words(self) -> str:
        """For the model, whose prompts and answers are masked: an address would become a pseudonym."""
        return self.who.replace("@", " at ") if redact(self.who) != self.who else self.who


class ChangeFeed(Protocol):
    """Making one calls nothing and needs no credentials."""

    @property
    def name(self) -> str: ...

    def between(self, window: Window, names: Sequence[str]) -> list[Change]:
        """Those that concern `names` first, then the newest. Raises SourceError, in one line.

        `names` are the service's, its log groups' or its log filters'.
        """


def numbered(changes: Iterable[Change]) -> list[Change]:
    return [change.model_copy(update={"id": f"C{number}"}) for number, change in enumerate(changes, 1)]


def most_relevant(changes: Iterable[Change]) -> list[Change]:
    """In the order of `between`. Of a change that was repeated, only the last."""
    ranked = sorted(changes, key=lambda change: (change.related, change.at), reverse=True)
    distinct: dict[tuple[str, str], Change] = {}
    for change in ranked:
        distinct.setdefault((change.who, change.what), change)
    return list(distinct.values())[:MAX_CHANGES]


def mentions(text: str, names: Sequence[str]) -> bool:
    """Whether the text holds one of the names as a word. `/ecs/checkout` counts as `checkout`."""
    parts = (part.lower() for name in names for part in re.findall(r'"([^"]+)"', name) or name.split("/"))
    specific = [part for part in parts if len(part) > 2 and not _GENERIC_NAME.fullmatch(part)]
    words = [re.escape(word.lower()) for word in (*names, *specific) if word]
    return bool(words and re.search(rf"(?<![a-z0-9])(?:{'|'.join(words)})(?![a-z0-9])", text.lower()))


@contextmanager
def feed_errors(feed: str, permission: str) -> Iterator[None]:
    """A feed's failure costs one line of a triage, so each is put in one short sentence."""
    try:
        yield
    except SourceThrottled as error:
        raise SourceThrottled(f"{feed} could not be read: its quota of requests is used up.") from error
    except Unavailable as error:
        raise SourceUnreadable(f"{feed} could not be read: it did not answer.") from error
    except GemmaError as error:
        if isinstance(error, Refused | SourceDenied) and not isinstance(error.__cause__, ConfigError):
            raise SourceDenied(f"{feed} could not be read: that needs {permission}.") from error
        raise SourceUnreadable(" ".join(error.cause.split())[:_MAX_CHARS]) from error


class IncompleteRead(SourceUnreadable):
    """A part of the record does not show all that changed. `changes` are those that it does show."""

    def __init__(self, feed: str, back_to: float, changes: list[Change]) -> None:
        since = f"{utc_datetime(back_to):%H:%M:%S} UTC"
        super().__init__(f"{feed} had too many events to read: changes before {since} may be missing.")
        self.changes = changes
