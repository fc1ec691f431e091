"""A release was stopped in the middle of its work. Today's code starts on its Redis, and carries on."""

import json
import re
import time
import zlib
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis

from infra.core.records import DAY
from tests.standins.ec2 import Ec2, Instance
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import Message
from tests.standins.vllm import Vllm
from tests.support.bot import Process
from tests.support.outage import CAUSE, as_text, firing, outage
from tests.support.processes import RedisServer

pytestmark = pytest.mark.slow

SNAPSHOTS = sorted((Path(__file__).parents[1] / "data" / "stored").glob("*/redis.json"))
EPOCH = re.compile(r"(?<![\d.])(\d{10})(\d{3})?(?!\d)")  # in seconds or milliseconds; a Slack `ts` too
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


def as_if_just_recorded(text):
    recorded_at = json.loads(text)["recorded_at"]
    shift = int(time.time()) - recorded_at

    def epoch(match):
        is_time = abs(int(match[1]) - recorded_at) < 400 * DAY
        return f"{int(match[1]) + shift}{match[2] or ''}" if is_time else match[0]

    def iso_time(match):
        return (datetime.fromisoformat(match[0]) + timedelta(seconds=shift)).isoformat()

    return json.loads(ISO_TIME.sub(iso_time, EPOCH.sub(epoch, text)))


def restore(client, key, stored):
    value = stored["value"]
    match stored["type"]:
        case "string":
            client.set(key, value)
        case "list":
            client.rpush(key, *value)
        case "set":
            client.sadd(key, *value)
        case "zset":
            client.zadd(key, value)
        case "hash":
            compressed = {"data": zlib.compress(value["data"].encode())} if "data" in value else {}
            client.hset(key, mapping=value | compressed)
        case "stream":
            for entry_id, fields in value.items():
                client.xadd(key, fields, id=entry_id)
    assert client.exists(key)
    if stored["ttl"] > 0:
        client.expire(key, stored["ttl"])


@pytest.fixture(scope="module", params=SNAPSHOTS, ids=lambda path: path.parent.name)
def upgraded(request, tmp_path_factory):
    folder, snapshot = tmp_path_factory.mktemp("bot"), as_if_just_recorded(request.param.read_text())
    for service in ("checkout", "payments"):
        (folder / f"{service}.log").write_text(as_text(outage()))
    with ExitStack() as stack:
        server, slack, model, served = map(
            stack.enter_context, (RedisServer(folder), SlackStandin(), Vllm(), Vllm())
        )
        client, aws = redis.Redis.from_url(server.url), stack.enter_context(Ec2(served))
        for key, stored in snapshot["redis"].items():
            restore(client, key, stored)
        slack.history += [Message(**each) for each in snapshot["slack"]["messages"]]
        aws.instances |= {each["id"]: Instance(**each) for each in snapshot["ec2"]["instances"]}
        aws.account.secrets |= dict.fromkeys(snapshot["ec2"]["secrets"], "the-api-key")
        named = {name: slack.find(*where) for name, where in snapshot["slack"]["named"].items()}
        before = {name: slack.replies(to=message) for name, message in named.items()}
        env = slack.socket_env() | {
            "REDIS_URL": server.url,
            "VLLM_BASE_URL": model.url,
            "AWS_ENDPOINT_URL": aws.url,
        }
        bot = stack.enter_context(Process(folder, env, config=snapshot["config"]))
        slack.wait_until_connected()
        yield SimpleNamespace(slack=slack, aws=aws, served=served, named=named, before=before)
        assert slack.rejected == []
        assert "crashed" not in bot.log
        assert client.keys("rq:failed:*") == []


def test_a_queued_alert_is_triaged_once(upgraded):
    slack, alert = upgraded.slack, upgraded.named["queued alert"]
    reply = slack.reply("Likely cause", to=alert, seconds=120)
    assert "payments: failing" in reply.visible
    assert CAUSE in reply.visible
    assert slack.replies(to=alert) == [reply]


def test_a_queued_command_is_answered(upgraded):
    assert "--since" in upgraded.slack.reply(to=upgraded.named["queued question"]).visible


def test_the_open_incident_gets_its_queued_diagnosis_and_resolves_in_the_same_message(upgraded):
    slack, alert = upgraded.slack, upgraded.named["incident"]
    (message,) = upgraded.before["incident"]

    assert slack.reply("Likely cause", to=alert) is message
    assert "Asking the model" in message.earlier[0]
    assert "(E1)" in message.visible

    slack.post(firing("checkout", state="RESOLVED"))
    assert slack.reply("Resolved after", to=alert) is message
    assert CAUSE in message.visible
    assert slack.replies(to=alert) == [message]


def test_the_deploy_in_flight_ends_with_the_instance_that_it_had_launched(upgraded):
    (message,) = upgraded.before["deploy"]

    assert upgraded.slack.reply("Deployed", to=upgraded.named["deploy"], seconds=120) is message
    assert [each.state for each in upgraded.aws.instances.values()] == ["running"]
    assert upgraded.aws.requests("RunInstances") == []
    assert upgraded.served.requests  # it was verified by a completion
