"""The service that a deployment asks for."""

from datetime import timedelta
from typing import NamedTuple

from google.cloud import run_v2

from infra.catalog.serving import Serving
from infra.catalog.vllm import COMMAND
from infra.core.errors import Refused
from infra.core.redaction import redact
from infra.platforms.cloud_run.config import CloudRunDeployment

OWNER_LABEL = "gemma-sre-deployment"
PORT = 8080
VOLUME, MOUNT = "weights", "/mnt/weights"
REQUEST_TIMEOUT = timedelta(hours=1)  # the most allowed; the default of 5 minutes cuts long replies
MOST_CONCURRENCY = 1000
PROBE_PERIOD, PROBE_TIMEOUT, PROBE_TRIES = 10, 5, 180  # 30 minutes to load, the most allowed with a GPU

ScalingMode = run_v2.ServiceScaling.ScalingMode
Allocation = run_v2.TrafficTargetAllocationType


class Limits(NamedTuple):
    """Instances. Cloud Run's own maximum of 100 is far past any GPU quota."""

    min: int = 0
    max: int = 1

    def asked_by(self, deployment: CloudRunDeployment) -> "Limits":
        """These, with whichever limits the deployment sets."""
        low = self.min if deployment.min is None else deployment.min
        high = deployment.max or max(self.max, low)
        return Limits(min(low, high), high)

    def __str__(self) -> str:
        return f"{self.min} to {self.max}"


def service_id(deployment: CloudRunDeployment) -> str:
    return f"gemma-{deployment.name}"


def service_for(deployment: CloudRunDeployment, serving: Serving) -> run_v2.Service:
    limits = Limits().asked_by(deployment)
    return run_v2.Service(
        labels={OWNER_LABEL: deployment.name},
        ingress=run_v2.IngressTraffic.INGRESS_TRAFFIC_ALL,
        template=template_for(deployment, serving, limits),
        scaling=automatic(limits),
        traffic=all_traffic_to(None),
    )


def template_for(deployment: CloudRunDeployment, serving: Serving, limits: Limits) -> run_v2.RevisionTemplate:
    _refuse_misused_keys(deployment, serving)
    bucket, _, folder = serving.model.source.removeprefix("gs://").partition("/")
    mounted_at = f"{MOUNT}/{folder}".rstrip("/") if deployment.mount_weights else None
    template = run_v2.RevisionTemplate(
        containers=[_container(deployment, serving, mounted_at)],
        node_selector=run_v2.NodeSelector(accelerator=f"nvidia-{serving.hardware.name}"),
        gpu_zonal_redundancy_disabled=True,  # redundancy costs more, and gets no quota unasked
        execution_environment=run_v2.ExecutionEnvironment.EXECUTION_ENVIRONMENT_GEN2,
        max_instance_request_concurrency=min(serving.max_sequences, MOST_CONCURRENCY),
        scaling=run_v2.RevisionScaling(max_instance_count=limits.max),
        service_account=deployment.service_account,
        timeout=REQUEST_TIMEOUT,
    )
    if mounted_at:
        template.volumes = [run_v2.Volume(name=VOLUME, gcs={"bucket": bucket, "read_only": True})]
    if deployment.subnet:
        template.vpc_access = run_v2.VpcAccess(
            network_interfaces=[{"subnetwork": deployment.subnet}],
            egress=run_v2.VpcAccess.VpcEgress.ALL_TRAFFIC,
        )
    return template


def automatic(limits: Limits) -> run_v2.ServiceScaling:
    return run_v2.ServiceScaling(
        scaling_mode=ScalingMode.AUTOMATIC, min_instance_count=limits.min, max_instance_count=limits.max
    )


def all_traffic_to(revision: str | None) -> list[run_v2.TrafficTarget]:
    """None is the latest ready revision, now and after every deploy."""
    if revision is None:
        return [run_v2.TrafficTarget(type_=Allocation.TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST, percent=100)]
    kind = Allocation.TRAFFIC_TARGET_ALLOCATION_TYPE_REVISION
    return [run_v2.TrafficTarget(type_=kind, revision=revision, percent=100)]


def _container(deployment: CloudRunDeployment, serving: Serving, mounted_at: str | None) -> run_v2.Container:
    hardware = serving.hardware
    container = run_v2.Container(
        image=serving.image,
        command=COMMAND,
        args=serving.arguments(PORT, mounted_at),
        ports=[run_v2.ContainerPort(container_port=PORT)],
        resources=run_v2.ResourceRequirements(
            limits={"cpu": str(hardware.vcpus), "memory": f"{hardware.memory_gib}Gi", "nvidia.com/gpu": "1"},
            cpu_idle=False,
        ),
        startup_probe=run_v2.Probe(
            http_get=run_v2.HTTPGetAction(path="/health", port=PORT),
            period_seconds=PROBE_PERIOD,
            timeout_seconds=PROBE_TIMEOUT,
            failure_threshold=PROBE_TRIES,
        ),
    )
    if mounted_at:
        container.volume_mounts = [run_v2.VolumeMount(name=VOLUME, mount_path=MOUNT)]
    if deployment.hf_token_secret:
        secret = run_v2.SecretKeySelector(secret=deployment.hf_token_secret, version="latest")
        container.env = [run_v2.EnvVar(name="HF_TOKEN", value_source={"secret_key_ref": secret})]
    return container


def _refuse_misused_keys(deployment: CloudRunDeployment, serving: Serving) -> None:
    if deployment.hf_token_secret and redact(deployment.hf_token_secret) != deployment.hf_token_secret:
        raise Refused(
            "`hf_token_secret` holds what looks like a token.",
            "Store the token in Secret Manager, and give the secret's name.",
        )
    if serving.model.bucket_scheme:
        return
    if deployment.mount_weights:
        raise Refused("`mount_weights` needs weights in a bucket.", "Give a gs:// folder as the model.")
    if deployment.subnet:
        raise Refused(
            "`subnet` speeds up loading from a bucket, but would cut the server off from the hub.",
            "Remove it, or give a gs:// folder as the model.",
        )
