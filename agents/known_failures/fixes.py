"""Which of our own changes may cure a failure on one deployment. Nothing here changes anything."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agents.known_failures.entries import Figures, known_failures
from agents.known_failures.results import MAX_LABEL_CHARS, Action, FailureMatch
from infra.catalog.flags import as_words, read_flags
from infra.catalog.hardware import Hardware, offered_on
from infra.catalog.models import WEIGHTS, model_named
from infra.catalog.serving import serving_for
from infra.catalog.vllm import stock_image
from infra.core.errors import GemmaError
from infra.platforms.deployment import Deployment, Observed

MAX_ACTIONS = 2
CONTEXT_STEP = 256  # rounding down to this leaves a little room: free memory differs between starts
USEFUL_CONTEXT = 2048  # below this, a triage has little room for evidence


@dataclass(frozen=True)
class _Case:
    deployment: Deployment
    observed: Observed | None
    figures: Figures

    @property
    def state(self) -> str:
        return self.observed.state if self.observed else "unknown"

    @property
    def may_be_up(self) -> bool:
        return self.state in ("starting", "running", "sleeping", "unknown")

    def tokens(self, figure: str) -> int | None:
        value = self.figures.get(figure)
        return value if isinstance(value, int) else None

    @cached_property
    def hardware(self) -> Hardware | None:
        """What it failed on: as it asks, else as it was found, else as the catalog would choose."""
        offered = {each.name: each for each in offered_on(self.deployment.platform)}
        asked = (self.deployment.instance_type or self.deployment.gpu or "").lower().removeprefix("nvidia-")
        if name := asked or (self.observed and self.observed.hardware):
            return offered.get(name)
        try:
            return serving_for(self.deployment).hardware if self.deployment.RUNS_VLLM else None
        except GemmaError:
            return None

    def redeploy(self, label: str, **overrides: Any) -> Action | None:
        """None unless the result is valid and fits, on the present hardware unless it names another."""
        kept = self.on(self.hardware) if self.hardware else {}
        try:
            changed = Deployment.model_validate(self.deployment.model_dump() | kept | overrides)
            if self.deployment.RUNS_VLLM and not serving_for(changed).fits:
                return None
        except (ValueError, GemmaError):
            return None
        short = label if len(label) <= MAX_LABEL_CHARS else f"{label[: MAX_LABEL_CHARS - 1]}…"
        return Action(verb="deploy", overrides=overrides, label=short)

    def on(self, hardware: Hardware) -> dict[str, str]:
        by_gpu = self.deployment.takes("gpu") and hardware.name == hardware.gpu.name
        return {"gpu" if by_gpu else "instance_type": hardware.name}

    def move(self, is_better: Callable[[Hardware, Hardware], bool]) -> Action | None:
        """To the cheapest hardware that is better than the present, and that the model fits."""
        if not (now := self.hardware):
            return None
        better = (each for each in offered_on(self.deployment.platform) if is_better(each, now))
        moves = (self.redeploy(f"Redeploy on {_named(each)}", **self.on(each)) for each in better)
        return next(filter(None, moves), None)


def actions_for(recognised: FailureMatch, deployment: Deployment, observed: Observed | None) -> list[Action]:
    """Best first. A platform may still refuse one, such as a rollback with nothing to go back to."""
    failure = known_failures().get(recognised.id)
    case = _Case(deployment, observed, recognised.figures)
    actions = _possible(failure.remedies if failure else (), case).values()
    return sorted(actions, key=_is_last_resort)[:MAX_ACTIONS]


def general_actions(deployment: Deployment, observed: Observed | None) -> dict[str, Action]:
    """The menu from which a model may pick, for a failure that is not known."""
    possible = _possible(_MENU.values(), _Case(deployment, observed, {}))
    return {key: possible[remedy] for key, remedy in _MENU.items() if remedy in possible}


def _possible(remedies: Iterable[str], case: _Case) -> dict[str, Action]:
    if not case.deployment.MANAGED:
        return {}
    return {remedy: action for remedy in remedies if (action := _action(remedy, case))}


def _action(remedy: str, case: _Case) -> Action | None:
    if remedy.startswith("without --"):
        return _without(remedy.removeprefix("without "), case)
    return _REMEDIES[remedy](case)


def _is_last_resort(action: Action) -> bool:
    return bool(action.overrides.get("context", USEFUL_CONTEXT) < USEFUL_CONTEXT)


def _shorter_context(case: _Case) -> Action | None:
    now, fits = case.deployment.context, case.tokens("fits_tokens")
    if fits is None:
        context = max(now // 2 // CONTEXT_STEP * CONTEXT_STEP, USEFUL_CONTEXT)
    else:
        context = fits // CONTEXT_STEP * CONTEXT_STEP
    return _with_context(context, case) if max(context, fits or 0) < now else None


def _longer_context(case: _Case) -> Action | None:
    now = case.deployment.context
    needed = case.tokens("asked_tokens") or (case.tokens("limit_tokens") or now) + 1
    return _with_context(1 << needed.bit_length(), case) if needed > now else None


def _with_context(context: int, case: _Case) -> Action | None:
    return case.redeploy(f"Redeploy with context {context:,}", context=context)


def _qat_build(case: _Case) -> Action | None:
    """Only for a stock checkpoint from the hub: a team's own weights are not ours to swap."""
    if not case.deployment.RUNS_VLLM or "--quantization" in read_flags(case.deployment.vllm_args):
        return None
    model = model_named(case.deployment.model or "")
    if not (now := model.weights) or model.source != now.hub_id:
        return None
    smaller = [each.alias for each in WEIGHTS if each.alias and each.size == now.size and each.gib < now.gib]
    return case.redeploy(f"Redeploy {smaller[0]}", model=smaller[0]) if smaller else None


def _larger_gpu(case: _Case) -> Action | None:
    return case.move(lambda other, now: _gpu_gib(other) > _gpu_gib(now) and other.gpu.gib >= now.gpu.gib)


def _more_memory(case: _Case) -> Action | None:
    return case.move(
        lambda other, now: other.memory_gib > now.memory_gib and _gpu_gib(other) >= _gpu_gib(now)
    )


def _other_gpu(case: _Case) -> Action | None:
    """Sizes of one family draw on the same GPUs, so a shortage takes them all."""
    return case.move(lambda other, now: other.gpu != now.gpu and _gpu_gib(other) >= _gpu_gib(now))


def _stock_image(case: _Case) -> Action | None:
    """The platform's own, which is known to serve Gemma 4."""
    stock = case.hardware and stock_image(case.deployment, case.hardware)
    if not stock or case.deployment.image in (None, stock):
        return None
    return case.redeploy("Redeploy on the stock image", image=stock)


def _without_named_flag(case: _Case) -> Action | None:
    return _without(str(case.figures.get("flag", "")).replace("_", "-"), case)


def _without(flag: str, case: _Case) -> Action | None:
    flags = read_flags(case.deployment.vllm_args)
    if flags.pop(flag, None) is None:
        return None
    return case.redeploy(f"Redeploy without {flag}", vllm_args=list(as_words(flags)))


def _on_demand(case: _Case) -> Action | None:
    return case.redeploy("Redeploy on demand", spot=False) if case.deployment.spot else None


def _new_spot_instance(case: _Case) -> Action | None:
    is_down = case.state in ("absent", "stopped", "failed")
    return case.redeploy("Launch a new spot instance") if case.deployment.spot and is_down else None


def _more_instances(case: _Case) -> Action | None:
    if not (case.deployment.takes("max") and case.may_be_up):
        return None
    deployment = case.deployment
    now = max(deployment.min or 1, case.observed.instances if case.observed else 0)
    if deployment.SCALES_TO_ZERO:  # it scales itself, up to `max`; other platforms run `min` instances
        most = max(now, deployment.max or 1) + 1
        return Action(verb="scale", overrides={"max": most}, label=f"Scale to at most {most} instances")
    overrides = {"min": now + 1} | ({"max": max(deployment.max, now + 1)} if deployment.max else {})
    return Action(verb="scale", overrides=overrides, label=f"Scale to {now + 1} instances")


def _keep_one_warm(case: _Case) -> Action | None:
    if not (case.deployment.SCALES_TO_ZERO and case.may_be_up) or case.deployment.min:
        return None
    return Action(verb="scale", overrides={"min": 1}, label="Keep one instance warm")


def _start(case: _Case) -> Action | None:
    return Action(verb="start", label="Start") if case.state in ("stopped", "failed") else None


def _restart(case: _Case) -> Action | None:
    return Action(verb="restart", label="Restart") if case.may_be_up else None


def _rollback(case: _Case) -> Action | None:
    return None if case.state == "absent" else Action(verb="rollback", label="Roll back")


def _gpu_gib(hardware: Hardware) -> float:
    return hardware.gpu.gib * hardware.gpus


def _named(hardware: Hardware) -> str:
    gpu = hardware.gpu
    return gpu.label if hardware.name == gpu.name else f"{hardware.name} ({gpu.label})"


_REMEDIES: dict[str, Callable[[_Case], Action | None]] = {
    "shorter context": _shorter_context,
    "longer context": _longer_context,
    "QAT build": _qat_build,
    "larger GPU": _larger_gpu,
    "another GPU": _other_gpu,
    "more memory": _more_memory,
    "stock image": _stock_image,
    "without the flag": _without_named_flag,
    "on demand": _on_demand,
    "new spot instance": _new_spot_instance,
    "more instances": _more_instances,
    "keep one warm": _keep_one_warm,
    "start": _start,
    "restart": _restart,
    "rollback": _rollback,
}
_MENU = {
    "start": "start",
    "restart": "restart",
    "rollback": "rollback",
    "context": "shorter context",
    "qat": "QAT build",
    "gpu": "larger GPU",
    "scale": "more instances",
}
