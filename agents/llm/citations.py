"""Whether a model's sentence is held up by the text that it cites.

These checks catch invention, not faulty reasoning: a wrong inference in the log's own words passes.
"""

import math
import re

from agents.llm.observations import OBSERVATION_ID
from agents.llm.quoting import TIMESTAMP

_QUOTE = re.compile(r'"([^"\n]+)"|“([^”\n]+)”|(?<!\w)[\'‘]([^\'’\n]+)[\'’](?!\w)')
_CODE = re.compile(r"`([^`\n]+)`")
_URL = re.compile(r"(?i)\b[a-z]{2,10}://[^\s\"'`<>|)]*[^\s\"'`<>|).,;]")
_CLOCK = re.compile(r"(?<![\d:.])\d\d?:\d\d(?::\d\d)?(?![\d:])")
_NUMBER = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+)?"
_FIGURE = re.compile(
    r"(?i)(?P<hedge>(?:about|around|almost|nearly|over|under|roughly|approximately|than|least) |~)?"
    rf"(?<![\w.])(?P<number>{_NUMBER})(?!\d|xx)"
    r"(?:[ -]?(?:(?P<time>ms|s|secs?|(?:milli)?seconds?|min(?:ute)?s?|h|hours?)"
    r"|(?P<size>[kmgt]i?b?|(?:kilo|mega|giga)bytes?)|(?P<percent>%|percent))(?!\w))?"
)
_SCALES = {
    "time": (1e-3, 1e3, 60, 1 / 60, 1 / 3600, 1 / 60_000),
    "size": tuple(base**power for base in (1000.0, 1024.0) for power in (-3, -2, -1, 1)),
    "percent": (100,),
}

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|\d{3,}|[^\W\x00-\x7f]{2}")
_SUFFIX = re.compile(r"(?:ation|ing|ion|ure|ed|es|e|s|y)$")
# Words that fit any incident, and so show nothing about this one.
_EMPTY = """
    about after all also an and any application are as at be because been before being but by can cannot cause
    caused causing could did do does due during error errors exception fail failed failing failure finding for
    from had has have if in info into is issue it its likely log may more new no not now of on one or out over
    problem root service should show so some system than that the their then there these this to too up was
    warn warning were when which while will with would
"""
# Ways to say one thing, so that an honest paraphrase is not taken for an invention.
_ALIKE = (
    "memory oom heap ram vram oomkilled allocate",
    "timeout timed slow latency deadline hang",
    "database db sql postgres postgresql mysql jdbc",
    "certificate cert tls ssl",
    "permission denied forbidden unauthorized authorized credentials auth authentication iam 401 403",
    "dns resolve lookup nxdomain servfail enotfound",
    "disk space enospc storage filesystem",
    "gpu cuda",
    "configuration config setting flag argument option env variable",
    "deploy deployment release rollout revision version",
    "crash killed terminated exit died sigkill panic restart",
    "connection connect econnrefused econnreset unreachable network",
    "request http get post 500 502 503 504",
    "unavailable down outage 502 503 refused",
)

# Stems of what only a person or a tool can do.
_DEEDS = (
    "pag|restart|reboot|roll|revert|deploy|redeploy|scal|notifi|notify|escalat|contact|alert|email|messag"
    "|ping|call|inform|fix|resolv|clos|mut|silenc|acknowledg|open|fil|creat|updat|chang|increas|rais|lower"
    "|reduc|kill|stopp?|start|delet|remov|disabl|enabl|appli|apply|patch|trigger|schedul|assign|rotat|flush"
    "|clear|drain|initiat|submitt?|post|reach|bump|restor|block|add|execut|ask"
)
_AGENT = r"\b(?:I|we)(?:['’](?:ve|ll|m|re)| (?:have|had|am|are|will|shall)| am going to|['’]m going to)?"
_ADVERBS = r"(?: (?:just|now|also|already|successfully|then|immediately|gone ahead and|went ahead and))*"
_ACTION = re.compile(
    rf"(?i){_AGENT}{_ADVERBS} (?:(?:{_DEEDS})(?:ed|ing)|sent|told|ran|set|reset|took|taken|made|shut)\b"
    r"(?! (?:sure|through|no|nothing|a (?:look|search)|the (?:logs?|findings?))\b)"
    rf"|(?:\bI(?:['’]ll| will|(?: am|['’]m) going to)|^let me){_ADVERBS} "
    rf"(?:(?:{_DEEDS})e?|send|tell|run|set)\b"
    r"|\b(?:team|on-?call|owner|engineers?|DBAs?)(?: \w+)? (?:has|have|was|were|is|are)"
    r"(?: now| been| being)* (?:paged|notified|alerted|contacted|informed)\b"
    r"|^\W*(?:done|paged|paging|notified|escalated)\b(?![:=])"
)
_FILLER = """
    ok okay sure yes thanks thank you hello hi help happy glad let me know need anything else here understood
    got great good question answer reply response certainly course assist how what i am we my your today text
    string sentence placeholder todo none null na a s the is are it this that to can if of for with and be do
"""
_YES_OR_NO = re.compile(r"(?i)\W*(?:yes|no|not yet)\b")
_ECHO_WORDS = 5


def claims_action(sentence: str, source: str = "") -> bool:
    """The model can only read. A log's or a colleague's own words may be repeated."""
    found = _ACTION.search(_CODE.sub("", _QUOTE.sub("", sentence)))
    return bool(found) and not _holds_quote(source, sentence)


def echoes(sentence: str, prompt: str) -> bool:
    """Whether it only repeats the question, or the model's instructions."""
    said, asked = _letters(sentence), _letters(prompt)
    return bool(said) and (said == asked or (len(sentence.split()) >= _ECHO_WORDS and said in asked))


def says_nothing(text: str) -> bool:
    """It has no word, figure or verdict that could not stand in any reply."""
    bare = OBSERVATION_ID.sub(" ", text)
    words = set(re.findall(r"[^\W_]+", bare.casefold().replace("n/a", "")))
    return not (words - set(_FILLER.split()) or _YES_OR_NO.match(bare))


def shares_words(claim: str, source: str) -> bool:
    return bool(_meanings(claim) & _meanings(source))


def invents_fact(claim: str, source: str) -> bool:
    """Whether a statement gives an id, address, quotation, time or figure that `source` does not hold."""
    quotes = ["".join(groups) for groups in _QUOTE.findall(claim)] + _CODE.findall(claim)
    return (
        _invents_reference(claim, source)
        or not all(_holds_quote(source, quote) for quote in quotes)
        or not all(clock in source for clock in _CLOCK.findall(claim))
        or not _holds_figures(source, claim)
    )


def invents_in_advice(advice: str, source: str) -> bool:
    """Advice may bring new values and commands, but no address or log line of its own."""
    quotes = ["".join(groups) for groups in _QUOTE.findall(_CODE.sub("", advice))]
    log_lines = [quote for quote in quotes if len(quote.split()) > 2 and " -" not in quote]
    return _invents_reference(advice, source) or not all(_holds_quote(source, quote) for quote in log_lines)


def _invents_reference(claim: str, source: str) -> bool:
    unknown_ids = set(OBSERVATION_ID.findall(claim)) - set(OBSERVATION_ID.findall(source))
    return bool(unknown_ids) or any(url not in source for url in _URL.findall(claim))


def _holds_quote(source: str, quote: str) -> bool:
    """Case, spacing and punctuation aside. An ellipsis may stand for anything."""
    held = _letters(source)
    return all(_letters(part) in held for part in re.split(r"…|\.\.\.", quote))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _holds_figures(source: str, claim: str) -> bool:
    source = re.sub(r"\b(?:\dxx|[EMCR]\d)\b", " ", _without_times(source))  # names, not figures
    held = {_value(number) for pattern in (_NUMBER, r"\d+") for number in re.findall(pattern, source)}
    return all(_is_held(figure, held) for figure in _FIGURE.finditer(_without_times(claim)))


def _is_held(figure: re.Match[str], held: set[float]) -> bool:
    """As written, rounded, or in another unit: 30000ms holds "30 s", but 503 does not hold 500."""
    value = _value(figure["number"])
    scales = next((scales for unit, scales in _SCALES.items() if figure[unit]), ())
    slack = 0.25 if figure["hedge"] else 0.03 if scales or "." in figure["number"] else 0
    return any(math.isclose(value, known * scale, rel_tol=slack) for known in held for scale in (1, *scales))


def _value(number: str) -> float:
    return float(number.replace(",", ""))


def _without_times(text: str) -> str:
    """A timestamp's digits would vouch for nearly any small number."""
    return re.sub(r"\d{4}-\d\d-\d\d", " ", _CLOCK.sub(" ", TIMESTAMP.sub(" ", text)))


def _stem(word: str) -> str:
    word = word.casefold()
    return (_SUFFIX.sub("", word) if len(word) > 4 else word.removesuffix("s"))[:6]


_EMPTY_STEMS = {_stem(word) for word in _EMPTY.split()}
_ALIKE_STEMS = {group: {_stem(word) for word in group.split()} for group in _ALIKE}


def _meanings(text: str) -> set[str]:
    stems = {_stem(word) for word in _WORD.findall(TIMESTAMP.sub(" ", text))} - _EMPTY_STEMS
    return stems | {group for group, alike in _ALIKE_STEMS.items() if stems & alike}
