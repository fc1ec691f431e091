import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from infra.core.environment import Environment
from infra.store import pseudonym_key
from infra.store.pseudonym_key import PseudonymKey

NO_REDIS = "redis://127.0.0.1:9"


def key_of(home, use_redis=True, **variables):
    return PseudonymKey(Environment(gemma_sre_home=home, **variables), use_redis=use_redis)


def test_each_installation_makes_one_private_key_and_keeps_it(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        keys = set(threads.map(lambda _: key_of(tmp_path / "a")(), range(8)))
    assert keys == {key_of(tmp_path / "a")()} != {key_of(tmp_path / "b")()}
    assert [each.stat().st_mode & 0o777 for each in (tmp_path / "a").iterdir()] == [0o600]


def test_hosts_that_share_a_redis_agree_and_remember_without_it(tmp_path, redis_url):
    key_of(tmp_path / "b")()
    first = key_of(tmp_path / "a", redis_url=redis_url)()
    assert key_of(tmp_path / "b", redis_url=redis_url)() == first
    assert key_of(tmp_path / "b", redis_url=NO_REDIS)() == first


def test_an_emptied_redis_is_refilled_and_a_running_process_follows_it(tmp_path, redis_url, monkeypatch):
    monkeypatch.setattr(pseudonym_key, "_RECHECK_SECONDS", -1)
    running = key_of(tmp_path / "a", redis_url=redis_url)
    first = running()
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
        assert running() == first == key_of(tmp_path / "b", redis_url=redis_url)()
        client.flushall()
    assert key_of(tmp_path / "c", redis_url=redis_url)() == running() != first


@pytest.mark.parametrize("given", [{"use_redis": False}, {"gemma_sre_pseudonym_key": "k" * 32}])
def test_redis_is_left_alone_by_an_offline_command_or_a_given_key(tmp_path, redis_url, given):
    assert key_of(tmp_path, redis_url=redis_url, **given)() == key_of(tmp_path, **given)()
    with redis.Redis.from_url(redis_url) as client:
        assert client.keys() == []


def test_a_home_that_cannot_be_written_still_has_a_key(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # unlike a folder's mode, this stops root too
    home = tmp_path / "file" / "home"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert key_of(home)() == key_of(home)()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    key = key_of(home)
    assert key() == key() != key_of(home)()
