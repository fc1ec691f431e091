"""A store that lasts as long as its process, for shell commands that must work with no Redis."""

from collections.abc import Callable

from infra.core.records import Record
from infra.store.base import R, T, Timer, Transaction


class MemoryStore:
    def __init__(self) -> None:
        self._records: dict[tuple[str, str], str] = {}

    def get(self, kind: type[R], record_id: str) -> R | None:
        stored = self._records.get((kind.KIND, record_id))
        return kind.loads(stored) if stored else None

    def put(self, record: Record, keep_seconds: int | None = None) -> None:
        self._records[record.KIND, record.id] = record.dumps()

    def delete(self, kind: type[Record], record_id: str) -> None:
        self._records.pop((kind.KIND, record_id), None)

    def transact(self, work: Callable[[Transaction], T]) -> T:
        before = dict(self._records)
        try:
            return work(self)
        except BaseException:
            self._records = before
            raise

    def recent(self, kind: type[R], limit: int) -> list[R]:
        newest_first = reversed(self._records.items())
        return [kind.loads(stored) for (name, _), stored in newest_first if name == kind.KIND][:limit]

    def set_timer(self, timer: Timer, due: float) -> None:
        """No clock reads this store, so it keeps no timers."""

    def clear_timer(self, timer: Timer) -> None:
        pass

    def timers_due(self, command: str, by: float) -> list[Timer]:
        return []

    def claim_due(self, now: float, again_after: float) -> list[Timer]:
        return []

    def rate_limit(self, name: str, limit: int, seconds: float) -> float:
        """One command keeps within its own budget, and has nobody to share with."""
        return 0.0
