"""Find personal data. A pattern finds candidates, and a library or the text around them decides."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from infra.core.redaction.values import FRAGMENT_BYTES, MASK


class Personal(NamedTuple):
    kind: str
    start: int
    end: int
    value: str  # the same for every spelling
    fragment: str  # a few characters that the usual spellings share, for a log service to filter by
    certain: bool  # False where it reads as a login or an id


_AT = re.compile(
    r"(?:@|%(?:25)?40|\\u0040)((?:[^\W_][\w-]{0,62}+\.){1,8}(?:[^\W\d_]{2,24}|xn--\w{2,20}))(?![\w-]|\.\w)"
)
# Read from the @ backwards, up to an escape such as %3D, \n, \u003c or a colour. %2B is a plus sign.
_MAILBOX_BACKWARDS = re.compile(
    r"(?:[Bb]2%|(?![0-9A-Fa-f]{2}(?:52)?%|[nrt]\\|\w{4}u\\|m\d{1,2}[\[;])[\w.+-]|(?<=\w)'(?=[OoDd]\b)){1,64}"
)
_NO_MAIL_DOMAIN = re.compile(
    r"v?\d+\.\d.*|\dx\..*|(?=[a-f]*\d)[0-9a-f]{7,8}\.[a-z]{4,}"  # a version, an image's scale, a Java object
    r"|.*\.(?:service|socket|timer|mount|slice|scope|target|path|device|swap"  # systemd
    r"|internal|local|localdomain|localhost|lan|svc|arpa|consul"
    r"|[cm]?jsx?|tsx?|(?<!com\.)py|rb|go|java|php|json|ya?ml|toml|lock"
    r"|log|txt|html|css|png|jpg|svg|gz|tgz|conf|sock|pid)"
    r"|(?:.*\.)?(?:gserviceaccount\.com|amazonaws\.com|openssh\.com|libssh\.org)"
)
_SYSTEM_USER = re.compile(
    r"git|hg|root|ubuntu|ec2-user|centos|debian|azureuser|core|deploy|postgres|rabbit|celery"
)
_HOST = re.compile(
    r"(?:(?:ip|ec2|db|pg|web|app|api|node|host|srv|server|worker|vm|prod|staging)(?:-[a-z]+)*-?\d[\w-]*"
    r"|(?:db|bastion|jump|sftp|ssh|host|server)(?:-[\w-]+)?)\.(?!com?\.)[\w-]+\..+"
)
_BEFORE_LOGIN = re.compile(
    r"(?i)(?:\b(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id)(?: +-\w+(?: [^\s@]+)?| [./~]\S*)* "
    r"|//(?:[^\s/@]*:)?|(?:message-?id|msgid|in-reply-to)\W{1,5})$"
)
_AFTER_LOGIN = re.compile(
    r":(?:[~/]|(?:22|2222|3306|5432)\b|[\w.-]+/| Permission denied \()|'s password:",
)

_START = r"(?:(?<![\w.+/-])|(?<=\\[nrt])|(?<=%3[Dd])|(?<=%2[02])|(?<=[a-z]/))"
_END = r"(?![\w]|[.-]\d|-[0-9a-f]{4})"
_CARD = re.compile(
    rf"(?=[2-6]\d{{3}}){_START}"
    rf"(?:\d{{13,19}}|\d{{4}}([ +-])(?:\d{{6}}\1\d{{4,5}}|\d{{4}}\1\d{{4}}\1\d{{4}})){_END}"
)
# Networks, by their first digits and their usual length. No timestamp in ms or ns starts like these.
_ISSUED = re.compile(
    r"(?=\d{16}$)(?:4|5[1-5]|2(?:22[1-9]|2[3-9]|[3-6]|7[01]|720)|220[0-4]|35(?:2[89]|[3-8])|6(?:011|2|4[4-9]|5))"
    r"|(?=\d{15}$)3[47]|(?=\d{14}$)3(?:0[0-5]|[68])"
)
_CARD_NAMED = re.compile(
    r"(?i)(?:card|(?<![a-z])(?:pan|cc|visa|amex)(?![a-z])|ccnum)(?![\w]?id)[^\d\n,;&]{0,24}$"
)
_ID_NAMED = re.compile(
    r"(?i)(?:(?<![a-z])id|(?-i:[a-z]I[dD])|order|invoice|trace|span|txn|transaction|tracking|shipment"
    r"|ref(?:erence)?|offset|seq(?:uence)?|serial|sku|imei|ticket|job|request|nonce|seed|hash|inode|bytes"
    r"|size|time(?:stamp)?|(?<![a-z])(?:ts|ns)|duration|version|part)s?"
    r"(?:[ _-]?(?:id|no|num|number))?[\\\"' :=#>/\[(]{1,8}$"
)
_SSN = re.compile(rf"(?=\d{{3}}){_START}\d{{3}}([ -]?)\d\d\1\d{{4}}{_END}")
_SSN_NAMED = re.compile(r"(?i)(?:(?<![a-z])ssn|(?-i:S)sn|social[ _-]?security|tax[ _-]?id)[^\d\n,;&]{0,24}$")
_IBAN = re.compile(
    rf"(?=[A-Za-z]{{2}}\d\d){_START}\w{{4}}"
    r"(?:[A-Za-z0-9]{11,30}|(?:[ -][A-Za-z0-9]{1,4}){3,8})(?!\w)"
)
_PHONE = re.compile(
    r"(?:\+(?:(?<![\w+.)]\+)|(?<=\\[nrt]\+))|%2[Bb]|\\u002[Bb])"
    r"([1-9](?:(?:[ .-]|[ .-]?\(|\)[ .-]?)?\d){6,17})(?!\w|:\d| (?:[nuµm]?s|bytes)\b)"
)
_PHONE_NAMED = re.compile(r"(?i)(?:phone|mobile|msisdn|(?<![a-z])tel)[^\d\n,;&]{0,24}$")


def personal_data(text: str) -> Iterator[Personal]:
    """In order, and never overlapping."""
    end = 0
    candidates = [*_emails(text), *_cards(text), *_ssns(text), *_ibans(text), *_phones(text)]
    for found in sorted(candidates, key=lambda each: each.start):
        if found.start >= end:
            end = found.end
            yield found


def _before(text: str, start: int) -> str:
    return text[max(start - 64, 0) : start]


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _emails(text: str) -> Iterator[Personal]:
    for at in _AT.finditer(text):
        domain, backwards = at[1].lower(), _MAILBOX_BACKWARDS.match(_before(text, at.start())[::-1])
        written = backwards[0][::-1].lstrip(".+-") if backwards else ""
        if not written or _NO_MAIL_DOMAIN.fullmatch(domain):
            continue
        start, mailbox = at.start() - len(written), written.lower().replace("%2b", "+")
        is_login = not text.startswith(f":{MASK}", at.end()) and (
            _SYSTEM_USER.fullmatch(mailbox)
            or ("." not in mailbox and _HOST.fullmatch(domain))
            or (at[1].isupper() and _before(text, start).endswith("/"))  # a Kerberos principal
            or _BEFORE_LOGIN.search(_before(text, start))
            or _AFTER_LOGIN.match(text, at.end(), at.end() + 64)
        )
        address = f"{mailbox}@{domain}"
        fragment = mailbox[-FRAGMENT_BYTES:] if len(mailbox) > 3 else address[:FRAGMENT_BYTES]
        yield Personal("email", start, at.end(), address, fragment, not is_login)


def _cards(text: str) -> Iterator[Personal]:
    for found in _CARD.finditer(text):
        from stdnum import luhn

        if luhn.is_valid(number := _digits(found[0])):  # as one number in ten is
            before = _before(text, found.start())
            certain = _CARD_NAMED.search(before) or (_ISSUED.match(number) and not _ID_NAMED.search(before))
            yield Personal("card", *found.span(), number, number[:16][-4:], bool(certain))


def _ssns(text: str) -> Iterator[Personal]:
    for found in _SSN.finditer(text):
        number, before = _digits(found[0]), _before(text, found.start())
        certain = bool(_SSN_NAMED.search(before))  # even one that was never issued, or has been withdrawn
        if not certain and found[1] == "-" and not _ID_NAMED.search(before):
            from stdnum.us import ssn

            certain = ssn.is_valid(number)
        yield Personal("ssn", *found.span(), number, number[-4:], certain)


def _ibans(text: str) -> Iterator[Personal]:
    for found in _IBAN.finditer(text):
        from stdnum import iban

        for written in _without_last_groups(found[0], shortest=15):
            if iban.is_valid(written, check_country=False):
                number = iban.compact(written)
                last_group = number[: len(number) // 4 * 4][-4:].lower()
                yield Personal("iban", found.start(), found.start() + len(written), number, last_group, True)
                break


def _phones(text: str) -> Iterator[Personal]:
    for found in _PHONE.finditer(text):
        import phonenumbers

        if re.fullmatch(r"\d+\.\d+", found[1]) and not found[1].startswith("1."):
            continue  # a signed decimal
        for written in _without_last_groups(found[1], shortest=7):
            try:
                number = phonenumbers.parse(f"+{written}")
            except phonenumbers.NumberParseException:
                continue
            named = _PHONE_NAMED.search(_before(text, found.start()))
            certain = phonenumbers.is_valid_number(number) or bool(named)
            if phonenumbers.is_possible_number(number) and (certain or " " not in written):
                grouped = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
                end, last_group = found.start(1) + len(written), re.split(r"\D", grouped)[-1]
                yield Personal("phone", found.start(), end, _digits(grouped), last_group[-4:], certain)
                break


def _without_last_groups(written: str, shortest: int) -> Iterator[str]:
    """The whole, then less and less, since the words after a number can pass for more of its groups."""
    while len(written) >= shortest:
        yield written
        written = written.rpartition(" ")[0]
