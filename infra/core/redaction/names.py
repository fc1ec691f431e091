"""What a name, such as DB_PASSWORD, "apiKey" or --token, says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class Holds(Enum):
    PASSWORD = auto()  # a person may have chosen it, so it can look like anything
    TOKEN = auto()  # a secret, unless it reads as a word, a number or the name of a secret
    MAYBE = auto()  # a secret only if it looks generated
    CARD_CODE = auto()


# Every name that `holds` knows has one of these in it.
STEM = re.compile(
    r"pass|pw|secret|token|key|cred|auth|salt|sess|sid\b|cookie|pat\b|cv[vc]|x-honeycomb|-api\b|\.login|jwt|hmac"
    r"|assertion|encrypt|dockerc|signing|pepper|verifier|device_?code"
)

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[^A-Za-z0-9]+")
_SECRET_WORD = re.compile(
    r"(?:(?P<PASSWORD>pass_?(?:words?|wd|phrase|code)|masterauth"
    r"|(?:(?<![a-z])|require|store|key|db|pg|user|admin|root|smtp|bind|ssh)(?:pass|pwd?))"
    r"|(?P<TOKEN>(?:api|app|access|account|private|secret|signing|encryption|master|license"
    r"|subscription|unseal|recovery|client|admin|auth)_?keys?|secret|token)"
    r"|(?P<CARD_CODE>(?<![a-z])cv[vc])"
    r"|(?P<MAYBE>secrets|tokens|(?:(?<![a-z])|ssh|tls|ssl|aes|jwt|hmac|enc|sign)keys?|credentials?|creds|(?<!o)auth|salt|cookie|sess(?:ion)?(?:_?id)?"
    r"|(?<![a-z])(?:sid|pat|jwt|hmac)|(?<=_)(?:api|login)$|honeycomb_team|assertion$"
    r"|(?:encrypt|signing)$|pepper|verifier$|device_code|docker(?:configjson|cfg)))\d?(?![a-z0-9])"
)
_SAME_VALUE = re.compile(
    r"(?:_(?:value|data|hash|b64|base64|string|base|plain(?:text)?|raw|confirm(?:ation)?|repeat|again|old|new|backup|read_?only|ro|rw|admin|root|replica|primary|secondary|test"
    r"|prod(?:uction)?|staging|dev|v?\d))*"
)
_ABOUT_THE_VALUE = re.compile(
    r"_(?:id|name|file(?:name)?|path|dir|ur[il]|arn|ref|type|ttl|at|time|date|expir[a-z]+|length|len|size|count"
    r"|version|header|endpoint|host|issuer|audience|scopes?|policy|method|mode|algorithm|alg|hasher|encoder"
    r"|provider|class|source|prefix|fingerprint|sha\d*|checksum|user(?:name)?(?!_info)|error|status|state|uuid"
    r"|domain|project|region|realm|server|service|addr(?:ess)?|port|sock(?:et)?|vault|backend|engine|namespace)s?(?![a-z])"
)
_NOT_SECRET = re.compile(
    r"(?:(?:^|_)(?:[be]os|pad|unk|sep|cls|mask|stop|start|end|[be]o[ai]|image|audio|video|special|max|min|num"
    r"|per)|first|last|next|page|output|input|continuation|pagination|forward|backward|sequence|cancellation"
    r"|idempotency|client(?:_?request)?|sync|resume|lock|fencing)_?tokens?$"
    r"|(?:^|_)(?:cache|partition|sort|range|hash|row|shard|primary|foreign|unique|idempotenc[ey]"
    r"|dedup[a-z]*|group(?:ing)?|object|s3|blob|file|storage_object|pub(?:lic|lishable)?|gpg|pgp|host|site|lock"
    r"|redis|message|record|job|task|issue|project|entity|item|request|trace|correlation|parameter|tag|label"
    r"|duplicate|restore|map|span|event|user|order|state|index|metric|kms|lookup)_?keys?$"
    r"|(?:existing|pull|tls)_secrets?$|^keys?$|(?:^|_)(?:call|message|account)_sid$"
)


@lru_cache(maxsize=1024)
def holds(name: str) -> Holds | None:
    """The last secret word decides, unless what follows makes it a fact about one, as in TOKEN_URL."""
    words = _WORD_BREAK.sub("_", name).strip("_").lower()
    *_, word = None, *_SECRET_WORD.finditer(words)
    if word is None or _NOT_SECRET.search(words[: word.end()]):
        return None
    suffix = words[word.end() :]
    if _SAME_VALUE.fullmatch(suffix):
        # Alone, these are also a test's result and the working directory.
        return Holds.TOKEN if words in ("pass", "pwd", "pw") else Holds[str(word.lastgroup)]
    if _ABOUT_THE_VALUE.search(suffix):
        return None
    is_one_of_several = word["PASSWORD"] and name.isupper() and word.start() and suffix.count("_") == 1
    return Holds.TOKEN if is_one_of_several else Holds.MAYBE  # such as SMTP_PASSWORD_MARKETING
