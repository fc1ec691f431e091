from pathlib import Path

import pytest

from agents.sampling.collect import collect_evidence
from infra.clouds.gcp import is_emulated
from infra.core.environment import Environment
from infra.core.errors import ConfigError, SourceThrottled
from infra.logsources.base import Budget, LogQuery, LogRef, Window
from infra.logsources.cloud_logging import REQUESTS_A_MINUTE, CloudLoggingLog
from infra.store.redis_store import RedisStore, connect
from tests.support.clouds import START, WINDOW, numbered


def coverage(log):
    return collect_evidence([log], window=WINDOW).coverage.sources[0]


def fetch(log, **query):
    return log.fetch(LogQuery(WINDOW, **query), Budget(1, 30)).events


def environment(endpoint=None, **others):
    return Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=endpoint, **others)


def request(status):
    return {"httpRequest": {"requestMethod": "GET", "requestUrl": "https://shop.test/", "status": status}}


def test_every_kind_of_payload_is_read_with_its_instance_and_severity(google):
    payloads = [
        "ERROR with no severity\n",
        {"jsonPayload": {"message": "only a message"}, "severity": "WARNING"},
        {"jsonPayload": {"msg": "déjà vu", "order": 7}},
        request(503) | {"severity": "ERROR"},
    ]
    google.load((START + index + 0.25, payload) for index, payload in enumerate(payloads))
    assert fetch(google.log()) == [
        (START + 0.25, "ERROR with no severity", "00a1", ""),
        (START + 1.25, "only a message", "00a1", "WARNING"),
        (START + 2.25, '{"msg":"déjà vu","order":7}', "00a1", ""),
        (START + 3.25, "GET https://shop.test/ 503", "00a1", "ERROR"),
    ]


def test_successful_requests_are_excluded_along_with_routine_lines(google):
    google.load([(START, request(200)), (START + 1, request(503)), *numbered(2)])
    log = google.log()
    assert len(fetch(log)) == 4
    assert [event.text for event in fetch(log, excluding=("line 0",))] == [
        "GET https://shop.test/ 503",
        "line 1",
    ]


@pytest.mark.parametrize(
    "entry",
    [
        "plain output, with no request",
        {"jsonPayload": {"message": "not answered yet"}, "httpRequest": {"requestMethod": "GET"}},
        {"jsonPayload": {"message": "answered, but not saved"}, "severity": "ERROR"} | request(200),
        request(0),  # a load balancer's, when the client gave up
    ],
)
def test_excluding_successful_requests_keeps_everything_else(google, entry):
    google.load([(START, request(200)), (START + 1, request(304)), (START + 2, entry)])
    log = google.log()
    assert len(fetch(log)) == 3
    assert [event.at for event in fetch(log, excluding=("routine",))] == [START + 2]


def test_the_configured_filter_selects_and_cannot_escape_the_window(google):
    for service in ("checkout", "cart", "other"):
        google.add([(START - 5, "too early"), (START, service)], service=service)
    target = 'resource.labels.service_name="checkout" OR resource.labels.service_name="cart" -- both halves'
    assert [event.text for event in fetch(google.log(target))] == ["checkout", "cart"]


def test_a_bad_filter_is_explained(google):
    read = coverage(google.log('resorce.type="k8s_container"'))
    assert read.status == "failed"
    assert "Field not found: 'resorce'" in read.note
    assert "Logs Explorer" in read.note


def test_a_loopback_endpoint_is_sent_no_credentials(google):
    fetch(google.log())
    assert "Authorization" not in google.calls[0].headers


def test_only_loopback_counts_as_an_emulator():
    hosts = ["localhost:1", "127.0.0.1:1", "[::1]:1", "localhost.example.com", "127.0.0.1@example.com"]
    assert [is_emulated(environment(f"http://{host}")) for host in hosts] == [True, True, True, False, False]
    with pytest.raises(ConfigError, match="GEMMA_SRE_GCP_ENDPOINT"):
        is_emulated(environment("localhost:1"))


def test_a_missing_project_and_missing_credentials_are_named(google, monkeypatch):
    assert "GOOGLE_CLOUD_PROJECT" in coverage(google.log(project=None)).note
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "nothing.json")
    read = coverage(CloudLoggingLog(LogRef("gcp", "x"), environment(google_cloud_project="p"), None))
    assert read.status == "denied"
    assert "GOOGLE_APPLICATION_CREDENTIALS" in read.note


def test_workers_share_a_projects_quota(google, store):
    for _ in range(REQUESTS_A_MINUTE):
        fetch(google.log(shared_limit=store.rate_limit))
    with pytest.raises(SourceThrottled, match="Other readings"):
        google.log(shared_limit=store.rate_limit).fetch(LogQuery(WINDOW), Budget(1, 5))
    assert (len(google.calls), google.throttled) == (REQUESTS_A_MINUTE, 0)


def test_logs_are_read_while_redis_is_down(google):
    google.load(numbered(2))
    assert len(fetch(google.log(shared_limit=RedisStore(connect("redis://127.0.0.1:9", 0)).rate_limit))) == 2


def test_the_link_opens_the_same_lines(google):
    assert google.log('a="b"').link(Window(0, 60), "no space") == (
        "https://console.cloud.google.com/logs/query;query=%2528a%3D%22b%22%2529%20AND%20%22no%20space%22"
        ";timeRange=1970-01-01T00:00:00.000000Z%2F1970-01-01T00:01:00.000000Z?project=my-project"
    )
