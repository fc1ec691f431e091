"""An hour of requests that have fields, in each form of log."""

import json
import random
from datetime import UTC, datetime

from tests.support.logs import START, iso

CUSTOMERS = ["acme", "globex", "initech", "tyrell", "umbrella"]
ROUTES = ["/cart/{}", "/items/{}", "/search?q={}", "/pay/{}"]


def requests(fails, count=1500, since=0.6, seed=1, start=START, **extra):
    """An hour of them. From `since` on, those for which `fails` is true do. `extra` gives more fields."""
    rng = random.Random(seed)
    for index in range(count):
        request = {
            "customer": CUSTOMERS[index % 5],  # in turn, which a sample at even steps would keep in step with
            "host": f"web-{rng.randrange(4)}",
            "path": rng.choice(ROUTES).format(rng.randrange(9999)),
            "request_id": f"{rng.getrandbits(64):016x}",
        }
        failed = index >= since * count and fails(request, rng)
        request |= {name: value(request, failed) for name, value in extra.items()}
        yield start + 3600 * index / count, request, failed


def outcome(failed):
    if failed:
        return {
            "level": "error",
            "msg": "charge failed",
            "logger": "billing",
            "status": 500,
            "error": "no rate",
        }
    return {"level": "info", "msg": "request served", "logger": "http", "status": 200}


def as_json(at, request, failed):
    return json.dumps({"time": iso(at), **outcome(failed), **request})


def as_nested(at, request, failed):
    return json.dumps({"time": iso(at), **outcome(failed), "ctx": {"req": request}})


def as_logfmt(at, request, failed):
    fields = {"time": iso(at), **outcome(failed), **request}
    return " ".join(
        f'{name}="{value}"' if " " in str(value) else f"{name}={value}" for name, value in fields.items()
    )


def as_access(at, request, failed):
    stamp = f"{datetime.fromtimestamp(at, UTC):%d/%b/%Y:%H:%M:%S} +0000"
    answer = '502 157 "-" "curl/8"' if failed else '200 4096 "-" "curl/8"'
    return f'10.0.0.9 - - [{stamp}] "GET {request["path"]} HTTP/1.1" {answer} customer={request["customer"]}'


def as_pods(at, request, failed):
    said = "ERROR cannot reach the ledger" if failed else "INFO request served"
    return f"[pod/{request['host']}/app] {iso(at)} {said}"


def tyrell(request, rng):
    return request["customer"] == "tyrell"
