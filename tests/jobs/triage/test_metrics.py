"""Metrics in a triage. Jobs run in this process, and the slow tests ask a real Prometheus."""

import io
import threading
import time
from urllib.parse import quote_plus

import boto3
import pytest
from PIL import Image

from bot.doctor.probes import run_all
from bot.doctor.sources import source_probes
from handlers.alerts.events import read_channel_message
from jobs.runtime.dispatch import handle_request
from jobs.triage import metrics
from jobs.triage.incident import Incident
from tests.infra.conftest import moto, moto_url  # noqa: F401 - fixtures
from tests.standins.slack_api import ALERTS, Message
from tests.standins.vllm import Vllm, tokens
from tests.standins.wire import Reply, Standin
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.job_runner import context_for
from tests.support.outage import firing
from tests.support.prometheus import backfilled
from tests.support.system import system_log

MIB = 2**20


@pytest.fixture
def platform():
    return "external"


@pytest.fixture(scope="module")
def now():
    return int(time.time())


@pytest.fixture(scope="module")
def server(tmp_path_factory, now):
    """Its trouble began ten minutes ago. It has values for a while yet, however slowly the tests run."""

    def series(level):
        return [(now + second, level(second / 60)) for second in range(-3600, 1800, 15)]

    def step(before, after, until=99):
        return series(lambda minute: after if -10 <= minute < until else before)

    held = {
        'cpu_percent{service="db"}': step(31, 98),
        'cpu_percent{service="api"}': step(20, 20),
        'cpu_percent{service="fixed"}': step(31, 98, until=-3),
        'cpu_percent{service="search"}': step(5, 99),
        'memory_bytes{service="api"}': series(lambda minute: MIB * (200 + 25 * min(max(0, minute + 30), 28))),
        'latency_seconds{service="api"}': step(0.1, 3),
        'latency_seconds{service="search"}': step(0.1, 40),
        'served_total{service="api"}': series(
            lambda minute: 600 * (minute + 60) + 3000 * max(0, minute + 10)
        ),
        "idle_total": series(lambda _: 7),
    }
    with backfilled(tmp_path_factory.mktemp("prometheus"), held) as url:
        yield url


@pytest.fixture
def prometheus(server, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_URL", server)


@pytest.fixture
def services(runner, own_home, now):
    def set_up(config, error="", end=None):
        (own_home / "api.log").write_text(system_log("api", error, end=now if error else end))
        configure(SLACK_CONFIG + config.replace("LOGS", f'logs = ["file:{own_home}/api.log"]'))

    return set_up


def cpu_of(service):
    return f"metrics.{service}_cpu = 'prometheus:cpu_percent{{service=\"{service}\"}}'\n"


def fire(runner, event):
    message = Message(ALERTS, event | {"ts": runner.slack.new_ts(), "channel": ALERTS})
    runner.slack.history.append(message)
    handle_request(context_for(read_channel_message(message.body, ())))
    return runner.slack.replies(to=message)[0]


def linking_to(rule, host="http://127.0.0.1:9"):
    event = firing("api", "SlowRequests")
    event["attachments"][0]["text"] = f"<{host}/graph?g0.expr={quote_plus(rule)}&amp;g0.tab=1|Source>"
    return event


class Unwell(Standin):
    def __init__(self, reply=None):
        super().__init__()
        self.reply, self.release = reply, threading.Event()

    def answer(self, call):
        if self.reply is None:
            self.release.wait(60)
        return self.reply or Reply({})


@pytest.mark.slow
def test_a_fault_that_logs_nothing_is_failing_and_what_is_flat_is_not_shown(
    runner, services, prometheus, now
):
    services(f"[services.api]\nLOGS\n{cpu_of('api')}metrics.memory = 'prometheus:memory_bytes'\n")

    document = runner.data("logs api --no-model")
    card = runner.say("logs api --no-model").visible

    (change,) = document["metrics"]
    assert (document["state"], document["cause_service"]) == ("failing", "api")
    assert (change["name"], change["service"], change["before"]) == (
        "memory",
        "api",
        pytest.approx(200 * MIB, 1e-3),
    )
    assert "api: failing" in card
    assert ("memory 200 MiB → 900 MiB since" in card, "▃" in card, "api_cpu" in card) == (True, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("logs", ["LOGS", ""])
def test_more_traffic_and_a_flat_metric_are_no_outage(runner, services, prometheus, logs):
    services(
        f"[services.api]\n{logs}\n{cpu_of('api')}metrics.requests = 'prometheus:rate(served_total[1m])'\n"
    )

    document = runner.data("logs api --no-model")

    assert (document["state"], document["cause_service"]) == ("quiet", None)
    assert [(each["name"], each["before"], each["after"]) for each in document["metrics"]] == [
        ("requests", 10, 60)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("error", ["ERROR order {n} was not saved: timed out", ""])
def test_a_dependency_with_only_a_metric_is_at_fault_and_the_model_cites_it(
    runner, services, prometheus, monkeypatch, error
):
    services(
        f'[services.api]\nLOGS\ndepends_on = ["db", "cache"]\n'
        f"[services.db]\n{cpu_of('db')}[services.cache]\n{cpu_of('api')}",
        error,
    )
    claim = {"text": "The CPU of db rose to 98%.", "cites": ["M1"]}
    with Vllm() as model:
        model.script({"happening": None, "cause": claim, "steps": []})
        monkeypatch.setenv("VLLM_BASE_URL", model.url)
        message = fire(runner, firing("api"))
        for request in runner.queued("model"):
            handle_request(context_for(request))

    for words in ("api: failing", "At fault: db", "db_cpu 31% → 98% at", "Looked normal: cache", "98%. (M1)"):
        assert words in message.visible
    assert len(message.visible) < 1500
    assert [each for each in message.earlier if "At fault: api" in each] == []
    assert "cpu of db rose from 31% to 98%" in str(
        runner.data(f"report {runner.store.recent(Incident, 1)[0].id}")
    )
    assert "The likeliest cause is M1:\n> db_cpu of db rose from 31% to 98%" in model.prompts[0]
    assert len(tokens(model.prompts[0])) < 3000


@pytest.mark.slow
@pytest.mark.parametrize("config", ["[services.api]\nLOGS\n", "[services.api]\n", ""])
def test_an_alerts_own_query_goes_to_the_configured_server_without_its_threshold(
    runner, services, prometheus, config
):
    services(config)
    with Unwell(Reply({})) as elsewhere:
        message = fire(runner, linking_to("max by (service) (latency_seconds) > 2", elsewhere.url))

    assert "SlowRequests 100 ms → 3 s at" in message.visible
    assert (": failing" in message.visible, "40 s" in message.visible, elsewhere.calls) == (True, False, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("no_such_metric", "Metric it: It has no data for this time."),
        ("rate(idle_total[1m]) / rate(idle_total[1m])", "Metric it: It has no data for this time."),  # NaN
        ("rate(cpu_percent)", "Metric it: Prometheus rejected the query (HTTP 400: "),
    ],
)
def test_a_query_that_gives_nothing_is_explained(runner, services, prometheus, query, line):
    services(f"[services.api]\nLOGS\nmetrics.it = 'prometheus:{query}'\n")

    assert line in runner.say("logs api --no-model").visible


@pytest.mark.slow
def test_the_chart_button_posts_one_picture(runner, services, prometheus):
    services(f"[services.api]\nLOGS\n{cpu_of('db')}", "ERROR order {n} was not saved")

    runner.click(fire(runner, firing("api")), "Chart")

    (file,) = runner.slack.files.values()
    picture = Image.open(io.BytesIO(file["content"]))
    assert (file["shared"], picture.format, picture.width) == (True, "PNG", 1080)
    assert {(0, 0x72, 0xB2), (0xD5, 0x5E, 0)} <= {colour for _, colour in picture.getcolors(10**6)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        "[services.api]\nLOGS\nCPU",
        "[services.api]\nCPU",
        '[services.api]\nLOGS\ndepends_on = ["db"]\n[services.db]\nCPU',
    ],
)
def test_check_calls_it_recovered_only_once_the_metric_is_back(
    runner, services, prometheus, monkeypatch, config
):
    def check(series):
        services(config.replace("CPU", f"metrics.cpu = 'prometheus:cpu_percent{{service=\"{series}\"}}'"))
        return runner.data("check api")["state"], runner.say("check api").visible

    services(config.replace("CPU", cpu_of("db").replace("db_cpu", "cpu")), end=time.time() - 300)
    fire(runner, firing("api"))

    state, card = check("db")
    assert (state, "still 98%, and was 31% before" in card) == ("failing", True)
    state, card = check("gone")
    assert (state, "It has no recent value." in card) == ("unknown", True)
    state, card = check("fixed")
    assert (state, "back at 31%, from 98%" in card) == ("recovered", True)


@pytest.mark.slow
@pytest.mark.parametrize("logs", ["LOGS", ""])
@pytest.mark.parametrize(("series", "state"), [("db", "failing"), ("fixed", "recovered"), ("api", "quiet")])
def test_check_with_no_incident_reads_the_metrics_too(runner, services, prometheus, logs, series, state):
    services(f"[services.api]\n{logs}\n{cpu_of(series)}")

    assert runner.data("check api")["state"] == state


@pytest.mark.slow
def test_doctor_reads_each_metric(runner, services, prometheus):
    services(f"[services.db]\n{cpu_of('db')}{cpu_of('typo')}metrics.bad = 'prometheus:rate(up)'\n")

    checks = run_all(source_probes(runner.context()), 120)

    assert {each.name: each.verdict.status for each in checks} == {
        "Metric db_cpu of db": "ok",
        "Metric typo_cpu of db": "warning",
        "Metric bad of db": "failed",
    }


def test_a_server_that_hangs_costs_one_line_and_the_logs_are_posted_first(runner, services, monkeypatch):
    services(f"[services.api]\nLOGS\n{cpu_of('db')}{cpu_of('api')}", "ERROR order {n} was not saved")
    shown, side_by_side = [], metrics.side_by_side

    def watched(*arguments):
        shown.extend(each.visible for each in runner.slack.replies())
        return side_by_side(*arguments)

    monkeypatch.setattr(metrics, "side_by_side", watched)
    monkeypatch.setattr(metrics, "SECONDS", 0.2)
    with Unwell() as hanging:
        monkeypatch.setenv("PROMETHEUS_URL", hanging.url)
        card = fire(runner, firing("api")).visible
        hanging.release.set()

    assert ("was not saved" in shown[0], "Reading the metrics" in shown[0]) == (True, True)
    assert ("was not saved" in card, "Reading the metrics" in card) == (True, False)
    assert (card.count("Metric"), "Metric db_cpu and 1 more: " in card) == (1, True)


def test_a_dependency_is_not_judged_before_its_metrics_are_read(runner, services):
    config = f'[services.api]\nLOGS\ndepends_on = ["db"]\n[services.db]\n{cpu_of("db")}'
    services(config, "ERROR order {n} was not saved")

    message = fire(runner, firing("api"))

    assert [each for each in message.earlier if "Reading the metrics" in each]
    assert [each for each in message.earlier if "tell: db" in each or "too little" in each] == []
    assert "Could not be read: db" in message.visible


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("<html>Grafana</html>"), "does not answer as Prometheus does"),
        (Reply({"data": []}), "does not answer as Prometheus does"),
        (Reply("Unauthorized", 401), "Check the user and password in PROMETHEUS_URL"),
    ],
)
def test_a_service_whose_only_metric_cannot_be_read_is_unknown(runner, services, monkeypatch, reply, cause):
    services(f"[services.db]\n{cpu_of('db')}")
    with Unwell(reply) as server:
        monkeypatch.setenv("PROMETHEUS_URL", server.url.replace("//", "//me:hunter2@"))
        card = runner.say("logs db").visible

    assert ("db: I could not read its metrics" in card, cause in card, "hunter2" in card) == (
        True,
        True,
        False,
    )


def test_a_service_with_only_metrics_is_listed_with_them_and_cannot_be_searched(runner, services):
    services(f"[services.db]\n{cpu_of('db')}")

    assert "db no logs · metrics db_cpu" in runner.say("services").visible
    assert "I know of no logs for db, only metrics." in runner.say("grep timeout --in db").visible


def test_an_alerts_link_is_not_followed_when_no_server_is_configured(runner, services):
    services("[services.api]\nLOGS\n")
    with Unwell(Reply({})) as elsewhere:
        card = fire(runner, linking_to("up == 0", elsewhere.url)).visible

    assert ("Metric" in card, elsewhere.calls) == (False, [])


@pytest.mark.parametrize(
    ("config", "is_read"),
    [
        ('[discovery]\nlog_groups = ["/aws/lambda/api"]', True),
        ('[discovery]\nlog_groups = ["/aws/lambda/api"]\n[services.api]\nLOGS', True),
        ('[discovery]\nlog_groups = ["/aws/lambda/other"]\n[services.api]\nLOGS', False),
        ("[services.api]\nLOGS", False),
    ],
)
def test_an_alarms_metric_is_read_only_if_discovery_allows_it(runner, services, moto, config, is_read):  # noqa: F811
    services(config)
    cloudwatch, minute = boto3.client("cloudwatch"), time.time() // 60 * 60
    which = {"MetricName": "Duration", "Dimensions": [{"Name": "FunctionName", "Value": "api"}]}
    data = [which | {"Timestamp": minute - 60 * n, "Value": 9000 if n < 10 else 120} for n in range(50)]
    cloudwatch.put_metric_data(Namespace="AWS/Lambda", MetricData=data)
    rule = {
        "Period": 60,
        "EvaluationPeriods": 1,
        "Threshold": 1,
        "ComparisonOperator": "GreaterThanThreshold",
    }
    cloudwatch.put_metric_alarm(
        AlarmName="api-slow", Namespace="AWS/Lambda", Statistic="Average", **which, **rule
    )
    event = firing("api") | {"attachments": [], "text": 'ALARM: "api-slow" in US East (N. Virginia)'}

    card = fire(runner, event).visible

    assert ("api-slow 120 ms → 9 s at" in card, "api: failing" in card) == (is_read, is_read)
