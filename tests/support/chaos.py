"""Two bots and two pools of workers on one Redis, with alerts and changes coming in while things break.

Everything is on loopback and bounded. The seed fixes the order of faults, but not where each one lands.
"""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
from websockets.exceptions import ConnectionClosed

from infra.core.errors import Unavailable
from infra.store.base import Timer
from infra.store.redis_store import RedisStore, connect
from jobs.operations.record import recent_operations
from tests.standins.cloudtrail import CloudTrail
from tests.standins.cloudwatch import CloudWatch
from tests.standins.ec2 import Ec2
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import OPERATOR, Channel
from tests.standins.vllm import Vllm
from tests.support.bot import Process
from tests.support.outage import firing, outage
from tests.support.processes import RedisServer, wait_for

# Each change, the first word of its success, and the instances that then exist and bill.
LIFE = [
    ("deploy {}", "Deployed", (1, 1)),
    ("scale {} --instance-type g6.2xlarge", "Scaled", (1, 1)),
    ("stop {}", "Stopped", (1, 0)),
    ("start {}", "Started", (1, 1)),
    ("destroy {}", "Destroyed", (0, 0)),
]
ALERT_CHANNELS = [f"C0CHAOS00{number}" for number in range(4)]
NOT_QUEUED = "Nothing was queued"


class UnforgivingSlack(SlackStandin):
    """Gives each envelope to any one connection, waits three seconds, and never sends it again."""

    def wait_until_connected(self):
        pass

    def _over_socket(self, kind, payload, attempt):
        with suppress(AssertionError, ConnectionClosed, IndexError):
            random.shuffle(self._sockets)
            envelope_id = self._envelope(kind, payload, attempt)
            return 200, wait_for(lambda: self._answers.get(envelope_id), "an ack", 3).get("payload") or {}
        return 0, {}


class Chaos:
    def __init__(self, folder, *, alerts, changes, seed, seconds_between_faults=4, limit=1500):
        self.folder, self.dice, self.pause = folder, random.Random(seed), seconds_between_faults
        self.services = [f"shop{number:03}" for number in range(alerts)]
        self.lives = {f"gpu{number}": LIFE[: changes - 5 * number] for number in range(-(-changes // 5))}
        self.deadline = time.monotonic() + limit
        self.faults, self.problems, self.alerts, self.mentions = Counter(), [], [], []

    def run(self):
        """Returns what went wrong: nothing, if every promise held."""
        with ExitStack() as stack:
            self._set_up(stack)
            traffic = [threading.Thread(target=self._guarded, args=(self._post_alerts,))]
            traffic += [
                threading.Thread(target=self._guarded, args=(self._live, name)) for name in self.lives
            ]
            for thread in traffic:
                thread.start()
            self._break_things(while_alive=traffic)
            self.model.mode = "up"
            self.model.release.set()
            with suppress(AssertionError):
                self._wait(lambda: not self._unanswered(), "every outcome")
            time.sleep(5)  # a double would come later than the first
            return self.problems + self._unanswered()

    def _set_up(self, stack):
        self.redis = stack.enter_context(RedisServer(self.folder))
        self.store = RedisStore(connect(self.redis.url))
        parts = (UnforgivingSlack(), Vllm(), Vllm(), CloudWatch(), CloudTrail())
        self.slack, self.model, served, self.logs, trail = (stack.enter_context(each) for each in parts)
        self.aws = stack.enter_context(Ec2(served))
        for channel in [*ALERT_CHANNELS, *map(_channel_of, self.lives)]:
            self.slack.channels[channel] = Channel(channel.lower())
        for service in self.services:
            self.logs.add(f"/ecs/{service}", outage(lines=200))
        (self.folder / "gemma-sre.toml").write_text(self._config())
        env = self.slack.socket_env() | {
            "REDIS_URL": self.redis.url,
            "VLLM_BASE_URL": self.model.url,
            "AWS_ENDPOINT_URL": self.aws.url,
            "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": self.logs.url,
            "AWS_ENDPOINT_URL_CLOUDTRAIL": trail.url,
        }
        self.bots = [
            stack.enter_context(Process(self.folder, env, "serve", "--no-workers")) for _ in range(2)
        ]
        queues = ("ops", "ops", "triage", "triage", "model")
        self.pools = [stack.enter_context(Process(self.folder, env, "worker", *queues)) for _ in range(2)]
        wait_for(lambda: all("workers started" in pool.log for pool in self.pools), "the workers", 120)
        wait_for(lambda: all("ready" in bot.log for bot in self.bots), "the bots")

    def _config(self):
        deployment = (
            'platform = "ec2"\nmodel = "gemma-4-e4b"\nregion = "us-east-1"\ntunnel = false\nwatch = false\n'
        )
        return "".join(
            [
                f'[slack]\nalert_channels = {ALERT_CHANNELS}\n[access]\noperators = ["{OPERATOR}"]\n',
                '[model]\ndeployments = ["default"]\ntimeout = "5s"\n',
                *(f'[services.{name}]\nlogs = ["cloudwatch:/ecs/{name}"]\n' for name in self.services),
                *(f"[deployments.{name}]\n{deployment}" for name in self.lives),
            ]
        )

    # Traffic

    def _post_alerts(self):
        for number, service in enumerate(self.services):
            channel = ALERT_CHANNELS[number % len(ALERT_CHANNELS)]
            self.alerts.append(self.slack.post(firing(service), channel))
            if number % 10 == 0:
                message = self.slack.say("a thread to ask in", channel=channel)
                event = {
                    "type": "app_mention",
                    "user": OPERATOR,
                    "text": "help",
                    "channel": channel,
                    "ts": message.ts,
                }
                self.mentions += [message] if self.slack.send_event(event).status == 200 else []
            time.sleep(1.5)

    def _live(self, name):
        for text, success, counts in self.lives[name]:
            plan = self._propose(name, text.format(name))
            while "Approve" in plan.buttons:  # a click may be lost, and a second one must do no harm
                with suppress(AssertionError, KeyError):
                    self.slack.click(plan, "Approve", OPERATOR)
                    wait_for(lambda plan=plan: "Approve" not in plan.buttons, "the approval", 10)
                self._wait(lambda: True, "time")
            self._wait(lambda plan=plan: self._hurry(name) or "Cancel" not in plan.buttons, text)
            ours = [each for each in self.aws.existing() if name in each.tags.values()]
            found = len(ours), sum(each in self.aws.billing() for each in ours)
            assert (success in plan.visible, found) == (True, counts), f"{text}: {found}, {plan.visible}"

    def _propose(self, name, text):
        """Types it again if it was not accepted, or if its one outcome was an error."""
        channel = _channel_of(name)

        def outcomes():
            return [each for each in self.slack.replies() if each.channel == channel and not each.thread]

        while True:
            before = len(outcomes())
            ack = self.slack.slash(text, OPERATOR, channel)
            if ack.status == 200:
                self._wait(lambda before=before: len(outcomes()) > before, f"an outcome of {text}")
            time.sleep(2)
            if plans := [each for each in outcomes()[before:] if "Approve" in each.buttons]:
                return plans[-1]
            self._wait(lambda: True, "time")

    def _hurry(self, name):
        """The EC2 stand-in moves only when it is asked, so there is no point in waiting between turns."""
        with suppress(Unavailable):
            for operation in recent_operations(self.store, name):
                if operation.active:
                    self.store.set_timer(Timer("advance", operation.id), time.time())
        time.sleep(0.5)

    def _wait(self, condition, what):
        assert time.monotonic() < self.deadline, f"out of time, waiting for {what}"
        wait_for(lambda: time.sleep(0.3) or condition(), what, self.deadline - time.monotonic())

    def _guarded(self, work, *arguments):
        try:
            work(*arguments)
        except Exception as error:
            self.problems.append(repr(error))

    # Faults

    def _break_things(self, while_alive):
        faults = [self._kill_bot, self._kill_pool, self._kill_worker, self._kill_job, self._restart_redis]
        faults += [
            self._drop_sockets,
            self._slack_429,
            self._slack_500,
            self._throttle_clouds,
            self._hang_model,
        ]
        while any(thread.is_alive() for thread in while_alive):
            for fault in self.dice.sample(faults, len(faults)):
                time.sleep(self.pause)
                fault()
                self.faults[fault.__name__.strip("_")] += 1

    def _kill_bot(self):
        _kill_and_restart(self.dice.choice(self.bots))

    def _kill_pool(self):
        _kill_and_restart(self.dice.choice(self.pools))

    def _kill_worker(self):
        self._kill_one(lambda pool: pool.children())

    def _kill_job(self):
        self._kill_one(lambda pool: [job for worker in pool.children() for job in worker.children()])

    def _kill_one(self, candidates):
        def attempt():
            with suppress(psutil.Error, IndexError):
                random.choice(
                    [each for pool in self.pools for each in candidates(psutil.Process(pool.process.pid))]
                ).kill()
                return True

        with suppress(AssertionError):
            wait_for(attempt, "something to kill", 5)

    def _restart_redis(self):
        self.redis.process.kill()
        self.redis.process.wait()
        time.sleep(self.dice.uniform(0, 3))
        self.redis.start()

    def _drop_sockets(self):
        self.slack.drop_socket()

    def _slack_429(self):
        self.slack.fail(self.dice.choice(["chat.postMessage", "chat.update"]), 429, times=3, retry_after=2)

    def _slack_500(self):
        self.slack.fail("chat.postMessage", 500, times=2, after=True)
        self.slack.fail(self.dice.choice(["chat.postMessage", "chat.update"]), 500, times=6)

    def _throttle_clouds(self):
        self.logs.fail("throttled", times=4)
        for operation in ("DescribeInstances", "StopInstances"):
            self.aws.fail(operation, "RequestLimitExceeded", times=2, status=503)
        self.aws.lose_reply("RunInstances")

    def _hang_model(self):
        self.model.mode = "up" if self.model.mode == "slow" else "slow"

    # The promises

    def _unanswered(self):
        problems, threads = [], {}
        for reply in self.slack.replies():
            threads.setdefault((reply.channel, reply.thread), []).append(reply.visible)
        for alert in self.alerts:
            said = [text for text in threads.get((alert.channel, alert.ts), []) if NOT_QUEUED not in text]
            if len(said) != 1 or "Asking the model" in said[0] or "Incident" not in said[0]:
                problems.append(f"alert {alert.ts} has {len(said)} outcomes: {said}")
        for mention in self.mentions:
            if len(said := threads.get((mention.channel, mention.ts), [])) != 1:
                problems.append(f"command {mention.ts} has {len(said)} outcomes: {said}")
        for operation in recent_operations(self.store):
            # A second click is told in private that it came too late.
            shown = [each for each in self.slack.replies(operation.id) if not (each.thread or each.only_for)]
            if len(shown) != 1:
                problems.append(f"{operation.change} has these messages: {[each.visible for each in shown]}")
        if len(self.aws.instances) != len(self.lives):
            problems.append(
                f"{len(self.aws.instances)} instances were launched for {len(self.lives)} deployments"
            )
        return problems


def _channel_of(deployment):
    return f"C0{deployment.upper()}"


def _kill_and_restart(process):
    process.process.kill()
    process.process.wait()
    process.start()
