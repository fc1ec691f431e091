"""Every record of change. Modules are imported on first use, as their SDKs are slow to load."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from infra.changes.base import ChangeFeed, FeedContext, TrackedService

# Each module, with the test of whether it applies to a service. It has `open_feeds(services, context)`.
FEEDS: dict[str, Callable[[TrackedService], object]] = {
    "infra.changes.cloudtrail": lambda service: service.logs_in("cloudwatch"),
    "infra.changes.revisions": lambda service: any(
        "service_name" in ref.target for ref in service.logs_in("gcp")
    ),
    "infra.changes.audit_logs": lambda service: service.logs_in("gcp"),
    "infra.changes.rollouts": lambda service: service.logs_in("k8s"),
    "infra.changes.github": lambda service: service.repo,
    "infra.changes.slack": lambda service: service.channels,
}


def change_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    """Services that share an account, a repository or a channel share its feed, so it is read once."""
    feeds: list[ChangeFeed] = []
    for module, applies in FEEDS.items():
        if concerned := list(filter(applies, services)):
            feeds += resolve_name(module).open_feeds(concerned, context)
    return feeds


def preload(services: Sequence[TrackedService]) -> None:
    """Import what their feeds need, so that no forked job pays for it."""
    for module, applies in FEEDS.items():
        if any(map(applies, services)):
            resolve_name(module)
