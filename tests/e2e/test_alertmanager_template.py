"""The template that the manual ships, rendered by a real Alertmanager."""

from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
import yaml

from handlers.alerts.events import read_alerts
from tests.standins.slack import SlackStandin
from tests.support.processes import wait_for
from tests.support.prometheus import alertmanager

pytestmark = pytest.mark.slow

SHIPPED = yaml.safe_load((Path(__file__).parents[2] / "docs" / "alertmanager.yml").read_text())


def alert(service, ended=False):
    labels = {"alertname": "HighErrorRate", "service": service, "severity": "critical"}
    end = {"endsAt": datetime.now(UTC).isoformat()} if ended else {}
    return {"labels": labels, "annotations": {"summary": "Errors are above 5%"}, **end}


@pytest.mark.parametrize("group_by", [SHIPPED["route"]["group_by"], ["alertname"]])
def test_each_alert_is_read_with_its_service_and_its_state(tmp_path, group_by):
    (receiver,) = SHIPPED["receivers"][0]["slack_configs"]
    with SlackStandin() as slack, alertmanager(tmp_path, slack.webhook(), group_by, **receiver) as port:

        def read():
            return [each for post in list(slack.history) for each in read_alerts(post.body)]

        def send(*alerts, until):
            url = f"http://127.0.0.1:{port}/api/v2/alerts"
            httpx.post(url, json=alerts, timeout=30, trust_env=False).raise_for_status()
            wait_for(lambda: {each.service: each.state for each in read()} == until, f"posts of {until}")

        send(alert("auth"), alert("search"), until={"auth": "firing", "search": "firing"})
        send(alert("auth", ended=True), until={"auth": "resolved", "search": "firing"})
        send(alert("search", ended=True), until={"auth": "resolved", "search": "resolved"})

    assert len({(each.name, each.service, each.key) for each in read()}) == 2
