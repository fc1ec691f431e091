"""What to do about the failures that waiting will not cure."""

import re

from infra.platforms.cloud_run.config import GPU_QUOTAS, CloudRunDeployment
from infra.platforms.cloud_run.spec import Limits

# The regions that Google lists for each GPU. The lists change, so another region is only a warning.
REGIONS = {
    "l4": ("us-central1", "us-east4", "europe-west1", "europe-west4", "asia-southeast1", "asia-south1"),
    "rtx-pro-6000": ("us-central1", "europe-west4", "asia-southeast1", "asia-south2"),
}
FIRST_GRANT = 3  # GPUs, given with a project's first deployment in a region

# The first that matches wins. A limit on requests is not here: it passes by itself.
_ADVICE = (
    (
        r"quota.*(gpu|nvidia)|(gpu|nvidia).*quota|max.?instances must be",
        "Lower `max`, or ask for {units} of the quota {quota} in {region} at "
        "https://console.cloud.google.com/iam-admin/quotas?project={project}.",
    ),
    (
        r"(Mem|Cpu)AllocPerProjectRegion|quota exceeded for total allowable",
        "Lower `max`, or ask for more of that quota in {region}.",
    ),
    (
        r"capacity|stockout|resources? (is|are) (currently )?unavailable",
        "Try again later, or set `region` to one of {elsewhere}.",
    ),
    (
        r"has not been used in project|API .*is disabled",
        "Run `gcloud services enable run.googleapis.com --project {project}`.",
    ),
    (
        r"iam\.serviceaccounts\.actas",
        "Grant roles/iam.serviceAccountUser on {account} to the account that gemma-sre uses.",
    ),
    (
        r"permission denied on secret|secret.* was not found",
        "Check that the secret exists, and grant roles/secretmanager.secretAccessor on it to {account}.",
    ),
    (
        r"permission '?run\.",
        "Grant roles/run.developer in {project} to the account that gemma-sre uses.",
    ),
    (
        r"storage\.objects\.|mount operation failed",
        "Check that the bucket exists, and grant roles/storage.objectViewer on it to {account}.",
    ),
    (
        r"image .*not found",
        "Check `image`: Cloud Run pulls from Artifact Registry and Docker Hub.",
    ),
)


def advice_for(message: str, deployment: CloudRunDeployment) -> str:
    gpu = deployment.gpu if deployment.gpu in GPU_QUOTAS else "l4"
    quota, units = GPU_QUOTAS[gpu]
    # A rollout may ask for more GPUs than `max`. The message counts whole ones, whatever the quota's unit.
    requested = re.search(rf"{quota} requested: (\d{{1,3}})\b", message)
    advice = next((text for pattern, text in _ADVICE if re.search(pattern, message, re.IGNORECASE)), "")
    return advice.format(
        project=deployment.project,
        region=deployment.region,
        account=deployment.service_account or "the project's default compute account",
        quota=quota,
        units=units * (int(requested[1]) if requested else Limits().asked_by(deployment).max),
        elsewhere=", ".join(region for region in REGIONS[gpu] if region != deployment.region),
    )
