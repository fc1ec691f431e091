"""The SDKs of Slack, AWS, Google Cloud and Kubernetes read a reply whole, and none takes a limit.

They all read through `http.client`, so the limit is set there, for the whole process.
"""

import http.client
import io
from typing import Any

MAX_REPLY_BYTES = 64_000_000  # above the largest that we ask for, which is a pod's log


def limit_replies() -> None:
    http.client.HTTPConnection.response_class = _LimitedResponse


class _LimitedResponse(http.client.HTTPResponse):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.fp = io.BufferedReader(_LimitedReader(self.fp.detach()))


class _LimitedReader(io.RawIOBase):
    def __init__(self, socket: io.RawIOBase) -> None:
        self._socket, self._size = socket, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self._size > MAX_REPLY_BYTES:  # an OSError, which each SDK takes for a broken connection
            raise ConnectionAbortedError(f"the reply went on past {MAX_REPLY_BYTES // 10**6} MB")
        count = self._socket.readinto(buffer)
        self._size += count or 0
        return count

    def close(self) -> None:
        self._socket.close()
        super().close()
