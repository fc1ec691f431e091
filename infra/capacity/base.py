"""The ports to a cloud's price list, quotas, secret store and stored weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict, SecretStr

from infra.core.redaction import redact


class PriceList(Protocol):
    """Dollars an hour for one instance; None where the list has none. Methods raise GemmaError."""

    def on_demand(self, instance_type: str, region: str) -> float | None: ...

    def spot(self, instance_type: str, region: str) -> float | None:
        """Now, in the cheapest zone."""


Cloud = Literal["aws", "gcp"]

UNLIMITED = -1


@dataclass(frozen=True)
class Quota:
    platform: str
    region: str  # or "global"
    project: str | None
    id: str  # the cloud's code for it, or its name where codes must be looked up
    label: str
    unit: str
    scale: int = 1  # how many of the cloud's units make one `unit`
    tpu_family: str | None = None


@dataclass(frozen=True)
class QuotaLimit:
    limit: int | None  # None: nothing has been granted yet
    used: int | None  # None: the cloud does not say


class Increase(BaseModel):
    model_config = ConfigDict(defer_build=True)

    quota: Quota
    to: int
    email: str | None = None


class Quotas(Protocol):
    """Made from the environment and the store.

    Methods raise Unavailable where another try may work, and another GemmaError where it will not.
    """

    def read(self, quotas: Sequence[Quota]) -> list[QuotaLimit]:
        """One for each of these, which are of one platform in one place."""

    def request(self, increase: Increase, key: str, since: float) -> str:
        """Returns the cloud's reference. Safe to repeat for one `key`, whose first try was at `since`."""


HUB_TOKEN_ON_AWS = "gemma-sre/hf-token"
HUB_TOKEN_ON_GCP = "gemma-sre-hf-token"


@dataclass(frozen=True)
class SecretRef:
    cloud: Cloud
    place: str  # a region on AWS, a project on Google Cloud
    name: str

    def __str__(self) -> str:
        store = "Secrets Manager" if self.cloud == "aws" else "Secret Manager"
        return f"{redact(self.name)} in {store} ({self.place})"


class Secrets(Protocol):
    def put(self, ref: SecretRef, value: SecretStr) -> None:
        """Creates it, or adds a version. Raises GemmaError, which never holds the value."""


@dataclass(frozen=True)
class WeightsLocation:
    location: str  # as a deployment's `model` would give it
    bytes: int | None = None
    name: str = ""


@dataclass(frozen=True)
class Listing:
    copies: list[WeightsLocation]
    complete: bool = True  # or else the last size may be short, and there may be more


class WeightStore(Protocol):
    """Each listing is bounded. Methods raise GemmaError."""

    def in_bucket(self, url: str) -> Listing:
        """The folders under an s3:// or gs:// one that hold weights."""

    def in_registry(self, project: str, region: str) -> Listing:
        """Vertex AI's Model Registry."""

    def in_hub_cache(self) -> Listing: ...
