"""Runs release 0.1.0 (commit 796e6ea), stops it in the middle of its work, and writes redis.json.

    git archive 796e6ea --prefix=old/ | tar -x
    PYTHONPATH=$PWD/old .venv/bin/python tests/data/stored/0.1.0/record_redis.py

Everything that it imports, the stand-ins too, is that release's.
"""

import json
import os
import socket
import sys
import tempfile
import time
import zlib
from contextlib import ExitStack
from pathlib import Path

import redis

import tests.conftest  # noqa: F401  (seals the environment)
from tests.standins.ec2 import Ec2
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import OPERATOR
from tests.standins.vllm import Vllm
from tests.support import bot
from tests.support.outage import as_text, firing, outage
from tests.support.processes import RedisServer, wait_for

CONFIG = f"""{bot.SLACK_CONFIG}
[model]
deployments = ["default"]

[services.checkout]
logs = ["file:checkout.log"]

[services.payments]
logs = ["file:payments.log"]

[deployments.prod]
platform = "ec2"
model = "gemma-4-e4b"
region = "us-east-1"
tunnel = false
"""
LAUNCHER = f"""#!{sys.executable}
from bot.main import main
if __name__ == "__main__":
    raise SystemExit(main())
"""


def record(folder, stack):
    bot.GEMMA_SRE = folder / "gemma-sre"
    bot.GEMMA_SRE.write_text(LAUNCHER)
    bot.GEMMA_SRE.chmod(0o755)
    (folder / "checkout.log").write_text(as_text(outage()))
    server = stack.enter_context(RedisServer(folder))
    slack, model, aws = (stack.enter_context(each) for each in (SlackStandin(), Vllm(), Ec2(lateness=0)))
    client = redis.Redis.from_url(server.url)
    env = slack.socket_env() | {
        "REDIS_URL": server.url,
        "VLLM_BASE_URL": model.url,
        "AWS_ENDPOINT_URL": aws.url,
    }

    def queued(command):
        ids = (
            each
            for queue in client.scan_iter("rq:queue:*", _type="list")
            for each in client.lrange(queue, 0, -1)
        )
        return any(client.hget(b"rq:job:" + each, "description") == command.encode() for each in ids)

    with bot.Process(folder, env, "serve", "--no-workers", config=CONFIG):
        # With no model worker, the diagnosis stays in its queue.
        with bot.Process(folder, env, "worker", "ops", "triage"):
            slack.wait_until_connected()
            incident = slack.post(firing("checkout"))
            slack.reply("Asking the model", to=incident)
            deploy = slack.mention("deploy prod", user=OPERATOR)
            slack.click(slack.reply(button="Approve"), "Approve", OPERATOR)
            wait_for(aws.existing, "the launch")
        alert = slack.post(firing("payments"))
        question = slack.mention("help logs")
        wait_for(lambda: all(map(queued, ("diagnose", "alert", "help", "advance"))), "the jobs to be queued")

    named = {"incident": incident, "deploy": deploy, "queued alert": alert, "queued question": question}
    fields = ("id", "type", "tags", "launch", "state")
    return {
        "recorded_at": int(time.time()),
        "config": CONFIG,
        "redis": {key.decode(): dump(client, key) for key in sorted(client.scan_iter())},
        "slack": {
            "messages": [{"channel": each.channel, "body": each.body} for each in slack.history],
            "named": {name: [each.channel, each.ts] for name, each in named.items()},
        },
        "ec2": {
            "instances": [{name: getattr(each, name) for name in fields} for each in aws.existing()],
            "secrets": list(aws.account.secrets),
        },
    }


def dump(client, key):
    """As text, so that it can be read, and its times moved. RQ compresses a job's `data`."""
    kind = client.type(key).decode()
    value = {
        "string": lambda: client.get(key),
        "list": lambda: client.lrange(key, 0, -1),
        "set": lambda: sorted(client.smembers(key)),
        "zset": lambda: {name.decode(): score for name, score in client.zrange(key, 0, -1, withscores=True)},
        "hash": lambda: fields_of(client.hgetall(key)),
        "stream": lambda: {name.decode(): fields_of(fields) for name, fields in client.xrange(key)},
    }[kind]()
    return {"type": kind, "ttl": client.ttl(key), "value": value}


def fields_of(stored):
    return {
        name.decode(): zlib.decompress(value) if name == b"data" else value for name, value in stored.items()
    }


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        text = json.dumps(record(Path(folder), stack), indent=1, default=bytes.decode)
    text = text.replace(f'"hostname": "{socket.gethostname()}"', '"hostname": "host"')
    Path(__file__).with_name("redis.json").write_text(text + "\n")
