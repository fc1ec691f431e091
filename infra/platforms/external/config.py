"""A deployment that is only an address."""

from infra.platforms.deployment import Deployment


class ExternalDeployment(Deployment):
    url: str | None = None

    ADAPTER = "infra.platforms.external.platform:ExternalPlatform"

    REQUIRED = {"url": "http://10.0.0.5:8000/v1"}

    TITLE = "an external server"
    MANAGED = False

    @property
    def configured_url(self) -> str | None:
        return self.url
