"""The bot's jobs, run in this process against a rig, Slack's stand-in and a real Redis. No wait is slept."""

import json
import os
import sys
import time

import rq
from rq.serializers import JSONSerializer

from bot.cli.progress import ProgressBar
from bot.cli.shell import ShellOptions, ShellUi
from bot.wiring import Wiring
from infra.core.request import NOWHERE, SYSTEM, Actor, Place, Request
from infra.settings.loader import load_settings
from infra.store.base import Timer
from infra.store.redis_store import PREFIX, RedisStore, connect
from jobs.operations.record import Operation, recent_operations
from jobs.registry import COMMANDS
from jobs.runtime.dispatch import handle_request, run_command
from jobs.runtime.grammar import parse
from jobs.runtime.words import split_message
from tests.standins.slack_api import ALERTS, OPERATOR, OPS, READER, SECOND_OPERATOR
from tests.support.bot import configure
from tests.support.processes import wait_for


def toml_value(value):
    return json.dumps(value, separators=(", ", " = "))


def toml_table(name, values):
    return f"[{name}]\n" + "".join(f"{key} = {toml_value(value)}\n" for key, value in values.items())


def config_for(deployment, access=None, **keys):
    values = deployment.model_dump(mode="json", exclude_unset=True, exclude={"name"}) | keys
    return (
        toml_table("slack", {"alert_channels": [ALERTS]})
        + toml_table("access", {"operators": [OPERATOR, SECOND_OPERATOR], **(access or {})})
        + toml_table(f"deployments.{deployment.name}", values)
    )


def context_for(request):
    wiring = Wiring(load_settings())
    shell = ShellUi(wiring, request, ShellOptions(), ProgressBar("Reading", sys.stderr))
    return wiring.context(request, shell if request.actor.via == "shell" else None)


class JobRunner:
    def __init__(self, rig, slack, redis_url):
        self.rig, self.slack, self.redis = rig, slack, connect(redis_url)
        self.store, self.name = RedisStore(self.redis), rig.deployment.name
        self.configure()

    def configure(self, access=None, **keys):
        configure(config_for(self.rig.deployment, access, **keys))

    def context(self, command="status", args=None, actor=SYSTEM, place=NOWHERE):
        request = Request(id=os.urandom(6).hex(), actor=actor, place=place, command=command, args=args or {})
        return context_for(request)

    def typed(self, text, user=READER, via="slack"):
        command, args = parse(COMMANDS, split_message(text))
        place = Place(channel=OPS) if via == "slack" else NOWHERE
        return self.context(command.name, args, Actor(id=user, via=via), place)

    def say(self, text, user=READER):
        """Returns the bot's newest message."""
        handle_request(self.typed(text, user))
        return self.slack.replies()[-1]

    def data(self, text):
        return run_command(self.typed(text)).data

    def clicked(self, message, label, user=OPERATOR):
        button, url = message.buttons[label], self.slack.response_url(message.channel, user, message)
        place = Place(
            channel=message.channel,
            thread=message.thread or message.ts,
            starts_thread=not message.thread,
            response_url=url,
        )
        command = button["action_id"].partition(":")[0]
        return self.context(command, {"id": button["value"]}, Actor(id=user, via="slack"), place)

    def click(self, message, label, user=OPERATOR):
        handle_request(self.clicked(message, label, user))

    def ephemerals(self):
        return [each.visible for each in self.slack.replies() if each.only_for]

    def latest(self):
        return recent_operations(self.store)[0]

    def asked_for(self):
        """The latest, apart from automatic stops."""
        return next(each for each in recent_operations(self.store) if not each.automatic)

    def queued(self, queue):
        jobs = rq.Queue(f"{PREFIX}-{queue}", connection=self.redis, serializer=JSONSerializer).jobs
        return [Request.loads(job.args[0]) for job in jobs]

    def work(self, name):
        """Run what waits on that queue, and what that adds to it."""
        queue = rq.Queue(f"{PREFIX}-{name}", connection=self.redis, serializer=JSONSerializer)
        while queue.count:
            handle_request(context_for(Request.loads(queue.fetch_job(queue.pop_job_id()).args[0])))

    def timers(self):
        found = self.redis.zrange(f"{PREFIX}:timers", 0, -1, withscores=True)
        return {Timer(*name.decode().split()): due for name, due in found}

    def fire(self, *commands):
        """Run these commands' timers now, due or not."""
        for command in commands:
            for timer in self.timers():
                if timer.command == command:
                    handle_request(self.context(command, {"id": timer.id}))

    def run_until(self, condition, commands=("advance",)):
        wait_for(lambda: self.fire(*commands) or condition(), "the operation")

    def settle(self):
        def settled():
            return all(each.is_idle for each in recent_operations(self.store))

        self.run_until(settled, ("advance", "conclude", "announce"))
        return self.latest()

    def approve(self, text):
        message = self.say(text)
        self.click(message, "Approve")
        return message

    def carry_out(self, text, ending="succeeded"):
        message = self.approve(text)
        self.settle()
        assert self.asked_for().state == ending, message.visible
        return message

    def rewind(self, kind, record_id, seconds, *fields):
        """As if that much time had passed."""

        def move(transaction):
            if record := transaction.get(kind, record_id):
                for field in fields:
                    *path, last = field.split(".")
                    holder = getattr(record, path[0]) if path else record
                    setattr(holder, last, getattr(holder, last) - seconds)
                transaction.put(record)

        self.store.transact(move)

    def hurry(self):
        """For real workers: whatever an operation under way is waiting for is due now."""
        for operation in self.store.recent(Operation, 10):
            if operation.active:
                self.store.set_timer(Timer("advance", operation.id), time.time())

    def actions(self):
        return [(each["actor"]["id"], each["action"]) for each in reversed(self.data("audit")["entries"])]
