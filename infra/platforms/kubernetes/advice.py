"""What to do about the cluster's reasons for not running a pod."""

import re

from infra.platforms.deployment import Deployment

_ADVICE = (
    ("OOMKilled", "The node ran out of memory. Choose a larger machine."),
    ("ImagePull|ErrImage|InvalidImageName", "Check `image`, and that the nodes can reach its registry."),
    (
        "CreateContainerConfigError",
        "Make the Secret that it names; a Hugging Face token has the key `token`.",
    ),
    ("exceeded quota|failed quota", "Raise the namespace's ResourceQuota."),
    ("PodSecurity.*hostPath", 'Set compile_cache = "pvc/NAME", or remove it.'),
    ("PodSecurity", "vLLM's image runs as root: use a namespace at the baseline level."),
    ("serviceaccount .* not found", "Make that service account, or remove `service_account`."),
    ("Unschedulable", "Check that a node of that kind can be made, and runs NVIDIA's device plugin."),
)


def advice_for(words: str, target: Deployment) -> str:
    name = target.name
    fix = next((fix for pattern, fix in _ADVICE if re.search(pattern, words)), f"See `logs {name}`.")
    return f"{fix} Kubernetes keeps trying until `stop {name}` or `rollback {name}`."
