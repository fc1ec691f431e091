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
    alert_channels: tuple[str, ...] = Field(
        (), description="Where alerts come, as ids or #names. The bot raises its own in the first."
    )
    change_channels: tuple[str, ...] = Field(
        (), description="Where a message that names a service counts as a change to it."
    )
    catch_up: Duration = Field(HOUR, description="The oldest missed alert that is still triaged.")
    queue_limit: int = Field(1000, ge=1, description="The most jobs that may wait in one queue.")


class AccessSettings(Section):
    operators: tuple[str, ...] = Field(
        (), description="The users and groups who approve changes. Default: nobody."
    )
    readers: tuple[str, ...] | None = Field(
        None, description="Who may triage and propose changes. Default: the workspace's own full members."
    )
    second_approver: bool = Field(False, description="Nobody may approve their own proposal.")
    max_hourly_usd: float = Field(
        20, ge=0, description="The price cap for each deployment, at its maximum scale."
    )


class ModelSettings(Section):
    deployments: tuple[str, ...] | None = Field(
        None, description="The deployments to ask, in order. Default: all."
    )
    timeout: Duration = Field(90, description="The limit for each call.")


class IncidentSettings(Section):
    keep: Duration = Field(90 * DAY, description="How long incidents and triages are kept.")
    verify_after: Duration = Field(20, description="The wait between a fix and its first check.")
    watch_every: Duration = Field(MINUTE, description="How often deployments are checked.")


class MaskingSettings(Section):
    personal_data: bool = Field(True, description="Replaces personal data with pseudonyms.")


class DiscoverySettings(Section):
    """Where an alert from a cloud's own monitoring may lead, with no service configured for it."""

    log_groups: tuple[str, ...] = Field(
        (), description="Globs of the log groups that a CloudWatch alarm may lead to. Default: none."
    )
    projects: tuple[str, ...] = Field(
        (), description="The projects that a Cloud Monitoring incident may lead to. Default: none."
    )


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
    logs: tuple[Annotated[str, AfterValidator(check_address)], ...] = Field(
        (), description="The addresses of its logs."
    )
    match: tuple[Annotated[str, Field(min_length=1)], ...] = Field(
        (), description="Other text in an alert that means this service."
    )
    runbook: str | None = Field(
        None, pattern=r"^https?://\S+$", description="A link to show with its triages."
    )
    depends_on: tuple[str, ...] = Field((), description="The services and deployments that it calls.")
    owner: str | None = Field(
        None, min_length=1, description="A Slack user's or group's id, or a team's name."
    )
    repo: Annotated[str, AfterValidator(_check_repo)] | None = Field(
        None, description="Its GitHub repository, as owner/name."
    )
    metrics: dict[str, Annotated[str, AfterValidator(check_metric_address)]] = Field(
        {}, description="Its metrics' addresses, by name."
    )
    region: str | None = Field(None, description="The AWS region of its logs and metrics.")
    role_arn: str | None = Field(None, description="An AWS role to assume for reading them.")
    project: str | None = Field(None, description="The Google Cloud project of its logs.")
    timezone: Annotated[str, AfterValidator(_check_zone)] | None = Field(
        None, description="The zone of times in its files that name none. Default: this machine's."
    )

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
        ServiceSettings(),
        description="Takes a service's keys, for each service that lacks them. `{service}` stands for its "
        "name.",
    )
    services: dict[str, ServiceSettings] = {}
    deployments: dict[str, Deployment] = {}


class Settings(Config):
    env: Environment
