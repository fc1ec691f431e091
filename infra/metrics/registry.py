"""Every kind of metric source, by the scheme that starts its address. Each is imported on first use."""

from collections.abc import Iterable
from dataclasses import dataclass
from pkgutil import resolve_name

from infra.core.environment import Environment
from infra.core.errors import ConfigError
from infra.metrics.base import MetricRef, MetricSource


@dataclass(frozen=True)
class MetricScheme:
    module: str  # has `open_metric(ref, env)`
    check: str  # a function of the target that raises ValueError. It loads no SDK.


SCHEMES = {
    "prometheus": MetricScheme("infra.metrics.prometheus", "infra.metrics.promql:check_query"),
    "cloudwatch": MetricScheme("infra.metrics.cloudwatch", "infra.metrics.cloudwatch:parse_target"),
}


def check_metric_address(text: str) -> str:
    """For the configuration. Raises ValueError."""
    scheme, _, target = text.partition(":")
    if scheme not in SCHEMES or not target.strip():
        raise ValueError(f"{text!r} is not a metric; start it with one of {_known()} and say which metric")
    resolve_name(SCHEMES[scheme].check)(target)
    return text


def open_metric(ref: MetricRef, env: Environment) -> MetricSource:
    if ref.scheme not in SCHEMES:  # a stored record may be a later release's
        raise ConfigError(f"This release knows only the metric sources {_known()}.", "Upgrade gemma-sre.")
    source: MetricSource = resolve_name(SCHEMES[ref.scheme].module).open_metric(ref, env)
    return source


def preload(refs: Iterable[MetricRef]) -> None:
    """Import what reading these metrics needs, so that no forked job pays for it."""
    for scheme in {ref.scheme for ref in refs}:
        if load_sdk := getattr(resolve_name(SCHEMES[scheme].module), "preload", None):
            load_sdk()


def _known() -> str:
    return ", ".join(f"{scheme}:" for scheme in SCHEMES)
