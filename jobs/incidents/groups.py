"""Which alerts Alertmanager or Grafana sends as one group. Its resolve names only the last to end."""

from collections.abc import Sequence

from pydantic import BaseModel

from infra.core.alert import Alert
from infra.core.records import DAY, Record
from infra.store.base import Transaction
from jobs.runtime.context import Context
from jobs.triage.incident import LAPSES_AFTER

_MAX_MEMBERS = 50
_MAX_GROUPS = 200


class TrackedAlert(BaseModel):
    key: str  # under which its incident is indexed
    service: str | None = None


class _Group(BaseModel):
    members: list[TrackedAlert]
    label_sets: list[set[str]]  # of its posts
    at: float
    resolved: bool = False

    def sent(self, labels: set[str]) -> bool:
        """A post shows what its alerts share: fewer labels as the group grows, and more as it shrinks."""
        return any(labels <= known or known <= labels for known in self.label_sets)


class AlertGroups(Record):
    """The groups whose titles start alike."""

    KIND = "alert-groups"
    KEEP_SECONDS = DAY

    groups: list[_Group] = []


def join_group(
    ctx: Context, post: Sequence[tuple[Alert, TrackedAlert]]
) -> tuple[list[TrackedAlert], float | None]:
    """The group's members, oldest first, and when it resolved, if that was not before this post."""
    first, posted = post[0][0], [tracked for _, tracked in post]
    if first.group is None:
        return posted, first.at if first.state == "resolved" else None
    record_id = f"{ctx.request.place.channel}/{first.group.key}"
    label_sets = [_labels(alert, tracked) for alert, tracked in post]

    def join(transaction: Transaction) -> tuple[list[TrackedAlert], float | None]:
        record = transaction.get(AlertGroups, record_id) or AlertGroups(id=record_id)
        live = [
            each for each in record.groups if first.at <= each.at + (0 if each.resolved else LAPSES_AFTER)
        ]
        same = [each for each in live if any(map(each.sent, label_sets))]
        own = _Group(members=posted, label_sets=label_sets, at=first.at, resolved=first.state == "resolved")
        joined = _merged([*same, own])
        record.groups = [*(each for each in live if each not in same), joined][-_MAX_GROUPS:]
        transaction.put(record)
        return joined.members, joined.at if joined.resolved else None

    return ctx.store.transact(join)


def _labels(alert: Alert, tracked: TrackedAlert) -> set[str]:
    # Under the title there may be the name of a service that we do not know, so it is like no other post.
    service = tracked.service or alert.service or (alert.key if "\n" in alert.text else "")
    return {*(alert.group.labels if alert.group else ()), service.lower()} - {""}


def _merged(groups: list[_Group]) -> _Group:
    """Workers race, so the latest post may not be the last to arrive."""
    latest = max(reversed(groups), key=lambda each: each.at)
    members = {member.key: member for group in groups for member in group.members}
    label_sets = {frozenset(labels): labels for group in groups for labels in group.label_sets}
    return _Group(
        members=list(members.values())[-_MAX_MEMBERS:],
        label_sets=list(label_sets.values())[-_MAX_MEMBERS:],
        at=latest.at,
        resolved=latest.resolved,
    )
