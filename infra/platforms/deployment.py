"""A model server as the user describes it, and as it is found."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from infra.core.times import Duration
from infra.platforms.deployment_rules import check_keys

PlatformName = Literal["ec2", "cloud-run", "sagemaker", "gce", "kubernetes", "local", "external"]


class Deployment(BaseModel):
    """One `[deployments.NAME]` table, with any approved overrides laid over it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(pattern=r"^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$")
    platform: PlatformName
    model: str | None = None

    # The server
    image: str | None = None
    context: int = Field(default=8192, ge=256, le=262_144)
    vllm_args: tuple[str, ...] = ()

    # The hardware
    instance_type: str | None = None
    gpu: str | None = None
    spot: bool = False
    min: int | None = Field(default=None, ge=0)
    max: int | None = Field(default=None, ge=1)

    # The place
    region: str | None = None
    project: str | None = None
    url: str | None = None

    # ec2
    ami: str | None = None
    subnet_ids: tuple[str, ...] = ()
    security_group_ids: tuple[str, ...] = ()
    instance_profile: str | None = None
    tunnel: bool | None = None  # None: wherever session-manager-plugin is installed

    # sagemaker
    execution_role_arn: str | None = None
    fallback_instance_types: tuple[str, ...] = Field(default=(), max_length=4)

    # gce
    zone: str | None = None
    external_ip: bool | None = None  # None: only where the network has no Cloud NAT
    source_ranges: tuple[str, ...] = ()

    # cloud-run
    service_account: str | None = None
    wake_for_triage: bool = False
    mount_weights: bool = False
    subnet: str | None = None
    hf_token_secret: str | None = None

    # kubernetes
    namespace: str | None = None
    kube_context: str | None = None  # None: the kubeconfig's current one, or the pod's own account
    nodes: Literal["karpenter", "node-group", "gke"] | None = None
    cluster: str | None = None
    node_role: str | None = None
    compile_cache: str | None = None
    mtp: bool = False

    watch: bool | None = None  # None: unless it is external, where a look might wake something

    # The bill
    ttl: Duration | None = None
    idle_stop: Duration | None = None

    @property
    def watched(self) -> bool:
        return self.platform != "external" if self.watch is None else self.watch

    @model_validator(mode="after")
    def _suits_its_platform(self) -> Self:
        fields = type(self).model_fields
        check_keys(self.platform, {key: value for key, value in self if value != fields[key].default})
        return self


# `sleeping` is scaled to zero: any request, even for /health, would wake a billed GPU.
ServerState = Literal["absent", "starting", "running", "sleeping", "stopping", "stopped", "failed"]


class Observed(BaseModel):
    """What the platform says exists now."""

    state: ServerState
    detail: str = ""  # the platform's own words, such as why it failed
    address: str | None = None
    model: str | None = None
    image: str | None = None
    arguments: tuple[str, ...] = ()  # those of the running server, with no secret
    hardware: str | None = None  # an instance type or a GPU, as the catalog names it
    spot: bool = False
    instances: int = 0  # billing now
    revision: str | None = None
    since: datetime | None = None
    facts: dict[str, str] = {}  # whatever else this platform's `plan` needs; opaque to everyone else
