"""Which keys each platform needs and takes, and what their values must look like."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from infra.catalog.flags import read_flags
from infra.catalog.models import model_named
from infra.core.errors import UsageError


@dataclass(frozen=True)
class Keys:
    needs: Mapping[str, str]  # with an example of each
    takes: tuple[str, ...]
    instead: Mapping[str, str] = field(default_factory=dict)  # advice for another platform's key
    runs_vllm: bool = False
    place: tuple[str, ...] = ()  # optional keys that, like those it needs, say where it is


_VLLM = ("image", "context", "vllm_args", "ttl", "idle_stop")
_WEIGHTS_ON_CLOUD_RUN = ("mount_weights", "subnet", "hf_token_secret")
_ONE_INSTANCE = "It runs one instance; to scale it, set `instance_type`."
KEYS = {
    "ec2": Keys(
        needs={"model": "gemma-4-12b-qat", "region": "us-east-1"},
        takes=(
            *_VLLM,
            "instance_type",
            "spot",
            "ami",
            "subnet_ids",
            "security_group_ids",
            "instance_profile",
            "tunnel",
        ),
        instead={
            "gpu": "Set `instance_type`, such as g6.xlarge.",
            "min": _ONE_INSTANCE,
            "max": _ONE_INSTANCE,
        },
        runs_vllm=True,
    ),
    "cloud-run": Keys(
        needs={"model": "gemma-4-e4b", "project": "my-project", "region": "us-east4"},
        takes=(*_VLLM, "gpu", "min", "max", "service_account", "wake_for_triage", *_WEIGHTS_ON_CLOUD_RUN),
        instead={"instance_type": "Set `gpu` to l4 or rtx-pro-6000."},
        runs_vllm=True,
    ),
    "sagemaker": Keys(
        needs={"model": "gemma-4-12b-qat", "region": "us-east-1"},
        takes=(
            *(key for key in _VLLM if key != "idle_stop"),
            "instance_type",
            "fallback_instance_types",
            "min",
            "max",
            "execution_role_arn",
            "subnet_ids",
            "security_group_ids",
        ),
        instead={
            "gpu": "Set `instance_type`, such as ml.g6.xlarge.",
            "spot": "It has no spot instances; `ec2` does.",
            "idle_stop": "It does not pass on the server's metrics, which show idleness. Set `ttl`.",
        },
        runs_vllm=True,
    ),
    "kubernetes": Keys(
        needs={"model": "gemma-4-12b-qat", "namespace": "gemma"},
        takes=(
            *_VLLM,
            *("instance_type", "gpu", "spot", "min", "max", "nodes", "cluster", "node_role"),
            *("kube_context", "tunnel", "service_account", "hf_token_secret", "compile_cache", "mtp"),
        ),
        instead=dict.fromkeys(("region", "project"), "To choose a cluster, set `kube_context`."),
        runs_vllm=True,
        place=("kube_context",),
    ),
    "gce": Keys(
        needs={"model": "gemma-4-e4b", "project": "my-project", "zone": "us-central1-a"},
        takes=(
            *_VLLM,
            "instance_type",
            "spot",
            "subnet",
            "external_ip",
            "source_ranges",
            "service_account",
            "hf_token_secret",
            "tunnel",
        ),
        instead={
            "gpu": "Set `instance_type`, such as g2-standard-4 (an L4) or ct6e-standard-4t (4 TPU chips).",
            "region": "Set `zone`, such as us-central1-a.",
            "min": _ONE_INSTANCE,
            "max": _ONE_INSTANCE,
        },
        runs_vllm=True,
    ),
    "local": Keys(needs={}, takes=("model", "context", "ttl", "idle_stop")),
    "external": Keys(needs={"url": "http://10.0.0.5:8000/v1"}, takes=("model", "context")),
}

_OBJECT_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"

# A pattern, and an example of it. These values reach host names, URLs and command lines.
SHAPES = {
    "namespace": (r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "gemma"),
    "kube_context": (r"[!-~]{1,512}", "arn:aws:eks:us-east-1:123456789012:cluster/prod"),
    "cluster": (r"[A-Za-z0-9][\w-]{0,99}", "prod"),
    "node_role": (r"[\w+=,.@-]{1,64}", "KarpenterNodeRole-prod"),
    "compile_cache": (f"node|pvc/{_OBJECT_NAME}", "node or pvc/compile-cache"),
    "kubernetes.service_account": (_OBJECT_NAME, "gemma"),
    "kubernetes.hf_token_secret": (_OBJECT_NAME, "hf-token"),
    "ec2.region": (r"[a-z]{2,4}(-[a-z]+){1,2}-\d", "us-east-1"),
    "cloud-run.region": (r"[a-z]+-[a-z]+\d{1,2}", "us-east4"),
    "sagemaker.region": (r"[a-z]{2,4}(-[a-z]+){1,2}-\d", "us-east-1"),
    "sagemaker.instance_type": (r"ml\.[a-z0-9-]{1,30}\.[a-z0-9]{1,30}", "ml.g6.xlarge"),
    "fallback_instance_types": (r"ml\.[a-z0-9-]{1,30}\.[a-z0-9]{1,30}", "ml.g6.2xlarge"),
    "execution_role_arn": (
        r"arn:[\w-]+:iam::\d{12}:role/[\w+=,.@/-]+",
        "arn:aws:iam::123456789012:role/gemma",
    ),
    "gce.instance_type": (r"[a-z][a-z0-9-]{1,40}", "g2-standard-4"),
    "zone": (r"[a-z]+-[a-z]+\d{1,2}-[a-z0-9]{1,4}", "us-central1-a"),
    "source_ranges": (r"(\d{1,3}\.){3}\d{1,3}/\d{1,2}", "10.8.0.0/28"),
    "project": (r"[a-z0-9][a-z0-9.:-]{0,99}", "my-project"),
    "image": (r"[a-z0-9][\w.:/@-]{0,511}", "vllm/vllm-openai:v0.30.0"),
    "instance_type": (r"[a-z][a-z0-9-]{0,30}\.[a-z0-9-]{1,30}", "g6.2xlarge"),
    "gpu": (r"[A-Za-z0-9-]{1,40}", "l4"),
    "ami": (r"ami-\w{1,40}", "ami-0123456789abcdef0"),
    "subnet_ids": (r"subnet-\w{1,40}", "subnet-0123456789abcdef0"),
    "security_group_ids": (r"sg-\w{1,40}", "sg-0123456789abcdef0"),
    "instance_profile": (
        r"(arn:[\w-]+:iam::\d{12}:instance-profile/[\w+=,.@/-]+|[\w+=,.@-]{1,128})",
        "gemma",
    ),
    "subnet": (r"[a-z][a-z0-9/-]{0,255}", "default"),
    "hf_token_secret": (r"[\w-]{1,255}", "hf-token"),
    "service_account": (r"[\w.+-]+@[\w.-]+", "gemma@my-project.iam.gserviceaccount.com"),
}


def check_keys(platform: str, given: Mapping[str, Any]) -> None:
    """`given` holds the keys that differ from their defaults. Raises ValueError: the cause, then the fix."""
    keys = KEYS[platform]
    for key, example in keys.needs.items():
        if not given.get(key):
            raise ValueError(f'A deployment on {platform} needs `{key}`. Add it, as in {key} = "{example}".')
    for key, value in given.items():
        if key not in ("name", "platform", "watch", *keys.needs, *keys.takes):
            raise ValueError(f"{platform} does not use `{key}`. {keys.instead.get(key, 'Remove it.')}")
        if shape := SHAPES.get(f"{platform}.{key}") or SHAPES.get(key):
            _check_shape(key, value if isinstance(value, tuple) else (value,), *shape)
    if "max" in given and given.get("min", 0) > given["max"]:
        raise ValueError(
            f"`min` ({given['min']}) is above `max` ({given['max']}). Lower `min` too, or raise `max`."
        )
    if keys.runs_vllm:
        try:
            model_named(given["model"])
            read_flags(given.get("vllm_args", ()))
        except UsageError as error:
            raise ValueError(str(error)) from None


def _check_shape(key: str, values: tuple[str, ...], pattern: str, example: str) -> None:
    for value in values:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{value!r} is not a valid value for `{key}`. Write it like {example}.")
