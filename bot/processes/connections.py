"""Gives a long-running process its Redis: the one in REDIS_URL, or else the private one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import SecretStr

from bot.wiring import redis_url
from infra.core.errors import Unavailable
from infra.settings.base import Settings
from infra.store.private_redis import PrivateRedis
from infra.store.redis_store import check_server, connect, redis_errors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RedisConnection:
    settings: Settings  # with REDIS_URL filled in
    private: PrivateRedis | None = None

    def restart_if_private(self) -> None:
        if self.private:
            self.private.revive()

    def check(self) -> None:
        """Raises Unavailable."""
        with redis_errors(), connect(redis_url(self.settings), timeout=1) as redis:
            redis.ping()


@contextmanager
def redis_for(settings: Settings) -> Iterator[RedisConnection]:
    if settings.env.redis_url:
        connection = RedisConnection(settings)
        try:
            with connect(redis_url(settings), timeout=1) as redis:
                check_server(redis)
        except Unavailable as error:
            log.warning("%s", error)  # it may be starting beside us
        yield connection
        return
    private = PrivateRedis(settings.env.gemma_sre_home)
    with private as url:
        env = settings.env.model_copy(update={"redis_url": SecretStr(url)})
        yield RedisConnection(settings.model_copy(update={"env": env}), private)
