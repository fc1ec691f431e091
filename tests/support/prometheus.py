"""A real Prometheus and a real Alertmanager on loopback, as scripts/install-test-prometheus unpacks them."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.processes import free_port, running, wait_for

TOOLS = Path(__file__).parents[2] / ".tools" / "prometheus" / "usr" / "bin"


def program(*names):
    """CI must run these tests; elsewhere they may be skipped."""
    for name in names:
        if found := shutil.which(name, path=TOOLS) or shutil.which(name):
            return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{names[0]} is not installed; run scripts/install-test-prometheus")


@contextmanager
def alertmanager(folder, webhook, group_by=("alertname",), **slack_config):
    """Posts to a Slack webhook, with its default template unless given another. Gives its port."""
    port = free_port()
    slack_config = {"send_resolved": True} | slack_config | {"api_url": webhook}
    config = {
        "route": {"receiver": "slack", "group_by": [*group_by], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "slack", "slack_configs": [slack_config]}],
    }
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={_written(folder / 'alertmanager.yml', config)}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--web.external-url=http://127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with running(command, port):
        yield port


@contextmanager
def prometheus(folder, *, job, target_port, rule, alertmanager_port):
    """Scrapes one target and evaluates one alerting rule, every second."""
    rules = _written(folder / "rules.yml", {"groups": [{"name": job, "rules": [rule]}]})
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [rules],
        "scrape_configs": [{"job_name": job, **_target(target_port)}],
        "alerting": {"alertmanagers": [_target(alertmanager_port)]},
    }
    resend = "--rules.alert.resend-delay=10s"  # in case the first is sent before Alertmanager is discovered
    with _server(folder, config, resend) as port:
        yield port


def scraping(folder, ports):
    """Scrapes each job's port, every second."""
    jobs = [{"job_name": job, **_target(port)} for job, port in ports.items()]
    return _server(folder, {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})


@contextmanager
def backfilled(folder, series):
    """Holds the points of each series, named as OpenMetrics writes it. Gives its URL."""
    lines = [f"{name} {value} {at}\n" for name, points in series.items() for at, value in points]
    (folder / "series.txt").write_text("".join(lines) + "# EOF\n")
    create = ["tsdb", "create-blocks-from", "openmetrics", folder / "series.txt", folder / "prometheus"]
    subprocess.run([program("promtool"), *create], check=True, capture_output=True, timeout=120)
    with _server(folder, {}) as port:
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: httpx.get(f"{url}/-/ready", timeout=60).is_success, "Prometheus to load its data")
        yield url


@contextmanager
def _server(folder, config, *options):
    port = free_port()
    command = [
        program("prometheus"),
        f"--config.file={_written(folder / 'prometheus.yml', config)}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{port}",
        *options,
    ]
    with running(command, port):
        yield port


def _target(port):
    return {"static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}


def _written(path, config):
    path.write_text(yaml.safe_dump(config))
    return str(path)
