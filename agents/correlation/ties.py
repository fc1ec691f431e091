"""What ties a caller's errors to one callee: its name or address, its own words, or a request's id."""

import math
import re
from functools import lru_cache

from agents.correlation.requests import Requests
from agents.correlation.trouble import Sign, Trouble, is_passed_on
from agents.parsing.tracebacks import Part
from agents.parsing.words import word_set
from agents.ranking.explain.excerpt import headline_of
from agents.ranking.weights import Threshold

# Servers that log little: what they are usually named, their usual port, and their client libraries.
_SERVERS = (
    (r"postgres|\bpg\b|\bdb\b|database", 5432, r"postgres|psycopg|asyncpg|npgsql|\bpg::|\bpq:"),
    (r"mysql|mariadb|\bdb\b|database", 3306, "mysql|mariadb"),
    (r"mongo|\bdb\b|database", 27017, "mongo"),
    ("redis|valkey|cache", 6379, "redis|jedis|lettuce"),
    ("cache", 11211, "memcache"),
    (r"rabbit|broker|queue|\bmq\b", 5672, r"amqp|rabbit|\bpika\b"),
    ("kafka|broker", 9092, "kafka"),
    ("elastic|opensearch", 9200, "elasticsearch|opensearch"),
)
_PORT = r"(?::|port\W{{1,3}}){}\b"
_SEARCHED_CHARS = 1000
# Any two services' errors may share these.
COMMON_WORDS = word_set(
    """error errors err exception fail failed failure failing fatal warn warning info log level msg message
    request requests response status code http https get post put delete method path url server client
    internal connection connect connecting refused reset closed timeout timed out not for the to of in on at
    is was with from and by has be no an rt ms stack type 500 502 503 504 5xx"""
)


def names(caller: Trouble, callee: Trouble, others: list[str]) -> tuple[bool, bool]:
    """Whether the caller's errors give the callee as an address or a client library, and in any way."""
    longer = [each for each in (*others, caller.name) if each != callee.name and callee.name in each]
    word, address = _name_forms(callee.name)
    aliases = list(map(_PORT.format, callee.ports - caller.ports))
    for server, port, clients in _SERVERS:
        if [each for each in others if re.search(server, each.lower().replace("_", "-"))] == [callee.name]:
            aliases += [_PORT.format(port), clients]
    mentioned = False
    for sign in caller.errors:
        assert sign.line
        text = headline_of(sign.line.text)[:_SEARCHED_CHARS]
        for name in longer:  # so that orders-db is not taken for orders
            text = _name_forms(name)[0].sub(" ", text)
        if address.search(text) or (
            is_passed_on(sign) and any(re.search(alias, text, re.IGNORECASE) for alias in aliases)
        ):
            return True, True
        if word.search(text):
            usual = set(re.findall(r"[a-z]{2,}", callee.name.lower())) <= caller.usual_words
            if is_passed_on(sign) and not (usual and sign.status):
                return True, True
            mentioned |= not usual
    return False, mentioned


@lru_cache(maxsize=256)
def _name_forms(name: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """After one slash, a name is part of a path."""
    spelt = "[-_]".join(map(re.escape, re.split(r"[-_]", name)))
    word = rf"(?<![a-z0-9])(?<![^/]/){spelt}"
    host = rf"(?://|@|\b(?:host|upstream|peer|service|target|addr\w*)\W{{1,4}}){spelt}(?![\w@-])|{word}(?:\.[\w.-]+)?:\d{{2,5}}\b(?!\))"
    library = rf"(?<![\w./]){spelt}(?:\w*\.[\w.]*)?(?-i:[A-Z]\w*)?(?:Error|Exception)\b"
    return re.compile(rf"(?i){word}(?![a-z0-9])"), re.compile(rf"(?i){host}|{library}")


def echo(caller: Trouble, callee: Trouble, sign: Sign) -> float:
    """The share of the line's own words that one of the caller's errors repeats, if it is enough to tell."""
    own = sign.words - callee.usual_words - COMMON_WORDS
    if sign.kind == "change" and sign.start:
        own -= callee.words_before(sign.start - Threshold.SKEW)
    since = (sign.start or -math.inf) - Threshold.SKEW  # what the caller said first is no echo
    later = (each for each in caller.errors if (each.start or math.inf) >= since and not each.status)
    shared = max((len(own & each.words) for each in later), default=0)
    share = shared / len(own) if shared >= Threshold.ECHO_WORDS else 0
    return share if share >= Threshold.ECHO_SHARE or shared >= 2 * Threshold.ECHO_WORDS else 0


def shared_request(caller: Trouble, callee: Trouble, sign: Sign, requests: Requests) -> str | None:
    """One that went wrong in both. A caller with no error of its own need only have made it."""
    if sign.kind == "errors" and not (sign.pattern.severity or sign.pattern.part is Part.RAISED):
        return None  # a line that reports no trouble shows only that the request came by
    theirs = requests_of(sign, requests)
    complaints = [*caller.errors, *caller.of("slow")]
    troubled = {each.line.pattern for each in complaints if each.line}
    quoted = {request for each in caller.errors for request in requests_of(each, requests)}
    for request in reversed(theirs):
        own = requests.within(request, caller.name)
        failed = request in quoted or any(each.line.pattern in troubled or not troubled for each in own)
        if failed and (not sign.step or sign.step.reached):
            return request
    return None


def requests_of(sign: Sign, requests: Requests) -> list[str]:
    if sign.step:
        return list(sign.step.requests)
    if not (sign.log and sign.line and requests.lines) or sign.kind not in ("errors", "slow"):
        return []
    return requests.of(sign.examples) or requests.of(sign.header)
