"""A running bot, with a stand-in for everything around it."""

import itertools
import zlib
from contextlib import ExitStack

import redis

from infra.store.redis_queue import RedisQueue
from infra.store.redis_store import RedisStore
from tests.standins.alarms import Alarms
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloudtrail import CloudTrail
from tests.standins.cloudwatch import CloudWatch
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import ALERTS, READER
from tests.standins.vllm import Vllm
from tests.support.bot import SLACK_CONFIG, Process
from tests.support.outage import as_text, outage
from tests.support.processes import RedisServer, free_port, wait_for

SPARE_SERVICES = 30


class RunningBot:
    """`service()` hands out a configured service that no other test has used."""

    def __init__(self, folder, mode="socket", config=SLACK_CONFIG, env=None):
        self.folder, self._mode, self._config, self._env = folder, mode, config, env or {}
        self._numbers = itertools.count(10)

    def __enter__(self):
        with ExitStack() as stack:
            self.redis_server = stack.enter_context(RedisServer(self.folder))
            self.redis = redis.Redis.from_url(self.redis_server.url)
            self.store = RedisStore(self.redis)
            self.slack, self.model, self.cloudwatch, self.cloud_logging = (
                stack.enter_context(standin)
                for standin in (SlackStandin(), Vllm(), CloudWatch(), CloudLogging())
            )
            self.cloudtrail, self.alarms = stack.enter_context(CloudTrail()), stack.enter_context(Alarms())
            self.port = free_port()
            self.bot = stack.enter_context(
                Process(self.folder, self._variables(), config=self._config + self._services())
            )
            self.slack.wait_until_connected()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details):
        self.model.release.set()
        self._stack.__exit__(*details)

    def service(self, kind="file", events=None):
        name, events = f"{kind}-shop{next(self._numbers)}", outage() if events is None else events
        self.write(name, events)
        return name

    def write(self, service, events):
        if service.startswith("file"):
            with (self.folder / f"{service}.log").open("a") as log:
                log.write(as_text(events))
        elif service.startswith("aws"):
            self.cloudwatch.add(f"/ecs/{service}", events)
        else:
            self.cloud_logging.add(events, service=service)

    def settle(self):
        """Wait until no job is waiting or running, to be sure of what was not said."""
        # A reply in a thread is acknowledged only once the alerts before it are queued.
        aside = {"type": "message", "channel": ALERTS, "user": READER, "text": "ok", "thread_ts": "1.000000"}
        self.slack.send_event(aside | {"ts": self.slack.new_ts()})
        wait_for(lambda: not RedisQueue(self.redis, "").unfinished(""), "the queues to empty")

    def everything_stored(self):
        """Every value in Redis, with RQ's compression undone."""
        values = []
        for key in self.redis.scan_iter():
            if (kind := self.redis.type(key)) == b"string":
                values.append(self.redis.get(key) or b"")
            elif kind == b"hash":
                fields = self.redis.hgetall(key)
                values += [
                    zlib.decompress(value) if name == b"data" else value for name, value in fields.items()
                ]
        return b"\n".join(values).decode(errors="replace")

    def _variables(self):
        slack = self.slack.http_env(self.port) if self._mode == "http" else self.slack.socket_env()
        return (
            slack
            | {
                "PORT": str(self.port),
                "REDIS_URL": self.redis_server.url,
                "VLLM_BASE_URL": self.model.url,
                "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": self.cloudwatch.url,
                "AWS_ENDPOINT_URL_CLOUDWATCH": self.alarms.url,
                "AWS_ENDPOINT_URL_CLOUDTRAIL": self.cloudtrail.url,
                "GEMMA_SRE_GCP_ENDPOINT": self.cloud_logging.url,
                "GOOGLE_CLOUD_PROJECT": self.cloud_logging.project,
            }
            | self._env
        )

    def _services(self):
        addresses = {
            "file": "file:{folder}/{name}.log",
            "aws": "cloudwatch:/ecs/{name}",
            "gcp": 'gcp:resource.labels.service_name="{name}"',
        }
        return "".join(
            f"[services.{name}]\nlogs = ['{address.format(folder=self.folder, name=name)}']\n"
            f'runbook = "https://example.com/runbooks/{name}"\nmatch = ["{kind}-db{number}"]\n'
            for kind, address in addresses.items()
            for number in range(10, 10 + SPARE_SERVICES)
            for name in [f"{kind}-shop{number}"]
        )
