"""Find masked text in lines that are not masked yet."""

import re

from infra.core.redaction.pseudonyms import fragment_of, with_pseudonyms
from infra.core.redaction.values import PSEUDONYM

_SEPARATOR = r"(?:[\W_]|%2b|%40){0,4}"


class SearchText:
    """Plain text in any case, in which a pseudonym stands for every spelling of its value."""

    def __init__(self, text: str) -> None:
        self._text = text.casefold()
        self._fragment: re.Pattern[str] | None = None
        self.literal = text  # what a log service can filter by; `is_in` has the last word
        if fragments := [
            each for each in map(fragment_of, PSEUDONYM.findall(self._text)) if each is not None
        ]:
            self.literal = max(fragments, key=len)
            self._fragment = re.compile(_SEPARATOR.join(filter(str.isalnum, self.literal)))
            self._masked = _masked(text)

    def is_in(self, line: str) -> bool:
        folded = line.casefold()
        if self._text in folded:
            return True
        return bool(self._fragment and self._fragment.search(folded)) and self._masked in _masked(line)


def _masked(text: str) -> str:
    """What was masked on its own, as it was typed, may read as an id or a login in its line."""
    return with_pseudonyms(text, uncertain_too=True).casefold()
