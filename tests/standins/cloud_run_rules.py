"""What Cloud Run's Admin API rejects, in its own words where those are known."""

import re

from google.cloud import run_v2

from tests.standins.wire import Reply

HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ABORTED": 409,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
}
GPUS = {  # the least CPUs and GiB, and the name in its quota
    "nvidia-l4": (4, 16, "NvidiaL4"),
    "nvidia-rtx-pro-6000": (20, 80, "NvidiaRtxPro6000"),
}
RESERVED = (
    "run.googleapis.com/",
    "cloud.googleapis.com/",
    "serving.knative.dev/",
    "autoscaling.knative.dev/",
)
MANUAL = run_v2.ServiceScaling.ScalingMode.MANUAL
GEN2 = run_v2.ExecutionEnvironment.EXECUTION_ENVIRONMENT_GEN2
BY_REVISION = run_v2.TrafficTargetAllocationType.TRAFFIC_TARGET_ALLOCATION_TYPE_REVISION


class Rejected(Exception):
    def __init__(self, status, message):
        code = HTTP_STATUS[status]
        self.reply = Reply({"error": {"code": code, "message": message, "status": status}}, code)


def require(holds, message):
    if not holds:
        raise Rejected("INVALID_ARGUMENT", message)


def check_id(service_id):
    require(re.fullmatch(r"[a-z]([a-z0-9-]{0,47}[a-z0-9])?", service_id), "service_id: invalid name")


def check_service(service, ready_revisions, gpu_quota):
    for key, value in service.labels.items():
        require(re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"), "labels: invalid")
    for key in (*service.annotations, *service.template.annotations):
        require(not key.startswith(RESERVED), "annotations: system annotations are not supported in v2")
        require(re.fullmatch(r"([a-z0-9.-]{1,253}/)?[\w.-]{1,63}", key), "annotations: invalid key")
    _check_container(service.template)
    _check_scaling(service.scaling)
    _check_traffic(service.traffic, ready_revisions)
    if service.template.node_selector.accelerator:
        _check_gpu(service, gpu_quota)


def _check_container(template):
    require(len(template.containers) == 1, "template.containers: exactly one is required")
    container = template.containers[0]
    require(container.image, "template.containers[0].image: required")
    require(all(variable.name != "PORT" for variable in container.env), "env: PORT is reserved")
    require(not template.timeout or template.timeout.total_seconds() <= 3600, "timeout: at most 3600")
    require(template.max_instance_request_concurrency <= 1000, "concurrency: at most 1000")
    probe = container.startup_probe
    if probe:
        longest = 1800 if template.node_selector.accelerator else 600
        require(max(probe.initial_delay_seconds, probe.period_seconds) <= 240, "startup_probe: at most 240")
        require(probe.timeout_seconds < probe.period_seconds, "startup_probe: timeout must be below period")
        require(probe.failure_threshold * probe.period_seconds <= longest, "startup_probe: too long")
    mounted = {mount.name for mount in container.volume_mounts}
    require(mounted == {volume.name for volume in template.volumes}, "volumes: each needs a mount")
    for volume in template.volumes:
        require(template.execution_environment == GEN2, "volumes: Cloud Storage needs gen2")
        require(re.fullmatch(r"[a-z0-9._-]+", volume.gcs.bucket), "volumes: invalid bucket")
    require(len(template.vpc_access.network_interfaces) <= 1, "vpc_access: at most one interface")


def _check_scaling(scaling):
    if scaling.scaling_mode == MANUAL:
        require("manual_instance_count" in scaling, "scaling: manual mode needs an instance count")
    else:
        require("manual_instance_count" not in scaling, "scaling: an instance count needs manual mode")
        require(scaling.min_instance_count <= (scaling.max_instance_count or 100), "scaling: min above max")


def _check_traffic(traffic, ready_revisions):
    require(not traffic or sum(target.percent for target in traffic) == 100, "traffic: must add up to 100")
    for target in traffic:
        require((target.type_ == BY_REVISION) == bool(target.revision), "traffic: type and revision disagree")
        require(
            not target.revision or target.revision in ready_revisions,
            f"Revision '{target.revision}' is not ready and cannot serve traffic.",
        )


def _check_gpu(service, gpu_quota):
    template = service.template
    require(template.node_selector.accelerator in GPUS, "node_selector: unsupported GPU type")
    cpus, gib, quota_name = GPUS[template.node_selector.accelerator]
    resources = template.containers[0].resources
    require(resources.limits.get("nvidia.com/gpu") == "1", "limits: nvidia.com/gpu must be 1")
    require(int(resources.limits.get("cpu", 1)) >= cpus, f"limits: this GPU needs {cpus} CPUs")
    require(int(resources.limits.get("memory", "0").removesuffix("Gi")) >= gib, f"limits: needs {gib}Gi")
    require(not resources.cpu_idle, "resources: a GPU needs CPU always allocated")
    redundant = not template.gpu_zonal_redundancy_disabled
    quota = f"{quota_name}GpuAlloc{'' if redundant else 'NoZonalRedundancy'}PerProjectRegion"
    allowed = 0 if redundant else gpu_quota
    requested = max(template.scaling.max_instance_count or 100, service.scaling.max_instance_count)
    if requested > allowed:
        raise Rejected(
            "RESOURCE_EXHAUSTED",
            f"Max instances must be set to {allowed} or fewer in order to set GPU requirements.\n"
            f"Quota violated:\n{quota} "
            f"requested: {requested} allowed: {allowed}",
        )
