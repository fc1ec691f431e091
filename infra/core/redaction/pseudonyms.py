"""Replace personal data with pseudonyms, such as [email-3f9a1c0b7e55d2a4b6].

A pseudonym is a keyed hash of the value and a fragment of it, encrypted. So whoever has the key can have a
log service filter for a pseudonym, and the value itself is never stored or sent anywhere.

Each half is encrypted with a keyed hash of the other (a Feistel network). Changing a digit then scrambles the
whole fragment, so searching for altered pseudonyms tells a reader nothing about it.
"""

import hmac
import os
from collections.abc import Callable

from infra.core.redaction.values import FRAGMENT_BYTES

_HASH_BYTES = 4
_KEY_UNTIL_CONFIGURED = os.urandom(32)

_key: Callable[[], bytes] | None = lambda: _KEY_UNTIL_CONFIGURED  # noqa: E731


def use_key(key: Callable[[], bytes] | None) -> None:
    """For the whole process. `key` is called only when personal data is found. None turns masking off."""
    global _key
    _key = key


def with_pseudonyms(text: str, *, uncertain_too: bool = False) -> str:
    if (key := _key) is None:
        return text
    from infra.core.redaction.personal import personal_data  # `help` need not compile its patterns

    pieces, position = [], 0
    for found in personal_data(text):
        if found.certain or uncertain_too:
            pieces += [
                text[position : found.start],
                _pseudonym(key(), found.kind, found.value, found.fragment),
            ]
            position = found.end
    return "".join([*pieces, text[position:]])


def fragment_of(digits: str) -> str | None:
    """Text that is in every line with this pseudonym's value. None if another key made the pseudonym."""
    if (key := _key) is None:
        return None
    packed = bytes.fromhex(digits)
    head, tail = packed[:_HASH_BYTES], packed[_HASH_BYTES:]
    fragment = _xor(tail, key(), _xor(head, key(), tail)).rstrip(b"\0")
    return fragment.decode() if fragment.isascii() and fragment.decode().isprintable() else None


def _pseudonym(key: bytes, kind: str, value: str, fragment: str) -> str:
    digest = hmac.digest(key, f"{kind} {value}".encode(), "sha256")[:_HASH_BYTES]
    in_ascii = max(fragment.encode("ascii", "replace").split(b"?"), key=len)
    tail = _xor(in_ascii.ljust(FRAGMENT_BYTES, b"\0"), key, digest)
    return f"[{kind}-{_xor(digest, key, tail).hex()}{tail.hex()}]"


def _xor(data: bytes, key: bytes, other_half: bytes) -> bytes:
    pad = hmac.digest(key, b"pad " + other_half, "sha256")
    return bytes(one ^ other for one, other in zip(data, pad, strict=False))
