# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf==0.19.0", "huggingface-hub==2.8.0", "numpy==2.4.6"]
# ///
"""Convert a SmolLM2 Instruct checkpoint to a Q8_0 GGUF file, without torch.

uv run --script scripts/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    unfinished = target.with_suffix(".part")  # so that an interrupted run leaves no broken model
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    vocabulary = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocabulary]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"])


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, values in tensors(folder / "model.safetensors"):
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp interleaves the rotary halves
            heads = config["num_attention_heads" if "q_proj" in key else "num_key_value_heads"]
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        name = names.get_name(key, try_suffixes=(".weight",))
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Widened to float32. NumPy has no bfloat16, so the safetensors library cannot read these."""
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + int(raw[:8].view("<u8")[0])
    header = json.loads(bytes(raw[8:start]))
    header.pop("__metadata__", None)
    for key, tensor in header.items():
        if tensor["dtype"] != "BF16":
            raise SystemExit(f"{key} is {tensor['dtype']}; only BF16 checkpoints can be converted.")
        first, last = tensor["data_offsets"]
        widened = raw[start + first : start + last].view("<u2").astype("<u4") << 16
        yield key, widened.view("<f4").reshape(tensor["shape"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a Hugging Face id, or a folder")
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as downloads:
        if not (folder := Path(args.model)).is_dir():
            folder = Path(downloads)
            for name in FILES:  # by name, since not every mirror lists a model's files
                hf_hub_download(args.model, name, local_dir=folder)
        convert(folder, args.target)


if __name__ == "__main__":
    main()
