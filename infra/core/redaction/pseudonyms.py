"""Replace personal data with pseudonyms, such as [email-3f9a1c0b7e55d2a4b6].

The first 8 digits are a keyed hash of the value. The other 10 are its fragment, encrypted with a second
keyed hash of the first. So whoever has the key can have a log service filter for a pseudonym, and the value
itself is never stored or sent anywhere.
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
    fragment = _xor(key(), packed[:_HASH_BYTES], packed[_HASH_BYTES:]).rstrip(b"\0")
    return fragment.decode() if fragment.isascii() and fragment.decode().isprintable() else None


def _pseudonym(key: bytes, kind: str, value: str, fragment: str) -> str:
    digest = hmac.digest(key, f"{kind} {value}".encode(), "sha256")[:_HASH_BYTES]
    in_ascii = max(fragment.encode("ascii", "replace").split(b"?"), key=len)
    encrypted = _xor(key, digest, in_ascii.ljust(FRAGMENT_BYTES, b"\0"))
    return f"[{kind}-{digest.hex()}{encrypted.hex()}]"


def _xor(key: bytes, digest: bytes, data: bytes) -> bytes:
    pad = hmac.digest(key, b"fragment " + digest, "sha256")
    return bytes(one ^ other for one, other in zip(data, pad, strict=False))
