"""The environment variables, as inert values."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr

_URL = r"^https?://[^\s@?#]+$"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Environment(Section):
    """Each field is the variable of the same name in capitals."""

    elasticsearch_api_key: SecretStr | None = Field(
        default=None, description="An Elasticsearch API key, encoded or as id:key."
    )
    elasticsearch_ca_cert_path: str | None = Field(
        default=None,
        description="The PEM file of a private authority that signed Elasticsearch's certificate.",
    )
    elasticsearch_url: SecretStr | None = Field(
        default=None, description="Where elasticsearch: logs are read from. It may hold a user and password."
    )
    gemma_sre_home: Path
    gemma_sre_cloud_run_invoker: str | None = Field(default=None, pattern=r"^[\w.+-]+@[\w.-]+$")
    gemma_sre_gcp_endpoint: str | None = None
    gemma_sre_host: str = "0.0.0.0"  # where PORT is served
    gemma_sre_log_format: Literal["json", "text"] | None = None  # None: text on a terminal
    gemma_sre_metrics_host: str = "127.0.0.1"
    gemma_sre_metrics_port: int | None = Field(default=None, ge=1, le=65_535)
    gemma_sre_progress_after: float = Field(
        default=2,
        ge=0,
        le=3600,
        description="Seconds after which a slow command says that it is working. 0: never.",
    )
    gemma_sre_pseudonym_key: SecretStr | None = Field(default=None, min_length=32)
    github_api_url: str = Field(
        "https://api.github.com", description="For GitHub Enterprise: https://HOST/api/v3."
    )
    github_token: SecretStr | None = Field(
        None, description="Reads the deployments and commits of each service's repo."
    )
    google_cloud_project: str | None = None
    grafana_loki_datasource: str | None = Field(
        default=None, description="The uid of Loki's data source in Grafana, for links."
    )
    grafana_url: str | None = Field(
        default=None, pattern=_URL, description="The Grafana that findings from Loki link to."
    )
    hf_token: SecretStr | None = None
    kibana_url: str | None = Field(
        default=None, pattern=_URL, description="The Kibana that findings from Elasticsearch link to."
    )
    loki_addr: SecretStr | None = Field(default=None, description="Where loki: logs are read from.")
    loki_bearer_token: SecretStr | None = Field(
        default=None, description="A token for Loki, in place of a user and password."
    )
    loki_ca_cert_path: str | None = Field(
        default=None, description="The PEM file of a private authority that signed Loki's certificate."
    )
    loki_org_id: str | None = Field(default=None, description="Loki's tenant, or several joined by |.")
    loki_password: SecretStr | None = Field(default=None, description="The password of LOKI_USERNAME.")
    loki_username: str | None = Field(default=None, description="The user for Loki.")
    model_name: str | None = None
    opensearch_aws_service: Literal["es", "aoss", "none"] | None = Field(
        default=None,
        description="The service to sign requests for with AWS SigV4. By default, an AWS host's own.",
    )
    opensearch_ca_cert_path: str | None = Field(
        default=None, description="The PEM file of a private authority that signed OpenSearch's certificate."
    )
    opensearch_dashboards_url: str | None = Field(
        default=None, pattern=_URL, description="The Dashboards that findings from OpenSearch link to."
    )
    opensearch_url: SecretStr | None = Field(
        default=None, description="Where opensearch: logs are read from. It may hold a user and password."
    )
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
