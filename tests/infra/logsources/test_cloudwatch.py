import time

import boto3
import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.lookups import search
from infra.logsources.base import Budget, LogQuery, LogRef, Window
from infra.logsources.cloudwatch import CloudWatchLog
from tests.support.clouds import CAUSE, START, WINDOW, busy, no_waiting, numbered


def coverage(log):
    return collect_evidence([log], window=WINDOW).coverage.sources[0]


@pytest.fixture
def moto(monkeypatch):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    yield boto3.client("logs", "eu-west-1")
    server.stop()


def test_plain_moto_is_triaged_through_an_assumed_role_though_its_group_is_newer_than_its_lines(moto):
    shift = int(time.time()) - 60 - WINDOW.end
    window, events = Window(WINDOW.start + shift, WINDOW.end + shift), busy(lines=11_000)
    moto.create_log_group(logGroupName="/ecs/moto")
    for stream in (0, 1):
        lines = [{"timestamp": int((at + shift) * 1000), "message": text} for at, text in events[stream::2]]
        moto.create_log_stream(logGroupName="/ecs/moto", logStreamName=str(stream))
        moto.put_log_events(logGroupName="/ecs/moto", logStreamName=str(stream), logEvents=lines)
    ref = LogRef("cloudwatch", "/ecs/moto", "eu-west-1", "arn:aws:iam::123456789012:role/reader")
    log = CloudWatchLog(ref, no_waiting)

    evidence = collect_evidence([log], window=window)
    assert (evidence.coverage.complete, evidence.coverage.lines) == (True, len(events))
    assert CAUSE in evidence.findings[0].text
    assert log.count(window, ["error"], 0, Budget(4, 60)) is None  # moto ignores `stats`
    assert [line.text for line in search([log], window, "Pool_Size", 5).lines] == [CAUSE]


def test_making_a_log_calls_nothing(amazon):
    assert amazon.log().name == "cloudwatch:/ecs/checkout"
    assert amazon.calls == []


def test_an_arn_gives_the_region(amazon):
    amazon.load(numbered(3))
    arn = "arn:aws:logs:eu-west-1:123456789012:log-group:/ecs/checkout"
    assert coverage(amazon.log(f"{arn}:*")).lines == 3
    assert amazon.asked("FilterLogEvents")[0]["logGroupIdentifier"] == arn
    assert "/eu-west-1/logs/" in amazon.calls[0].headers["Authorization"]


@pytest.mark.parametrize(
    ("unset", "fix"),
    [(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "AWS_PROFILE"), (["AWS_DEFAULT_REGION"], "`region`")],
)
def test_missing_settings_are_named(amazon, monkeypatch, unset, fix):
    for name in unset:
        monkeypatch.delenv(name)
    assert fix in coverage(amazon.log()).note


def test_a_name_that_no_group_can_have_is_explained(amazon):
    read = coverage(amazon.log("not a name"))
    assert read.status == "failed"
    assert "log group's name" in read.note


def test_exclusions_are_cut_to_the_length_of_a_pattern(amazon):
    amazon.load(numbered(3))
    phrases = ("line 1", 'un"safe', *(f"a phrase numbered {index}" for index in range(200)))
    page = amazon.log().fetch(LogQuery(WINDOW, excluding=phrases), Budget(1, 60))
    assert [event.text for event in page.events] == ["line 0", "line 2"]


def test_the_link_opens_the_same_lines(amazon):
    assert amazon.log(region="eu-west-1").link(Window(1, 2), 'no space"; left') == (
        "https://eu-west-1.console.aws.amazon.com/cloudwatch/home?region=eu-west-1#logsV2:log-groups/log-group/"
        "$252Fecs$252Fcheckout/log-events$3Fstart$3D1000$26end$3D2000$26filterPattern$3D$2522no$2520space$2522"
    )


def test_an_infrequent_access_group_is_paged_through_insights(infrequent):
    infrequent.load((START + index // 3 / 4, f"line {index}") for index in range(21_000))
    read = coverage(infrequent.log())
    assert (read.status, read.lines, len(infrequent.asked("FilterLogEvents"))) == ("complete", 21_000, 1)


def test_a_window_before_an_infrequent_access_group_existed_is_empty(infrequent):
    infrequent.groups["/ecs/checkout"].created = WINDOW.end + 60
    assert coverage(infrequent.log()).status == "empty"


def test_a_query_that_never_ends_is_stopped(infrequent, monkeypatch):
    monkeypatch.setattr("agents.sampling.collect.REQUESTS", 12)
    monkeypatch.setattr("infra.logsources.cloudwatch_insights.FIRST_POLL_SECONDS", 0)
    infrequent.running_polls = 1000
    assert coverage(infrequent.log()).status == "cut_short"
    assert [query.status for query in infrequent.queries] == ["Cancelled"]


def test_a_query_that_scans_too_much_is_stopped(infrequent):
    infrequent.load(numbered(11))
    infrequent.bytes_a_line = 1e9
    assert "cap of 10 GB" in coverage(infrequent.log()).note
    assert [query.status for query in infrequent.queries] == ["Cancelled"]


def test_insights_counts_by_bin_unless_the_scan_would_pass_the_cap(amazon):
    amazon.load([*numbered(20), (START + 7, "An ERROR"), (START + 8, "timed out")])
    tally = amazon.log().count(WINDOW, ["error", "timed out"], 1000, Budget(4, 60))
    assert (tally.lines, tally.bin_seconds, tally.matches) == (22, 5, {START + 5: 2})
    assert amazon.log().count(WINDOW, ["error"], 11e9, Budget(4, 60)) is None
    assert len(amazon.queries) == 1


def test_with_no_redis_a_reading_paces_itself(amazon):
    amazon.load(numbered(3))
    log, budget = amazon.log(shared_limit=None), Budget(6, 60)
    began = time.monotonic()
    for _ in range(6):
        log.fetch(LogQuery(WINDOW), budget)
    assert time.monotonic() - began >= 1  # five a second
