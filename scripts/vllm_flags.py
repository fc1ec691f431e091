"""Prints what `vllm serve` accepts. Run it with the pinned release's own Python whenever IMAGE changes:

docker run --rm -i --entrypoint python3 IMAGE - <scripts/vllm_flags.py >infra/catalog/vllm_flags.json
"""

import argparse
import json
import os

os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_LOGGING_STREAM": "ext://sys.stderr"}

import vllm
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser

# vLLM checks the last three only after it has parsed the command line. The first depends on the machine.
CHOICES = {
    "--mm-processor-device": ["auto", "cpu", "cuda"],
    "--quantization": QUANTIZATION_METHODS,
    "--reasoning-parser": ReasoningParserManager.list_registered(),
    "--tool-call-parser": ToolParserManager.list_registered(),
}
SAMPLES = {"text": "word", "number": "0.5", "integer": "1", "json": "{}"}  # the widest kind first


def accepts(action: argparse.Action, value: str) -> bool:
    try:
        (action.type or str)(value)
    except Exception:
        return False
    return True


def value_of(action: argparse.Action) -> str | list[str]:
    """Its choices, or its kind. vLLM wraps its types in functions, so the kind is found by trying them."""
    if action.nargs == 0:
        return "none"
    if action.nargs is not None:
        return "any" if action.nargs in "?*" else "several"
    if choices := CHOICES.get(action.option_strings[0], action.choices):
        return sorted(map(str, choices))
    if accepts(action, "{}") and not accepts(action, "word"):
        return "json"
    return next((kind for kind, sample in SAMPLES.items() if accepts(action, sample)), "text")


parser = ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())
flags, short = {}, {}
for action in parser._actions:
    long = [name for name in action.option_strings if name.startswith("--") and name != "--help"]
    flags |= dict.fromkeys(long, value_of(action))
    short |= {name: long[0] for name in action.option_strings if long and name not in long}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(flags[name])}" for name in sorted(flags))
print(f'{{"version": "{vllm.__version__}",\n"short": {json.dumps(short)},\n"flags": {{\n{lines}\n}}}}')
