"""The configuration that the platforms of one cloud share."""

from infra.capacity.base import HUB_TOKEN_ON_GCP, SecretRef
from infra.platforms.deployment import Deployment, KeyPatterns

AWS_PATTERNS: KeyPatterns = {
    "region": (r"[a-z]{2,4}(-[a-z]+){1,2}-\d", "us-east-1"),
    "subnet_ids": (r"subnet-\w{1,40}", "subnet-0123456789abcdef0"),
    "security_group_ids": (r"sg-\w{1,40}", "sg-0123456789abcdef0"),
}
GCP_PATTERNS: KeyPatterns = {
    "project": (r"[a-z0-9][a-z0-9.:-]{0,99}", "my-project"),
    "subnet": (r"[a-z][a-z0-9/-]{0,255}", "default"),
    "hf_token_secret": (r"[\w-]{1,255}", "hf-token"),
    "service_account": (r"[\w.+-]+@[\w.-]+", "gemma@my-project.iam.gserviceaccount.com"),
}


class AwsDeployment(Deployment):
    subnet_ids: tuple[str, ...] = ()
    security_group_ids: tuple[str, ...] = ()

    CLOUD = "aws"
    RUNS_VLLM = True


class GcpDeployment(Deployment):
    service_account: str | None = None
    subnet: str | None = None
    hf_token_secret: str | None = None

    CLOUD = "gcp"
    RUNS_VLLM = True

    @property
    def token_secret(self) -> SecretRef:
        return SecretRef("gcp", self.project or "", self.hf_token_secret or HUB_TOKEN_ON_GCP)
