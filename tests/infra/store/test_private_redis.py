import os
import signal

import pytest
import redis

from infra.core.errors import ConfigError
from infra.store.private_redis import PrivateRedis
from infra.store.redis_store import connect
from tests.support.processes import wait_for


def answers(url):
    try:
        return connect(url, retry_seconds=0).ping()
    except redis.RedisError:
        return False


@pytest.mark.parametrize("folder", ["with space", "deep/" * 30])
def test_it_keeps_its_data_and_runs_only_while_someone_uses_it(own_home, folder):
    with PrivateRedis(own_home / folder) as url:
        with PrivateRedis(own_home / folder) as same:
            connect(same).set("kept", "yes")
        assert connect(url).config_get("port") == {"port": "0"}
    assert not answers(url)
    with PrivateRedis(own_home / folder) as url:
        assert connect(url).get("kept") == b"yes"


def test_it_comes_back_whole_after_being_killed(own_home):
    private = PrivateRedis(own_home)
    with private as url:
        connect(url).set("kept", "yes")
        os.kill(connect(url).info()["process_id"], signal.SIGKILL)
        wait_for(lambda: not answers(url), "Redis to die")
        private.revive()
        assert connect(url).get("kept") == b"yes"


def test_a_missing_server_says_how_to_get_one(own_home, monkeypatch):
    monkeypatch.setenv("PATH", str(own_home))
    with pytest.raises(ConfigError, match="apt install redis-server"), PrivateRedis(own_home):
        pass


def test_data_is_opened_only_by_the_program_that_made_it(own_home):
    (own_home / "redis").mkdir()
    (own_home / "redis" / "program").write_text("valkey-server-of-old")
    with pytest.raises(ConfigError, match="valkey-server-of-old is not on PATH"), PrivateRedis(own_home):
        pass
