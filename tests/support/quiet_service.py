"""A small service that logs nothing, whatever happens to it: quiet_service.py PORT SCENARIO SECONDS SEED.

It makes its own traffic, and the scenario begins after SECONDS. Prometheus scrapes PORT.
"""

import hashlib
import os
import queue
import random
import sys
import threading
import time

from prometheus_client import Gauge, Histogram, start_http_server

port, scenario, delay, seed = sys.argv[1:]
begins, chance = time.monotonic() + float(delay), random.Random(seed)
requests, kept = queue.Queue(), []
latency = Histogram("request_seconds", "From arrival to reply.", buckets=[2**n / 1000 for n in range(18)])
Gauge("queue_depth", "Requests that wait.").set_function(requests.qsize)


def now_in(name):
    return scenario == name and time.monotonic() > begins


def serve():
    while arrived := requests.get():
        hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 150_000 if now_in("cpu_saturated") else 300)
        time.sleep(chance.uniform(0.005, 0.02) + 0.1 * now_in("slow_dependency"))
        if now_in("memory_leak") or scenario == "garbage_collected":
            kept.append(b"x" * 60_000)
        if scenario == "garbage_collected" and len(kept) > 350:
            kept.clear()
        if now_in("descriptor_leak"):
            kept.append(os.open(os.devnull, os.O_RDONLY))
        if now_in("deadlock"):
            threading.Event().wait()
        latency.observe(time.monotonic() - arrived)


def batch_job():
    while True:
        time.sleep(31)
        hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 700_000)


start_http_server(int(port), "127.0.0.1")
for work in [serve, serve, serve] + [batch_job] * (scenario == "batch_job"):
    threading.Thread(target=work, daemon=True).start()
while True:
    time.sleep(chance.expovariate(25 if now_in("more_traffic") else 10))
    requests.put(time.monotonic())
