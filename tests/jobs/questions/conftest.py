"""A team's services, each with a log file, and a thread to talk in. Jobs run in this process."""

import os
import time
from pathlib import Path

import pytest
import rq
from rq.serializers import JSONSerializer

from handlers.alerts.events import read_channel_message
from handlers.mentions import read_mention
from infra.core.alert import Alert
from infra.core.request import SYSTEM, Place, Request
from infra.store.redis_store import PREFIX, RedisStore, connect
from jobs.runtime.dispatch import handle_request
from tests.standins.slack_api import ALERTS, OPERATOR, Message
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.job_runner import context_for
from tests.support.outage import as_text


class Team:
    def __init__(self, slack, redis_url):
        self.slack, self._redis, self._tables = slack, connect(redis_url), {}
        self.store = RedisStore(self._redis)

    def service(self, name, events, settings=""):
        self._tables[f"services.{name}"] = f'logs = ["file:{Path(f"{name}.log").resolve()}"]\n{settings}'
        self.write(name, events)
        self.configure()

    def configure(self, **tables):
        self._tables |= tables
        configure(SLACK_CONFIG + "".join(f"[{name}]\n{keys}\n" for name, keys in self._tables.items()))

    def write(self, name, events):
        with Path(f"{name}.log").open("a") as log:
            log.write(as_text(events))

    def alert(self, service, name="HighErrorRate"):
        """Returns its message, whose thread is the incident's."""
        message = self.slack.seed(f"{name} {service}")
        alert = Alert(
            name=name,
            service=service,
            state="firing",
            text=f"{name} {service}",
            key=f"{name}/{service}",
            at=time.time(),
        )
        self._run(
            Request(
                id=os.urandom(6).hex(),
                actor=SYSTEM,
                place=Place(channel=message.channel, thread=message.ts),
                command="alert",
                args={"alert": alert.model_dump(mode="json")},
            )
        )
        return message

    def post(self, event):
        """An alert, as its sender posts it."""
        post = Message(ALERTS, event | {"ts": self.slack.new_ts(), "channel": ALERTS})
        self.slack.history.append(post)
        self._run(read_channel_message(post.body, ()))
        return post

    def say(self, text, thread=None, user=OPERATOR):
        """Mention the bot. Returns its newest reply."""
        message = self.slack.seed(text, user, thread=thread)
        event = {"user": user, "text": text, "channel": ALERTS, "ts": message.ts}
        self._run(read_mention(event | ({"thread_ts": thread.ts} if thread else {}), "UBOT"))
        return self.slack.replies(to=thread or message)[-1]

    def _run(self, request):
        handle_request(context_for(request))
        for queue in ("triage", "model"):
            jobs = rq.Queue(f"{PREFIX}-{queue}", connection=self._redis, serializer=JSONSerializer)
            for job in jobs.jobs[:1]:
                jobs.remove(job)
                self._run(Request.loads(job.args[0]))


@pytest.fixture
def team(slack, redis_url, monkeypatch):
    for name, value in (slack.api_env() | {"REDIS_URL": redis_url}).items():
        monkeypatch.setenv(name, value)
    return Team(slack, redis_url)
