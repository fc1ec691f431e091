"""`config`, `health` and `metrics`."""

from pydantic import Field

from agents.health.server_metrics import digest
from infra.core.errors import ModelCold, ModelError
from infra.core.redaction import redact
from infra.platforms.deployment import Deployment
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, PROBE, with_model
from jobs.deployments.inventory import DeploymentName, find_deployment
from jobs.deployments.state import load_state, on_saved_hardware
from jobs.deployments.views.metrics import metrics_card, raw_metrics_card
from jobs.deployments.views.settings import config_card
from jobs.deployments.views.status import healthy_card, unhealthy_card
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context


class ConfigArgs(Args):
    name: DeploymentName = None


def config(ctx: Context, args: ConfigArgs) -> Result:
    deployment = find_deployment(ctx, args.name)
    state = load_state(ctx.store, deployment.name)
    text = on_saved_hardware(state.hardware, deployment, ctx.adapters.platform(deployment.platform).render)
    document = {
        "deployment": deployment.name,
        "platform": deployment.platform,
        "overrides": state.overrides,
        "config": text,
    }
    return Result(config_card(deployment.name, text, state.overrides), document, verbatim=text)


CONFIG = Command("config", config, ConfigArgs, "ops", needs_redis=False)


class HealthArgs(Args):
    name: DeploymentName = None


def health(ctx: Context, args: HealthArgs) -> Result:
    name = find_deployment(ctx, args.name).name
    try:
        model, reply = with_model(ctx, lambda each: (each.describe().model, each.complete(PROBE)), on=name)
    except ModelError as error:
        failure = {"deployment": name, "healthy": False, "cause": error.cause, "fix": error.fix}
        return Result(unhealthy_card(name, error), failure, ok=False)
    first = reply.first_token_seconds
    timing = {"seconds": round(reply.seconds, 3), "ttft_ms": first and round(first * 1000, 1)}
    return Result(
        healthy_card(name, model, reply), {"deployment": name, "healthy": True, "model": model, **timing}
    )


HEALTH = Command("health", health, HealthArgs, "model", timeout=MODEL_JOB_TIMEOUT, needs_redis=False)


_READ_SECONDS = 10


class MetricsArgs(Args):
    name: DeploymentName = None
    raw: bool = Field(False, description="The server's own Prometheus text.")


def read_metrics(ctx: Context, deployment: Deployment) -> str:
    """Never wakes a sleeping server. Raises GemmaError."""
    platform, name = ctx.adapters.platform(deployment.platform), deployment.name
    if deployment.SCALES_TO_ZERO and platform.observe(deployment).state == "sleeping":
        raise ModelCold(
            f"{name} is asleep, and reading its metrics would start a billed GPU.",
            f"`status {name}` describes it without waking it.",
        )
    return redact(ctx.adapters.model(platform.endpoint(deployment), _READ_SECONDS).metrics())


def metrics(ctx: Context, args: MetricsArgs) -> Result:
    deployment = find_deployment(ctx, args.name)
    name, text = deployment.name, read_metrics(ctx, deployment)
    if args.raw:
        return Result(raw_metrics_card(name, text), {"deployment": name, "raw": text}, verbatim=text)
    found = digest(text)
    return Result(metrics_card(name, found), {"deployment": name, **found.model_dump()})


METRICS = Command("metrics", metrics, MetricsArgs, "ops", needs_redis=False)
