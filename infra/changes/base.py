"""What was changed, by anyone, and the port to a record of that."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, Self, TypeVar, runtime_checkable

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from infra.core.environment import Environment
from infra.core.errors import (
    ConfigError,
    GemmaError,
    Refused,
    SourceDenied,
    SourceThrottled,
    SourceUnreadable,
    Unavailable,
)
from infra.core.records import Json
from infra.core.redaction import redact, redact_secrets
from infra.core.times import utc_datetime
from infra.logsources.base import LogRef, SharedRateLimit, Window
from infra.store.base import Store

K = TypeVar("K")

MAX_CHANGES = 10  # from one feed
MAX_COMMITS = 20  # of one change
_MAX_CHARS = 200
_TITLE_CHARS = 80
# The parts of a log's address that many services share: products, stages, resource types and regions.
_GENERIC_NAME = re.compile(
    r"aws|ecs|eks|ec2|rds|lambda|sagemaker|endpoints|containerinsights|apprunner|codebuild|gemma-sre|app"
    r"|application|cluster|instance|service|default|error|logs?|var|stdout|stderr|prod|production|staging"
    r"|(?:cloud|k8s|gce|gae)_\w+|(?:us|eu|europe|asia)-[a-z]+-?\d+(?:-?[a-z])?|.*:.*"
)


class Change(BaseModel):
    model_config = ConfigDict(validate_assignment=True)  # so that nothing is added unmasked

    id: str = ""  # C1, C2, … within one triage, so that the model can cite it
    at: datetime
    who: str  # empty where the source does not say
    what: str
    source: str
    link: str | None = None
    service: str = ""  # that it is to; empty if it was merely made in the same account
    related: bool = False  # it is to a service of the triage, which early records do not name
    commits: list[str] = []  # the titles of the newest, newest first
    commit_count: int = 0

    @field_validator("who", "what")
    @classmethod
    def _one_safe_line(cls, text: str, field: ValidationInfo) -> str:
        mask = redact_secrets if field.field_name == "who" else redact
        return _one_line(mask(text))

    @field_validator("commits")
    @classmethod
    def _safe_titles(cls, titles: list[str]) -> list[str]:
        return [_one_line(redact(title)) for title in titles]

    @model_validator(mode="after")
    def _relate(self) -> Self:
        if self.service and not self.related:
            self.related = True
        return self

    def in_words(self, commits: int) -> str:
        """What it was and to which service, with so many of its commits' titles."""
        rest = self.commit_count - len(titles := [title[:_TITLE_CHARS] for title in self.commits[:commits]])
        listed = "; ".join([*titles, *[f"and {rest:,} more"] * (rest > 0)])
        return f"{self.service}: " * bool(self.service) + self.what + f" ({listed})" * bool(titles)

    @property
    def who_in_words(self) -> str:
        """For the model, whose prompts and answers are masked: an address would become a pseudonym."""
        return self.who.replace("@", " at ") if redact(self.who) != self.who else self.who


@dataclass(frozen=True)
class TrackedService:
    """A service, with all that says where its changes are recorded."""

    name: str
    logs: Sequence[LogRef] = ()
    repo: str | None = None
    channels: Sequence[str] = ()

    def logs_in(self, scheme: str) -> list[LogRef]:
        return [ref for ref in self.logs if ref.scheme == scheme]

    def is_in(self, text: str) -> bool:
        """By its name, or that of one of its logs."""
        return mentions(text, [self.name, *(ref.target for ref in self.logs)])


@dataclass(frozen=True)
class FeedContext:
    """What a feed may need from the process that it runs in."""

    env: Environment
    store: Callable[[], Store]  # made only when a feed asks
    shared_limit: SharedRateLimit | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # every service, with its `match` texts
    repos: Mapping[str, str | None] = field(default_factory=dict)  # by service
    alert_channels: Sequence[str] = ()
    is_alert: Callable[[Json], object] = lambda message: False


class ChangeFeed(Protocol):
    """Making one calls nothing and needs no credentials."""

    @property
    def name(self) -> str: ...

    def between(self, window: Window) -> list[Change]:
        """Those to one of its services first, then the newest. Raises GemmaError, in one line."""


@runtime_checkable
class CheckedFeed(Protocol):
    """A feed whose permissions a reading of a quiet minute would not try."""

    def check(self) -> None:
        """Raises GemmaError."""


def grouped(
    services: Iterable[TrackedService], places: Callable[[TrackedService], Iterable[K]]
) -> dict[K, list[TrackedService]]:
    """The services of each place, such as an account."""
    found: dict[K, list[TrackedService]] = {}
    for service in services:
        for place in dict.fromkeys(places(service)):
            found.setdefault(place, []).append(service)
    return found


def service_in(text: str, services: Iterable[TrackedService]) -> str:
    """Of orders and orders-db, a change to orders-db is to the second. Empty if it is to none."""
    return max((service.name for service in services if service.is_in(text)), key=len, default="")


def services_named_in(text: str, names: Mapping[str, Sequence[str]]) -> set[str]:
    """Longer names go first and use their words up, so `orders-db` does not name `orders` as well."""
    text, named = text.lower(), set[str]()
    by_word: dict[str, list[str]] = {}
    for name, others in names.items():
        for word in (name, *others):
            by_word.setdefault(word.lower(), []).append(name)
    for word in sorted(filter(text.__contains__, by_word), key=len, reverse=True):
        text, times = re.subn(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", " ", text)
        named.update(by_word[word] if times else ())
    return named


def numbered(changes: Iterable[Change]) -> list[Change]:
    return [change.model_copy(update={"id": f"C{number}"}) for number, change in enumerate(changes, 1)]


def most_relevant(changes: Iterable[Change], limit: int = MAX_CHANGES) -> list[Change]:
    """In the order of `between`. Of a change that was repeated, only the last."""
    ranked = sorted(changes, key=lambda change: (change.related, change.at), reverse=True)
    distinct: dict[tuple[str, str, str], Change] = {}
    for change in ranked:
        distinct.setdefault((change.service, change.who, change.what), change)
    return list(distinct.values())[:limit]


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


class PartlyRead(SourceUnreadable):
    """`changes` are what was found all the same."""

    def __init__(self, cause: str, fix: str, changes: list[Change]) -> None:
        super().__init__(cause, fix)
        self.changes = changes


class IncompleteRead(PartlyRead):
    """A part of the record does not show all that changed."""

    def __init__(self, feed: str, back_to: float, changes: list[Change]) -> None:
        since = f"{utc_datetime(back_to):%H:%M:%S} UTC"
        cause = f"{feed} had too many events to read: changes before {since} may be missing."
        super().__init__(cause, "", changes)


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_CHARS]
