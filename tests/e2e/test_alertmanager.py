"""A real service breaks: Prometheus → Alertmanager's own Slack receiver → the bot → the alert's thread."""

import itertools
import sqlite3
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import pytest

from tests.standins.slack_api import ALERTS
from tests.support.bot import SLACK_CONFIG
from tests.support.processes import free_port, running, wait_for
from tests.support.prometheus import alertmanager, prometheus
from tests.support.running_bot import RunningBot

pytestmark = pytest.mark.slow

SERVICE = Path(__file__).parents[1] / "support" / "checkout_service.py"
ORDERS = 500
ERROR = "sqlite3.OperationalError: no such column: total"
RULE = {
    "alert": "HighErrorRate",
    "expr": "last_over_time(http_error_ratio[1m]) > 0.5",  # so that a missed scrape does not resolve it
    "labels": {"severity": "critical"},
}


@contextmanager
def customers(port):
    stop = threading.Event()

    def browse():
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
            for order in itertools.cycle(range(ORDERS)):
                http.get(f"/orders/{order}")
                if stop.wait(0.05):
                    return

    thread = threading.Thread(target=browse)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER)")
        connection.execute("INSERT INTO orders VALUES " + ",".join(f"({n}, {n * 7})" for n in range(ORDERS)))
        yield connection


@pytest.fixture
def system(tmp_path, database):
    """The service has been healthy for a while, and everything is watching it."""
    port, log = free_port(), tmp_path / "checkout.log"
    config = f"{SLACK_CONFIG}[services.checkout]\nlogs = ['file:{log}']\n"
    with ExitStack() as stack:
        stack.enter_context(running([sys.executable, SERVICE, str(port), tmp_path / "shop.db", log], port))
        stack.enter_context(customers(port))
        system = stack.enter_context(RunningBot(tmp_path, config=config))
        receiver = stack.enter_context(alertmanager(tmp_path, system.slack.webhook(ALERTS)))
        stack.enter_context(
            prometheus(tmp_path, job="checkout", target_port=port, rule=RULE, alertmanager_port=receiver)
        )
        wait_for(lambda: log.read_text().count(" 200 ") >= 250, "some healthy traffic", 120)
        yield system


def posted(slack, title):
    def matching():
        titled = (each for each in list(slack.history) if each.body.get("attachments"))
        return [each for each in titled if each.body["attachments"][0]["title"].startswith(title)]

    return wait_for(matching, f"Alertmanager to post {title}")[0]


def test_a_broken_service_gets_evidence_then_a_diagnosis_then_resolved(system, database):
    slack = system.slack
    system.model.mode = "slow"

    database.execute("ALTER TABLE orders RENAME COLUMN total TO total_cents")
    alert = posted(slack, "[FIRING:1] HighErrorRate")

    reply = slack.reply("E1", to=alert)
    evidence = reply.visible
    assert "checkout: failing" in evidence.splitlines()[0]
    assert ERROR in evidence.partition("E1")[2].partition("E2")[0]
    assert "Likely cause" not in evidence

    system.model.release.set()
    assert "(E1)" in slack.reply("Likely cause", to=alert).visible
    assert ERROR in system.model.prompts[0]
    assert "Resolved" not in reply.visible

    database.execute("ALTER TABLE orders RENAME COLUMN total_cents TO total")
    posted(slack, "[RESOLVED] HighErrorRate")

    assert slack.reply("Resolved after", to=alert) is reply
    assert ERROR in reply.visible
    system.settle()
    assert slack.replies() == [reply]
    assert slack.rejected == []
