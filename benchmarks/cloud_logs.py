"""How often the cause is shown when an hour of logs is in a cloud, and for how many requests.

    python -m benchmarks.cloud_logs [--lines 1000000] [--seeds 1] [--cases NAME…] [--services NAME…]

Each incident is loaded into the stand-ins of the tests, which enforce the services' page sizes and quotas,
and is read through the real SDK clients. OpenSearch is a real one (scripts/install-test-search). As indexing
is slow, nine tenths of its events are one healthy hour, which every incident shares.
Exits 1 below 90% shown, or above 40 requests.
"""

import argparse
import gc
import itertools
import json
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from agents.sampling.collect import collect_evidence
from infra.core.environment import Environment
from infra.core.evidence import Evidence
from infra.logsources.base import LogRef, QueriedLog, Window
from infra.logsources.cloud_logging import CloudLoggingLog
from infra.logsources.cloudwatch import CloudWatchLog
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloudwatch import CloudWatch
from tests.standins.log_service import LogService
from tests.standins.loki import Loki
from tests.support import incidents
from tests.support.opensearch import Gateway, OpenSearch, document, log_at, running_opensearch

Events = list[tuple[float, str]]

# The last is a service at its least helpful: it cannot exclude lines, and every fifth page is empty.
SERVICES = ("cloudwatch", "infrequent-access", "loki", "opensearch", "cloud-logging", "cloud-logging-plain")
WINDOW = Window(incidents.DEFAULT_END - incidents.WINDOW, incidents.DEFAULT_END)


class Run(NamedTuple):
    shown: bool
    first: bool
    requests: int
    share_read: float


@contextmanager
def serving(service: str, events: Events) -> Iterator[tuple[LogService, QueriedLog]]:
    if service == "loki":
        with Loki() as loki:
            loki.add(events)
            yield loki, log_at('loki:{app="checkout"}', loki_addr=loki.url)
        return
    if service.startswith("cloud-logging"):
        with CloudLogging() as google:
            google.add(events)
            if service.endswith("plain"):
                google.exclusions, google.empty_pages = "rejected", 5
            ref = LogRef("gcp", 'resource.labels.service_name="checkout"', project=google.project)
            env = Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=google.url)
            yield google, CloudLoggingLog(ref, env, None)
        return
    with CloudWatch() as amazon:
        amazon.add("/ecs/checkout", events, infrequent_access=service == "infrequent-access")
        os.environ.update(
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY="testing",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL_CLOUDWATCH_LOGS=amazon.url,
        )
        yield amazon, CloudWatchLog(LogRef("cloudwatch", "/ecs/checkout", "us-east-1"), None)


def triage(service: str, case: dict[str, str], events: Events) -> Run:
    with serving(service, events) as (cloud, log):
        gc.freeze()  # or the collector keeps walking the stand-in's million rows
        evidence = collect_evidence([log], window=WINDOW, alert=case["alert"])
    gc.unfreeze()
    return scored(case, evidence, len(cloud.calls), len(events))


def triage_in_opensearch(server: OpenSearch, path: Path, lines: int, seed: int) -> Run:
    case, index = json.loads(path.read_text()), f"{path.stem}-{seed}"
    hours = {
        "background": incidents.events(incidents.CASES[0], lines - lines // 10, seed=0, healthy=True),
        index: incidents.events(path, lines // 10, seed),
    }
    for name, events in hours.items():
        if not server.http.head(f"/{name}").is_success:
            server.add(name, (document(at, line) for at, line in events))
    with Gateway(server.url) as gateway:
        log = log_at(f"opensearch:background,{index}", opensearch_url=gateway.url)
        evidence = collect_evidence([log], window=WINDOW, alert=case["alert"])
    return scored(case, evidence, len(gateway.calls), lines)


def scored(case: dict[str, str], evidence: Evidence, requests: int, lines: int) -> Run:
    hits = [" ".join(case["needle"].split()) in " ".join(each.text.split()) for each in evidence.findings]
    return Run(any(hits), any(hits[:1]), requests, evidence.coverage.lines / lines)


def report(service: str, runs: list[Run]) -> bool:
    shown, first, _, share_read = (statistics.fmean(column) for column in zip(*runs, strict=True))
    requests = [run.requests for run in runs]
    print(
        f"{service:20} {len(runs)} runs: cause shown {shown:.0%}, first {first:.0%}; "
        f"requests median {statistics.median(requests):.0f}, most {max(requests)}; read {share_read:.1%}"
    )
    return shown >= 0.9 and max(requests) <= 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--cases", type=incidents.case_named, nargs="+", default=incidents.CASES)
    parser.add_argument("--services", choices=SERVICES, nargs="+", default=SERVICES)
    args = parser.parse_args()
    runs: dict[str, list[Run]] = defaultdict(list)
    with running_opensearch("1g") if "opensearch" in args.services else nullcontext() as server:
        for path, seed in itertools.product(args.cases, args.seeds):
            events: Events = []
            for service in args.services:
                if server and service == "opensearch":
                    run = triage_in_opensearch(server, path, args.lines, seed)
                else:
                    events = events or list(incidents.events(path, args.lines, seed))
                    run = triage(service, json.loads(path.read_text()), events)
                runs[service].append(run)
                verdict = "first" if run.first else "shown" if run.shown else "MISSED"
                print(f"{verdict:6} {run.requests} {path.stem} --seeds {seed} {service}", file=sys.stderr)
    met = [report(service, each) for service, each in runs.items()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
