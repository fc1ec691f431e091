"""A service, as the gcloud command that would make it."""

import itertools
import shlex
from collections.abc import Sequence

from google.cloud import run_v2

from infra.platforms.cloud_run.config import CloudRunDeployment
from infra.platforms.cloud_run.spec import REQUEST_TIMEOUT, service_id


def deploy_command(deployment: CloudRunDeployment, service: run_v2.Service) -> str:
    template = service.template
    container = template.containers[0]
    limits, probe = container.resources.limits, container.startup_probe
    flags = [
        f"--project={deployment.project}",
        f"--region={deployment.region}",
        f"--image={container.image}",
        *(f"--labels={key}={value}" for key, value in service.labels.items()),
        "--no-allow-unauthenticated",
        "--ingress=all",
        f"--gpu={limits['nvidia.com/gpu']}",
        f"--gpu-type={template.node_selector.accelerator}",
        "--no-gpu-zonal-redundancy",
        f"--cpu={limits['cpu']}",
        f"--memory={limits['memory']}",
        "--no-cpu-throttling",
        "--execution-environment=gen2",
        f"--min={service.scaling.min_instance_count}",
        f"--max={service.scaling.max_instance_count}",
        f"--max-instances={template.scaling.max_instance_count}",
        f"--concurrency={template.max_instance_request_concurrency}",
        f"--timeout={REQUEST_TIMEOUT.total_seconds():.0f}",
        f"--port={container.ports[0].container_port}",
        f"--startup-probe=httpGet.path={probe.http_get.path},httpGet.port={probe.http_get.port},"
        f"periodSeconds={probe.period_seconds},timeoutSeconds={probe.timeout_seconds},"
        f"failureThreshold={probe.failure_threshold}",
        *_optional_flags(template),
        f"--command={_as_list(container.command)}",
        f"--args={_as_list(_joined(container.args))}",
    ]
    return " \\\n  ".join([f"gcloud run deploy {service_id(deployment)}", *map(shlex.quote, flags)])


def _optional_flags(template: run_v2.RevisionTemplate) -> list[str]:
    container = template.containers[0]
    flags = [f"--service-account={template.service_account}"] if template.service_account else []
    for variable in container.env:
        secret = variable.value_source.secret_key_ref
        flags.append(f"--set-secrets={variable.name}={secret.secret}:{secret.version}")
    for volume, mount in zip(template.volumes, container.volume_mounts, strict=True):
        flags.append(
            f"--add-volume=name={volume.name},type=cloud-storage,bucket={volume.gcs.bucket},readonly=true"
        )
        flags.append(f"--add-volume-mount=volume={mount.name},mount-path={mount.mount_path}")
    for interface in template.vpc_access.network_interfaces:
        flags += [f"--subnet={interface.subnetwork}", "--vpc-egress=all-traffic"]
    return flags


def _joined(arguments: Sequence[str]) -> list[str]:
    """`--flag=value`, because gcloud refuses a list that repeats an item, as two `gemma4` would."""
    groups: list[list[str]] = []
    for word in arguments:
        if word.startswith("--") or not groups:
            groups.append([])
        groups[-1].append(word)
    return [word for group in groups for word in (["=".join(group)] if len(group) == 2 else group)]


def _as_list(items: Sequence[str]) -> str:
    """Where an item holds a comma, gcloud takes another separator as `^SEPARATOR^`."""
    text = " ".join(items)
    if "," not in text:
        return ",".join(items)
    separator = next(each for number in itertools.count() if (each := f"|{number or ''}") not in text)
    return f"^{separator}^{separator.join(items)}"
