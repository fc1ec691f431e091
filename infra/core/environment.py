"""The environment variables, as inert values."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Environment(Section):
    """Each field is the variable of the same name in capitals."""

    gemma_sre_home: Path
    gemma_sre_cloud_run_invoker: str | None = Field(default=None, pattern=r"^[\w.+-]+@[\w.-]+$")
    gemma_sre_gcp_endpoint: str | None = None
    gemma_sre_host: str = "0.0.0.0"  # where PORT is served
    gemma_sre_log_format: Literal["json", "text"] | None = None  # None: text on a terminal
    gemma_sre_metrics_host: str = "127.0.0.1"
    gemma_sre_metrics_port: int | None = Field(default=None, ge=1, le=65_535)
    gemma_sre_pseudonym_key: SecretStr | None = Field(default=None, min_length=32)
    github_api_url: str = Field(
        "https://api.github.com", description="For GitHub Enterprise: https://HOST/api/v3."
    )
    github_token: SecretStr | None = Field(
        None, description="Reads the deployments and commits of each service's repo."
    )
    google_cloud_project: str | None = None
    hf_token: SecretStr | None = None
    model_name: str | None = None
    port: int | None = Field(default=None, ge=1, le=65_535)
    prometheus_url: SecretStr | None = Field(
        default=None,
        description="The Prometheus that metrics are read from. It may hold a user and password.",
    )
    redis_tls_options: SecretStr | None = (
        None  # added to the query of a rediss:// URL, which a host may manage
    )
    redis_url: SecretStr | None = None
    slack_api_url: str = "https://slack.com/api/"
    slack_app_token: SecretStr | None = None
    slack_bot_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    vllm_api_key: SecretStr | None = None
    vllm_base_url: str | None = None
