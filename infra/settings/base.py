"""The configuration file and the environment, as inert values."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from infra.core.environment import Environment, Section
from infra.core.records import DAY, HOUR, MINUTE
from infra.core.times import Duration
from infra.logsources.base import LogRef
from infra.logsources.registry import check_address
from infra.metrics.base import MetricRef
from infra.metrics.registry import check_metric_address
from infra.platforms.deployment import Deployment


class SlackSettings(Section):
    alert_channels: tuple[str, ...] = ()
    change_channels: tuple[str, ...] = Field(
        (), description="Channels where a message that names a service is a change to it."
    )
    catch_up: Duration = HOUR  # the oldest missed alert that is still triaged
    queue_limit: int = Field(default=1000, ge=1)


class AccessSettings(Section):
    operators: tuple[str, ...] = ()
    readers: tuple[str, ...] | None = None  # None: the workspace's own full members
    second_approver: bool = False
    max_hourly_usd: float = Field(default=20, ge=0)  # for each deployment, at its maximum scale


class ModelSettings(Section):
    deployments: tuple[str, ...] | None = None  # None: every deployment
    timeout: Duration = 90


class IncidentSettings(Section):
    keep: Duration = 90 * DAY
    verify_after: Duration = 20
    watch_every: Duration = MINUTE


class MaskingSettings(Section):
    personal_data: bool = True


class DiscoverySettings(Section):
    """Where an alert from a cloud's own monitoring may lead, with no service configured for it."""

    log_groups: tuple[str, ...] = ()  # glob patterns
    projects: tuple[str, ...] = ()


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write its IANA name, such as Europe/Berlin") from None
    return name


def _check_repo(name: str) -> str:
    if not re.fullmatch(r"[\w{}-]+/(?!\.+$)[\w.{}-]+", name):  # the braces are those of {service}
        raise ValueError(f"{name!r} is not a GitHub repository; write it like acme/checkout")
    return name


class ServiceSettings(Section):
    logs: tuple[Annotated[str, AfterValidator(check_address)], ...] = ()
    match: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    runbook: str | None = Field(default=None, pattern=r"^https?://\S+$")
    depends_on: tuple[str, ...] = Field(
        (), description="The services and deployments that it calls. A triage reads their logs too."
    )
    owner: str | None = Field(
        None, min_length=1, description="The id of the Slack user or group that owns it, or a team's name."
    )
    repo: Annotated[str, AfterValidator(_check_repo)] | None = Field(
        None, description="Its GitHub repository, as owner/name. Its deployments there count as changes."
    )
    metrics: dict[str, Annotated[str, AfterValidator(check_metric_address)]] = Field(
        {}, description="Its metrics by name, each prometheus:QUERY or cloudwatch:NAMESPACE/METRIC?Dim=value."
    )
    region: str | None = None
    role_arn: str | None = None
    project: str | None = None
    timezone: Annotated[str, AfterValidator(_check_zone)] | None = None

    def log_refs(self) -> list[LogRef]:
        addresses = (address.partition(":") for address in self.logs)
        return [
            LogRef(scheme, target, self.region, self.role_arn, self.project, self.timezone)
            for scheme, _, target in addresses
        ]

    def metric_refs(self) -> list[MetricRef]:
        addresses = ((name, *address.partition(":")) for name, address in self.metrics.items())
        return [
            MetricRef(name, scheme, target, self.region, self.role_arn)
            for name, scheme, _, target in addresses
        ]


class Config(Section):
    """gemma-sre.toml"""

    slack: SlackSettings = SlackSettings()
    access: AccessSettings = AccessSettings()
    model: ModelSettings = ModelSettings()
    incidents: IncidentSettings = IncidentSettings()
    masking: MaskingSettings = MaskingSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    service_defaults: ServiceSettings = Field(
        ServiceSettings(), description="For each service that lacks the key. {service} stands for its name."
    )
    services: dict[str, ServiceSettings] = {}
    deployments: dict[str, Deployment] = {}


class Settings(Config):
    env: Environment
