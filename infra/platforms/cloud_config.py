"""The configuration that the platforms of one cloud share."""

from pydantic import Field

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
    subnet_ids: tuple[str, ...] = Field((), description="Subnets of your VPC. EC2 tries them in order.")
    security_group_ids: tuple[str, ...] = Field((), description="The server's security groups.")

    CLOUD = "aws"
    RUNS_VLLM = True


class GcpDeployment(Deployment):
    service_account: str | None = Field(
        None, description="The server's identity. Default: the default compute account."
    )
    subnet: str | None = Field(None, description="A subnet for its traffic, by name or full path.")
    hf_token_secret: str | None = Field(
        None, description="The Secret Manager secret that becomes `HF_TOKEN`."
    )

    CLOUD = "gcp"
    RUNS_VLLM = True

    @property
    def token_secret(self) -> SecretRef:
        return SecretRef("gcp", self.project or "", self.hf_token_secret or HUB_TOKEN_ON_GCP)
