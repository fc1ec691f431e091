"""From a deployment to llama-server's arguments."""

import os.path
import re
from dataclasses import dataclass
from pathlib import Path

from infra.core.errors import Refused
from infra.platforms.deployment import Deployment

PROGRAM = "llama-server"
DEFAULT_MODEL = "gemma-4-e2b"
GEMMA_SIZES = {"e2b": "E2B", "e4b": "E4B", "12b": "12B", "26b": "26B-A4B", "31b": "31B"}
GEMMA = re.compile(rf"gemma-4-({'|'.join(GEMMA_SIZES)})(-qat)?", re.IGNORECASE)
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:\w+)?", re.ASCII)


@dataclass(frozen=True)
class GgufModel:
    name: str  # as the server calls the model
    source: str  # a hub repository, or an absolute path
    is_file: bool


def weights_of(deployment: Deployment) -> GgufModel:
    model = deployment.model or DEFAULT_MODEL
    if gemma := GEMMA.fullmatch(model):
        return GgufModel(model, f"google/gemma-4-{GEMMA_SIZES[gemma[1].lower()]}-it-qat-q4_0-gguf", False)
    looks_like_file = model.lower().endswith(".gguf") or model.startswith(("/", "~", "."))
    if looks_like_file and model.isprintable() and "://" not in model:
        path = Path(os.path.expanduser(model)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
        return GgufModel(re.sub(r"[^\w.-]+", "-", path.stem), str(path), True)
    if HUB_ID.fullmatch(model):
        return GgufModel(model, model, False)
    raise Refused(
        f"llama.cpp cannot load {model!r}.",
        f"Give a .gguf file, a hub repository of GGUF files, or a Gemma 4 size such as {DEFAULT_MODEL}.",
    )


def arguments_for(deployment: Deployment) -> tuple[str, ...]:
    """All but the address, which is chosen at launch."""
    weights = weights_of(deployment)
    source = ("--model", weights.source) if weights.is_file else ("--hf-repo", weights.source, "--no-mmproj")
    return (*source, "--alias", weights.name, "--ctx-size", str(deployment.context), "--jinja", "--metrics")
