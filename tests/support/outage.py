"""A small outage with a known cause, ending now."""

import time

from infra.core.times import utc_datetime

CAUSE = "config reloaded: db.pool_size changed from 50 to 2"
FLOOD = "timed out waiting for a connection from the pool"
QUIET_FACT = "maintenance window opened by the night rota"


def outage(cause=CAUSE, flood=FLOOD, lines=600, end=None):
    """(time, line) for 50 minutes: routine, the cause at INFO, and then a flood for the last ten."""
    end, events = end or time.time() - 1, []
    for index in range(lines):
        at, share = end - 3000 * (1 - (index + 1) / lines), index / lines
        if index == int(lines * 0.8):
            text = f"INFO {cause}"
        elif index == int(lines * 0.1):
            text = f"INFO {QUIET_FACT}"
        elif share > 0.8 and index % 2:
            text = f"ERROR request {index} {flood}"
        else:
            text = f"INFO GET /cart/{index} 200 {index % 90}ms"
        events.append(stamped(at, text))
    return events


def stamped(at, text):
    return at, f"{utc_datetime(at):%Y-%m-%dT%H:%M:%S.%f}Z {text}"


def as_text(events):
    return "".join(f"{line}\n" for _, line in events)


def firing(service, name="HighErrorRate", state="FIRING:1"):
    """A Slack event, as Alertmanager posts it."""
    title = f"[{state}] {name} {service} (critical)"
    attachment = {"color": "good" if state == "RESOLVED" else "danger", "title": title, "fallback": title}
    return {"type": "message", "subtype": "bot_message", "bot_id": "B0ALERTMGR", "attachments": [attachment]}
