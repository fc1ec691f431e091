"""A quota request as it is stored: proposed → approved → succeeded | failed, unless it is turned down.

One that 0.1.0 stored as an operation is migrated when it is first loaded.
"""

from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from infra.capacity.base import Increase
from infra.core.records import DAY, Record
from infra.core.request import Actor
from infra.store.base import Store, Timer, Transaction
from jobs.runtime.approval import Proposal
from jobs.runtime.audit import AuditEntry

FILE_QUOTA_REQUEST = "file-quota-request"  # the command that its timer runs


class PlannedIncrease(BaseModel):
    increase: Increase
    description: str
    label: str


class QuotaRequest(Proposal, Record):
    """`id` is also the key of its message."""

    KIND = "quota-request"
    KEEP_SECONDS = 90 * DAY

    deployment: str
    platform: str
    options: dict[str, Any]  # as they were typed
    increases: list[PlannedIncrease]
    state: Literal["proposed", "approved", "succeeded", "failed", "cancelled", "rejected", "expired"] = (
        "proposed"
    )
    filed: dict[str, str] = {}  # the cloud's reference, by quota
    cause: str = ""
    fix: str = ""
    ended_at: float | None = None

    def __str__(self) -> str:
        return f"quota request {self.deployment}"

    @property
    def timer(self) -> Timer:
        return Timer(FILE_QUOTA_REQUEST, self.id)

    def entry(self, actor: Actor, action: str, detail: str = "") -> AuditEntry:
        return AuditEntry(
            id=f"{self.id}-{action}",
            actor=actor,
            action=action,
            subject=str(self),
            detail=detail,
            operation=self.id,
        )


class _StoredAsOperation(Record):
    """How 0.1.0 stored one."""

    KIND = "operation"
    model_config = Record.model_config | {"extra": "allow"}

    @classmethod
    def is_this_kind(cls, fields: dict[str, Any]) -> bool:
        return bool(fields["change"]["verb"] == "quota request")


def load_request(transaction: Transaction, request_id: str) -> QuotaRequest | None:
    request_id = request_id.lower()
    return transaction.get(QuotaRequest, request_id) or _migrate(transaction, request_id)


def migrate_requests(store: Store) -> None:
    """So that those which 0.1.0 left open are filed or expire, with nobody asking for them."""
    for old in store.recent(_StoredAsOperation, 1000):
        store.transact(partial(_migrate, request_id=old.id))


def _migrate(transaction: Transaction, request_id: str) -> QuotaRequest | None:
    if (stored := transaction.get(_StoredAsOperation, request_id)) is None:
        return None
    old = stored.model_dump()
    plan = old["draft"]["plan"]
    state = "approved" if old["state"] in ("running", "verifying") else old["state"]
    increases = [
        PlannedIncrease(
            increase=Increase.model_validate_json(plan["facts"][step["name"]]),
            description=text,
            label=step["label"],
        )
        for text, step in zip(plan["changes"], plan["steps"], strict=True)
    ]
    request = QuotaRequest.model_validate(
        old
        | {
            "deployment": old["change"]["deployment"],
            "platform": plan["target"]["platform"],
            "options": old["change"]["overrides"],
            "increases": increases,
            "state": "cancelled" if old["canceller"] else state,
            "filed": old["memo"],
        }
    )
    transaction.delete(_StoredAsOperation, request_id)
    transaction.put(request)
    if old["shown_version"] != old["version"] or old["ended_at"] is None:
        transaction.set_timer(request.timer, 0)
    return request
