"""Plain words that need no model. Each kind of question is known by its words, in any order or tense."""

import re
from typing import Any

from jobs.incidents.closing import ACK, RESOLVE
from jobs.incidents.mute import MUTE
from jobs.incidents.reports import REPORT
from jobs.questions.direct import DIRECT_ANSWER, Kind
from jobs.questions.grep import GREP
from jobs.runtime.help import HELP

_MOST_WORDS = 16  # a longer message asks more than one thing
_OPENING = re.compile(
    r"^(?:(?:hey|hi|ok(?:ay)?|so|and|but|now|please|pls|just|thanks|gemma|quick question"
    r"|(?:can|could|would|will) you|do (?:we|you) know|any idea|tell (?:me|us)|let's)\b\W*)+"
)
_CLOSING = re.compile(r"(?:\W+(?:please|pls|thanks|thank you|thx))*\W*$")
# These ask for reasoning or advice, whatever else they mention.
_FOR_THE_MODEL = re.compile(
    r"\b(?:why|explain|should|means?|because|caused?|if we|if i|how (?:do|can|to|did|would|could|was))\b"
)
_STATEMENT = re.compile(r"(?:i|we)(?:'ve)? (?!(?:all |still )?(?:good|ok|okay|down|broken)\b)")
_LAST_CLAUSE = re.compile(r".*(?:[.,;!]| -) ")

_TROUBLE = r"(?:errors?|failures?|exceptions?|timeouts?|5\w\ws?|problem|issue|incident|outage)"
_BAD = (
    r"(?:happen\w*|occurr?\w*|going|ongoing|fail\w*|broken|down|erroring|throwing|crash\w*|firing|slow|bad"
    rf"|timing out|there|seeing|getting|coming|active|{_TROUBLE})"
)
_WELL = (
    r"(?:fixed|over|resolved|recover(?:ed|ing)|stopped|gone|cleared|better|worse|healthy|ok|okay|fine|good"
    r"|working|stable|back|back to normal|back up|up|done)"
)
_EASING = r"(?:continu|persist|improv|eas|subsid|settl|(?:calm|dy|slow)(?=ing down))ing(?: down| off)?"
_IS = r"(?:is|are|has|have|did|does|was|were)(?:n't)?"
_CHANGE = (
    r"(?:chang(?:es?|ed)|deploy(?:s|ed|ments?)?|releas(?:es?|ed)|ship(?:ped)?|rollouts?|rolled out|went out"
    r"|push(?:e[sd])?|merge[sd]?|touch(?:ed)?)"
)
_FIELDS = {  # what people call them, and what logs do
    r"customers?|tenants?|accounts?|org(?:ani[sz]ation)?s?|merchants?": "customer",
    r"users?|clients?": "user",
    r"pods?|containers?|replicas?": "pod",
    r"hosts?|nodes?|instances?|machines?|servers?": "host",
    r"routes?|endpoints?|paths?|urls?|pages?": "route",
    r"regions?|zones?": "region",
    r"versions?|revisions?|builds?": "version",
}
_FIELD = "|".join(_FIELDS)

_SHOW = r"(?:show|give|list|tell|can i see|let me see)(?: me| us)?"
_OF_A_FINDING = r"(?: (?:on|of|about|around|for) (?:e\d|it|this|that))?"

_KINDS: dict[Kind, tuple[str, ...]] = {  # the first that matches
    "history": (
        r"\b(?:happen\w*|seen?|saw|had|hit|occur\w*)\b.*\b(?:before|previously|in the past)"
        r"(?: (?:on|in|to|with) \S+)?$",
        r"\b(?:last|first) time$",
        rf"\b(?:similar|past|previous|earlier|recurring|known|repeat) {_TROUBLE}s?\b",
        r"^(?:when did|how often|does)\b.*\b(?:last happen|happen (?:often|a lot|regularly))$|^how often\b",
        r"^is (?:this|it) (?:new|recurring|a repeat)$|\bever (?:seen?|happen\w*|had)\b",
        r"^(?:did|has|have)\b.*\b(?:happen\w*|seen?|had)\b.*\b(?:yesterday|last (?:night|week|month))$",
    ),
    "changes": (
        rf"^what(?:'s| has| was| got| did \w+|s)? (?:just |been |recently )?(?:{_CHANGE}\b|different|new$)",
        rf"^(?:what|which|any|recent|latest|last|{_SHOW})(?: the| recent| last| config\w*)* {_CHANGE}\b",
        rf"^(?:who|anything|anyone|anybody) (?:last )?{_CHANGE}\b|^(?:changes|deploys|releases)$",
        rf"^(?:what|when)(?:'s| is| was| were) (?:the |our )?(?:last|latest|most recent) {_CHANGE}\b",
        rf"^{_IS} (?:there (?:been )?(?:a|any)|any\w*|some\w*|we)"
        rf"(?: recent| config\w*| been| get| just)* {_CHANGE}\b",
    ),
    "affected": (
        rf"^(?:which|how many)(?: of)?(?: the| our)? (?:{_FIELD})\b",
        rf"^what (?:{_FIELD})(?:$| (?:is|are) )",
        rf"^(?:is|are)\b.*\b(?:all|only|just|one|every|single|specific) (?:{_FIELD})\b",
        r"^(?:who|which|what|anyone|is|are)\b.*\b(?:affect|impact)(?:ed|ing|s)?\b|\bblast radius\b",
        r"^how (?:bad|widespread|big) is (?:it|this)$",
        r"^is (?:it|this) (?:affecting |hitting )?(?:only|just|every(?:one|body))\b",
        r"^who(?:'s| is| else is)(?: it| this)? (?:seeing|getting|hit|failing)",
        rf"^(?:all|just one|only one|any (?:particular|specific)) (?:{_FIELD})(?: or .*)?$",
        rf"^(?:(?:{_FIELD}) )?impact$",
        rf"^(?:break (?:it|this) down |errors )?(?:by|per) (?:{_FIELD})$",
    ),
    "check": (
        rf"\bstill (?:an? )?{_BAD}\b|^all (?:clear|good)$",
        rf"^{_IS}(?: [\w.-]+){{1,4}} {_WELL}(?: (?:now|yet|again))*$",
        rf"^{_IS}(?: [\w.-]+){{1,3}} (?:ongoing|stop|recover|go away|clear|work|help)(?: now| yet)?$",
        rf"^did (?:\w+ ){{1,2}}fix (?:it|this|things)$|^(?:all )?{_WELL} (?:now|yet)$",
        rf"^{_IS}(?: [\w.-]+){{1,3}} (?:{_EASING}|alive|out of the woods)(?: now| yet)?$",
        r"^(?:check|look|recheck)(?: (?:it|this|that|again|now|the logs))*$",
        rf"^any (?:more|new) {_TROUBLE}|^when\b.*\blast {_TROUBLE}$|^when did (?:\w+ ){{1,2}}stop$",
        rf"^any {_TROUBLE}(?: now| still| in the (?:last|past) (?:few |\d+ ?)?m\w*)$",
        r"^how(?:'s| is| are| does) (?:it|things)(?: \w+ing| look)?(?: now)?$",
        r"^(?:what(?:'s| is) the )?(?:current )?status(?: now| update)?$|^any updates?$",
    ),
    "further_back": (r"^(?:look|go|search|read) (?:(?:further|farther|more) back|back(?: further)?)$",),
    "findings": (
        rf"^(?:{_SHOW} )?(?:all|the other|other|more)(?: the| of the)? (?:findings|evidence)$",
        r"^what else did you (?:find|see)$",
    ),
    "more": (
        rf"^(?:{_SHOW} )?(?:some |a bit )?more(?: (?:log )?(?:lines|logs|context|details?))?{_OF_A_FINDING}$",
        rf"^{_SHOW} (?:the )?(?:(?:full|whole|raw|surrounding) )?"
        rf"(?:e\d|context|logs?|lines|errors?|details|stack ?trace|traceback){_OF_A_FINDING}$",
        r"^(?:details|context|expand|(?:(?:full|whole|raw) )?(?:stack ?trace|traceback))$",
        r"^(?:full|whole|raw) (?:errors?|lines?|logs?)$|^what(?:'s| is) around e\d$",
    ),
}
# Without its question mark, "fixed" is a statement.
_BARE_CHECK = re.compile(rf"(?:(?:we|any|all|it|{_TROUBLE}) )*(?!done){_WELL}|still")
# Commands as people say them. With a question mark, only those that change nothing.
_ACK = re.compile(
    r"(?:ack(?:nowledged?|ed)?|(?:i'm |i'll )?tak(?:e|ing) (?:it|this)|i(?:'ve)? got (?:it|this)"
    r"|(?:i'm |i am |im )?(?:on it|looking(?: into| at)?|investigating))"
    r"(?: it| this)?(?:\W+(?:looking|investigating|on it)(?: into it| now)?)?"
)
_RESOLVE = re.compile(
    r"(?is)(?:resolved?|(?:mark (?:it |this )?(?:as )?)resolved|close (?:it|this|(?:this|the) incident))"
    r"(?:(?:\s*[:,–—-]|(?<=resolved) by)\s+(?P<note>.+)|\W*)"
)
_REPORT = re.compile(
    rf"(?:(?:write|draft|make|create|generate|{_SHOW})(?: up)? )?(?:an? |the )?(?:incident )?"
    r"(?:post-? ?mortem|report)(?: draft)?(?: for (?:it|this))?"
)
_HELP = re.compile(r"help(?: me)?|what can you do|commands")
_QUOTED, _WORD = r"[\"“`].+[\"”`]", r"[\w.:/=@-]+"
_SEARCH = re.compile(
    rf"(?i)search (?:the )?logs? for (?P<text>{_QUOTED}|(?!the |an? |any|.* --).+)"
    rf"|(?:search|look) (?:the )?(?:logs? )?for (?P<word>{_QUOTED}|{_WORD})"
)
_FOLLOW = re.compile(
    rf"(?i)(?:follow|trace|find) (?:request |trace )?(?:id )?`?(?P<id>(?=\S*\d){_WORD})`?"
    r"(?: (?:across|through|in) (?:all |the |every )*services?| everywhere)?"
)
_ASKS = re.compile(
    r"(?i)[?？](?!\w)|^\w+(?: it| this| that)?\W+(?:how|what|why|when|who|which|where|or)\b(?!-)"
    r"|^\w+\W+(?:should|is|does|can|will|won't|doesn't|didn't) "
)
_MUTE = re.compile(
    r"(?:mute|silence|snooze|be quiet|shut up|stop replying|(?P<off>un(?:mute|silence|snooze)))\b(?P<rest>.*)"
)


def asks(text: str) -> bool:
    """Whether it is a question, though it may start with a command's name."""
    return bool(_ASKS.search(text))


def command_for(text: str) -> tuple[str, dict[str, Any]] | None:
    """None if it takes the model."""
    said = " ".join(text.lower().replace("’", "'").split())
    words = _CLOSING.sub("", _OPENING.sub("", said))
    if command := _command_in_other_words(text, words):
        return command
    if len(words.split()) > _MOST_WORDS or "\n" in text or "```" in text:
        return None
    if mute := _MUTE.fullmatch(words):
        # "mute for 1h?" wonders whether to, where "can you mute it for 1h?" asks for it.
        if "?" in said and " you " not in f" {said}":
            return None
        return MUTE.name, {"duration": f"{'off' if mute['off'] else 'for'} {mute['rest']}".strip()}
    if _FOR_THE_MODEL.search(words) and "last time" not in words:
        return None
    if "?" in said:
        if _BARE_CHECK.fullmatch(words):
            return DIRECT_ANSWER.name, {"kind": "check", "text": text, "field": ""}
        if not _kind_of(words):  # "we rolled back, is it better?"
            words = _OPENING.sub("", _LAST_CLAUSE.sub("", words))
    kind = _kind_of(words)
    field = next((name for nouns, name in _FIELDS.items() if re.search(rf"\b(?:{nouns})\b", words)), "")
    return (DIRECT_ANSWER.name, {"kind": kind, "text": text, "field": field}) if kind else None


def _search_for(text: str) -> tuple[str, dict[str, Any]] | None:
    if search := _SEARCH.fullmatch(text.strip()):
        return GREP.name, {"text": (search["text"] or search["word"]).rstrip("?").strip('"“”`') or "?"}
    if request := _FOLLOW.fullmatch(text.strip()):
        return GREP.name, {"text": request["id"], "in": "all"}
    return None


def _kind_of(words: str) -> Kind | None:
    if _STATEMENT.match(words) and "last time" not in words:
        return None
    words = re.sub(r"^(?:check|see) (?:if|whether) (it|this|we|\S+)(?:'s| is| are| has) ", r"is \1 ", words)
    return next((kind for kind, ways in _KINDS.items() if re.search("|".join(ways), words)), None)


def _command_in_other_words(text: str, words: str) -> tuple[str, dict[str, Any]] | None:
    if search := _search_for(text):
        return search
    if _REPORT.fullmatch(words):
        return REPORT.name, {}
    if _HELP.fullmatch(words):
        return HELP.name, {}
    if asks(text):
        return None
    if resolve := _RESOLVE.fullmatch(text.strip()):
        return RESOLVE.name, {"note": resolve["note"] or ""}
    return (ACK.name, {}) if _ACK.fullmatch(words) else None
