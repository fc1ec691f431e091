"""`token`: put a Hugging Face token where the servers read it. The token is never an argument."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, SecretStr

from infra.capacity.base import HUB_TOKEN_ON_AWS, HUB_TOKEN_ON_GCP, SecretRef
from infra.core.errors import GemmaError, UsageError
from infra.platforms.deployment import Deployment
from jobs.capacity.locations import Project, Region, is_on_aws
from jobs.capacity.views.token import dry_run_card, stored_card
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.operations.commands import DryRun
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.token_guard import TokenExposed

_SHAPE = re.compile(r"hf_[\w-]{4,250}", re.ASCII)


class TokenArgs(Args):
    name: Annotated[str | None, Syntax("NAME", positional=True)] = Field(
        None, max_length=60, description="The deployment that needs it. Default: all that can read one."
    )
    region: Region = None
    project: Project = None
    dry_run: DryRun = False


def store_token(ctx: Context, args: TokenArgs) -> Result:
    deployments = _deployments(ctx, args)
    refs = _named_places(args) + [ref for each in deployments if (ref := each.token_secret)]
    refs = list(dict.fromkeys(refs))
    advice = [line for each in deployments if (line := each.token_advice)]
    if not refs:
        raise UsageError(
            "No deployment here reads a token from Secrets Manager or Secret Manager.",
            " ".join([*advice, "To store one anyway, give --region for AWS or --project for Google Cloud."]),
        )
    if args.dry_run:
        return Result(dry_run_card(refs, advice), {"would_store": _described(refs)}, private=True)
    if (typed := ctx.ui.ask_secret(f"It will be stored as {', and as '.join(map(str, refs))}.")) is None:
        return Result()
    token, stored, failures = checked(typed), [], []
    for ref in refs:
        try:
            ctx.adapters.secrets().put(ref, token)
        except GemmaError as error:
            failures.append(str(error))
        else:
            stored.append(ref)
            audit(ctx, "stored", f"a Hugging Face token as {ref}")
    document = {"stored": _described(stored), "failures": failures}
    return Result(stored_card(stored, failures, advice), document, ok=not failures, private=True)


def checked(typed: SecretStr) -> SecretStr:
    token = typed.get_secret_value().strip()
    if not _SHAPE.fullmatch(token):
        raise UsageError(
            "That is not a Hugging Face token, so nothing was stored.",
            "One starts with hf_. Make one that can only read, at huggingface.co/settings/tokens.",
        )
    return SecretStr(token)


def _deployments(ctx: Context, args: TokenArgs) -> list[Deployment]:
    if args.name:
        return [find_deployment(ctx, args.name)]
    return [] if args.region or args.project else list(all_deployments(ctx).values())


def _named_places(args: TokenArgs) -> list[SecretRef]:
    if args.region and not is_on_aws(args.region) and not args.project:
        raise UsageError("Google Cloud keeps a secret in a project, not a region.", "Give --project.")
    on_aws = (
        [SecretRef("aws", args.region, HUB_TOKEN_ON_AWS)] if args.region and is_on_aws(args.region) else []
    )
    return on_aws + ([SecretRef("gcp", args.project, HUB_TOKEN_ON_GCP)] if args.project else [])


def _described(refs: Iterable[SecretRef]) -> list[dict[str, Any]]:
    return [vars(ref) for ref in refs]


def advise_rotation(ctx: Context, args: Args) -> Result:
    raise TokenExposed


TOKEN = Command("token", store_token, TokenArgs, "ops", role="operator", effect="adds")
TOKEN_EXPOSED = Command("token-exposed", advise_rotation, Args, "ops")
