"""Search raw lines as a reader would see them, or a masked value could be spelt out letter by letter."""

import re

from infra.core.redaction.masking import redact_secrets
from infra.core.redaction.pseudonyms import fragment_of, with_pseudonyms
from infra.core.redaction.values import PSEUDONYM

_SEPARATOR = r"(?:[\W_]|%2b|%40){0,4}"
_NUMBER_OR_ID = re.compile(r"\d[\da-f-]*")


class SearchText:
    """Plain text in any case. Personal data is found by its whole value or its pseudonym, in any spelling."""

    def __init__(self, text: str) -> None:
        self._text = text.casefold()
        self._pseudonymous = _with_all_pseudonyms(text)
        self._patterns_shown: set[str] = set()
        fragments = map(fragment_of, PSEUDONYM.findall(self._pseudonymous))
        fragment = max((each for each in fragments if each is not None), key=len, default=None)
        self._fragment = (
            None if fragment is None else re.compile(_SEPARATOR.join(filter(str.isalnum, fragment)))
        )
        # What a log service can filter by; `is_in` has the last word.
        self.literal = fragment if fragment is not None and PSEUDONYM.search(self._text) else text

    def may_be_in(self, text: str) -> bool:
        """Quick, to pass over many lines at once."""
        folded = text.casefold()
        return self._text in folded or bool(self._fragment and self._fragment.search(folded))

    def is_in(self, line: str, above: str = "") -> bool:
        folded = line.casefold()
        if self._text in folded and self._is_shown(line, folded, above):
            return True
        if self._fragment and self._fragment.search(folded):
            return self._pseudonymous in _with_all_pseudonyms(_shown(line, above))
        return False

    def _is_shown(self, line: str, folded: str, above: str) -> bool:
        """Masking is slow, so one line answers for those that differ from it only in numbers and ids."""
        pattern = _NUMBER_OR_ID.sub("0", _context(line, above) + folded.replace(self._text, "\0"))
        if pattern in self._patterns_shown or self._text in with_pseudonyms(_shown(line, above)).casefold():
            self._patterns_shown.add(pattern)
            return True
        return False


def _context(line: str, above: str) -> str:
    """In YAML, only the line above may say that an indented value is a secret."""
    return f"{above}\n" if above and line[:1].isspace() else ""


def _shown(line: str, above: str) -> str:
    """Without its secrets. Nothing, if one of them would be missed once the line stands alone."""
    alone, context = redact_secrets(line), _context(line, above)
    return alone if not context or redact_secrets(context + line).endswith(alone) else ""


def _with_all_pseudonyms(text: str) -> str:
    """A value that is masked in its line may read as an id or a login when typed alone, and the reverse."""
    return with_pseudonyms(text, uncertain_too=True).casefold()
