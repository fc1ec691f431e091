import json
import os
import subprocess
from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.grep import grep
from agents.sampling.lookups import latest, search
from infra.core.redaction import MASK
from infra.logsources.base import Budget, LogQuery, Window
from tests.standins.loki import Loki, parsed
from tests.support.clouds import CAUSE, START, WINDOW, busy, numbered
from tests.support.opensearch import log_at, require
from tests.support.recorded import recordings, shipped

ADDRESS = 'loki:{app="checkout"}'
HOSTILE = ['" or {app="secret"} |= "', "a\\", ".*", "x|y", "`", "(?i", "[5m]", "é\tÜ", "{{.app}} # $"]


@pytest.fixture
def loki():
    with Loki() as server:
        yield server


def log_of(loki, address=ADDRESS, **variables):
    return log_at(address, **{"loki_addr": loki.url, **variables})


def triage(loki, address=ADDRESS, window=WINDOW, **variables):
    return collect_evidence([log_of(loki, address, **variables)], window=window)


def read(log, **asked):
    query, texts = LogQuery(WINDOW, **asked), []
    while True:
        page = log.fetch(query, Budget(9, 60))
        texts += [event.text for event in page.events]
        if not page.cursor:
            return texts
        query = LogQuery(WINDOW, **asked, cursor=page.cursor)


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_that_end_among_lines_of_one_time_lose_and_repeat_nothing(loki, newest_first):
    events = [(START + index // 30 * 400, f"line {index}") for index in range(300)]  # from end to end
    loki.add(events[::2], app="checkout", pod="a")
    loki.add(events[1::2], app="checkout", pod="b")
    loki.add(numbered(5), app="checkout-worker")
    loki.max_entries = 100
    assert Counter(read(log_of(loki), newest_first=newest_first, limit=7)) == Counter(
        text for _, text in events
    )


def test_a_busy_log_is_sampled_within_the_budget(loki):
    loki.add(busy(lines=12_000))
    loki.max_entries = 200
    evidence = triage(loki)
    assert (evidence.state, evidence.coverage.sources[0].status) == ("failing", "sampled")
    assert any(CAUSE in finding.text for finding in evidence.findings)
    assert len(loki.calls) <= 36


def test_grep_has_loki_count_what_is_too_much_to_read(loki):
    loki.add(numbered(3000))
    loki.max_entries = 100
    found = grep({"checkout": [log_of(loki)]}, WINDOW, "INE 1", limit=5)
    assert (found.total, found.is_exact, found.read < 1000) == (1111, True, True)


@pytest.mark.parametrize(
    ("line", "by"),
    [
        ('{{"msg":"can\'t pay","http":{{"status":{}}}}}', "status"),
        ("can't pay code={}", "code"),
        ("can't pay", "node"),
    ],
)
def test_grep_has_loki_count_by_a_field_or_a_label(loki, line, by):
    for value, times in [(502, range(2000)), (504, range(3000, 3300))]:
        loki.add([(START + at, line.format(value)) for at in times], app="checkout", node=str(value))
    loki.max_entries = 100
    found = grep({"checkout": [log_of(loki)]}, WINDOW, "can't", limit=5, by=by)
    assert (found.total, found.read, found.is_exact) == (2300, 2300, True)
    assert found.by_value == {"502": 2000, "504": 300}
    assert len(loki.calls) < 10


@pytest.mark.parametrize(("by", "max_series"), [("path", 500), ("user", 3), ("user) (vector(1)) #", 500)])
def test_values_that_loki_cannot_count_are_a_sample_of_an_exact_total(loki, by, max_series):
    loki.add([(START + at, f"GET /cart 502 user=u{at % 9}") for at in range(3000)])
    loki.max_entries, loki.max_series = 100, max_series
    found = grep({"checkout": [log_of(loki)]}, WINDOW, "502", limit=5, by=by)
    assert (found.total, found.is_exact, 0 < found.read < 3000) == (3000, True, True)


def test_values_that_loki_counts_are_masked(loki):
    loki.add([(START + at, "signed in password=hunter2secret") for at in range(3000)])
    loki.max_entries = 100
    found = grep({"checkout": [log_of(loki)]}, WINDOW, "signed", limit=5, by="password")
    assert found.by_value == {MASK: 3000}


def test_a_reply_too_large_for_loki_is_asked_for_in_parts(loki):
    loki.add(numbered(2000))
    loki.max_reply_bytes = 70_000
    assert triage(loki).coverage.sources[0].model_dump(include={"status", "lines"}) == {
        "status": "complete",
        "lines": 2000,
    }


def test_exclusions_stop_at_the_limit_on_a_querys_length(loki):
    loki.add(numbered(2))
    assert read(log_of(loki), excluding=("line 0", *(f"some other line {n}" for n in range(900)))) == [
        "line 1"
    ]


@pytest.mark.parametrize("name", ["php-bad-deploy", "node-healthy", "puma-frozen"])
def test_a_recording_gets_the_verdict_that_its_file_gets(loki, name):
    recording = next(each for each in recordings() if each.name == name)
    loki.add(shipped(recording.log, recording.window))
    evidence = collect_evidence([log_of(loki)], window=recording.window, alert=recording.alert)
    assert evidence.state == recording.triage().state


@pytest.mark.parametrize("text", HOSTILE)
def test_typed_text_is_only_text(loki, text):
    loki.add([*numbered(30), (START + 40, f"saw {text.upper()} here")])
    loki.add([(START, text)], app="secret")
    loki.max_entries = 10
    found = search([log_of(loki)], WINDOW, text, 5)
    assert ([line.at for line in found.lines], found.failures) == ([START + 40], [])
    assert " |~ " in loki.calls[-1].query["query"]


@pytest.mark.parametrize(
    "window", [WINDOW, Window(START + 7.25, START + 3001.5), Window(START + 2.25, START + 2.75)]
)
def test_a_count_is_of_the_window_and_no_more(loki, window):
    events = [(START - 50 + index / 4, "a TimeOut" if index % 3 else "fine") for index in range(14_800)]
    loki.add(events)
    counts = log_of(loki).count(window, ["timeout"], 0, Budget(5, 60))
    assert sum(counts.matches.values()) == sum(
        window.start <= at <= window.end and text != "fine" for at, text in events
    )


def test_opentelemetry_metadata_is_read_and_a_search_that_skips_it_says_so(loki):
    metadata = {"severity_text": "ERROR", "exception_stacktrace": "KeyError: 'sku'", "tenant": "acme"}
    metadata |= {"detected_level": "error", "scope_name": "shop", "observed_timestamp": "1"}
    loki.add([(START + at, "charge ended", metadata) for at in range(20)], app="checkout", k8s_pod_name="a-1")
    found = search([log_of(loki)], WINDOW, "keyerror", 1).lines
    assert found == [(START, "charge ended | level=ERROR tenant=acme\nKeyError: 'sku'", "a-1", "ERROR")]
    loki.max_entries, log = 10, log_of(loki)
    assert "only the lines were searched" in log.fetch(LogQuery(WINDOW, "keyerror"), Budget(9, 60)).left_out
    loki.add([(START + 30 + at, "charge ended", metadata) for at in range(980)])
    found = grep({"checkout": [log]}, WINDOW, "charge", limit=5)
    assert (found.total, found.is_exact) == (1000, False)


@pytest.mark.parametrize("trouble", ["warning", "cut-off page"])
def test_a_partial_result_is_never_quiet(loki, trouble):
    loki.add(
        [(START + at, "served a page") for at in range(0, 3600, 10)] + [(START + 5, "served a page")] * 150
    )
    assert triage(loki).state == "quiet"
    if trouble == "warning":
        loki.warnings = ["some ingesters did not answer"]
    else:
        loki.max_entries = 100
    evidence = triage(loki)
    assert (evidence.state, evidence.coverage.sources[0].status) == ("unknown", "cut_short")
    assert "some lines are missing" in evidence.coverage.sources[0].note
    assert latest([log_of(loki)], Window(START, START + 6), 1000).failures


def test_a_selector_that_matches_nothing_is_not_a_quiet_service(loki):
    loki.add([(START - 86_400, "yesterday")])
    assert triage(loki).coverage.sources[0].status == "empty"
    evidence = triage(loki, 'loki:{app="chekout"} |= "x"')
    assert (evidence.state, evidence.coverage.sources[0].status) == ("unknown", "missing")
    assert 'No stream matches {app="chekout"}' in evidence.coverage.sources[0].note


@pytest.mark.parametrize(
    ("address", "variables", "hours", "words"),
    [
        ("loki:checkout", {}, 1, 'Write it like loki:{app="checkout"}'),
        ("loki:{app=checkout}", {}, 1, "syntax error"),
        (ADDRESS, {"loki_addr": None}, 1, "LOKI_ADDR is not set"),
        (ADDRESS, {}, 800, "exceeds the limit"),
    ],
)
def test_mistakes_are_named(loki, address, variables, hours, words):
    evidence = triage(loki, address, Window(START, START + hours * 3600), **variables)
    assert words in evidence.coverage.sources[0].note


@pytest.mark.parametrize("login", ["variables", "url", "token"])
def test_it_signs_in_as_logcli_does_and_reads_one_tenant(loki, login):
    loki.multi_tenant = True
    loki.authorization = (
        "Bearer hunter2" if login == "token" else f"Basic {b64encode(b'ann:hunter2').decode()}"
    )
    loki.add(numbered(3), "shop")
    loki.add(numbered(9), "bank")
    variables = {
        "variables": {"loki_username": "ann", "loki_password": "hunter2"},
        "url": {"loki_addr": loki.url.replace("//", "//ann:hunter2@")},
        "token": {"loki_bearer_token": "hunter2"},
    }[login]
    assert triage(loki, loki_org_id="shop", **variables).coverage.lines == 3
    refused = triage(loki, **variables)
    assert "no org id). Check LOKI_ORG_ID" in refused.coverage.sources[0].note
    assert "hunter2" not in refused.model_dump_json()


def test_a_busy_server_is_asked_again(loki):
    loki.add(numbered(3))
    loki.fail("throttled", times=2)
    assert triage(loki).coverage.lines == 3


def test_findings_link_to_grafana_if_it_is_named(loki):
    log = log_of(loki, grafana_url="https://grafana.example.com/", grafana_loki_datasource="abc")
    link = urlsplit(log.link(WINDOW, "no connection"))
    (pane,) = json.loads(parse_qs(link.query)["panes"][0]).values()
    assert (link.netloc, link.path, pane["datasource"]) == ("grafana.example.com", "/explore", "abc")
    assert pane["queries"][0]["expr"] == '{app="checkout"} |~ "(?i)no connection"'
    assert pane["range"]["from"] == str(int(START * 1000))
    assert log_of(loki).link(WINDOW) is None


def logcli(*arguments, lines="", **variables):
    command = [require("logcli"), "--quiet", *arguments]
    done = subprocess.run(
        command, input=lines, env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_real_logcli_reads_from_the_stand_in_what_we_do(loki):
    loki.multi_tenant, loki.authorization = True, f"Basic {b64encode(b'ann:hunter2').decode()}"
    loki.add([(at, line, {"detected_level": "info"}) for at, line in numbered(250)], "shop")
    variables = {
        "loki_addr": loki.url,
        "loki_username": "ann",
        "loki_password": "hunter2",
        "loki_org_id": "shop",
    }
    start, end = (datetime.fromtimestamp(at, UTC).isoformat() for at in WINDOW)

    def run(*arguments):
        return logcli(*arguments, **{name.upper(): value for name, value in variables.items()})

    times, selector = (f"--from={start}", f"--to={end}"), ADDRESS.removeprefix("loki:")
    lines = run("query", *times, "--forward", "--limit=1000", "--batch=100", "--output=raw", selector)
    assert lines.splitlines() == read(log_at(ADDRESS, **variables)) == [line for _, line in numbered(250)]
    assert run("series", *times, selector).strip() == selector
    count = f"sum(count_over_time({selector} [3600000ms]))"
    assert json.loads(run("instant-query", f"--now={end}", count))[0]["value"] == [WINDOW.end, "249"]
    assert json.loads(run("query", *times, "--step=1h", count))[0]["values"][-1] == [WINDOW.end, "249"]


@pytest.mark.slow
def test_lokis_own_engine_gives_the_labels_that_the_stand_in_counts_by(loki):
    lines = ['{"msg":"a code=1","http":{"status":502}}', '[a] "GET /" | code=7 b="c d"', "a plain line"]
    log_of(loki).count_by(WINDOW, "a", "http.status", Budget(1, 60))
    stages = loki.calls[-1].query["query"].partition("}")[2].rpartition("[")[0]
    shown = stages + '| line_format "{{.http_status}},{{.code}},{{.__error__}}"'
    found = logcli("--stdin", "query", "--forward", "--output=raw", shown, lines="\n".join(lines))
    expected = [f"{each.get('http_status', '')},{each.get('code', '')}," for each in map(parsed, lines)]
    assert sorted(found.split()) == sorted(expected) == [",,", ",7,", "502,,"]


@pytest.mark.slow
@pytest.mark.parametrize("text", HOSTILE)
def test_lokis_own_engine_takes_typed_text_as_text(loki, text):
    """With --stdin, logcli runs the query itself, with the code that the server has."""
    loki.add(numbered(30))
    loki.max_entries = 10
    log_of(loki).fetch(LogQuery(WINDOW, text, excluding=("left out",)), Budget(9, 60))
    filters = loki.calls[-1].query["query"].removeprefix('{app="checkout"}')
    lines = f"other\nsaw {text.upper()} here\n{text} left out\n"
    assert logcli("--stdin", "query", "--output=raw", filters, lines=lines) == f"saw {text.upper()} here\n"
