"""A line without its digits and hex letters: the cheap key by which nearly every line finds its pattern."""

import re

OUTCOME_MARK = b"\0"  # in a skeleton, before a number that may say how something went

# One expression for each first digit is five times as fast as one for all: `re` can skip ahead to a
# literal, but not to a set.
_MAYBE_STATUS = [re.compile(rb'%b(?<=[ =:"\t\n].)\d\d(?![\w.:-])' % digit) for digit in (b"4", b"5")]
_LONE_ZERO = re.compile(rb"0(?<=[ =:]0)(?![\w.:-])")
_SPELT = {
    b"%d" % code: OUTCOME_MARK + bytes(ord("G") + int(digit) for digit in str(code))
    for code in range(400, 600)
}
_VARIABLE_BYTES = b"0123456789abcdef"


def skeletons(lines: list[bytes], zeros: bool) -> list[bytes]:
    """Numbers that may be an HTTP error status stay in, and with `zeros` so does a lone 0."""
    text = b"\n".join(lines)
    for status in _MAYBE_STATUS:
        text = status.sub(lambda found: _SPELT[found[0]], text)
    if zeros:
        text = _LONE_ZERO.sub(OUTCOME_MARK, text)
    return text.translate(None, _VARIABLE_BYTES).split(b"\n")
