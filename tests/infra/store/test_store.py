import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from infra.core.errors import NewerFormat, Unavailable
from infra.core.records import Record
from infra.store.base import Timer
from infra.store.memory_store import MemoryStore
from infra.store.redis_store import RedisStore, connect
from tests.conftest import NOBODY_LISTENS


class Counter(Record):
    KIND = "counter"
    KEEP_SECONDS = 600
    LISTED = 3

    value: int = 0


class FutureCounter(Counter):
    FORMAT = 2


@pytest.fixture(params=["redis", "memory"])
def any_store(request, store):
    return store if request.param == "redis" else MemoryStore()


def test_a_record_is_stored_with_its_format_and_an_expiry(store, redis_url):
    store.put(Counter(id="a", value=3))
    redis = connect(redis_url)
    assert json.loads(redis.get("gemma-sre:counter:a")) == {"format": 1, "id": "a", "value": 3}
    assert 0 < redis.ttl("gemma-sre:counter:a") <= 600


def test_what_a_newer_release_stored_is_neither_read_nor_overwritten(store):
    store.put(FutureCounter(id="a", value=7))
    for attempt in (store.get, store.delete, lambda kind, name: store.put(kind(id=name))):
        with pytest.raises(NewerFormat, match="Upgrade"):
            attempt(Counter, "a")
    assert store.get(FutureCounter, "a").value == 7


def test_racing_transactions_lose_no_write(store):
    def add_one(transaction):
        transaction.put(Counter(id="a", value=(transaction.get(Counter, "a") or Counter(id="a")).value + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.transact, [add_one] * 80))
    assert store.get(Counter, "a").value == 80


def test_a_transaction_sees_its_own_writes_and_leaves_none_if_it_fails(any_store):
    def fail(transaction):
        transaction.put(Counter(id="a", value=1))
        raise LookupError(transaction.get(Counter, "a").value)

    with pytest.raises(LookupError, match="1"):
        any_store.transact(fail)
    assert any_store.get(Counter, "a") is None


def test_the_newest_records_are_listed_in_the_order_of_their_first_write(any_store):
    for name in "abcdb":
        any_store.put(Counter(id=name))
    any_store.delete(Counter, "c")
    assert [counter.id for counter in any_store.recent(Counter, 2)] == ["d", "b"]


def test_a_due_timer_goes_to_one_clock_and_comes_back_until_it_is_cleared(store):
    timer = Timer("advance", "op 1")
    store.set_timer(timer, due=100)
    assert store.claim_due(99, again_after=5) == []
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: store.claim_due(100, again_after=5), range(8)))
    assert [claim for claim in claims if claim] == [[timer]]
    assert store.claim_due(105, again_after=5) == [timer]
    store.clear_timer(timer)
    assert store.claim_due(999, again_after=5) == []


def test_calls_past_a_rate_limit_are_told_how_long_to_wait(store):
    waits = [store.rate_limit("quota", limit=2, seconds=600) for _ in range(3)]
    assert waits[:2] == [0, 0]
    assert 0 < waits[2] <= 600


def test_a_redis_that_is_down_is_named_without_its_password():
    store = RedisStore(connect(NOBODY_LISTENS.replace("http://", "redis://:hunter2@"), retry_seconds=0))
    with pytest.raises(Unavailable, match="REDIS_URL") as error:
        store.put(Counter(id="a"))
    assert "hunter2" not in str(error.value)
