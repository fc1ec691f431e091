"""Every platform, by the name that the configuration gives it. A platform loads when it is first met."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from infra.capacity.base import Cloud
    from infra.platforms.deployment import Deployment

PLATFORMS = {
    "ec2": "infra.platforms.ec2.config:Ec2Deployment",
    "cloud-run": "infra.platforms.cloud_run.config:CloudRunDeployment",
    "sagemaker": "infra.platforms.sagemaker.config:SagemakerDeployment",
    "gce": "infra.platforms.gce.config:GceDeployment",
    "kubernetes": "infra.platforms.kubernetes.config:KubernetesDeployment",
    "local": "infra.platforms.local.config:LocalDeployment",
    "external": "infra.platforms.external.config:ExternalDeployment",
}
BUILT_IN = "local"  # a deployment of this name needs no configuration, and is on this platform
BY_URL = "external"  # the platform of the deployment that VLLM_BASE_URL defines


def platform_config(name: str) -> type[Deployment]:
    config: type[Deployment] = pkgutil.resolve_name(PLATFORMS[name])
    return config


def platform_configs() -> dict[str, type[Deployment]]:
    return {name: platform_config(name) for name in PLATFORMS}


def platforms_with_quotas(cloud: Cloud) -> list[str]:
    return [name for name, config in platform_configs().items() if config.QUOTAS and cloud == config.CLOUD]


def all_keys() -> dict[str, Any]:
    """The keys of every platform, with their defaults."""
    configs = platform_configs().values()
    return {key: field.default for config in configs for key, field in config.model_fields.items()}
