"""What is written on a server's own resource, so that it outlasts Redis: its deadline and its overrides."""

import base64
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import Any, Self

from pydantic import BaseModel, Field

from infra.core.times import iso_time

STOP_AT, APPROVED = "stop-at", "approved"  # each platform puts its own prefix before these
AWS_PREFIX = "gemma-sre:"
NO_DEADLINE = "none"  # written over a deadline, so that nobody needs the right to delete a tag
EXPIRED = "Its ttl has run out."
TAG_LENGTH, MOST_TAGS = 256, 8
MOST_BYTES = TAG_LENGTH * MOST_TAGS * 3 // 4 - 3  # of JSON; in base64 it ends short of the last tag


class Annotations(BaseModel, frozen=True):
    """Anyone who can describe the resource can read these, so they hold no secret."""

    stop_at: int | None = Field(default=None, exclude=True)  # under a key of its own, for a shell script
    ttl: float | None = Field(default=None, gt=0)
    overrides: dict[str, Any] = {}
    channel: str | None = None  # where to warn before a stop
    users: tuple[str, ...] = ()  # and whom
    updated_at: float = 0  # of Redis and the resource, the later is right

    def expired_since(self, started: datetime | None) -> bool:
        """Whether the deadline fell in a run that began then. One from an earlier run stops nothing."""
        return bool(self.stop_at and started and started.timestamp() < self.stop_at <= time.time())

    def pairs(self, prefix: str) -> dict[str, str]:
        deadline = iso_time(self.stop_at) or NO_DEADLINE
        return {prefix + STOP_AT: deadline, prefix + APPROVED: self.model_dump_json(exclude_defaults=True)}

    @classmethod
    def from_pairs(cls, pairs: Mapping[str, str], prefix: str) -> Self | None:
        """None if there are none, or someone has edited them beyond reading."""
        with suppress(KeyError, ValueError):
            deadline = pairs[prefix + STOP_AT]
            stop_at = None if deadline == NO_DEADLINE else int(datetime.fromisoformat(deadline).timestamp())
            return cls.model_validate_json(pairs[prefix + APPROVED]).model_copy(update={"stop_at": stop_at})
        return None

    def aws_tags(self) -> dict[str, str]:
        """In base64, because SageMaker's tags take no quotes. The first part that is not full is the last."""
        tags, key = self.pairs(AWS_PREFIX), AWS_PREFIX + APPROVED
        text = base64.b64encode(tags.pop(key).encode()).decode()
        starts = enumerate(range(0, len(text) + 1, TAG_LENGTH))
        return tags | {f"{key}-{number}": text[start : start + TAG_LENGTH] for number, start in starts}

    @classmethod
    def from_aws_tags(cls, tags: Mapping[str, str]) -> Self | None:
        text, key = "", AWS_PREFIX + APPROVED
        for number in count():
            text += (part := tags.get(f"{key}-{number}", ""))
            if len(part) < TAG_LENGTH:
                break
        with suppress(ValueError):
            return cls.from_pairs({**tags, key: base64.b64decode(text).decode()}, AWS_PREFIX)
        return None


def tag_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def wait_briefly(is_done: Callable[[], bool]) -> bool:
    """For a write that the cloud applies in the background. Gives up after about six seconds."""
    for pause in (0, 0.05, 0.1, 0.25, 0.5, 1, 2, 2):
        time.sleep(pause)
        if is_done():
            return True
    return False
