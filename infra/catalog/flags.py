"""A deployment's `vllm_args`, read as flags so that they can replace ours and be checked."""

import math
import re
from collections.abc import Sequence

from infra.core.errors import UsageError

Flags = dict[str, tuple[str, ...]]

_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*", re.ASCII)
_SHORT = {"-tp": "--tensor-parallel-size", "-q": "--quantization"}
_SECRET = "would put a secret in the configuration and on the command line"
_NOT_YOURS = {
    "--api-key": (_SECRET, "Remove it: the platform guards the endpoint."),
    "--hf-token": (_SECRET, "Remove it, and keep the token in the platform's secret store."),
    "--host": ("is set by the platform", "Remove it."),
    "--port": ("is set by the platform", "Remove it."),
    "--model": ("has a key of its own", "Set `model` instead."),
    "--max-model-len": ("has a key of its own", "Set `context` instead."),
}
_UPPER_LIMITS = {
    "--gpu-memory-utilization": 1.0,
    "--max-num-batched-tokens": 2**20,
    "--max-num-seqs": 2**20,
    "--tensor-parallel-size": 8,
}


def read_flags(words: Sequence[str]) -> Flags:
    """Raises UsageError. As in vLLM, `--a_b=c` is `--a-b c`, and the last of a repeated flag wins."""
    flags: Flags = {}
    flag = None
    for word in words:
        name, has_value, value = word.partition("=")
        if not word.isprintable():
            raise UsageError("`vllm_args` holds a line break or a control character.", "Remove it.")
        if _FLAG.fullmatch(name):
            head, dot, key = name.partition(".")
            flag = _SHORT.get(head, head.replace("_", "-")) + dot + key
            flags[flag] = (value,) if has_value else ()
        elif flag is None or word.startswith("--"):
            raise UsageError(
                f"`vllm_args` has {word.partition(' ')[0]!r}… where one flag should be.",
                'Give each word as its own item: ["--max-num-seqs", "64"].',
            )
        else:
            flags[flag] += (word,)
    for name, values in flags.items():
        _check(name, values)
    return flags


def as_words(flags: Flags) -> tuple[str, ...]:
    return tuple(word for flag, values in flags.items() for word in (flag, *values))


def _check(flag: str, values: tuple[str, ...]) -> None:
    if flag in _NOT_YOURS:
        problem, fix = _NOT_YOURS[flag]
        raise UsageError(f"{flag} in `vllm_args` {problem}.", fix)
    if limit := _UPPER_LIMITS.get(flag):
        try:
            (number,) = map(type(limit), values)
        except ValueError:
            number = math.nan
        if not 0 < number <= limit:
            kind = "number" if isinstance(limit, float) else "whole number"
            raise UsageError(f"{flag} in `vllm_args` needs one {kind}.", f"Give one above 0, up to {limit}.")
