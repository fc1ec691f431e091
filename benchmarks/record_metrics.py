"""Records faults that log nothing, and healthy controls, as a real Prometheus sees them.

    python -m benchmarks.record_metrics tests/data/metrics/NAME.json.gz SEED

It takes five minutes. Each second of it stands for 15 s in the tests, so that a recording fills an hour.
"""

import gzip
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.support.processes import free_port, running
from tests.support.prometheus import scraping

SERVICE = Path(__file__).parents[1] / "tests" / "support" / "quiet_service.py"
FAULTS = ("memory_leak", "cpu_saturated", "descriptor_leak", "slow_dependency", "deadlock")
CONTROLS = ("healthy", "garbage_collected", "batch_job", "more_traffic")
QUERIES = {
    "memory": "process_resident_memory_bytes{JOB}",
    "cpu": "rate(process_cpu_seconds_total{JOB}[4s])",
    "open_files": "process_open_fds{JOB}",
    "queue": "queue_depth{JOB}",
    "p99": "histogram_quantile(0.99, sum by (le) (rate(request_seconds_bucket{JOB}[4s])))",
    "requests": "sum(rate(request_seconds_count{JOB}[4s]))",
}
WARM_UP, HEALTHY, BROKEN = 10, 190, 50  # seconds


def record(seed: str) -> dict[str, object]:
    ports, began = {name: free_port() for name in (*CONTROLS, *FAULTS)}, {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(scraping(folder, ports))
        for name in ports:
            if name == FAULTS[0]:  # so that the controls are over before a fault takes their CPU
                time.sleep(BROKEN)
            arguments = [str(ports[name]), name, str(WARM_UP + HEALTHY), seed + name]
            stack.enter_context(running(["nice", sys.executable, str(SERVICE), *arguments], ports[name]))
            began[name] = round(time.time()) + WARM_UP
        time.sleep(WARM_UP + HEALTHY + BROKEN + 2)
        return {
            name: {
                "fault_at": HEALTHY if name in FAULTS else None,
                "metrics": {
                    metric: _read(server, query.replace("JOB", f'job="{name}"'), start)
                    for metric, query in QUERIES.items()
                },
            }
            for name, start in began.items()
        }


def _read(port: int, query: str, start: int) -> list[float | None]:
    asked = {"query": query, "start": start, "end": start + HEALTHY + BROKEN - 1, "step": 1}
    reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/query_range", params=asked, timeout=60)
    values = {at: value for series in reply.json()["data"]["result"] for at, value in series["values"]}
    found = (values.get(start + second, "NaN") for second in range(HEALTHY + BROKEN))
    return [None if value == "NaN" else float(f"{float(value):.4g}") for value in found]


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(record(sys.argv[2])).encode()))
