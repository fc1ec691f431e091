"""Shrinks the attention tiles in vLLM, so that Gemma 4 fits the 64 KiB of shared memory on a T4."""

import ast
import importlib.util
import sys
import textwrap
from pathlib import Path

TILES = {"TILE_SIZE_PREFILL", "TILE_SIZE_DECODE"}
NEEDED = {*TILES, "q", "head_size", "BLOCK_M", "launch_num_stages", "current_platform"}
CLAMP = """\
# gemma-sre: fit the shared memory of a GPU below compute capability 8.
capability = current_platform.get_device_capability()
if capability is not None and capability[0] < 8:
    row_bytes = head_size * q.element_size()
    while TILE_SIZE_PREFILL > 16 and (BLOCK_M + 2 * TILE_SIZE_PREFILL) * row_bytes > 60_000:
        TILE_SIZE_PREFILL //= 2
    while TILE_SIZE_DECODE > 16 and (BLOCK_M + 2 * TILE_SIZE_DECODE) * row_bytes > 60_000:
        TILE_SIZE_DECODE //= 2
    launch_num_stages = 1
"""


def names(nodes: list[ast.stmt], use: type = ast.expr_context) -> set[str]:
    found = (each for node in nodes for each in ast.walk(node))
    return {each.id for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


def patched(source: str) -> str:
    if CLAMP.splitlines()[0] in source:
        return source
    functions = {each.name: each.body for each in ast.parse(source).body if isinstance(each, ast.FunctionDef)}
    body = functions.get("unified_attention", [])
    end = max((at for at, each in enumerate(body, 1) if names([each], ast.Store) & TILES), default=0)
    before, after = body[:end], body[end:]
    missing = NEEDED - names(before) or {*TILES, "launch_num_stages"} - names(after, ast.Load)
    if changed := missing or {"BLOCK_M", "launch_num_stages"} & names(after, ast.Store):
        sys.exit(f"The T4 patch does not apply: unified_attention has changed around {sorted(changed)}.")
    lines = source.split("\n")
    lines.insert(before[-1].end_lineno or 0, "\n" + textwrap.indent(CLAMP, " " * before[-1].col_offset))
    return "\n".join(lines)


if __name__ == "__main__":
    vllm = importlib.util.find_spec("vllm")  # importing it would be slow, and log to standard output
    if vllm is None or vllm.origin is None:
        sys.exit("The T4 patch does not apply: vLLM is not installed.")
    path = Path(vllm.origin).parent / "v1/attention/ops/triton_unified_attention.py"
    if not path.is_file():
        sys.exit(f"The T4 patch does not apply: there is no {path}.")
    path.write_text(patched(path.read_text("utf-8")), "utf-8")
    print("Patched", path)
