"""`models` and `models copy`: which weights there are, and how to put some in a bucket."""

import re
import shlex
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from infra.capacity.base import Listing
from infra.catalog.models import WEIGHTS, ModelSpec, model_named
from infra.core.errors import Refused, UsageError
from jobs.capacity.locations import Project, Region, google_places, is_on_aws
from jobs.capacity.views.models import copy_card, weights_card
from jobs.deployments.inventory import all_deployments
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.parallel import in_parallel

_GARDEN = "gs://vertex-model-garden-public-us/gemma4"
_FOLDER = re.compile(r"(s3|gs)://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[\w.=+@-]{1,255}){0,29}", re.ASCII)


def _folder(url: str) -> str:
    if not _FOLDER.fullmatch(url := url.rstrip("/")) or ".." in url:
        raise ValueError("write it like s3://my-bucket/models or gs://my-bucket, with no spaces")
    return url


Folder = Annotated[str, AfterValidator(_folder)]


class ModelsArgs(Args):
    bucket: Annotated[Folder | None, Syntax("BUCKET", positional=True)] = Field(
        None, description="An s3:// or gs:// folder to look in, in place of the deployments'."
    )
    region: Region = None
    project: Project = None


class CopyArgs(Args):
    model: Annotated[str, Syntax("MODEL", positional=True)] = Field(
        max_length=200, description="Such as gemma-4-12b-qat, or a hub id."
    )
    bucket: Annotated[Folder, Syntax("BUCKET", positional=True)] = Field(
        description="The s3:// or gs:// folder to put it under."
    )
    garden: bool = Field(False, description="Copy from Model Garden's bucket, in place of the hub.")


def list_weights(ctx: Context, args: ModelsArgs) -> Result:
    if args.region and is_on_aws(args.region):
        raise UsageError(
            "--region is for Vertex AI's registry.", "For S3, give the bucket: models s3://NAME."
        )
    weights = ctx.adapters.weights()
    calls: dict[str, Callable[[], Listing]] = {
        url: partial(weights.in_bucket, url) for url in _folders(ctx, args.bucket)
    }
    for project, region in google_places(ctx, args.project, args.region):
        calls[f"Vertex AI's registry in {region} of {project}"] = partial(
            weights.in_registry, project, region
        )
    if ctx.ui.is_local:  # a worker's cache is of no use to anyone
        calls["This machine's hub cache"] = weights.in_hub_cache
    found, failures = in_parallel(calls)
    document = {
        "catalog": [
            {"alias": each.alias, "hub_id": each.hub_id, "precision": each.precision, "gib": each.gib}
            for each in WEIGHTS
        ],
        "places": [{"place": place, **asdict(listing)} for place, listing in found.items()],
        "failures": failures,
    }
    return Result(weights_card(found, failures), document, ok=args.bucket is None or args.bucket in found)


def _folders(ctx: Context, asked: str | None) -> list[str]:
    """The folder above each deployment's weights, where others are likely to be."""
    models = [(each.model or "").rstrip("/") for each in all_deployments(ctx).values()]
    in_buckets = [url for url in models if _FOLDER.fullmatch(url)]
    if asked is None:
        return list(
            dict.fromkeys(url if url == _bucket(url) else url.rpartition("/")[0] for url in in_buckets)
        )
    if not ctx.ui.is_trusted and _bucket(asked) not in map(_bucket, in_buckets):
        raise Refused(
            "From here I list only the buckets that my configuration names.",
            f"Run `gemma-sre models {asked}` in a shell.",
        )
    return [asked]


def _bucket(url: str) -> str:
    return "/".join(url.split("/")[:3])


def copy_weights(ctx: Context, args: CopyArgs) -> Result:
    model = model_named(args.model)
    if model.bucket_scheme:
        raise UsageError(
            f"{model.source} is in a bucket already.", "Give an alias or a hub id, then the bucket."
        )
    name = model.source.partition("/")[2]
    target = args.bucket if args.bucket.endswith(f"/{name}") else f"{args.bucket}/{name}"
    commands = [shlex.join(words) for words in _commands(model, name, target, from_garden=args.garden)]
    script = " &&\n  ".join(commands)
    document = {"model": model.source, "target": target, "commands": commands}
    verbatim = f'{script}\n# Then, in gemma-sre.toml: model = "{target}"'
    return Result(copy_card(model, target, script), document, verbatim=verbatim)


def _commands(model: ModelSpec, name: str, target: str, *, from_garden: bool) -> list[list[str]]:
    folder, rsync = f"./{name}", ["gcloud", "storage", "rsync", "--recursive"]
    fetch = ["hf", "download", model.source, "--local-dir", folder]
    if from_garden:
        if not (
            model.source.startswith("google/") and model.weights and not model.guessed and "qat" not in name
        ):
            raise Refused("I know only Google's unquantised Gemma 4 in Model Garden.", "Leave --garden out.")
        if target.startswith("gs://"):
            return [[*rsync, f"{_GARDEN}/{name}", target]]
        fetch = [*rsync, f"{_GARDEN}/{name}", folder]
    if target.startswith("gs://"):
        return [fetch, [*rsync, r"--exclude=^\.cache/", folder, target]]
    return [fetch, ["aws", "s3", "sync", folder, target, "--exclude", ".cache/*"]]


MODELS = Command("models", list_weights, ModelsArgs, "triage", needs_redis=False)
MODELS_COPY = Command("models copy", copy_weights, CopyArgs, "ops", needs_redis=False)
