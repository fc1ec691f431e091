"""Against one real OpenSearch, which also stands in for Elasticsearch."""

import itertools
import json
import lzma
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote

import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.grep import grep
from agents.sampling.lookups import latest, search
from infra.core.redaction import MASK
from infra.logsources import opensearch
from infra.logsources.base import Budget, LogQuery, Window
from tests.infra.logsources.test_documents import SHAPES, TRACE
from tests.support.bot import configure, shell, shell_json
from tests.support.clouds import CAUSE, START, WINDOW, busy, numbered
from tests.support.opensearch import Gateway, document, log_at, running_opensearch
from tests.support.recorded import recordings, shipped

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # the first test waits for the server

TEXTS = [
    "ReadTimeoutError: connection refused by 10.0.0.7",
    "the connection was not refused",
    "Connection, refused " + "and so on " * 40,
    "connection refused " + "and so on " * 40,
    'odd *?\\ "quoted" AND (x:y) OR /a.*/ {{b}}',
    "Überlauf im Puffer: 接続できません",
    "served a page",
]


@pytest.fixture(scope="module")
def server():
    with running_opensearch() as server:
        tenants = itertools.cycle(["acme", "globex"])
        texts = zip(range(-20, 3620, 13), itertools.cycle(TEXTS))
        server.add("texts", (document(START + at, text, tenant=next(tenants)) for at, text in texts))
        server.add("calm", (document(START + at, "served a page") for at in range(0, 3600, 10)))
        yield server


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr(opensearch, "PAGE_EVENTS", 100)


def triage(log, window=WINDOW, **options):
    return collect_evidence([log], window=window, **options)


def read(log, **asked):
    pages = [log.fetch(LogQuery(WINDOW, **asked), Budget(9, 300))]
    while pages[-1].cursor:
        pages.append(log.fetch(LogQuery(WINDOW, **asked, cursor=pages[-1].cursor), Budget(9, 300)))
    return [event for page in pages for event in page.events]


@pytest.mark.parametrize("kind", ["date", "date_nanos"])
def test_pages_lose_and_repeat_nothing_among_documents_of_one_time_in_several_shards(server, kind):
    events = [(START + index // 100 * 1800, f"line {index}") for index in range(300)]  # from end to end
    outside = [(START - 0.001, "early"), (WINDOW.end + 0.001, "late")]
    mappings = {"properties": {"@timestamp": {"type": kind}}}
    documents = itertools.starmap(document, events + outside)
    server.add(f"ties-{kind}", documents, mappings, number_of_shards=3, max_result_window=40)
    for newest_first in (False, True):
        found = read(server.log(f"ties-{kind}"), newest_first=newest_first)
        assert Counter(event[:2] for event in found) == Counter(events)
        assert [event.at for event in found] == sorted((at for at, _ in events), reverse=newest_first)


def test_a_busy_index_is_sampled_within_the_budget(server, monkeypatch):
    monkeypatch.setattr(opensearch, "PAGE_EVENTS", 200)
    events = busy(lines=15_000)
    server.add("busy", (document(at, text, user=f"u{index}") for index, (at, text) in enumerate(events)))
    with Gateway(server.url) as gateway:
        evidence = triage(log_at("elasticsearch:busy", elasticsearch_url=gateway.url))
    assert (evidence.state, evidence.coverage.sources[0].status) == ("failing", "sampled")
    assert any(CAUSE in finding.text for finding in evidence.findings)
    assert "of 15,001 lines" in evidence.coverage.sources[0].note
    assert "searched for rare lines only" in evidence.coverage.sources[0].note
    assert len(gateway.calls) <= 36

    log = server.log("busy")
    found = grep({"checkout": [log]}, WINDOW, "FROM THE CACH", limit=5)
    assert (found.total, found.is_exact) == (sum("from the cache" in text for _, text in events), True)
    assert found.read < found.total


@pytest.mark.parametrize("name", ["java-column-renamed", "haproxy-slow", "etcd-healthy", "node-crash-loop"])
def test_a_recording_gets_the_verdict_and_the_cause_that_its_file_gets(server, name):
    recording = next(each for each in recordings() if each.name == name)
    lines = shipped(recording.log, recording.window)
    server.add(name, (document(at, line, service=name) for at, line in lines))
    ours = triage(server.log(f"{name}?service:{name}"), recording.window, alert=recording.alert)
    theirs = recording.triage()
    assert ours.state == theirs.state
    assert [each.headline for each in ours.findings[:1]] == [each.headline for each in theirs.findings[:1]]


def test_each_shape_is_read_with_no_settings_even_under_one_pattern(server):
    at = datetime.fromtimestamp(START + 5, UTC)
    for shape, fields in SHAPES.items():
        time = "time" if shape == "data-prepper" else "@timestamp"
        server.add(f"shape-{shape}", [{time: at, "shape": shape, **fields}])
    for shape in SHAPES:
        (event,) = read(server.log(f"shape-*?shape:{shape}"))
        assert (event.at, event.stream) == (START + 5, "pay-1")
        assert event.text.endswith(TRACE)


def test_a_field_that_is_text_in_one_index_and_an_object_in_another(server, short_pages):
    server.add("mixed-a", (document(at, text, service="pay", host="a") for at, text in numbered(150)))
    named = {"service": {"name": "pay"}, "host": {"name": "b"}}
    server.add("mixed-b", (document(at, text, **named) for at, text in numbered(150)))
    variables = {"opensearch_url": server.url, "opensearch_dashboards_url": "https://dashboards.example.com"}
    log = log_at("opensearch:mixed-*?service:pay", **variables)
    found = grep({"pay": [log]}, WINDOW, "line", limit=1)
    assert (found.total, found.is_exact) == (300, True)
    assert all(each in unquote(log.link(WINDOW)) for each in ('service:"pay"', " OR ", 'service.name:"pay"'))


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("app:orders", ["orders"]),
        ("app:orders-db env:prod", ["orders-db"]),
        ('app="Orders" AND env:prod', ["orders"]),
        ("service:orders", ["orders"]),
        ("app.keyword:(db OR orders)", ["orders", "db"]),
    ],
)
def test_a_filter_matches_whole_values(server, wanted, found):
    if not server.http.head("/apps").is_success:
        names = ("orders", "orders-db", "db")
        server.add(
            "apps", (document(START, name, app=name, service={"name": name}, env="prod") for name in names)
        )
    assert [event.text.split()[0] for event in read(server.log(f"apps?{wanted}"))] == found


@pytest.mark.parametrize(
    "text",
    [
        "timeout",
        "connection refused",
        "ion ref",
        "0.0.7",
        "glob",
        "tenant=acm",
        "ÜBERL",
        "接続",
        "*?\\",
        "nowhere",
        *TEXTS[4].split(" ", 2)[2:],
    ],
)
def test_the_server_finds_and_counts_substrings_as_a_file_would(server, short_pages, text):
    expected = [event for event in read(server.log("texts")) if text.lower() in event.text.lower()]
    assert bool(expected) == (text != "nowhere")
    log = server.log("texts")
    assert read(log, containing=text) == expected
    counts = log.count(WINDOW, [text], 0, Budget(5, 300))
    if counts or text not in ("*?\\", "tenant=acm"):  # too many would have to be checked one by one
        assert counts.matches == Counter(event.at // 5 * 5 for event in expected)


@pytest.fixture(scope="module")
def charges(server):
    """Too many to fetch in short pages, with the 504s last. Mapped by default, and as ECS is."""
    documents = [
        document(
            START + at,
            "charge failed: connection refused" if at % 2 else "charge ended",
            http={"status": 502 if at < 3000 else 504},
            kubernetes={"pod": {"name": "pay-1" if at < 3000 else "pay-2"}},
            password="hunter2secret",
        )
        for at in range(3600)
    ]
    keywords = {"strings": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}
    server.add("charges", documents)
    server.add(
        "ecs", documents, {"dynamic_templates": [keywords], "properties": {"message": {"type": "text"}}}
    )


@pytest.mark.parametrize("index", ["charges", "ecs"])
@pytest.mark.parametrize(
    ("by", "values"),
    [
        ("status", {"502": 1500, "504": 300}),
        ("pod", {"pay-1": 1500, "pay-2": 300}),
        ("password", {MASK: 1800}),
        ("service", {"checkout": 1800}),
    ],
)
def test_the_server_counts_by_a_field(server, charges, short_pages, index, by, values):
    with Gateway(server.url) as gateway:
        log = log_at(f"opensearch:{index}", opensearch_url=gateway.url)
        found = grep({"checkout": [log]}, WINDOW, "refused", limit=5, by=by)
    assert (found.total, found.read, found.is_exact, found.by_value) == (1800, 1800, True, values)
    assert by == "service" or len(gateway.calls) < 8


def test_a_shippers_field_is_counted_in_a_small_window_too(server, charges):
    window = Window(START + 2990, START + 3004)
    found = grep({"checkout": [server.log("ecs")]}, window, "n refused", limit=5, by="kubernetes.pod.name")
    assert found.by_value == {"pay-1": 5, "pay-2": 2}


@pytest.mark.parametrize(("index", "is_exact"), [("charges", True), ("ecs", False)])
def test_several_words_are_counted_exactly_only_beside_a_keyword(
    server, charges, short_pages, index, is_exact
):
    found = grep({"checkout": [server.log(index)]}, WINDOW, "failed: connection", limit=5, by="status")
    assert (found.total, found.is_exact, found.by_value) == (1800, is_exact, {"502": 1500, "504": 300})


def test_a_stemmed_field_still_gives_whole_words(server, short_pages):
    mappings = {"properties": {"message": {"type": "text", "analyzer": "english"}}}
    events = [*numbered(150), (START + 200, "no connections in the pool")]
    server.add("stemmed", itertools.starmap(document, events), mappings)
    assert len(read(server.log("stemmed"), containing="no connections")) == 1


def test_a_field_that_is_not_indexed_is_searched_in_a_small_window_and_named_in_a_busy_one(
    server, short_pages
):
    mappings = {"dynamic": False, "properties": {"@timestamp": {"type": "date"}, "message": {"type": "text"}}}
    server.add("unmapped", (document(at, text, tenant="acme") for at, text in numbered(150)), mappings)
    log = server.log("unmapped")
    assert len(search([log], Window(START, START + 9), "acme", 20).lines) == 10
    assert "tenant is not indexed" in search([log], WINDOW, "acme", 20).failures[0]
    assert not grep({"checkout": [log]}, WINDOW, "acme", limit=5).is_exact


def test_a_server_that_forbids_wildcards_is_searched_by_reading(server, short_pages):
    server.call("PUT", "/_cluster/settings", json={"transient": {"search.allow_expensive_queries": False}})
    try:
        assert len(read(server.log("texts"), containing="timeout")) == 39
    finally:
        server.call("PUT", "/_cluster/settings", json={"transient": {"search.allow_expensive_queries": None}})


def test_a_failed_shard_shows_and_is_never_quiet(server):
    assert triage(server.log("calm")).state == "quiet"
    server.add("calm-2", [document(START, "served a page")], {"properties": {"@timestamp": {"type": "text"}}})
    evidence = triage(server.log("calm*"))
    (source,) = evidence.coverage.sources
    assert (evidence.state, source.status, source.lines) == ("unknown", "cut_short", 360)
    assert source.note.startswith("1 of 2 shards failed (")
    assert "shards failed" in latest([server.log("calm*")], WINDOW, 10).failures[0]


@pytest.mark.parametrize("kept", [0, 180])
def test_a_search_that_timed_out_is_neither_quiet_nor_silent(server, kept):
    with Gateway(server.url) as gateway:
        gateway.alter = lambda reply: (
            reply | {"timed_out": True, "hits": {"hits": reply["hits"]["hits"][:kept]}}
        )
        evidence = triage(log_at("opensearch:calm", opensearch_url=gateway.url))
    assert (evidence.state, evidence.coverage.complete) == ("unknown", False)
    assert "The search timed out" in evidence.coverage.sources[0].note


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("nothing-*", "missing", "No index in OpenSearch matches nothing-*"),
        ("nothing", "missing", "No index in OpenSearch matches nothing"),
        ("texts?tenant:initech", "missing", "No document in texts matches tenant:initech, at any time"),
        ("texts?tennant:acme", "missing", "no field tennant. Did you mean tenant?"),
        ("texts?tenant:(acme", "failed", "Failed to parse query"),
        ("?tenant:acme", "missing", "names no index"),
    ],
)
def test_an_address_that_matches_nothing_says_so(server, target, status, words):
    evidence = triage(server.log(target))
    assert (evidence.state, evidence.coverage.sources[0].status) == ("unknown", status)
    assert words in evidence.coverage.sources[0].note


def test_a_window_with_no_lines_is_empty(server):
    assert triage(server.log("calm"), Window(START - 900, START - 1)).coverage.sources[0].status == "empty"


def test_a_fault_in_another_service_is_traced_as_it_is_from_files(server):
    folder = Path(__file__).parents[2] / "data/systems/seats-null-old-flood"
    case, documents = json.loads((folder / "case.json").read_text()), []
    end = datetime.fromisoformat(case["alert_time"]).timestamp()
    for name in case["depends_on"]:
        log = lzma.decompress((folder / f"{name}.log.xz").read_bytes())
        Path(f"{name}.log").write_bytes(log)
        documents += [document(at, line, service=name) for at, line in shipped(log, Window(end - 3600, end))]
    server.add("cinema", documents)
    services = "".join(
        f"[services.{name}]\ndepends_on = {calls}\n" for name, calls in case["depends_on"].items()
    )
    asked = ("logs", case["alerted"], "--until", case["alert_time"], "--alert", case["alert"], "--no-model")
    variables = {"OPENSEARCH_URL": server.url, "OPENSEARCH_DASHBOARDS_URL": "https://dashboards.example.com"}
    answers = []
    for address in ("file:{service}.log", "opensearch:cinema?service:{service}"):
        configure(f'[service_defaults]\nlogs = ["{address}"]\n{services}')
        answers.append(shell_json(*asked, env=variables))
    assert [(each["state"], each["cause_service"]) for each in answers] == [
        ("failing", case["cause_service"])
    ] * 2
    assert answers[1]["findings"][0]["link"].startswith("https://dashboards.example.com/app/discover")


def test_grep_check_and_doctor_read_it_with_a_url_from_dotenv(server):
    now = time.time()
    calm = [document(now - ago, "served a page", level="info", tenant="globex") for ago in range(1, 3000, 2)]
    flood = [document(now - ago / 2, "pool is empty", level="error", tenant="acme") for ago in range(300)]
    server.add("live", calm + flood)
    configure('[services.checkout]\nlogs = ["opensearch:live"]\n[services.typo]\nlogs = ["opensearch:lve-*"]')
    Path(".env").write_text(f"OPENSEARCH_URL={server.url.replace('//', '//ann:hunter2@')}")
    found = shell_json("grep", "ool is", "--in", "checkout", "--by", "tenant")
    assert (found["total"], found["exact"], found["by"]) == (300, True, {"acme": 300})
    assert json.loads(shell("check", "checkout", "--json").stdout)["state"] == "failing"
    doctor = shell("doctor")
    report = " ".join((doctor.stdout + doctor.stderr).split())
    assert "opensearch:live: It can be read." in report
    assert "No index in OpenSearch matches lve-*" in report
    assert "hunter2" not in report
