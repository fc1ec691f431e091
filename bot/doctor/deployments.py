"""Each deployment: its platform, the right to change it, and its model if that is awake."""

from collections.abc import Callable, Sequence
from functools import partial

from bot.doctor.probes import Probe, ProbeResult
from bot.doctor.sources import log_probe
from infra.clouds.permissions import missing_for_discovery
from infra.core.errors import GemmaError, ModelCold
from infra.platforms.base import AccessChecker, NetworkChecker, PermissionChecker, Platform
from infra.platforms.deployment import Deployment
from jobs.deployments.failover import NoModel
from jobs.deployments.inventory import is_unmonitored
from jobs.runtime.context import Context

_MODEL_SECONDS = 10


def deployment_probes(ctx: Context, deployments: Sequence[Deployment]) -> list[Probe]:
    probes = [Probe(f"Deployment {each.name}", _Server(ctx, each).state) for each in deployments]
    if not deployments:
        detail = "It is optional: without one, a triage has evidence but no diagnosis."
        probes.append(Probe("Model", lambda: ProbeResult("skipped", detail, NoModel().fix)))
    if ctx.settings.discovery.log_groups:
        probes.append(Probe("Permissions for discovery", partial(_permissions, missing_for_discovery)))
    return probes


class _Server:
    def __init__(self, ctx: Context, deployment: Deployment) -> None:
        self._ctx, self._deployment, self._name = ctx, deployment, deployment.name
        self._platform: Platform = ctx.adapters.platform(deployment.platform)
        ref = self._platform.log_source(deployment)
        self._logs = [log_probe(ctx, ref)] if ref else []

    def state(self) -> ProbeResult:
        deployment, name = self._deployment, self._name
        if is_unmonitored(deployment):
            return ProbeResult("skipped", "Its watch is off, so it was not asked.", f"Try `health {name}`.")
        model = Probe(f"Model {name}", self._model)
        if not deployment.MANAGED:
            return ProbeResult("ok", "An external server.", then=[model])
        observed = self._platform.observe(deployment)
        then = []
        if isinstance(self._platform, PermissionChecker):
            missing = partial(self._platform.missing_permissions, deployment)
            then.append(Probe(f"Permissions for {name}", partial(_permissions, missing)))
        if isinstance(self._platform, AccessChecker):
            then.append(Probe(f"Access to {name}", partial(self._access, self._platform)))
        detail = f"It is {observed.state} on {deployment.platform}. {observed.detail}".strip()
        match observed.state:
            case "absent":
                self._platform.plan("deploy", deployment, observed)  # refuses a model that does not fit
                if isinstance(self._platform, NetworkChecker):
                    then.append(Probe(f"Network for {name}", partial(self._network, self._platform)))
                return ProbeResult("ok", detail, f"`deploy {name}` would start it.", then)
            case "failed":
                return ProbeResult("failed", detail, f"Run `logs {name}` to see why.", then)
            case "running":
                return ProbeResult("ok", detail, then=[*then, *self._logs, model])
        unasked = ProbeResult("skipped", f"It is {observed.state}, so it was not asked.")
        return ProbeResult("ok", detail, then=[*then, Probe(model.name, lambda: unasked)])

    def _access(self, platform: AccessChecker) -> ProbeResult:
        return ProbeResult("ok", platform.check_access(self._deployment))

    def _network(self, platform: NetworkChecker) -> ProbeResult:
        return ProbeResult("ok", platform.check_network(self._deployment))

    def _model(self) -> ProbeResult:
        """No completion: that would count as use, and put off an idle stop."""
        try:
            model = self._ctx.adapters.model(self._platform.endpoint(self._deployment), _MODEL_SECONDS)
            info = model.describe()
            model.check_health()
        except ModelCold as error:
            return ProbeResult("warning", error.cause, error.fix)
        context = "" if info.assumed else f", with a context of {info.context:,} tokens"
        return ProbeResult("ok", f"It serves {info.model}{context}.")


def _permissions(missing: Callable[[], list[str]]) -> ProbeResult:
    """Only ever a warning: a cloud's answer about a policy is not the same as trying."""
    try:
        lacking = missing()
    except GemmaError as error:
        return ProbeResult("skipped", f"They were not checked. {error.cause}", "See docs/permissions.md.")
    if lacking:
        return ProbeResult(
            "warning", f"These seem to be missing: {', '.join(lacking)}.", "See docs/permissions.md."
        )
    return ProbeResult("ok", "The main ones are granted.")
