"""A deployment on this machine."""

from infra.platforms.deployment import Deployment


class LocalDeployment(Deployment):
    ADAPTER = "infra.platforms.local.platform:LocalPlatform"

    OPTIONAL = ("ttl", "idle_stop")

    TITLE = "this machine"

    @property
    def token_advice(self) -> str:
        return f"{self.name} reads HF_TOKEN from the environment."
