"""Run by the Python of a real vLLM, with no GPU: `python vllm_probe.py FUNCTION`, with JSON in and out."""

import contextlib
import importlib.util
import json
import sys
from types import SimpleNamespace


def parse(command_lines):
    """Exits, as vLLM does, at the first that it rejects."""
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    serve, parser = ServeSubcommand(), FlexibleArgumentParser()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = [parser.parse_args(["serve", *words]) for words in command_lines]
    for args in parsed:
        serve.validate(args)
    return [args.structured_outputs_config.disable_any_whitespace for args in parsed]


def grammar(cases):
    """For each schema and reply, whether the grammar that our servers compile allows the reply."""
    import xgrammar
    from xgrammar.testing import _is_grammar_accept_string

    return [
        _is_grammar_accept_string(
            xgrammar.Grammar.from_json_schema(json.dumps(schema), any_whitespace=False), reply
        )
        for schema, reply in cases
    ]


def make_model(folder):
    """Gemma 4's architecture and control tokens, with no weights: enough to render a request."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import Gemma4TextConfig, PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    marks = ("channel", "turn", "tool_call", "tool_response")
    inner.add_special_tokens(
        ["<eos>", '<|"|>', *(f"<|{each}>" for each in marks), *(f"<{each}|>" for each in marks)]
    )
    template = "{% for each in messages %}<|turn>{{ each.role }}\n{{ each.content }}<turn|>{% endfor %}"
    PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<eos>", chat_template=template
    ).save_pretrained(folder)
    Gemma4TextConfig(architectures=["Gemma4ForCausalLM"], dtype="bfloat16").save_pretrained(folder)


def shared_memory(paths):
    """In bytes, of each file's kernel as Triton compiles it for a T4 and Gemma 4's two head sizes."""
    return [[_compile(path, head_size) for head_size in (256, 512)] for path in paths]


def _compile(path, head_size):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    spec = importlib.util.spec_from_file_location("attention", path)
    module = sys.modules["attention"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.current_platform.get_device_capability = lambda *_: (7, 5)
    module.current_platform.is_device_capability_family = lambda *_: False
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", 75, 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
        )
    )
    kernel, compiled = module.kernel_unified_attention, []
    run = kernel.run
    kernel.run = lambda **given: compiled.append(run(**given | {"warmup": True}))
    query, cache = (torch.zeros(*shape, head_size, dtype=torch.float16) for shape in ((64, 8), (4, 16, 1)))
    module.unified_attention(
        q=query,
        k=cache,
        v=cache,
        out=query,
        cu_seqlens_q=torch.tensor([0, 64], dtype=torch.int32),
        max_seqlen_q=64,
        seqused_k=torch.tensor([64], dtype=torch.int32),
        max_seqlen_k=64,
        softmax_scale=1.0,
        causal=True,
        window_size=(511, 0) if head_size == 256 else (-1, -1),
        block_table=torch.zeros(1, 4, dtype=torch.int32),
        softcap=0,
        q_descale=None,
        k_descale=None,
        v_descale=None,
    )
    return compiled[0].metadata.shared


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):  # vLLM logs to standard output
        result = globals()[sys.argv[1]](json.load(sys.stdin))
    print(json.dumps(result))
