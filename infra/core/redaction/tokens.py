"""Secrets that are known by their own shape, such as a vendor's prefix."""

import re

# The start of a token, and its remainder.
_TOKENS = (
    ("eyJ", r"[\w-]{8,}+(?:\.[\w-]*+){0,4}(?<!\.)"),  # JWT, whole or cut short
    ("AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    ("IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz ABSK LS0tLS1CRUdJTi", r"[\w+/=%]{40,}"),  # AWS; a PEM in base64
    ("AIza GOCSPX- ya29. 1//0", r"[\w.-]{20,}(?<!\.)"),  # Google
    ("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xoxd- xapp- xwfp-", r"[\w%-]{8,}"),  # Slack
    ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glsa_ glc_ sntrys_ sntryu_ whsec_ dckr_pat_", r"[\w+/=-]{16,}"),
    ("glpat- glrt- gldt- glptt- pypi-AgE AGE-SECRET-KEY- hvs. hvb. dp.st. dp.pt. ATATT3", r"[\w=-]{16,}"),
    ("sk_live_ sk_test_ rk_live_ rk_test_ shpat_ shpss_ dop_v1_ doo_v1_ lsv2_ lin_api_", r"\w{16,}"),
    ("hf_ npm_ gsk_ r8_ xai- pplx- NRAK- sbp_ ntn_ api_org_", r"[A-Za-z0-9]{20,}"),
    ("sk- nvapi- tskey- xkeysib-", r"(?=[\w-]{0,40}(?:[A-Z]|[a-z0-9]{20}))[\w-]{16,}"),
    ("SG.", r"[\w-]{16,40}\.[\w-]{16,}"),  # SendGrid
    ("dapi SK key-", r"[0-9a-f]{32}\b"),  # Databricks, Twilio, Mailgun
    ("$2a$ $2b$ $2y$ $argon2", r"[\w$./+=,]{40,}"),  # password hashes
)


def _token_pattern() -> re.Pattern[str]:
    """Each choice begins with a plain letter, which lets the search skip most positions."""
    starts = r"(?:(?<![A-Za-z0-9].)|(?<=\\[nrt].)|(?<=%[0-9A-F]{2}.)|(?<=\dm.))"  # or after an escape
    by_letter: dict[str, list[str]] = {}
    for prefixes, rest in _TOKENS:
        for prefix in prefixes.split():
            by_letter.setdefault(prefix[0], []).append(re.escape(prefix[1:]) + rest)
    return re.compile(
        "|".join(f"{re.escape(letter)}{starts}(?:{'|'.join(rests)})" for letter, rests in by_letter.items())
    )


TOKEN = _token_pattern()
