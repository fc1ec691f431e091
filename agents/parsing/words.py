"""The words of a line, and the English that logs use for trouble, change and success."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|[^\W\d_a-zA-Z]{2,}|\b[45](?:\d\d|xx)\b")
_ID = re.compile(r"\b[0-9a-f]{4,64}\b")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _inflected(text: str) -> frozenset[str]:
    """`stop` also gives `stops`, `stopped` and `stopping`, with some non-words that do no harm."""
    return frozenset(
        form
        for word in text.split()
        for root in (word.removesuffix("e"), word + word[-1])
        for form in (word, f"{word}s", f"{root}ed", f"{root}ing")
    )


FATAL_WORDS = word_set("fatal panic panicked segfault segmentation sigsegv sigbus sigkill sigabrt oomkilled")
ERROR_WORDS = word_set(
    """error errors err exception traceback fail fails failed failing failure failures crash crashed
    crashing killed denied refused unable cannot can't couldn't corrupt corrupted deadlock aborted aborting
    unavailable unreachable unhealthy exhausted oom unhandled uncaught errored"""
)
WARNING_WORDS = word_set(
    """timeout timeouts retry retrying invalid missing expired exceeded exceeds rejected
    forbidden unauthorized insufficient throttled throttling dropped dropping lost broken unexpected unknown
    unrecognized unsupported illegal undefined conflict mismatch stalled stuck blocked degraded slow evicted
    terminated overflow backoff disconnected bad wrong incompatible malformed refusing must alarm"""
)
CHANGE_WORDS = _inflected(
    """deploy deployment rollout rollback release upgrade downgrade migrate migration apply applied change
    update switch disable enable revoke delete replace alter drop promote failover scale lower"""
)
RELOAD_WORDS = _inflected("reload restart recreate reconfigure config configuration rotate start boot")
STOP_WORDS = _inflected("stop shutdown shut terminate signal sigterm evict drain kill exit quit abort")
START_WORDS = _inflected("start startup boot launch initialize initialise load listen version pid")
LIMIT_WORDS = _inflected("memory oom heap disk space quota exhaust exceed full leak deadlock expire capacity")
SUCCESS_WORDS = _inflected("success successful successfully succeed complete finish done ok pass")
# What a caller says of a fault that lies elsewhere.
SYMPTOM_WORDS = _inflected(
    "refuse reset close timeout timed deadline unavailable upstream unreachable probe abort dial backoff"
)

_FILLER = word_set(
    """the and for with from not was were has have had are this that than then after before into over above
    below while when all any its will been may can but out new info warn warni error debug faile"""
)


@lru_cache(maxsize=4096)
def words_of(text: str) -> frozenset[str]:
    """In lower case, with `CamelCase` and `snake_case` taken apart."""
    return frozenset(map(str.lower, _WORD.findall(_ID.sub(" ", text[:600]))))


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    """`ConnectionRefused` and `connect() refused` share theirs, and so do `503` and `5xx`."""
    words = (word for word in words_of(text) if len(word) > 2 or not word.isascii())
    return frozenset(f"{word[0]}xx" if word[0].isdigit() else word[:5] for word in words) - _FILLER
