"""Proxies, mail servers, supervisors and job queues each report trouble in a way of their own."""

import json

import pytest

from agents.parsing.durations import durations
from agents.parsing.severity import Severity, severity_of
from infra.logsources.base import Window
from tests.support.logs import FLOOD, ROUTINE, START, iso, shop, stream, triage

HOUR = Window(START, START + 3600)


def at(*pairs):
    return [(START + seconds, text) for seconds, text in sorted(pairs, key=lambda pair: pair[0])]


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ('10.0.0.1:5 web api/a1 0/0/1/2400/2401 200 512 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"', 2.401),
        ('10.0.0.1 - - "GET /a HTTP/1.1" 200 512 "-" "curl/8.5" 2500000', 2.5),
        ('10.0.0.1 - - "GET /a HTTP/1.1" 200 512 "-" "curl/8.5" 2.500', 2.5),
        ('"GET /a HTTP/1.1" 200 - 0 512 2500 2498 "-" "curl/8.5" "id" "api" "10.0.0.2:80"', 2.5),
        ('app/shop/1 10.0.0.1:5 10.0.0.2:80 0.001 2.500 0.000 200 200 34 366 "GET http://a/ HTTP/1.1"', 2.5),
        ("10.0.0.2 GET /a - 443 - 10.0.0.1 curl/8.5 - 200 0 0 2500", 2.5),
        ("1773061200.123   2500 10.0.0.1 TCP_MISS/200 512 GET http://a/ - HIER_DIRECT/10.0.0.2", 2.5),
        ("GET /a => generated 512 bytes in 2500 msecs (HTTP/1.1 200)", 2.5),
    ],
    ids=["haproxy", "apache", "nginx", "envoy", "alb", "iis", "squid", "uwsgi"],
)
def test_a_duration_is_read_from_its_column(line, seconds):
    assert [each.seconds for each in durations(line)] == [pytest.approx(seconds)]


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("finished call grpc.code=Unavailable grpc.method=Charge", True),
        ("finished call grpc.code=OK grpc.method=Charge", False),
        ("4F2A: to=<ann@example.com>, relay=none, delay=3, status=deferred", True),
        ('10.0.0.1:5 - 7 "A IN db.internal. udp 29 false 512" SERVFAIL qr,rd 29 2.0s', True),
        ("1773061200.123 5 10.0.0.1 TCP_MISS/503 512 GET http://a/ - HIER_NONE/-", True),
        ("/entrypoint.sh: 4: exec: gunicorn: not found", True),
    ],
)
def test_a_failure_needs_no_level(line, is_error):
    assert (severity_of(line) >= Severity.ERROR) == is_error


def test_a_fatal_request_in_rails_is_no_crash():
    log = shop((3599.9, "F, [#7] FATAL -- : ActionController::RoutingError (No route matches [GET] /x)"))
    assert triage(log, window=HOUR).state == "quiet"


def test_a_shutdown_bears_out_an_alert_at_once_unless_a_start_follows():
    stop = (3590, "INFO received SIGTERM, shutting down")
    evidence = triage(shop(stop, until=3590), window=HOUR, alert="TargetDown")
    assert (evidence.state, "SIGTERM" in evidence.findings[0].headline) == ("failing", True)
    restarted = shop(stop, (3592, "INFO server started on port 80"), until=3590)
    assert triage(restarted, window=HOUR, alert="TargetDown").state == "quiet"


@pytest.mark.parametrize(
    ("starts", "state"), [((0, 10, 30, 70, 150, 310), "failing"), (range(0, 360, 60), "quiet")]
)
def test_a_supervisor_backs_off_and_a_timer_does_not(starts, state):
    run = ["starting importer", "licence runs until 2020"]
    assert triage(at(*((start + n, text) for start in starts for n, text in enumerate(run)))).state == state


def test_a_request_that_starts_and_fails_each_time_is_no_crash_loop():
    run = ["INFO loading the menu", "INFO start of the look-up", "ERROR the list of stores is null"]
    lines = (
        (9 * n + step, f"{text} trace_id=7f3a{n:012x}") for n in range(30) for step, text in enumerate(run)
    )
    assert [each.why for each in triage(at(*lines)).findings if "crash loop" in each.why] == []


def test_the_line_before_a_supervisors_exit_code_is_the_reason():
    ending = [
        (3590, "licence seat count is 0, nothing can be served"),
        (3590.2, "shop.service: Main process exited, code=exited, status=3/NOTIMPLEMENTED"),
    ]
    evidence = triage(shop(*ending, until=3590), window=HOUR)
    assert (evidence.state, "licence seat count" in evidence.findings[0].headline) == ("failing", True)


def test_a_slow_tail_bears_out_an_alert_about_latency_alone():
    took = (6000 if n > 3000 and n % 9 == 0 else 40 + n % 9 for n in range(3600))
    log = at(*((n, f"INFO GET /items 200 {ms}ms") for n, ms in enumerate(took)))
    assert (triage(log, alert="p99 latency high").state, triage(log).state) == ("failing", "quiet")


@pytest.mark.parametrize(("every", "state"), [(9, "failing"), (5000, "recovered")])
def test_a_slowdown_that_shrinks_to_some_requests_is_not_over(every, state):
    took = (6000 if 1500 < n < 2400 or (n > 1500 and n % every == 0) else 40 + n % 7 for n in range(3600))
    assert triage(at(*((n, f"INFO GET /items 200 {ms}ms") for n, ms in enumerate(took)))).state == state


def test_a_stray_error_is_not_tied_to_a_flood_by_its_level():
    stray = (2990, "F, [#7] FATAL -- : Date::Error (invalid date in the export):")
    flood = stream("F, [#7] FATAL -- : NoMethodError (undefined method `fetch' for nil):", start=3000)
    assert "NoMethodError" in triage(shop(stray, *flood)).findings[0].headline


def test_a_large_duration_with_no_unit_is_neither_slow_nor_fast():
    log = at(*((n, f"INFO served duration={40_000 + n % 97}") for n in range(600)))
    assert triage(log, alert="p99 latency high").state == "unknown"


def test_a_new_error_at_the_very_end_leaves_a_recovery_unproven():
    flood = [*stream(FLOOD, start=1000, end=1300)]
    assert triage(shop(*flood), window=HOUR).state == "recovered"
    assert triage(shop(*flood, (3600, "ERROR disk write rejected")), window=HOUR).state == "unknown"


def test_a_few_lines_from_long_ago_say_nothing_of_an_alert():
    assert triage(at(*stream(ROUTINE, end=600, every=40)), window=HOUR, alert="errors").state != "quiet"


def test_an_elasticsearch_reply_is_read_as_its_hits():
    log = shop(*stream(FLOOD, start=3000))
    hits = [{"_index": "logs", "_source": {"@timestamp": iso(at), "message": text}} for at, text in log]
    evidence = triage(json.dumps({"took": 4, "hits": {"total": {"value": len(hits)}, "hits": hits}}))
    assert (evidence.coverage.lines, evidence.state) == (len(log), "failing")


def test_a_list_inside_the_first_json_line_is_not_the_log():
    lines = [{"time": iso(START + n), "msg": "order stored", "items": [{"sku": n}]} for n in range(50)]
    assert triage("\n".join(map(json.dumps, lines))).coverage.lines == 50
