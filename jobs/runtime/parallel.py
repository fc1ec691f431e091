"""Makes several calls at once, so that one that fails costs a line and no more."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from infra.core.errors import GemmaError
from infra.core.redaction import redact

log = logging.getLogger(__name__)

K = TypeVar("K")
T = TypeVar("T")


def in_parallel(calls: Mapping[K, Callable[[], T]]) -> tuple[dict[K, T], list[str]]:
    """What was found, and a line for each failure, which begins with its key."""
    found, failures = {}, []
    with ThreadPoolExecutor(8) as pool:
        for key, future in {key: pool.submit(call) for key, call in calls.items()}.items():
            try:
                found[key] = future.result()
            except GemmaError as error:
                failures.append(redact(f"{key}: {error}"))
            except Exception:
                log.exception("%s was not read", key)
                failures.append(f"{key}: Its reply was not understood. The bot's own log has the details.")
    return found, failures
