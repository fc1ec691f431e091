"""Secrets that are known by their place in a URL, a header, a command line, SQL or a call."""

import re
from collections.abc import Iterator
from functools import cache

from infra.core.redaction.values import (
    QUOTE,
    RANDOM_WORD,
    Bounds,
    is_generated,
    is_mixed_case_random,
    is_placeholder,
    is_prose,
)

# A command line may be printed as a shell reads it, or as a list of strings.
_NEXT = rf"(?:{QUOTE}?,? {{1,4}}+{QUOTE}?|{QUOTE},{QUOTE})"
_ARGUMENT = r"[^\s\"'\\]{1,256}+"
_LATER = r"[a-z-]{0,8}(?:\.exe)?(?=[\s\"'\\])[^\n|;&]{0,300}?(?<=[\s\"'])"
_SECRET_ARGUMENT = (
    r"(?P<secret>(?<=')[^'\n]{1,256}+(?=')|(?<=\")[^\"\\\n]{1,256}+(?=\\*\")"
    r"|(?!-|\d{1,5}(?::\d+)?(?!\S))(?:[^\s\"'\\\]]|\](?=[^\s\"',)]))++)"
)
_STRING = r"(?P<secret>[^\"'\\\n]{1,256}+)"
_HEADER_IS = rf"{QUOTE}?\]?(?: ?[:=]>?|(?<=['\"]),) {{0,4}}(?:\[\]string\{{|\[ ?)?b?{QUOTE}?"

# How programs' names begin, and the option that takes their password. --password needs no entry.
_OPTIONS = (
    ("mysql|mariadb|7z", rf"-p(?!{QUOTE}[,\]]){QUOTE}?"),
    ("sshpass|login|mongo|cqlsh|twine|cypher-shell|rabbitmqadmin|influx|keychain", rf"-p(?:{_NEXT}|{QUOTE})"),
    ("sqlcmd|bcp|osql|isql|mosquitto_|ipmitool|zip|unzip", rf"-P{_NEXT}"),
    ("redis-cli|redis-benchmark|valkey-cli|keydb-cli", rf"-a{_NEXT}"),
    ("ssh-keygen", rf"-[NP]{_NEXT}"),
    ("doctl", rf"-t{_NEXT}"),
    ("ldap", rf"-w{_NEXT}"),
    ("openssl", rf"(?:-k{_NEXT}|pass:)"),
    ("secret|put-parameter", rf"--(?:body|value)(?:=|{_NEXT})"),
    (
        "curl|http|etcdctl",
        rf"(?:-[a-zA-Z]{{0,4}}[uU]|-a|--(?:proxy-)?user|--auth)(?:=|{_NEXT})?[^\s:]{{0,64}}:",
    ),
    ("smbclient|rpcclient", rf"-U{_NEXT}[^\s%]{{1,64}}%"),
)
# Commands whose next argument is a password.
_POSITIONS = (
    ("htpasswd", rf"htpasswd{_NEXT}-[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}}(?:{_NEXT}{_ARGUMENT}){{1,2}}"),
    ("rabbitmqctl", rf"(?:add_user|change_password|authenticate_user){_NEXT}{_ARGUMENT}"),
    ("alias", rf"alias{_NEXT}set{_NEXT}{_ARGUMENT}{_NEXT}http{_ARGUMENT}{_NEXT}{_ARGUMENT}"),
    ("convertto-securestring", r"ConvertTo-SecureString(?: -String)?"),
)

# Words that the text must hold, and a pattern whose last group is masked. One named `generated` is masked
# only if it looks so.
_IN_URLS = (
    (
        "//|\\/\\/",
        r"(?:://|:\\/\\/|(?<=\w)//)[^\s:/\"'<>\[]{0,128}+:(?!\d{1,5}(?:,|\?[^\s@]{0,256}=))"
        r"(?!\d{1,5}/(?:[a-z0-9._~-]{0,64}/|[a-z._-]{0,64}@|[^\s@]{0,256}[?=]))"
        r"(?P<secret>[^\s\"@]{1,256}+"
        r"(?:@[^\s\"@/?,:]{0,64}+(?::[^\s\"@,\d][^\s\"@,]{0,64}+)?(?=@)){0,4})@(?!sha\d{3}:)",
    ),
    ("://", r"://(?P<secret>[A-Za-z0-9_-]{20,256}+)@(?!sha\d{3}:)"),
    ("://|-u ", r"(?:://|-u [\"']?)(?P<generated>[A-Za-z0-9]{20,256}+):(?!\d+\b)"),  # a key as the user
    (  # with no scheme
        "@",
        r":(?<=[a-z\d]:)(?=[^\s@]{0,64}[A-Z])(?=[^\s@]{0,64}\d)(?P<generated>[\w!#$%*^+-]{8,64}+)@(?!sha\d)[a-z]",
    ),
    ("=", r"(?i);(?:password|pwd)=(?P<secret>\w[^;=\n\"']{0,128}+);"),  # it may have spaces
    ("@tcp(|@unix(", r":(?P<secret>[^\s:]{1,128})@(?:tcp|unix)\("),  # Go's MySQL driver
    (
        "jdbc:oracle|sqlplus|pdp ",
        r"(?:jdbc:oracle:\w{1,8}:|(?:sqlplus|expdp|impdp)(?: -\w{1,8}){0,3} )"
        r"\w{1,64}/(?P<secret>[^\s@]{1,128}+)",
    ),
    (":1521", r"(?<![\w/:])\w{1,64}+/(?P<secret>[^\s@/]{1,128}+)@[\w./-]{1,128}:1521"),
    # An HTTP client often prints the host apart from the path.
    ("hooks.slack", r"hooks\.slack(?:-gov)?\.com\\?/[a-z]{1,12}\\?/(?P<secret>(?:[\w/-]|\\/){8,}+)"),
    ("/t", r"/(?:services|workflows|triggers)/(?P<secret>T[A-Z0-9]{2,14}/(?:\w{2,24}/){1,2}\w{8,}+)"),
    ("/api/webhooks/", r"/api/webhooks/(?P<secret>\d{1,24}/[\w-]{12,}+)"),
    ("/webhookb2/", r"/webhookb2/(?P<secret>[\w@/-]++)"),
    ("/bot", r"/bot(?P<secret>\d{5,16}:[\w-]{16,}+)"),
    (
        "sig|key=|code=|appid=|app_id=|ticket=",
        r"(?i)(?:[?&]|&amp;|\\u0026)(?:(?:x-amz-|x-goog-|oauth_)?signature|sig|key|code|app_?id|ticket)="
        r"(?P<generated>[\w%+/=~.-]{16,}+)",
    ),
    (
        "reset|passw|verif|confirm|invit|activat|magic|unsubscribe|recover|token/|hook",
        r"(?i)/(?:[a-z]{1,12}[_-])?(?:reset|passw|verif|confirm|invit|activat|magic|unsubscribe|recover|token(?=/)"
        r"|hooks(?=/))[a-z_-]{0,20}(?:/(?:[\w-]{1,12}/)?|\?[a-z]=)(?P<generated>[\w=-]{20,}+)(?![./]\w)",
    ),
)
_IN_HEADERS = (
    (
        "authorization",
        rf"(?i)authorization{_HEADER_IS}(?:(?:digest|oauth|aws4-hmac-sha256) "
        r"(?P<fields>(?:\w{1,30}=(?:\"[^\"\n]{0,999}\"|[^\s,\"'\\]*+),? ?)++(?<![ ,]))"
        r"|(?:bearer|basic|token|api-?key|negotiate|ntlm|bot|splunk|geniekey|key|ssws|aws) {1,4}"
        r"(?!(?:token|is|missing|null|none|undefined)\b(?![=.-]))(?P<secret>[\w.~+/=:%|-]++)"
        r"|(?:[a-z-]{2,24} (?=[\w.~+/=:-]{16}))?(?P<generated>[\w.~+/=:-]{8,}+))",
    ),
    (
        "-signature",
        rf"(?i)-signature(?:-256)?{_HEADER_IS}(?:t=\d{{1,13}},)?(?:\w{{2,6}}=)?(?P<generated>[\w+/=]{{20,}}+)",
    ),
    ("bearer|basic ", r"(?:(?i:bearer)|Basic) (?P<generated>[\w.~+/=-]{12,}+)"),
    (
        "cookie",
        rf"(?i)cookies?{_HEADER_IS}"
        r"(?P<secret>[\w.$-]{1,80}=[^\s;\"'\\]*+(?:; ?[\w.$-]{1,80}+(?:=[^\s;\"'\\]*+)?)*+)",
    ),
)
_IN_COMMANDS = (
    *((programs, rf"\b(?:{programs}){_LATER}{option}{_SECRET_ARGUMENT}") for programs, option in _OPTIONS),
    *((hint, command + _NEXT + _SECRET_ARGUMENT) for hint, command in _POSITIONS),
    ("<<<", rf"(?:-stdin|--with-token|chpasswd) <<< ?{QUOTE}?(?P<secret>{_ARGUMENT})"),
    ("vault", rf"vault{_NEXT}(?:login|operator{_NEXT}unseal){_NEXT}(?P<generated>[\w+/][\w.+/=-]{{11,}}+)"),
    (
        "stdin|chpasswd|sudo -s|with-token|passphrase-fd|kinit",
        rf"(?:echo(?: -[ne]{{1,2}})?|printf(?: {QUOTE}?%s(?:\\n)?{QUOTE}?)?) {QUOTE}?(?P<secret>{_ARGUMENT})"
        rf"{QUOTE}? ?\|[^\n|]{{0,200}}?(?:-stdin|chpasswd|sudo -S|--with-token|--passphrase-fd|kinit)",
    ),
)
_IN_CODE = (
    (
        "identified by",
        r"(?i)(?:user|role|to) \S{1,100} identified by (?!password|random|values)(?P<secret>[\w#$!@%^*+-]++)",
    ),
    (
        "connect|construct|login",
        rf"(?i:connect|construct|login)\w{{0,12}}[ (][^\n()]{{0,200}}?\w{QUOTE}, ?{QUOTE}"
        rf"(?P<generated>(?=\w{{0,40}}[A-Z])(?=\w{{0,40}}[a-z])\w{{10,64}}+){QUOTE}",
    ),
    ("auth", r"(?i)auth(?:\\r\\n\$\d{1,3}\\r\\n(?P<secret>[^\s\\]{1,256}+)){1,2}"),  # Redis, on the wire
    (" replace '", rf"(?i)identified by \S{{1,256}} replace '{_STRING}"),
    (
        "auth",
        rf"(?i)auth{QUOTE}? ?[=:]>? ?\[ ?{QUOTE}[\w.@-]{{1,64}}{QUOTE}, ?{QUOTE}(?P<generated>{_ARGUMENT})",
    ),
    ("crypt", rf"(?i)(?:aes|pgp_sym)_(?:en|de)crypt\([^\n()]{{1,200}}, ?{QUOTE}{_STRING}"),
    ("setuser| on >", rf"(?i)(?:setuser{_LATER}|user \S{{1,64}} on )>(?P<secret>{_ARGUMENT})"),
    (
        " key",
        rf"(?i:(?:invalid|bad|wrong|incorrect|expired|revoked|using|with|(?:failed|denied) for) key)"
        rf":? {QUOTE}?"
        r"(?P<generated>(?=\w{0,40}[A-Z])[A-Za-z0-9]{20,}+)(?![\w/:-])",
    ),
    (
        "identified ",
        rf"(?i)identified (?:(?:with|via) \S{{1,40}} )?(?:by|as|using) "
        rf"(?:password ?\(?)?{QUOTE}{{1,2}}{_STRING}",
    ),
    ("set password for", rf"(?i)set password for \S{{1,200}} ?= ?(?:password\()?{QUOTE}{_STRING}"),
    (  # a user, then a password
        "auth|login|credential",
        rf"(?i)(?:auth(?:enticate)?|login|credentials?){QUOTE}?(?: ?[=:] ?)?\( ?"
        rf"(?:b?{QUOTE}[^\"'\\\n]{{0,128}}{QUOTE}|[\w.]{{0,20}}user\w{{0,8}}|(?<==\()[\w.]{{1,40}})"
        rf", ?b?{QUOTE}{_STRING}",
    ),
    (  # Redis's AUTH, whose user is optional
        "auth",
        rf"(?:\bAUTH|(?i:auth){QUOTE}, ?{QUOTE}?args{QUOTE}?: ?\[|(?<=[\"'])auth(?={QUOTE} {QUOTE}))"
        rf"(?:{QUOTE}?,? {{0,4}}{QUOTE}[\w.-]{{1,64}}(?={QUOTE},? ?{QUOTE}\w))?{QUOTE}?,? {{0,4}}"
        rf"{QUOTE}(?![\s,]|PLAIN|LOGIN|X?OAUTH|CRAM|SCRAM|GSSAPI|NTLM){_STRING}",
    ),
)
_WEAK_PASSWORDS = ("password", "secret", "user", "token")
# In a program that is not listed, any argument that looks like a generated password is taken for one.
_COMMAND = re.compile(
    r"(?m)(?:[+$](?<![^\s+].) (?=[a-z./7])|Command (?:'|\[|failed: )|COMMAND=|\[command\]"
    r"|(?:cmd|argv|[Rr]unning|[Ee]xec(?:uting)?)[:=]).*"
)
_RANDOM_ARGUMENT = re.compile(
    rf"(?<=[\s\"',:=])(?<!(?i:id)[ =])(?:-[pP])?({RANDOM_WORD}|[^\W_][A-Za-z0-9!#*^]{{11,64}}+)(?![^\s\"'@])"
)
_PLACES = tuple(
    (hints.split("|"), pattern) for hints, pattern in (*_IN_URLS, *_IN_HEADERS, *_IN_COMMANDS, *_IN_CODE)
)
_compiled = cache(re.compile)  # most are never needed, and start-up would pay for all


def placed_secrets(text: str) -> Iterator[Bounds]:
    lowered = text.lower()
    for hints, pattern in _PLACES:
        if any(hint in lowered for hint in hints):
            for found in _compiled(pattern).finditer(text):
                group = found.lastgroup or 0
                if _is_secret(found[group][:120], must_look_generated=group == "generated"):
                    yield found.span(group)
    for command in _COMMAND.finditer(text):
        for argument in _RANDOM_ARGUMENT.finditer(text, *command.span()):
            if is_mixed_case_random(argument[1]):
                yield argument.span(1)


def _is_secret(value: str, must_look_generated: bool) -> bool:
    if must_look_generated:
        return is_generated(value)
    return not (is_placeholder(value) or (is_prose(value) and value.lower() not in _WEAK_PASSWORDS))
