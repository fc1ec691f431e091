"""Whether a post says that something broke, that it recovered, or neither."""

import colorsys
import re
from typing import Literal

from handlers.alerts.post import ParsedMessage, cells

AlertState = Literal["firing", "resolved", "neither"]

FIRING = (
    r"firing|fired|(?:re-?)?triggered|alerting|alarm|problem|critical|crit|warning|warn|down"
    r"|(?:re-?)?open(?:ed)?|activ(?:e|ated)|error|fatal|fail(?:ed|ing|ure)|degraded|unhealthy|unreachable"
    r"|no[ _]?data|regress(?:ed|ion)|escalat(?:ed|ing)|investigating|ongoing|unresolved|insufficient[ _]data"
)
RESOLVED = (
    r"(?:auto-?)?resolved|recover(?:ed|y)|ok|closed|cleared|up|normal|healthy|restored|deactivated|ended"
)
ACKNOWLEDGED = (
    r"ack(?:ed|nowledged|nowledge?ment)?|silenced|muted|snoozed|(?:re)?assigned|archived|ignored|info"
)
SUCCEEDED = r"success(?:ful)?|succeeded|passed|completed?|finished|merged"
KINDS = r"alert|alarm|incident|issue|problem|monitor|trigger|check|event|violation"
# Verbs, with what comes before them as their subject: "checkout is down", "the backup has recovered".
FAILURE_VERBS = (
    r"(?:is|are|went|still|now) (?:\w+ )?(?:down|critical|warning|firing|offline|unhealthy|unreachable"
    r"|degraded)|fail(?:ed|ing|s)|crash(?:ed|ing)|timed out|(?:has|have|was) (?:been )?(?:triggered|degraded"
    r"|fired)"
    r"|missed|(?:is|are) (?:returning|throwing)"
)
RECOVERY_VERBS = (
    r"(?<!rate )(?<!latency )(?<!usage )(?<!errors )(?:is|are|came|now) (?:now |back )?"
    r"(?:up|ok|online|healthy|operational|normal|reachable|passing)(?! (?:by |to )?\d)"
    r"|back (?:up(?! \w)|online)|(?:back|returned) (?:to|within) normal"
    r"|(?:up|healthy|passing|working|ok) again|no longer (?:firing|failing|down|alerting)"
    r"|(?<!not )(?<! be )(?<!not yet )(?<!not been )(?:resolved|recovered)(?! from panic)"
    r"|(?:has|was|been|is) (?:closed|cleared|restored)(?=\W*$| by| after)"
)
GROUPED = re.compile(r"(?i)\[(?:(?P<firing>firing)[^\]]*|(?P<resolved>resolved)(?::\d+)?)\]")

_STATE_LABELS = (
    *("new_state_value", "current_state", "new_state", "alarm_state", "alert_state", "alert_status"),
    *("monitor_condition", "alert_transition", "notification_type", "incident_status", "health_status"),
    *("state", "status"),
)
_WORD = (
    rf"(?:(?P<resolved>{RESOLVED}|passing)|(?P<neither>{ACKNOWLEDGED}|{SUCCEEDED})"
    rf"|(?P<firing>{FIRING}|alert))"
)
_VALUE = re.compile(rf"(?i)(?:.*(?:->|→|\bto )\s*|\W*){_WORD}\b")
# A state word that stands apart from any sentence: "[OK] …", "Problem: …", "Alert closed".
_LEADING_STATE = re.compile(
    rf"(?i)(?:\[[^\]]*\]\s*)??\W*(?:(?:{KINDS})s? (?:#?[\w-]*\d\S* )?(?:is |was |has been )?)?{_WORD}"
    rf"(?: (?:{KINDS}))?(?:\s*$|\s*[\]:!|(]|\.(?!\w)|\s[-–—#]|\s(?:by|in \d|after \d|at \d))"
)
_UPPERCASE_STATE = re.compile(
    rf"\b(?=[A-Z]{{2,}}\b)(?<!\d )(?<!(?i:not) )(?<![/_-])(?i:{_WORD})\b(?![_-]| ?(?:->|→| to [A-Z]{{2}}))"
)
_TRAILING_STATE = re.compile(rf"(?i)(?:[:\[(|]|\s[-–—])\s*{_WORD}[\])]?$")
_VERB = re.compile(rf"(?i)\b(?:(?P<resolved>{RECOVERY_VERBS})|(?P<firing>{FAILURE_VERBS}))\b")
_HANDLED = re.compile(
    r"(?i)\b(?:(?<!not )(?<!not been )acknowledged|acked|snoozed|silenced|added (?:a )?note|note added"
    r"|commented on)\b"
)
_CLOSED_BY = re.compile(rf"(?i)\bclosed (?:the )?(?:{KINDS})\b|\b(?:{KINDS}) (?:\S+ )?closed\b")
_NOT_AN_ALERT = re.compile(
    r"(?i)\b(?:pull request|merge request|new commits?|pushed (?:to|\d)|issue (?:opened|created|closed) by"
    r"|post-?mortem|retro(?:spective)?|stand-?up|test (?:notification|message)|this is a test)\b|^reminder\b"
    r"|\brelease notes\b|\bchangelog\b|(?:waiting for|awaiting|needs) (?:approval|review)\b"
)
_DIGEST = re.compile(
    r"(?i)\b(?:digest|(?:daily|weekly|monthly|nightly|morning)(?: [\w-]+){0,3} (?:summary|report|review"
    r"|recap)|(?:summary|report) (?:for|of)|(?:is|are|now|goes|going) (?:on|off)[- ]call"
    r"|on-?call (?:schedule|shift|rotation)|hand-?o(?:ff|ver)|(?:scheduled|planned) maintenance"
    r"|maintenance window)\b"
)
_PROGRESS = re.compile(
    r"(?i)\b(?:deploy(?:ed|ing)|released|roll(?:ed|ing) out|synced|succeeded|success(?:ful(?:ly)?)?|passed"
    r"|(?:deploy(?:ment)?|build|pipeline|release|rollout|workflow|backup)\b.{0,80}\b"
    r"(?:start(?:ed|ing)|finished|completed?|is live))\b(?! rat(?:e|io))"
)
_NEW_ALERT = re.compile(
    r"(?i)\bnew (?:alert|alarm|incident)\b|\b(?:alert|incident) (?:created|started|declared)\b"
)
_NEGATED = re.compile(r"(?i)\b(?:0|no|zero|without)(?: new)? \w+|\w+[:=] ?0(?![\d.])")
_ERROR_WORDS = re.compile(
    r"(?i)\b(?:\w*(?:error|exception)s?|fail(?:s|ed|ing|ures?)?|fatal|panic|crash\w*|outage|critical"
    r"|traceback|time[ds]? ?outs?|timing out|un(?:reachable|available|healthy|responsive|able to)|degraded"
    r"|exhausted|refused|denied|oom\w*|out of (?:memory|disk|space)|killed|evicted|deadlock\w*|stuck|stalled"
    r"|backoff|throttl\w+|exceed\w+|breach\w*|violat\w+|(?:above|below|over|crossed) (?:the "
    r"|its )?(?:threshold|limit|\d+)|anomal\w+|too (?:high|low|many|slow)|(?:is|running) (?:high|low|slow)"
    r"|(?:high|low|elevated) [a-z]+|spik\w+|lagging|behind|(?:not|n't|stopped) (?:\w+ )?(?:respond\w*|running"
    r"|ready|reporting|run|connect|reach\w*)|cannot|could not|(?<!scaled )(?<!scaling )down(?! \d+%)|offline"
    r"|expir(?:es|ed|ing)|overdue|missed|missing|full|5(?:xx|0[0234])s?|no space"
    r"|exit(?:ed)? (?:with )?(?:code|status) [1-9]\d*|restarted \d+|burn rate)\b(?!-\w)"
)
_MONITORING = re.compile(rf"(?i)\b(?:{KINDS}|threshold|severity)s?\b")
_BAD_EMOJI = re.compile(
    r"red_|rotating|siren|fire$|^x$|warning|bangbang|exclamation|sos|boom|alert|[🔴🚨🔥❌⚠❗🟥🛑🟠]"
)
_GOOD_EMOJI = re.compile(r"green|check_mark|[✅✔🟢🟩💚]")
_NAMED_COLOURS: dict[str, AlertState] = {"danger": "firing", "warning": "firing", "good": "resolved"}


def state_of(post: ParsedMessage) -> AlertState:
    """The plainest sign wins: a state field, then state words, then colours, then words of trouble."""
    heading = "\n".join(post.headings[:2])
    if grouped := _first(GROUPED, post.headings[:3], anchored=True):
        return grouped  # here `state` and `status` may be labels of the metric
    opening = _first(_LEADING_STATE, post.headings[:2], anchored=True)
    declared = _from_state_label(post)
    if _NOT_AN_ALERT.search(heading) and not _has_failure_verb(post.headings[0]):
        return "neither"
    if "resolved" in (opening, declared):
        return "resolved"
    if not opening and (_HANDLED.search(heading) or (not declared and _is_routine(post, heading))):
        return "neither"
    if opening == "neither":
        return opening
    if not declared and _is_green_with_a_check_mark(post):
        return "resolved"  # many templates change nothing else
    return (
        declared
        or _from_status_line(post)
        or opening
        or _from_wording(post)
        or _from_colour(post)
        or _from_error_words(post)
    )


def _is_green_with_a_check_mark(post: ParsedMessage) -> bool:
    colours, emoji = set(map(_colour, post.colours)), set(map(_emoji, post.emoji))
    return colours - {None} == emoji - {None} == {"resolved"}


def is_listed_as_resolved(post: ParsedMessage) -> bool:
    """For one of the alerts in a group that is still firing."""
    return post.labels.get("status", "").lower() == "resolved"


def _is_routine(post: ParsedMessage, heading: str) -> bool:
    if _DIGEST.search(heading):
        return not _has_failure_verb(post.headings[0])
    if not _PROGRESS.search(heading) or _signal(post) == "firing":
        return False
    return not (_has_error_words(post.headings[0]) or _has_failure_verb(heading))


def _from_state_label(post: ParsedMessage) -> AlertState | None:
    return _first(_VALUE, [post.labels[name] for name in _STATE_LABELS if name in post.labels], anchored=True)


def _first(pattern: re.Pattern[str], lines: list[str], anchored: bool = False) -> AlertState | None:
    for line in lines:
        if found := pattern.match(line) if anchored else pattern.search(line):
            return "resolved" if found["resolved"] else "firing" if found["firing"] else "neither"
    return None


def _has_failure_verb(line: str) -> bool:
    return _first(_VERB, [_NEGATED.sub("", line)]) == "firing"


def _from_status_line(post: ParsedMessage) -> AlertState | None:
    """A line of its own, such as "Resolved by Ana" or "Alert open". "Closed: 3" is a field."""
    remarks = [cell for line in post.lines[1:] for cell in cells(line) if len(cell) < 60 and ": " not in cell]
    states = {_first(_LEADING_STATE, [remark], anchored=True) for remark in remarks if not remark.isupper()}
    if "resolved" in states:
        return "resolved"
    return "neither" if any(map(_HANDLED.match, remarks)) else "firing" if "firing" in states else None


def _from_wording(post: ParsedMessage) -> AlertState | None:
    headings = [head if "no longer" in head else _NEGATED.sub("", head) for head in post.headings]
    recovered = any(found["resolved"] for head in headings[:2] for found in _VERB.finditer(head))
    if (recovered and _signal(post) != "firing") or any(map(_CLOSED_BY.search, headings)):
        return "resolved"
    if (
        state := _first(_UPPERCASE_STATE, headings[:2])
        or _first(_TRAILING_STATE, headings[:2])
        or _first(_LEADING_STATE, headings, anchored=True)
    ):
        return state
    if _signal(post):
        return None
    return "firing" if any(map(_NEW_ALERT.search, headings)) else _first(_VERB, headings)


def _from_colour(post: ParsedMessage) -> AlertState | None:
    """Green is also the colour of good news that ends no alert."""
    signal = _signal(post)
    if signal == "resolved":
        about_an_alert = (
            _MONITORING.search(post.text) or _has_error_words(post.text) or _first(_VERB, post.headings)
        )
        return "resolved" if about_an_alert else "neither"
    return signal


def _from_error_words(post: ParsedMessage) -> AlertState:
    return (
        "firing" if _has_error_words(post.text) or {"alertname", "severity"} & set(post.labels) else "neither"
    )


def _has_error_words(text: str) -> bool:
    return bool(_ERROR_WORDS.search(_NEGATED.sub("", text)) or "no space" in text.lower())


def _signal(post: ParsedMessage) -> AlertState | None:
    signals = [*map(_colour, post.colours), *map(_emoji, post.emoji)]
    return next(filter(None, signals), None)


def _emoji(name: str) -> AlertState | None:
    return "firing" if _BAD_EMOJI.search(name) else "resolved" if _GOOD_EMOJI.search(name) else None


def _colour(colour: str) -> AlertState | None:
    if not re.fullmatch(r"#?[0-9a-fA-F]{6}", colour):
        return _NAMED_COLOURS.get(colour)
    hue, saturation, _ = colorsys.rgb_to_hsv(*bytes.fromhex(colour.lstrip("#")))
    degrees = hue * 360
    if saturation < 0.3 or 175 < degrees < 330:
        return None
    return "resolved" if 70 < degrees <= 175 else "firing"
