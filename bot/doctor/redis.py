"""Redis, and the processes that show themselves in it: the workers and the clock."""

import time
from functools import partial
from typing import Any

from redis import ResponseError

from bot.doctor.probes import Probe, ProbeResult, ProbeStatus
from bot.wiring import JOB_FUNCTION, redis_url
from infra.core.errors import ConfigError
from infra.core.times import format_duration
from infra.settings.base import Settings
from infra.store.private_redis import PrivateRedis
from infra.store.redis_meter import CLOCK_PRESUMED_DEAD_SECONDS, RedisMeter
from infra.store.redis_queue import RedisQueue
from infra.store.redis_store import check_server, connect, redis_errors

_MOST_SKEW_SECONDS = 2  # a worker is presumed dead 10 s after its last heartbeat, by another machine's clock
_LONG_WAIT_SECONDS = 60
_NEARLY_FULL = 0.9


def redis_probes(settings: Settings) -> list[Probe]:
    return [Probe("Redis", partial(_connection, settings))]


def running_redis(settings: Settings) -> str | None:
    """Its URL. The private one is not started just to be looked at."""
    if settings.env.redis_url:
        return redis_url(settings)
    return PrivateRedis(settings.env.gemma_sre_home).running_url()


def _connection(settings: Settings) -> ProbeResult:
    serves_slack = settings.env.slack_bot_token is not None
    if (url := running_redis(settings)) is None:
        return _not_started(settings, serves_slack)
    server = _Server(url, must_be_served=serves_slack)
    probes = [
        Probe("Redis persistence", server.persistence),
        Probe("Redis eviction", server.eviction),
        Probe("Time", server.skew),
        Probe("Workers", server.workers),
        Probe("Clock", server.clock),
    ]
    return ProbeResult(
        "ok", "It answers." if settings.env.redis_url else "The private one answers.", then=probes
    )


def _not_started(settings: Settings, serves_slack: bool) -> ProbeResult:
    try:
        PrivateRedis(settings.env.gemma_sre_home).program()
    except ConfigError as error:
        return ProbeResult(
            "failed" if serves_slack else "warning", f"{error.cause} `serve` needs it.", error.fix
        )
    idle = ProbeResult("skipped", "The bot is not running.", "Start it with `gemma-sre serve`.")
    detail = "REDIS_URL is optional: without it, `serve` starts a private one, persistent and never evicting."
    return ProbeResult("ok", detail, then=[Probe("Workers", lambda: idle), Probe("Clock", lambda: idle)])


class _Server:
    def __init__(self, url: str, *, must_be_served: bool) -> None:
        self._redis: Any = connect(url, timeout=5)
        self._when_idle: ProbeStatus = "failed" if must_be_served else "warning"  # the shell needs no process
        check_server(self._redis)

    def persistence(self) -> ProbeResult:
        info, fix = self._ask("INFO", "persistence"), "Set `appendonly yes`, or your provider's equivalent."
        if "aof_enabled" not in info:
            return ProbeResult("skipped", "Redis does not say.", fix)
        if info.get("aof_last_write_status", "ok") != "ok":
            return ProbeResult("failed", "Redis cannot write its append-only file.", "Free some of its disk.")
        if info["aof_enabled"]:
            return ProbeResult("ok", "The append-only file is on.")
        if self._ask("CONFIG GET", "save").get("save") == "":
            return ProbeResult(
                "failed", "It is off: a restart forgets changes under way, and auto-stops.", fix
            )
        return ProbeResult(
            "warning", "There is no append-only file: a crash loses all since a snapshot.", fix
        )

    def eviction(self) -> ProbeResult:
        info, fix = self._ask("INFO", "memory"), "Set `maxmemory-policy noeviction`."
        if not (policy := info.get("maxmemory_policy")):
            return ProbeResult("skipped", "Redis does not say.", fix)
        if policy != "noeviction":
            return ProbeResult("failed", f"With {policy}, a full Redis silently drops jobs and records.", fix)
        if (limit := info.get("maxmemory")) and (share := info.get("used_memory", 0) / limit) > _NEARLY_FULL:
            return ProbeResult(
                "warning", f"It is {share:.0%} full.", "Raise maxmemory, or lower incidents.keep."
            )
        return ProbeResult("ok", "The policy is noeviction.")

    def skew(self) -> ProbeResult:
        with redis_errors():
            before, (seconds, microseconds), after = time.time(), self._redis.time(), time.time()
        theirs = seconds + microseconds / 1e6
        skew = max(before - theirs, theirs - after)  # a slow reply is not a wrong clock
        if skew > _MOST_SKEW_SECONDS:
            side = "ahead of" if before > theirs else "behind"
            return ProbeResult(
                "failed",
                f"This machine is {format_duration(skew)} {side} Redis.",
                "Turn on NTP on both. Timers, leases and Slack's signatures need the right time.",
            )
        return ProbeResult("ok", "This machine and Redis agree.")

    def workers(self) -> ProbeResult:
        backlogs = RedisQueue(self._redis, JOB_FUNCTION).backlogs()
        if len(unserved := [each.queue for each in backlogs if not each.workers]) == len(backlogs):
            return ProbeResult(
                self._when_idle, "None is running.", "Run `gemma-sre serve`, or `gemma-sre worker`."
            )
        if unserved:
            fix = f"Run `gemma-sre worker {' '.join(unserved)}`."
            return ProbeResult("failed", f"None serves {', '.join(unserved)}.", fix)
        slowest = max(backlogs, key=lambda each: each.oldest_seconds)
        if slowest.oldest_seconds > _LONG_WAIT_SECONDS:
            detail = f"A job has waited {format_duration(slowest.oldest_seconds)} on {slowest.queue}."
            return ProbeResult("warning", detail, f"Add one with `gemma-sre worker {slowest.queue}`.")
        return ProbeResult("ok", ", ".join(f"{each.workers} on {each.queue}" for each in backlogs) + ".")

    def clock(self) -> ProbeResult:
        if RedisMeter(self._redis).clock_is_running():
            return ProbeResult("ok", "It is ticking.")
        return ProbeResult(
            self._when_idle,
            f"It has not ticked for {CLOCK_PRESUMED_DEAD_SECONDS} s, so no change advances or auto-stops.",
            "Run `gemma-sre serve` on this Redis.",
        )

    def _ask(self, *command: str) -> dict[str, Any]:
        """Nothing where a hosted Redis forbids the command."""
        with redis_errors():
            try:
                return dict(self._redis.execute_command(*command))
            except ResponseError:
                return {}
