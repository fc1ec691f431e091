"""Either log service behind one face, and logs too busy to be read whole."""

import random
from pathlib import Path

from infra.core.environment import Environment
from infra.logsources.base import LogRef, Window
from infra.logsources.cloud_logging import CloudLoggingLog
from infra.logsources.cloudwatch import CloudWatchLog
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloudwatch import CloudWatch

START = 1_796_130_000.0
WINDOW = Window(START, START + 3600)
ROUTINE = [
    'INFO api 10.0.0.{n} "GET /cart HTTP/1.1" 200 OK',
    "INFO orders stored order {n} in the ledger",
    "INFO prices served a quote from the cache in {n} ms",
    "ERROR metrics could not reach the collector on attempt {n}",
]
CAUSE = "INFO config applied revision 42: pool_size lowered from 50 to 2"
FLOOD = "ERROR orders no connection left in the pool after {n} ms"


def no_waiting(*_):
    return 0


class Amazon(CloudWatch):
    """Its pages are made about as short as Google's, so that a small log is busy for both."""

    def __init__(self, infrequent_access=False):
        super().__init__()
        self.requests_a_second, self.page_bytes = None, 75_000
        self.add("/ecs/checkout", infrequent_access=infrequent_access)

    def load(self, events):
        self.add("/ecs/checkout", events)

    def log(self, target="/ecs/checkout", shared_limit=no_waiting, **place):
        return CloudWatchLog(LogRef("cloudwatch", target, **place), shared_limit)

    def absent_log(self):
        return self.log("/ecs/nothing")


class Google(CloudLogging):
    def load(self, events):
        self.add(events)

    def log(
        self, target='resource.labels.service_name="checkout"', shared_limit=no_waiting, project="my-project"
    ):
        env = Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=self.url)
        return CloudLoggingLog(LogRef("gcp", target, project=project), env, shared_limit)

    def absent_log(self):
        return self.log(project="nothing")


def numbered(count, seconds_apart=1.0):
    return [(START + index * seconds_apart, f"line {index}") for index in range(count)]


def busy(*, flood=FLOOD, onset=2500, until=3600, lead=20, routine=ROUTINE, lines=54_000, end=3600):
    """An hour at 15 lines a second, with CAUSE `lead` seconds before `flood` takes a fifth of the lines."""
    rng = random.Random(1)
    events = [(START + onset - lead, CAUSE)] if flood else []
    for index in range(lines * end // 3600):
        at = 3600 * index / lines
        flooding = flood and onset <= at < until and rng.random() < 0.2
        name = "".join(rng.choices("ghijklmnopqrstuvwxyz", k=7))
        text = (flood if flooding else rng.choice(routine)).format(n=rng.randrange(250), name=name)
        events.append((START + round(at, 3), text))
    return sorted(events)
