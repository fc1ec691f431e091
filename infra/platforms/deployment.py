"""A model server as the user describes it, and as it is found."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError, to_jsonable_python

from infra.capacity.base import Cloud, Quota, SecretRef
from infra.catalog.flags import Flags, read_flags
from infra.catalog.hardware import Hardware, offered_on
from infra.catalog.models import ModelSpec, model_named
from infra.core.errors import UsageError
from infra.core.times import Duration
from infra.platforms.annotations import Annotations
from infra.platforms.registry import PLATFORMS, all_keys, platform_config

KeyPatterns = Mapping[str, tuple[str, str]]  # by key: what its value must match, and an example

VLLM_KEYS = ("image", "vllm_args", "ttl", "idle_stop")
ONE_INSTANCE = dict.fromkeys(("min", "max"), "It runs one instance; to scale it, set `instance_type`.")

_ON_EVERY_PLATFORM = ("name", "platform", "model", "context", "watch")
_PATTERNS: KeyPatterns = {
    "image": (r"[a-z0-9][\w.:/@-]{0,511}", "vllm/vllm-openai:v0.30.0"),
    "instance_type": (r"[a-z][a-z0-9-]{0,30}\.[a-z0-9-]{1,30}", "g6.2xlarge"),
    "gpu": (r"[A-Za-z0-9-]{1,40}", "l4"),
}


class Deployment(BaseModel):
    """One `[deployments.NAME]` table, with any approved overrides laid over it.

    Each platform subclasses it in its `config.py`, which imports no SDK. As with `pathlib.Path`,
    making or validating a `Deployment` gives the right subclass.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(pattern=r"^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$")
    platform: str = Field(description="One of the platforms below.")
    model: str | None = Field(None, description="A catalog name, a hub id, or an `s3://` or `gs://` folder.")
    context: int = Field(8192, ge=256, le=262_144, description="The longest request, in tokens.")
    watch: bool | None = Field(
        None, description="Opens an incident when it fails. Default: on, except for `external`."
    )

    # Commands read or set these wherever it runs. A platform refuses those not in REQUIRED or OPTIONAL.
    image: str | None = Field(None, description="Another image of vLLM.")
    vllm_args: tuple[str, ...] = Field((), description="More flags for vLLM, one word to an item.")
    instance_type: str | None = Field(None, description="Default: the cheapest that fits.")
    gpu: str | None = Field(None, description="`l4` or `rtx-pro-6000`.")
    spot: bool = Field(False, description="Uses spot capacity.")
    min: int | None = Field(
        None, ge=0, description="The instances kept running. Default: 0 where it can scale to zero, else 1."
    )
    max: int | None = Field(None, ge=1, description="The most instances.")
    region: str | None = Field(None, description="The cloud's region.")
    project: str | None = Field(None, description="The Google Cloud project.")
    ttl: Duration | None = Field(None, description="Stops it this long after each deploy or start.")
    idle_stop: Duration | None = Field(None, description="Stops it after this long with no requests.")
    hourly_usd: dict[str, Annotated[float, Field(gt=0, le=10_000)]] | None = Field(
        None, description="One instance's price, by hardware, in place of the catalog's."
    )

    # The platform's adapters, as "module:Class". They load an SDK, so they are imported only when used.
    ADAPTER: ClassVar[str]
    QUOTAS: ClassVar[str | None] = None
    PRICES: ClassVar[str | None] = None

    # Its keys
    REQUIRED: ClassVar[Mapping[str, str]] = {}  # with an example of each
    OPTIONAL: ClassVar[tuple[str, ...]] = ()  # besides the subclass's own fields
    PATTERNS: ClassVar[KeyPatterns] = {}  # values reach host names, URLs and command lines
    ADVICE: ClassVar[Mapping[str, str]] = {}  # for a key that only other platforms take

    # What it is
    TITLE: ClassVar[str]
    CLOUD: ClassVar[Cloud | None] = None  # None: in neither, or in either
    MANAGED: ClassVar[bool] = True  # whether we may change its servers
    RUNS_VLLM: ClassVar[bool] = False
    SCALES_TO_ZERO: ClassVar[bool] = False  # so a request can start a bill
    STOPS_ITSELF: ClassVar[bool] = False  # at the deadline on its resource, with no gemma-sre running

    # What it rents
    HARDWARE: ClassVar[tuple[Hardware, ...]] = ()
    IN_COMPARISONS: ClassVar[bool] = True  # whether `fit` and `cost` set its hardware against the others'
    DISK_USD_PER_GB_MONTH: ClassVar[float] = 0  # also while it is stopped; 0 if it keeps no disk
    DISK_THROUGHPUT_USD_A_MONTH: ClassVar[float] = 0
    VLLM_IMAGE: ClassVar[str | None] = None  # its own build of the stock image, without the registry
    OLDER_IMAGES_BREAK_JSON: ClassVar[bool] = False  # their entrypoint drops the quotes in a flag's value
    BUILDS_IMAGES: ClassVar[bool] = False  # whether its machines can patch the image for themselves
    BLUE_GREEN_STEP: ClassVar[str | None] = None  # a step that runs the old instances beside the new
    FIRST_QUOTA_NOTE: ClassVar[str] = ""  # for a quota of which nothing has been granted yet

    def __new__(cls, /, **keys: Any) -> Any:
        return super().__new__(cls._subclass_for(keys))

    @classmethod
    def takes(cls, key: str) -> bool:
        if key == "hourly_usd":
            return bool(cls.HARDWARE)
        is_own = key in cls.model_fields and key not in Deployment.model_fields
        return is_own or key in (*_ON_EVERY_PLATFORM, *cls.REQUIRED, *cls.OPTIONAL)

    @property
    def watched(self) -> bool:
        return self.MANAGED if self.watch is None else self.watch

    @property
    def location(self) -> tuple[object, ...]:
        """Where it is. A change to this describes another server."""
        return (self.platform, *(getattr(self, key) for key in self.REQUIRED if key != "model"))

    @property
    def cloud_region(self) -> str:
        return self.region or ""

    @property
    def configured_url(self) -> str | None:
        return None

    @property
    def key_variable(self) -> str | None:
        """The variable that holds its API key, if the user supplies that."""
        return None

    @property
    def must_not_wake(self) -> bool:
        """Whether triage must leave it asleep."""
        return self.SCALES_TO_ZERO

    @property
    def token_secret(self) -> SecretRef | None:
        """Where `token` stores the Hugging Face token for it."""
        return None

    @property
    def token_advice(self) -> str | None:
        return None

    @property
    def extra_weights_gib(self) -> float:
        """What it loads besides the model."""
        return 0

    def hardware_options(self) -> list[Hardware]:
        """Cheapest first. Raises Refused."""
        return offered_on(self.platform)

    def own_image(self) -> str | None:
        """The full name of VLLM_IMAGE."""
        return self.VLLM_IMAGE

    def extra_flags(self, model: ModelSpec) -> Flags:
        """For vLLM, under the deployment's `vllm_args`. Raises Refused."""
        return {}

    @classmethod
    def quota_demands(
        cls, hardware: Hardware, region: str, project: str | None, *, spot: bool
    ) -> dict[Quota, int]:
        """For one instance, in the cloud's own units."""
        return {}

    def document(self) -> dict[str, Any]:
        """As `--json` prints it: with the same keys on every platform."""
        own = self.model_dump(mode="json")
        return own | {key: to_jsonable_python(value) for key, value in all_keys().items() if key not in own}

    @classmethod
    def _subclass_for(cls, keys: Mapping[str, Any]) -> "type[Deployment]":
        platform = str(keys.get("platform"))
        return platform_config(platform) if cls is Deployment and platform in PLATFORMS else cls

    @field_validator("platform", mode="before")
    @classmethod
    def _is_registered(cls, platform: object) -> object:
        if str(platform) not in PLATFORMS:
            *names, last = map(repr, PLATFORMS)
            raise PydanticKnownError("literal_error", {"expected": f"{', '.join(names)} or {last}"})
        return platform

    @field_validator("hourly_usd", mode="before")
    @classmethod
    def _names_its_hardware(cls, prices: object, info: ValidationInfo) -> object:
        """A price must not follow an override to other hardware."""
        if prices is None or isinstance(prices, dict):
            return prices
        if hardware := info.data.get("instance_type") or info.data.get("gpu"):
            return {hardware.lower().removeprefix("nvidia-"): prices}
        raise ValueError('say which hardware has that price, as in hourly_usd = { "g6.12xlarge" = 4.60 }')

    @model_validator(mode="wrap")
    @classmethod
    def _suits_its_platform(
        cls, keys: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Any:
        if not isinstance(keys, dict):
            return validate(keys)
        if (subclass := cls._subclass_for(keys)) is not cls:
            return subclass.model_validate(keys, context=info.context)
        # Another platform's key gets advice, where a misspelled one gets pydantic's error.
        foreign = {key: keys[key] for key in keys if key not in cls.model_fields and key in all_keys()}
        deployment = validate({key: keys[key] for key in keys if key not in foreign})
        own = {key: value for key, value in deployment if value != cls.model_fields[key].default}
        deployment._check(own | {key: value for key, value in foreign.items() if not _is_default(key, value)})
        return deployment

    def _check(self, given: Mapping[str, Any]) -> None:
        """`given` holds the keys that differ from their defaults. Raises ValueError, with the fix."""
        for key, example in self.REQUIRED.items():
            if not given.get(key):
                raise ValueError(
                    f'A deployment on {self.platform} needs `{key}`. Add it, as in {key} = "{example}".'
                )
        for key, value in given.items():
            if not self.takes(key):
                advice = self.ADVICE.get(key, "Remove it.")
                raise ValueError(f"{self.platform} does not use `{key}`. {advice}")
            if pattern := self.PATTERNS.get(key) or _PATTERNS.get(key):
                _check_pattern(key, value if isinstance(value, tuple) else (value,), *pattern)
        if self.min and self.max and self.min > self.max:
            raise ValueError(
                f"`min` ({self.min}) is above `max` ({self.max}). Lower `min` too, or raise `max`."
            )
        if self.RUNS_VLLM:
            try:
                model_named(self.model or "")
                read_flags(self.vllm_args)
            except UsageError as error:
                raise ValueError(str(error)) from None


def _is_default(key: str, value: object) -> bool:
    return bool((tuple(value) if isinstance(value, list) else value) == all_keys()[key])


def _check_pattern(key: str, values: tuple[str, ...], pattern: str, example: str) -> None:
    for value in values:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{value!r} is not a valid value for `{key}`. Write it like {example}.")


# `sleeping` is scaled to zero: any request, even for /health, would wake a billed GPU.
ServerState = Literal["absent", "starting", "running", "sleeping", "stopping", "stopped", "failed"]


class Observed(BaseModel):
    """What the platform says exists now."""

    state: ServerState
    detail: str = ""  # the platform's own words, such as why it failed
    address: str | None = None
    model: str | None = None
    image: str | None = None
    arguments: tuple[str, ...] = ()  # those of the running server, with no secret
    hardware: str | None = None  # an instance type or a GPU, as the catalog names it
    spot: bool = False
    instances: int = 0  # billing now
    revision: str | None = None
    since: datetime | None = None
    annotations: Annotations | None = Field(default=None, exclude=True)
    has_shutdown_timer: bool = Field(default=False, exclude=True)
    facts: dict[str, str] = {}  # whatever else this platform's `plan` needs; opaque to everyone else
