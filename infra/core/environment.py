"""The environment variables, as inert values."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr

_URL = r"^https?://[^\s@?#]+$"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Environment(Section):
    """Each field is the variable of the same name in capitals."""

    elasticsearch_api_key: SecretStr | None = Field(None, description="Encoded, or as id:key.")
    elasticsearch_ca_cert_path: str | None = Field(None, description="A private authority's PEM file.")
    elasticsearch_url: SecretStr | None = Field(
        None, description="The server. It may hold a user and password."
    )
    gemma_sre_home: Path = Field(
        description="The data folder. Default: `~/.local/share/gemma-sre`, or on macOS "
        "`~/Library/Application Support/gemma-sre`."
    )
    gemma_sre_cloud_run_invoker: str | None = Field(
        None,
        pattern=r"^[\w.+-]+@[\w.-]+$",
        description="A service account to impersonate when calling Cloud Run.",
    )
    gemma_sre_gcp_endpoint: str | None = Field(
        None, description="A proxy or emulator for every Google API. One on loopback gets no credentials."
    )
    gemma_sre_host: str = Field("0.0.0.0", description="The interface for `PORT`.")
    gemma_sre_log_format: Literal["json", "text"] | None = Field(
        None, description="The bot's own log. Default: text on a terminal."
    )
    gemma_sre_metrics_host: str = Field("127.0.0.1", description="The interface for the bot's own metrics.")
    gemma_sre_metrics_port: int | None = Field(
        None, ge=1, le=65_535, description="Serves the bot's own metrics, with no authentication."
    )
    gemma_sre_progress_after: float = Field(
        default=2,
        ge=0,
        le=3600,
        description="Seconds before a slow command says so, or posts without a slow source. 0: never.",
    )
    gemma_sre_pseudonym_key: SecretStr | None = Field(
        None, min_length=32, description="Your own key for pseudonyms, of 32 characters or more."
    )
    github_api_url: str = Field(
        "https://api.github.com", description="For GitHub Enterprise, `https://HOST/api/v3`."
    )
    github_token: SecretStr | None = Field(None, description="Reads deployments and commits.")
    google_cloud_project: str | None = Field(None, description="The default project.")
    grafana_loki_datasource: str | None = Field(None, description="The uid of Loki's data source, for links.")
    grafana_url: str | None = Field(None, pattern=_URL, description="For links to Loki's lines.")
    hf_token: SecretStr | None = Field(None, description="A Hugging Face token, for the `local` platform.")
    kibana_url: str | None = Field(None, pattern=_URL, description="For links to Elasticsearch's lines.")
    loki_addr: SecretStr | None = Field(None, description="The server.")
    loki_bearer_token: SecretStr | None = Field(None, description="Replaces a user and password.")
    loki_ca_cert_path: str | None = Field(None, description="A private authority's PEM file.")
    loki_org_id: str | None = Field(None, description="The tenant, or several joined by `|`.")
    loki_password: SecretStr | None = Field(None, description="For basic authentication.")
    loki_username: str | None = Field(None, description="For basic authentication.")
    model_name: str | None = Field(
        None, description="The model to ask at `VLLM_BASE_URL`. Default: the first listed."
    )
    opensearch_aws_service: Literal["es", "aoss", "none"] | None = Field(
        None, description="The service to sign for with SigV4. Default: an AWS host's own."
    )
    opensearch_ca_cert_path: str | None = Field(None, description="A private authority's PEM file.")
    opensearch_dashboards_url: str | None = Field(
        None, pattern=_URL, description="For links to OpenSearch's lines."
    )
    opensearch_url: SecretStr | None = Field(None, description="The server. It may hold a user and password.")
    port: int | None = Field(
        None,
        ge=1,
        le=65_535,
        description="Serves Slack's events and the health checks. Default: 3000 in HTTP mode, else none.",
    )
    prometheus_url: SecretStr | None = Field(None, description="The server. It may hold a user and password.")
    redis_tls_options: SecretStr | None = Field(
        None, description="Added to a `rediss://` URL's query, for hosts that rewrite `REDIS_URL`."
    )
    redis_url: SecretStr | None = Field(
        None,
        description="Default: a private `redis-server` or `valkey-server`, run on a Unix socket while "
        "needed.",
    )
    slack_api_url: str = Field("https://slack.com/api/", description="Another Slack API, such as GovSlack's.")
    slack_app_token: SecretStr | None = Field(None, description="For Socket Mode, which wins over HTTP mode.")
    slack_bot_token: SecretStr | None = Field(None, description="The bot token, `xoxb-…`.")
    slack_signing_secret: SecretStr | None = Field(None, description="For HTTP mode.")
    vllm_api_key: SecretStr | None = Field(
        None, description="The key for `VLLM_BASE_URL`, or else for a sole `external` deployment."
    )
    vllm_base_url: str | None = Field(
        None, description="An OpenAI-compatible server, which becomes the deployment `default`."
    )
