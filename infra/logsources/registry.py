"""Every kind of log source, by the scheme that starts its address.

Modules are named here and imported on first use, because their SDKs take seconds to load.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal

from infra.core.errors import ConfigError
from infra.logsources.base import LogRef, LogSource, SourceContext


@dataclass(frozen=True)
class Scheme:
    module: str  # has `open_log(ref, context)`, and `preload()` if importing it leaves an SDK unloaded
    located_by: Literal["region", "project"] | None = None  # tells apart two logs of one name


SCHEMES = {
    "cloudwatch": Scheme("infra.logsources.cloudwatch", "region"),
    "gcp": Scheme("infra.logsources.cloud_logging", "project"),
    "k8s": Scheme("infra.logsources.kubernetes"),
    "file": Scheme("infra.logsources.files"),
    "opensearch": Scheme("infra.logsources.opensearch"),
    "elasticsearch": Scheme("infra.logsources.opensearch"),
    "loki": Scheme("infra.logsources.loki"),
}


def check_address(text: str) -> str:
    """For the configuration. Raises ValueError."""
    scheme, _, target = text.partition(":")
    if re.match(r"(?i)(?:\w+:\s*)?https?://", text):  # not repeated, as it may hold a password
        raise ValueError("a log source is no URL; a server's goes in a variable, such as OPENSEARCH_URL")
    if scheme not in SCHEMES or not target.strip():
        raise ValueError(f"{text!r} is not a log source; start it with one of {_known()} and say which log")
    return text


def open_log(ref: LogRef, context: SourceContext) -> LogSource:
    """Calls nothing, and needs no credentials."""
    source: LogSource = resolve_name(_scheme(ref).module).open_log(ref, context)
    return source


def describe(ref: LogRef) -> str:
    """Its address, and where it is if the address does not say."""
    field = _scheme(ref).located_by
    return f"{ref} in {place}" if field and (place := getattr(ref, field)) else str(ref)


def preload(refs: Iterable[LogRef]) -> None:
    """Import what reading these logs needs, so that no forked job pays for it."""
    for scheme in set(map(_scheme, refs)):
        if load_sdk := getattr(resolve_name(scheme.module), "preload", None):
            load_sdk()


def _scheme(ref: LogRef) -> Scheme:
    if (
        ref.scheme not in SCHEMES
    ):  # the configuration is checked, but a stored record may be a later release's
        raise ConfigError(
            f"I cannot read {ref}: this release knows only the log sources {_known()}.",
            "If a newer gemma-sre stored it, upgrade every process that uses this Redis.",
        )
    return SCHEMES[ref.scheme]


def _known() -> str:
    return ", ".join(f"{scheme}:" for scheme in SCHEMES)
