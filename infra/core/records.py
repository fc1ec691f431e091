"""Everything that is stored or queued is a Record, and carries the version of its format."""

import base64
import hashlib
import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from infra.core.errors import NewerFormat

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Json = dict[str, Any]  # a JSON object


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)  # a command uses few kinds

    KIND: ClassVar[str]
    FORMAT: ClassVar[int] = 1
    KEEP_SECONDS: ClassVar[int | None] = None  # counted from the last write; None keeps it for good
    LISTED: ClassVar[int] = 0  # how many of the newest `Store.recent` can reach

    id: str

    def dumps(self) -> str:
        return json.dumps({"format": self.FORMAT, **self.model_dump(mode="json")})

    @classmethod
    def loads(cls, text: str | bytes) -> Self:
        return cls.model_validate(cls.readable(text))

    @classmethod
    def read(cls, text: str | bytes | None) -> Self | None:
        """What a store found under this kind's key."""
        return cls.model_validate(fields) if text and cls.is_this_kind(fields := cls.readable(text)) else None

    @classmethod
    def is_this_kind(cls, fields: dict[str, Any]) -> bool:
        """False for what an earlier release stored as this kind, and a migration moves to another."""
        return True

    @classmethod
    def readable(cls, text: str | bytes) -> dict[str, Any]:
        """The stored fields, unless a later release wrote them."""
        fields: dict[str, Any] = json.loads(text)
        if (found := fields.pop("format")) > cls.FORMAT:
            raise NewerFormat(
                f"This {cls.KIND} was stored by a newer gemma-sre (format {found}; this one reads "
                f"{cls.FORMAT}), so it was left as it is.",
                "Upgrade every gemma-sre process that uses this Redis.",
            )
        return fields


def short_id(*parts: object) -> str:
    """The same for the same parts, and short enough to type."""
    digest = hashlib.sha256(" ".join(map(str, parts)).encode()).digest()
    return base64.b32encode(digest[:5]).decode().lower()
