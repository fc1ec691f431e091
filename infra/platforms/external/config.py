"""A deployment that is only an address."""

import re

from pydantic import Field, field_validator

from infra.platforms.deployment import Deployment


class ExternalDeployment(Deployment):
    url: str | None = Field(None, description="The server's address, with or without `/v1`.")
    api_key_env: str | None = Field(None, description="The variable that holds its key.")

    ADAPTER = "infra.platforms.external.platform:ExternalPlatform"

    REQUIRED = {"url": "http://10.0.0.5:8000/v1"}

    TITLE = "an external server"
    MANAGED = False

    @property
    def configured_url(self) -> str:
        return (self.url or "").strip().rstrip("/").removesuffix("/v1")

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        """The message never repeats the value, which may be the key itself."""
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the name of the variable that holds the key, such as PARTNER_KEY")
        return name
