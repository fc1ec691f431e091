"""The bot under load, on loopback, against Slack's stand-in with its rate limits off.

.venv/bin/python -m benchmarks.under_load [acks evidence workers storm soak]
"""

import argparse
import contextlib
import hashlib
import hmac
import http.client
import io
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import waitress
from slack_bolt import App
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_sdk import WebClient

import tests.conftest  # noqa: F401 (dummy credentials, and no metadata look-ups)
from infra.store.redis_queue import RedisQueue
from infra.store.redis_store import RedisStore, connect
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import ALERTS, BOT_TOKEN, OPERATOR, SIGNING_SECRET, TEAM
from tests.standins.vllm import Vllm
from tests.support import incidents
from tests.support.bot import SLACK_CONFIG, Process
from tests.support.outage import as_text, firing, outage
from tests.support.processes import RedisServer, free_port, listening, wait_for

SERVICES = 500


class UnlimitedSlack(SlackStandin):
    limited: Collection[str] = ()

    def _throttle(self, method, channel):
        return super()._throttle(method, channel) if method in self.limited else 0

    def announce(self, event):
        """Echoes of the bot's own posts would add to the load being measured."""


class Bench:
    """A bot in HTTP mode. Services big000… share a 100,000-line log, and small000… a short one."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.slack, self.model = stack.enter_context(UnlimitedSlack()), stack.enter_context(Vllm())
        url, self.port = stack.enter_context(RedisServer(self.folder)).url, free_port()
        self.redis = connect(url)
        self.env = self.slack.http_env(self.port) | {"REDIS_URL": url, "VLLM_BASE_URL": self.model.url}
        case = incidents.case_named("hikari-connection-leak")
        (self.folder / "big.log").write_text(as_text(incidents.events(case, 100_000, end=time.time())))
        (self.folder / "small.log").write_text(as_text(outage(lines=200)))
        names = [(size, f"{size}{number:03}") for size in ("big", "small") for number in range(SERVICES)]
        tables = (f'[services.{name}]\nlogs = ["file:{self.folder}/{size}.log"]\n' for size, name in names)
        config = SLACK_CONFIG.replace("[access]", "queue_limit = 5000\n[access]") + "".join(tables)
        self.bot = stack.enter_context(Process(self.folder, self.env, "serve", "--no-workers", config=config))
        self.slack.wait_until_connected()

    @contextlib.contextmanager
    def workers(self, *queues: str) -> Iterator[Process]:
        with Process(self.folder, self.env, "worker", *queues) as pool:
            wait_for(lambda: "workers started" in pool.log, "the workers")
            yield pool

    def drain(self) -> None:
        wait_for(
            lambda: time.sleep(0.2) or not RedisQueue(self.redis, "").unfinished("alert"), "the queue", 900
        )

    def event(self, service: str) -> bytes:
        event = firing(service) | {"channel": ALERTS, "channel_type": "channel", "ts": self.slack.new_ts()}
        return json.dumps({"type": "event_callback", "team_id": TEAM, "event": event}).encode()


def deliver(port: int, body: bytes) -> float:
    """Seconds until the acknowledgement."""
    now = str(int(time.time()))
    signature = hmac.new(SIGNING_SECRET.encode(), f"v0:{now}:".encode() + body, hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "X-Slack-Request-Timestamp": now}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        started = time.perf_counter()
        connection.request("POST", "/slack/events", body, headers | {"X-Slack-Signature": f"v0={signature}"})
        status = connection.getresponse().status
        assert status == 200, status
        return time.perf_counter() - started


def bare_bolt(port: int, slack_url: str) -> None:
    app = App(client=WebClient(BOT_TOKEN, base_url=f"{slack_url}/api/"), signing_secret=SIGNING_SECRET)
    app.event("message")(lambda: None)
    waitress.serve(SlackRequestHandler(app), host="127.0.0.1", port=port, threads=8, _quiet=True)


def acks(bench: Bench) -> str:
    """Both apps get 100 events a second at the same time, so they meet the same busy machine."""
    port = free_port()
    bare = multiprocessing.get_context("spawn").Process(target=bare_bolt, args=(port, bench.slack.url))
    bare.start()
    bench.stack.callback(bare.kill)
    wait_for(lambda: listening(port), "the bare app")
    with bench.workers("triage", "triage", "model"), ThreadPoolExecutor(64) as senders:
        started, sent = time.monotonic(), {bench.port: [], port: []}
        for tick in range(4000):
            time.sleep(max(0, started + tick / 200 - time.monotonic()))
            target = (bench.port, port)[tick % 2]
            sent[target].append(senders.submit(deliver, target, bench.event(f"big{tick // 2 % SERVICES:03}")))
        ours, theirs = ([each.result() for each in sent[target][100:]] for target in (bench.port, port))
        backlog = bench.redis.llen("rq:queue:gemma-sre-triage")
    p99 = [statistics.quantiles(times, n=100)[98] * 1000 for times in (ours, theirs)]
    medians = [statistics.median(times) * 1000 for times in (ours, theirs)]
    return (
        f"acks: {sum(each > 3 for each in ours)} of {len(ours):,} late, with {backlog:,} jobs left waiting; "
        f"p99 {p99[0]:.1f} ms against bare Bolt's {p99[1]:.1f} = {p99[0] / p99[1]:.2f}x; "
        f"median {medians[0]:.1f} against {medians[1]:.1f}"
    )


def evidence(bench: Bench) -> str:
    seconds = []
    with bench.workers():
        for number in range(11):
            started = time.perf_counter()
            bench.slack.reply("E1", to=bench.slack.post(firing(f"big{number:03}")))
            seconds.append(time.perf_counter() - started)
            bench.drain()
    median = statistics.median(seconds)
    return f"evidence: median {median:.2f} s from alert to post, for 100,000 lines = {median / 2:.2f} of 2 s"


def workers(bench: Bench) -> str:
    rates = []
    for count in (1, 2):
        with bench.workers(*["triage"] * count):
            started, names = time.perf_counter(), [f"big{count}{number:02}" for number in range(30)]
            for name in names:
                deliver(bench.port, bench.event(name))
            wait_for(
                lambda names=names: time.sleep(0.2) or len(bench.slack.replies(names[0][:4])) == 30,
                "posts",
                600,
            )
            rates.append(len(names) / (time.perf_counter() - started))
    one, two = rates
    return f"workers: {one:.2f} triages a second with one, {two:.2f} with two = {two / one:.2f}x"


def storm(bench: Bench) -> str:
    """500 alerts, each fired twice, while Slack limits edits as it really does."""
    bench.slack.limited = {"chat.update"}
    with bench.workers() as pool, ThreadPoolExecutor(1) as sender:
        alerts = [bench.event(f"small{number % SERVICES:03}") for number in range(2 * SERVICES)]
        sender.map(lambda body: deliver(bench.port, body), alerts)
        for text in ["stop default", "cancel default", "approve k3f7q2ab"] * 10:
            time.sleep(3)
            bench.slack.slash(text, OPERATOR)
        pattern = r"(?:stop|cancel|approve) slash-\S+ waited ([\d.]+) s"
        wait_for(lambda: len(re.findall(pattern, pool.log)) == 30, "the commands", 300)
        waits = [float(each) for each in re.findall(pattern, pool.log)]
        redraws = len(RedisStore(bench.redis).timers_due("redraw", time.time() + 60))
    return (
        f"storm: stop, cancel and approve waited {statistics.median(waits):.2f} s at the median and "
        f"{max(waits):.2f} s at most = {max(waits) / 2:.2f} of 2 s, with {redraws} redraws still to do"
    )


def soak(bench: Bench) -> str:
    megabytes = []
    with bench.workers() as pool:
        parent = psutil.Process(pool.process.pid)
        for batch in range(10):
            for number in range(batch * 1000, (batch + 1) * 1000):
                deliver(bench.port, bench.event(f"small{number // 20:03}"))
            bench.drain()
            processes = [psutil.Process(bench.bot.process.pid), parent, *parent.children()]
            megabytes.append(sum(each.memory_info().rss for each in processes) / 1e6)
    lasting = [key for key in bench.redis.scan_iter(count=1000) if bench.redis.ttl(key) == -1]
    sizes = ", ".join(sorted(key.decode() for key in lasting))
    return (
        f"soak: memory after 10,000 alerts is {megabytes[-1] / megabytes[0]:.3f}x that after 1,000; "
        f"Redis holds {bench.redis.dbsize():,} keys in {bench.redis.info()['used_memory'] / 1e6:.0f} MB. "
        f"With no expiry: {sizes}"
    )


def main() -> None:
    parts = {part.__name__: part for part in (acks, evidence, workers, storm, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    for name in parser.parse_args().parts or parts:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as stack:
            result = parts[name](Bench(stack))
        print(result, flush=True)


if __name__ == "__main__":
    main()
