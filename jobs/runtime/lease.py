"""The sole right to work on something, which a dead process soon loses."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from infra.core.errors import Unavailable
from infra.core.records import HOUR, Record
from infra.store.base import Store, T, Transaction

LEASE_SECONDS = 10
_RENEW_SECONDS = 2


class LeaseLost(Exception):
    """Another process has the lease, so this one must write nothing."""


class LeaseRecord(Record):
    KIND = "lease"
    KEEP_SECONDS = HOUR

    token: str
    until: float


class Lease:
    """Renewed in the background while it is entered. Entering raises LeaseLost if it is taken."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._token = os.urandom(8).hex()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def transact(self, work: Callable[[Transaction], T]) -> T:
        """Raises LeaseLost, having written nothing, if the lease has passed to another."""

        def guarded(transaction: Transaction) -> T:
            lease = transaction.get(LeaseRecord, self._name)
            if lease is None or lease.token != self._token:
                raise LeaseLost(self._name)
            return work(transaction)

        return self._store.transact(guarded)

    def __enter__(self) -> Self:
        self._store.transact(self._take)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(LeaseLost, Unavailable):
            self.transact(lambda transaction: transaction.delete(LeaseRecord, self._name))

    def _take(self, transaction: Transaction) -> None:
        lease = transaction.get(LeaseRecord, self._name)
        if lease and lease.until > time.time() and lease.token != self._token:
            raise LeaseLost(self._name)
        self._extend(transaction)

    def _extend(self, transaction: Transaction) -> None:
        transaction.put(LeaseRecord(id=self._name, token=self._token, until=time.time() + LEASE_SECONDS))

    def _renew(self) -> None:
        with suppress(LeaseLost):
            while not self._released.wait(_RENEW_SECONDS):
                with suppress(Unavailable):
                    self.transact(self._extend)
