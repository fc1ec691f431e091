"""`fit`: which GPUs hold a model, and the cheapest way to rent one."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from infra.catalog import memory
from infra.catalog.hardware import TPU_V6E
from infra.catalog.models import ALIASES, model_named
from infra.catalog.offers import compared_hardware, offers
from infra.catalog.serving import NOT_ON_A_TPU
from infra.core.errors import UsageError
from jobs.capacity.views.models import fit_card
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context


class FitArgs(Args):
    model: Annotated[str, Syntax("MODEL", positional=True)] = Field(
        max_length=1000, description="Such as gemma-4-12b-qat, or a hub id."
    )
    context: Annotated[int, Syntax("N")] = Field(8192, ge=256, description="The longest request, in tokens.")
    fp8_cache: bool = Field(False, description="Keep the KV cache in fp8, which doubles it.")


def fit(ctx: Context, args: FitArgs) -> Result:
    model = model_named(args.model)
    if model.weights is None:
        raise UsageError(
            f"The size of {model.source} is unknown: the catalog knows only Gemma 4.",
            f"Use one of {', '.join(ALIASES)}.",
        )
    if args.context > (longest := model.weights.size.max_context):
        raise UsageError(f"{args.model} takes at most {longest:,} tokens.", "Lower --context.")
    load = memory.Load(context=args.context, fp8_cache=args.fp8_cache)
    gpus = sorted(dict.fromkeys(hardware.gpu for hardware in compared_hardware()), key=lambda gpu: gpu.gib)
    gpus = [gpu for gpu in gpus if gpu != TPU_V6E or model.weights.precision not in NOT_ON_A_TPU]
    rooms = {gpu: memory.fit(model.weights, gpu, load) for gpu in gpus}
    if model.guessed:
        rooms = {gpu: replace(room, measured=False) for gpu, room in rooms.items()}
    found = offers(args.model, args.context, ("--kv-cache-dtype", "fp8") if args.fp8_cache else ())
    offered = [
        {
            "platform": offer.hardware.platform,
            "hardware": offer.hardware.name,
            "gpu": offer.hardware.gpu.label,
            "hourly_usd": offer.hardware.hourly_usd,
        }
        for offer in found
    ]
    data = {
        "model": model.source,
        "weights_gib": model.weights.gib,
        "ram_gib": model.ram_gib,
        "context": args.context,
        "gpus": [
            {
                "gpu": gpu.label,
                "gpu_gib": gpu.gib,
                "fits": room.fits,
                "kv_tokens": room.kv_tokens,
                "full_context_requests": round(room.requests, 1),
                "measured": room.measured,
            }
            for gpu, room in rooms.items()
        ],
        "cheapest": next(iter(offered), None),
        "platforms": offered,
    }
    return Result(fit_card(args.model, model, rooms, found), data)


FIT = Command("fit", fit, FitArgs, "ops", needs_redis=False)
