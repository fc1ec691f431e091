"""A deployment in a Kubernetes cluster: its keys and hardware."""

import json
from typing import Literal

from pydantic import Field

from infra.capacity.base import HUB_TOKEN_ON_GCP
from infra.catalog.flags import Flags
from infra.catalog.hardware import (
    L4,
    PRICE_BASIS,
    RTX_PRO_6000,
    Hardware,
    aws_instance_types,
)
from infra.catalog.models import DRAFT_GIB, ModelSpec, draft_model
from infra.core.errors import Refused
from infra.platforms.deployment import VLLM_KEYS, Deployment

DRAFT_TOKENS = 4
_OBJECT_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


class KubernetesDeployment(Deployment):
    namespace: str | None = Field(None, description="Best kept for the model alone.")
    kube_context: str | None = Field(
        None, description="Default: the kubeconfig's current one, or the pod's own account."
    )
    nodes: Literal["karpenter", "node-group", "gke"] | None = Field(
        None, description="What makes its nodes. Default: any GPU node will do."
    )
    cluster: str | None = Field(None, description="The EKS cluster's name.")
    node_role: str | None = Field(
        None, description="Karpenter's node role. Default: `KarpenterNodeRole-CLUSTER`."
    )
    service_account: str | None = Field(None, description="The pods' identity, for reading a bucket.")
    hf_token_secret: str | None = Field(
        None, description="A Secret whose key `token` becomes `HF_TOKEN`. Default: `gemma-sre-hf-token`."
    )
    compile_cache: str | None = Field(
        None, description="Keeps compiled kernels between starts, on the `node` or in `pvc/NAME`."
    )
    mtp: bool = Field(
        False, description="Speculative decoding, with the model's `-assistant` draft from the hub."
    )
    tunnel: bool | None = Field(
        None, description="Connects by port-forward. Default: on outside the cluster."
    )

    ADAPTER = "infra.platforms.kubernetes.platform:KubernetesPlatform"

    REQUIRED = {"model": "gemma-4-12b-qat", "namespace": "gemma"}
    OPTIONAL = (*VLLM_KEYS, "instance_type", "gpu", "spot", "min", "max")
    PATTERNS = {
        "namespace": (r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "gemma"),
        "kube_context": (r"[!-~]{1,512}", "arn:aws:eks:us-east-1:123456789012:cluster/prod"),
        "cluster": (r"[A-Za-z0-9][\w-]{0,99}", "prod"),
        "node_role": (r"[\w+=,.@-]{1,64}", "KarpenterNodeRole-prod"),
        "compile_cache": (f"node|pvc/{_OBJECT_NAME}", "node or pvc/compile-cache"),
        "service_account": (_OBJECT_NAME, "gemma"),
        "hf_token_secret": (_OBJECT_NAME, "hf-token"),
    }
    ADVICE = dict.fromkeys(("region", "project"), "To choose a cluster, set `kube_context`.")

    TITLE = "Kubernetes"
    RUNS_VLLM = True
    HARDWARE = (
        *aws_instance_types("kubernetes"),
        Hardware("kubernetes", "l4", L4, 1, 4, 16, 0.7045, f"a g2-standard-4's {PRICE_BASIS}"),  # on GKE
        Hardware("kubernetes", "rtx-pro-6000", RTX_PRO_6000, 1, 48, 180),
    )
    IN_COMPARISONS = False  # its nodes are the other platforms' machines

    @property
    def location(self) -> tuple[object, ...]:
        return (*super().location, self.kube_context)

    @property
    def token_advice(self) -> str:
        secret = self.hf_token_secret or HUB_TOKEN_ON_GCP
        return f"{self.name} reads the key `token` of the Kubernetes Secret {secret}."

    @property
    def extra_weights_gib(self) -> float:
        return DRAFT_GIB if self.mtp else 0

    def hardware_options(self) -> list[Hardware]:
        on_gke = self.nodes == "gke" or bool(self.gpu)  # where a pod names a GPU, not a machine
        if on_gke and self.instance_type:
            raise Refused(
                "`instance_type` selects EKS nodes, and `gpu` GKE's.", "Set only that of your cluster."
            )
        return [each for each in super().hardware_options() if (each.name == each.gpu.name) == on_gke]

    def extra_flags(self, model: ModelSpec) -> Flags:
        if not self.mtp:
            return {}
        if model.weights is None:
            raise Refused(
                f"The size of {model.source} is unknown, so `mtp` has no draft model to choose.",
                "Give --speculative-config in `vllm_args` instead.",
            )
        draft = draft_model(model.weights.size, qat=model.is_qat)
        speculation = {"model": draft, "num_speculative_tokens": DRAFT_TOKENS}
        return {"--speculative-config": (json.dumps(speculation),)}
