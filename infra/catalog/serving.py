"""From a deployment to the hardware, image and arguments that will serve it, or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from infra.catalog.flags import Flags, as_words
from infra.catalog.hardware import (
    DISK_GIB,
    LARGE_DISK_GIB,
    LARGE_WEIGHTS_GIB,
    T4,
    TPU_V6E,
    Hardware,
    hardware_named,
)
from infra.catalog.memory import Fit, Load, fit
from infra.catalog.models import B12, WEIGHTS, ModelSpec, in_fp8, model_named
from infra.catalog.refusals import refuse_known_failures, refuse_unknown_flags, too_old
from infra.catalog.t4 import PatchedImage
from infra.catalog.vllm import (
    EARLIER_TPU_IMAGE,
    TPU_IMAGE,
    gpus_asked,
    is_stock,
    server_flags,
    stock_image,
    wants_fp8,
)
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment
from infra.platforms.registry import platform_config

BUCKET_SCHEMES = {"aws": "s3", "gcp": "gs"}
NOT_ON_A_TPU = ("w4a16", "nvfp4")  # precisions that the stock TPU image cannot load
TPU_IMAGES = (TPU_IMAGE, EARLIER_TPU_IMAGE)


@dataclass(frozen=True)
class Serving:
    model: ModelSpec
    hardware: Hardware
    image: str
    flags: Flags
    fit: Fit | None  # None: the model's size is unknown
    patched: PatchedImage | None = None  # what must be built from `image`, and run in its place

    @property
    def max_sequences(self) -> int:
        return int(self.flags["--max-num-seqs"][0])

    @property
    def disk_gib(self) -> int:
        if not platform_config(self.hardware.platform).DISK_USD_PER_GB_MONTH:
            return 0
        weights = self.model.weights
        small = weights and weights.gib < LARGE_WEIGHTS_GIB and self.hardware.gpu != TPU_V6E
        return DISK_GIB if small else LARGE_DISK_GIB

    @property
    def fits(self) -> bool:
        """As far as is known."""
        return (self.fit is None or self.fit.fits) and self.model.ram_gib <= self.hardware.memory_gib

    def arguments(self, port: int, mounted_at: str | None = None) -> tuple[str, ...]:
        """What follows `vllm serve`. Weights in a bucket are streamed, unless they are mounted."""
        flags: Flags = {"--host": ("0.0.0.0",), "--port": (str(port),)}
        if self.model.bucket_scheme and not mounted_at:
            flags["--load-format"] = ("runai_streamer",)
        return (mounted_at or self.model.source, *as_words(flags | self.flags))

    @property
    def warnings(self) -> list[str]:
        found = []
        name, hardware = self.model.source, self.hardware
        if self.fit is None:
            found.append(f"The size of {name} is unknown, so nothing checked that it fits {hardware}.")
        elif not self.fits:
            found.append(f"Going by its name, {name} does not fit {hardware}.")
        elif self.fit.requests < 2:
            found.append(f"{hardware} has room for only one request of the full {self.fit.context:,} tokens.")
        if "@" not in self.image and self.image.rpartition("/")[2].partition(":")[2] in ("", "latest"):
            found.append(f"{self.image} is not pinned to a release, so it may differ at the next deploy.")
        if hardware.gpu == TPU_V6E and self.model.weights and self.model.weights.size == B12:
            found.append("vLLM does not list 12B among the models that it has tested on a TPU.")
        if self.patched:
            found.append("A T4 needs a patch to vLLM, which the first boot applies. `config` shows it.")
        elif hardware.gpu == T4 and self.image.removeprefix("docker.io/").startswith("vllm/"):
            found.append(f"{self.image} is not patched for a T4. Without `image`, the stock one would be.")
        return found


def serving_for(
    deployment: Deployment, current: str | None = None, exists: Callable[[Serving], bool] = lambda _: False
) -> Serving:
    """On the hardware that the deployment names; else on `current`, if that fits; else the cheapest.

    `exists` says whether a server is the one that the platform has now. If an earlier release made that
    from these same settings, it is kept: new defaults are no reason to restart it.
    Raises Refused for what cannot work, naming hardware that would.
    """
    model = model_named(deployment.model or "")
    _refuse_unloadable(deployment, model)
    asked = deployment.instance_type or deployment.gpu
    name = hardware_named(deployment.platform, asked).name if asked else current
    named = [hardware for hardware in deployment.hardware_options() if hardware.name == name]
    kept = next(filter(exists, (_on(each, deployment, model, earlier=True) for each in named)), None)
    if kept and _older_than_its_model(kept):  # it has never served, so nothing is lost
        kept = None
    if kept and name == current:
        return kept
    chosen = _choose(deployment, model, current)
    if chosen.patched and not deployment.BUILDS_IMAGES:
        raise Refused(
            f"The stock image, {chosen.image}, fails on a T4: its kernels need more shared memory.",
            "Set `image` to a patched build. Once gemma-sre.toml names the T4's `instance_type`, "
            f"`config {deployment.name}` prints the commands that make one.",
        )
    return kept if kept and not chosen.patched else chosen


def image_to_build(deployment: Deployment) -> PatchedImage | None:
    """Raises Refused."""
    return _choose(deployment, model_named(deployment.model or ""), None).patched


def _choose(deployment: Deployment, model: ModelSpec, current: str | None) -> Serving:
    options = [_on(hardware, deployment, model) for hardware in deployment.hardware_options()]
    fitting = [option for option in options if _would_offer(option)]
    if asked := deployment.instance_type or deployment.gpu:
        chosen = _on(hardware_named(deployment.platform, asked), deployment, model)
    else:
        kept = [option for option in options if option.fits and option.hardware.name == current]
        chosen = (kept or fitting or [max(options, key=_gpu_gib)])[0]
    if is_stock(chosen.image):
        refuse_unknown_flags(chosen.flags)
    refuse_known_failures(chosen.flags, model, chosen.hardware)
    if chosen.fit and not chosen.fits and not (asked and model.guessed):  # a guess never overrules the user
        raise _does_not_fit(deployment, chosen, chosen.fit, fitting, options)
    if _too_quantised_for_a_tpu(chosen):
        raise Refused(
            f"{chosen.image} cannot load 4-bit weights such as {deployment.model}.",
            "Use the model without -qat, a GPU, or an `image` that can.",
        )
    if _older_than_its_model(chosen):
        raise Refused(f"{chosen.image} is older than 12B, and cannot load it.", "Remove `image`.")
    return chosen


def _on(hardware: Hardware, deployment: Deployment, model: ModelSpec, *, earlier: bool = False) -> Serving:
    flags = server_flags(deployment, model, hardware, earlier=earlier)
    weights = model.weights
    if weights and weights.precision == "bf16" and wants_fp8(flags, "--quantization"):
        weights = in_fp8(weights)
    if weights and deployment.extra_weights_gib:
        weights = replace(weights, gib=weights.gib + deployment.extra_weights_gib)
    load = Load(
        context=deployment.context,
        gpus=gpus_asked(flags),
        utilisation=float(flags["--gpu-memory-utilization"][0]),
        fp8_cache=wants_fp8(flags, "--kv-cache-dtype"),
        batch_tokens=int(flags.get("--max-num-batched-tokens", ("0",))[0]) or None,
    )
    room = fit(weights, hardware.gpu, load) if weights else None
    if room and model.guessed:
        room = replace(room, measured=False)
    image = deployment.image or stock_image(deployment, hardware, earlier=earlier)
    patched = PatchedImage(image) if hardware.gpu == T4 and is_stock(image) and not earlier else None
    return Serving(model, hardware, image, flags, room, patched)


def _would_offer(option: Serving) -> bool:
    hardware = option.hardware
    if hardware.gpu == T4 or (hardware.gpu == TPU_V6E and option.image not in TPU_IMAGES):
        return False  # someone's own image is for a GPU unless they ask for a TPU
    if too_old(hardware.gpu, option.flags, option.model):
        return False
    return option.fits and gpus_asked(option.flags) <= hardware.gpus and not _too_quantised_for_a_tpu(option)


def _too_quantised_for_a_tpu(option: Serving) -> bool:
    weights = option.model.weights
    return option.image in TPU_IMAGES and weights is not None and weights.precision in NOT_ON_A_TPU


def _older_than_its_model(option: Serving) -> bool:
    weights = option.model.weights
    return option.image == EARLIER_TPU_IMAGE and weights is not None and weights.size == B12


def _gpu_gib(option: Serving) -> float:
    return option.hardware.gpu.gib * option.hardware.gpus


def _refuse_unloadable(deployment: Deployment, model: ModelSpec) -> None:
    if "gguf" in model.source.lower():
        raise Refused(f"vLLM cannot load GGUF weights such as {model.source}.", "Use a -qat model instead.")
    own = deployment.CLOUD and BUCKET_SCHEMES[deployment.CLOUD]
    if own and model.bucket_scheme not in (None, own):
        raise Refused(
            f"A server on {deployment.platform} has no credentials for {model.bucket_scheme}:// buckets.",
            f"Copy the weights to {own}://, or give a hub id.",
        )
    if model.weights and deployment.context > (longest := model.weights.size.max_context):
        raise Refused(f"{deployment.model} takes at most {longest:,} tokens.", "Lower `context`.")


def _does_not_fit(
    deployment: Deployment, chosen: Serving, room: Fit, fitting: list[Serving], options: list[Serving]
) -> Refused:
    if room.fits:
        larger = [each for each in options if each.fits and each.hardware.gpu == chosen.hardware.gpu]
        return Refused(
            f"{deployment.model} does not fit {chosen.hardware}: loading it takes {chosen.model.ram_gib:.1f} "
            f"GiB of the machine's own memory (RAM), which is {chosen.hardware.memory_gib} GiB.",
            next((f"It fits {_offer(each.hardware)}." for each in larger + fitting), "Use a smaller model."),
        )
    cause = (
        f"{deployment.model} does not fit {chosen.hardware}: {room.weights_gib:.1f} GiB of weights and one "
        f"request of {room.context:,} tokens need more than its {_gpu_gib(chosen):.1f} GiB allow "
        f"({'measured' if room.measured else 'estimated'})."
    )
    cheapest = {(option.hardware.gpu, option.hardware.gpus): option for option in reversed(fitting)}
    offers = [_offer(option.hardware) for option in fitting if option in cheapest.values()][:3]
    fixes = [f"It fits {' or '.join(offers)}."] if offers else []
    if room.kv_tokens:
        fixes.append("A shorter `context` may fit here.")
    size = chosen.model.weights and chosen.model.weights.size
    for alias in (weights.alias for weights in WEIGHTS if weights.size == size and weights.alias):
        if _on(chosen.hardware, deployment, model_named(alias)).fits:
            fixes.append(f"{alias} fits here.")
    return Refused(cause, " ".join(fixes) or "Use a smaller model.")


def _offer(hardware: Hardware) -> str:
    return str(hardware) + (f" at ${hardware.hourly_usd:.2f} an hour" if hardware.hourly_usd else "")
