"""The secret key behind pseudonyms. It is made when first needed, and is one for the whole installation."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from infra.core.environment import Environment
from infra.core.errors import ConfigError
from infra.core.records import short_id

_FILE = "pseudonym.key"
_RECHECK_SECONDS = 5  # Redis may have been emptied, and given another host's key since


class PseudonymKey:
    """Hosts agree through Redis, where the first key to arrive wins.

    Each host keeps a copy in a file, for commands that use no Redis and to refill one that was emptied.
    """

    def __init__(self, env: Environment, *, use_redis: bool) -> None:
        self._env = env
        self._redis_url = env.redis_url if use_redis else None
        self._key = b""
        self._checked_at = -float("inf")

    def __call__(self) -> bytes:
        if self._env.gemma_sre_pseudonym_key:
            return self._env.gemma_sre_pseudonym_key.get_secret_value().encode()
        if time.monotonic() - self._checked_at > _RECHECK_SECONDS:
            own = self._key or self._saved(os.urandom(32).hex().encode(), overwrite=False)
            shared = self._shared(own)
            self._key = own if shared == own else self._saved(shared, overwrite=True)
            self._checked_at = time.monotonic()
        return self._key

    def _shared(self, own: bytes) -> bytes:
        if self._redis_url is None:
            return own
        from redis import RedisError

        from infra.store.redis_store import PREFIX, connect

        name = f"{PREFIX}:pseudonym-key"
        # Masking must not fail or wait long: it also runs on the message that says Redis is down.
        with suppress(RedisError, ConfigError), connect(self._redis_url.get_secret_value(), 0, 1) as redis:
            _, key = redis.pipeline().set(name, own, nx=True).get(name).execute()
            return bytes(key)
        return own

    def _saved(self, key: bytes, *, overwrite: bool) -> bytes:
        """The key that is in the file afterwards. With nowhere to write, it lasts as long as the process."""
        for folder in self._folders():
            path = folder / _FILE
            with suppress(OSError):
                if overwrite or not path.exists():
                    _write(path, key, overwrite=overwrite)
                if saved := path.read_bytes():
                    return saved
        return key

    def _folders(self) -> Iterator[Path]:
        home = self._env.gemma_sre_home
        yield home
        with suppress(OSError):  # for a read-only home
            spare = Path(tempfile.gettempdir(), f"gemma-sre-key-{short_id(os.getuid(), home)}")
            spare.mkdir(mode=0o700, exist_ok=True)
            if spare.lstat().st_uid == os.getuid():
                yield spare


def _write(path: Path, key: bytes, *, overwrite: bool) -> None:
    """Whole or not at all, and for its owner only. Of two processes that start at once, the first wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, _FILE)
        draft.touch(0o600)
        draft.write_bytes(key)
        with suppress(FileExistsError):
            (os.replace if overwrite else os.link)(draft, path)
