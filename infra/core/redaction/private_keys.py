"""Private keys in PEM form, whole or in part."""

import re
from collections.abc import Iterator
from itertools import pairwise

from infra.core.redaction.values import MASK

_PEM_MARK = re.compile(r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_PEM_BREAK = re.compile(r"(\r?\n|(?:\\{1,4}[rn])+)")
_PEM_BODY = re.compile(r"(?:[A-Za-z0-9+/]|\\/){16,}+=*|(?<![\w+/])[A-Za-z0-9+/]{2,15}+=+(?![\w\"'\[])")
_PEM_LAST = re.compile(r"(?<![\w+/=.-])[\w+/=.-]++(?=[\s\"'},]{0,8}$)")
_PEM_LONGEST = 64_000
# One line of a key, as a log service hands them over. Keys are wrapped at 64 columns, or 70 for OpenSSH.
_PEM_LINE = re.compile(r"(?m)(?<![^\s\"])[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?(?=\"|\r?$)")


def without_private_keys(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _without_blocks(text)
    return _PEM_LINE.sub(lambda line: MASK if _is_base64(line[0]) else line[0], text)


def _without_blocks(text: str) -> str:
    """Either end of a key may have been cut off, and each of its lines may have a log's prefix."""
    pieces = _PEM_MARK.split(text)
    stretches, kinds = pieces[::2], ["END", *pieces[1::2], "BEGIN"]
    masked = [
        _between_marks(stretch, opened=before == "BEGIN", closed=after == "END")
        for stretch, (before, after) in zip(stretches, pairwise(kinds), strict=True)
    ]
    result = [masked[0]]
    for index, mark in enumerate(_PEM_MARK.finditer(text)):
        body = index + (mark[1] == "BEGIN")
        result += [mark[0] if masked[body] == stretches[body] else MASK, masked[index + 1]]
    return re.sub(r"(?<=\[REDACTED\])(?:(?:\\{1,4}[rn]| ){0,4}\[REDACTED\])++", "", "".join(result))


def _between_marks(stretch: str, opened: bool, closed: bool) -> str:
    if not (opened or closed):
        return stretch
    pieces = _PEM_BREAK.split(stretch)
    lines = list(range(0, len(pieces), 2))
    whole = opened and closed and len(stretch) < _PEM_LONGEST
    body = lines if whole else list(_while_key(pieces, lines if opened else lines[::-1]))
    for index in body:
        pieces[index] = _PEM_BODY.sub(MASK, pieces[index])
    if closed and (whole or (body and not opened)):  # a key's last line can be of any length
        last = max(len(pieces) - 3, 0)
        pieces[last] = _PEM_LAST.sub(MASK, pieces[last])
    elif opened and body:
        pieces[body[-1]] = _PEM_LAST.sub(MASK, pieces[body[-1]])
    return "".join(pieces)


def _while_key(pieces: list[str], lines: list[int]) -> Iterator[int]:
    """The lines that look like a key, going away from its mark until one does not."""
    for count, index in enumerate(lines):
        line = pieces[index]
        is_key = any(map(_is_base64, _PEM_BODY.findall(line) + _PEM_LAST.findall(line)))
        if is_key or (count and re.fullmatch(r"[A-Za-z0-9+/]{1,15}", line)):
            yield index
        elif count == 0 or not line.strip() or "Proc-Type" in line or "DEK-Info" in line:
            continue
        elif count > 1:
            return


def _is_base64(run: str) -> bool:
    """Unlike a hash, a word or a path, it has capitals all through."""
    mixed = sum(map(str.isupper, run[1:])) * 6 > len(run) and any(map(str.islower, run))
    return mixed and not run.replace("/", "").isalpha()
