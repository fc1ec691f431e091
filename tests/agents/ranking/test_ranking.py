import json
import random
import string

import pytest

from agents.parsing.sample import LogSample
from agents.parsing.skeletons import SkeletonMaker, SkeletonProcess
from agents.ranking.engine import analyse
from infra.core.evidence import SourceCoverage
from infra.logsources.base import LogEvent, Window
from infra.logsources.files import BytesLog, FileLog
from tests.support.incidents import CASES, events
from tests.support.logs import CAUSE, CHRONIC, FLOOD, ROUTINE, START, as_text, outage, shop, stream, triage


def test_the_rare_line_before_the_flood_comes_first_and_the_flood_second():
    evidence = triage(outage())
    cause, flood = evidence.findings
    assert evidence.state == "failing"
    assert (cause.role, cause.count, cause.why) == ("cause", 1, "new, 3 s before the errors began")
    assert cause.text == f"2026-03-09T13:40:00.000Z {CAUSE}"
    assert (flood.role, flood.why) == ("symptom", "new, and still going")
    assert flood.count == sum("password" in text for _, text in outage())
    assert evidence.onset.timestamp() == flood.first_seen.timestamp() == START + 2403
    assert "coupon" in evidence.chronic


def test_the_timeline_counts_every_line_and_shows_the_rise():
    timeline = triage(outage()).timeline
    assert sum(timeline.lines) == len(outage())
    assert min(timeline.errors[17:]) > max(timeline.errors[:15])


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_cause_of_each_reconstructed_incident_is_shown(path):
    case = json.loads(path.read_text())
    evidence = triage("\n".join(line for _, line in events(path, 4000)), alert=case["alert"])
    assert evidence.state == "failing"
    assert any(case["needle"] in finding.text for finding in evidence.findings)
    assert sum(len(finding.text) for finding in evidence.findings) <= 8000


@pytest.mark.parametrize("path", CASES[::4], ids=lambda path: path.stem)
def test_noise_alone_is_not_failing_and_gets_no_cause(path):
    evidence = triage("\n".join(line for _, line in events(path, 6000, healthy=True)), alert="5xx is high")
    assert evidence.state != "failing"
    assert all(finding.role != "cause" for finding in evidence.findings)


def test_chronic_errors_and_a_one_off_are_quiet():
    evidence = triage(shop((1800, "ERROR could not render a thumbnail")))
    assert (evidence.state, evidence.findings, evidence.onset) == ("quiet", [], None)
    assert "coupon" in evidence.chronic


def test_errors_that_only_grew_with_the_traffic_are_quiet():
    rush = [*stream(ROUTINE, start=2400, every=0.4), *stream(CHRONIC, start=2400, every=8)]
    assert triage(shop(*rush)).state == "quiet"


def test_a_flood_that_ended_is_recovered_and_keeps_its_cause():
    evidence = triage(shop((1500, CAUSE), *stream(FLOOD, start=1503, end=2100, every=3)))
    assert evidence.state == "recovered"
    assert CAUSE in evidence.findings[0].text
    assert "stopped after" in evidence.findings[1].why


def test_a_cause_minutes_before_the_flood_is_found():
    warning = "WARNING volume data-1 is 99% full, compaction suspended"
    assert warning in triage(shop((2100, warning), *stream(FLOOD, start=2400))).findings[0].text


def test_an_old_error_that_became_frequent_is_a_flood():
    cause, flood = triage(shop((2400, CAUSE), *stream(CHRONIC, start=2405, every=3))).findings
    assert CAUSE in cause.text
    assert "times its earlier rate" in flood.why


def test_a_flood_that_says_what_is_wrong_is_its_own_cause():
    assert [finding.role for finding in triage(shop(*stream(FLOOD, start=2400))).findings] == ["cause"]


def test_a_flood_older_than_the_log_is_failing_and_says_so():
    evidence = triage(shop(*stream(FLOOD, every=1)))
    assert evidence.state == "failing"
    assert "may be earlier" in evidence.findings[0].why


def test_a_service_that_fell_silent_is_failing():
    last_words = (2400, "WARNING consumer lost its partition assignment")
    evidence = triage(shop(last_words, *stream("INFO heartbeat", every=30), until=2400), alert="no orders")
    assert evidence.state == "failing"
    assert last_words[1] in evidence.findings[0].text
    assert "until it stopped" in evidence.findings[1].why


def test_a_service_that_died_with_no_flood_is_failing():
    evidence = triage(shop((3000, "FATAL cannot allocate memory for the page cache"), until=3000))
    assert evidence.state == "failing"
    assert "cannot allocate" in evidence.findings[0].headline


def test_a_crash_loop_is_the_cause_and_not_part_of_the_flood():
    loop = [(at, "ERROR licence file is unreadable") for at in range(2400, 3600, 60)]
    cause = triage(shop(*loop, *stream("WARNING upstream is down", start=2410, every=20))).findings[0]
    assert (cause.role, cause.count) == ("cause", 20)


@pytest.mark.parametrize(
    "line",
    [
        'INFO "GET /items/{{n}} HTTP/1.1" {} {{n}}',
        "INFO GET /items/{{n}} {} {{n}}ms",
        "INFO served status={} bytes={{n}}",
        "INFO served response_code={} bytes={{n}}",
        "INFO served /items -> {} in {{n}}ms",
        "INFO checkout responded {} in {{n}} ms",
        "INFO Request finished HTTP/1.1 GET http://shop/items - - - {} {{n}} - 1.2ms",
        'web shop/a 0/0/1/2/3 {} {{n}} - - ---- "GET /items HTTP/1.1"',
        "| {} | {{n}}ms | GET | /items",
        'INFO {{{{"msg":"done","statusCode":{},"ms":{{n}}}}}}',
    ],
)
def test_503_is_never_merged_with_200(line):
    failures = list(stream(line.format(503), start=2400, every=10))
    (flood,) = triage(shop(*stream(line.format(200)), *failures)).findings
    assert "503" in flood.text
    assert flood.count == len(failures)


@pytest.mark.parametrize(
    "line", ["GET /items took 503 ms", "GET /items gave 500 rows", "a 200 503 GET /items"]
)
def test_a_size_or_a_duration_is_no_status(line):
    assert triage(shop(*stream(line, start=2400, every=10))).state == "quiet"


def test_a_failed_exit_is_never_merged_with_a_clean_one():
    crashes = list(stream("worker exited with code 137", start=2400, every=10))
    (flood,) = triage(shop(*stream("worker exited with code 0"), *crashes)).findings
    assert flood.count == len(crashes)


def test_random_ids_and_names_do_not_make_lines_rare():
    rng = random.Random(1)

    def tagged(text):
        trace, user = rng.choices(string.ascii_letters + string.digits, k=10), rng.sample("ghijklmnop", 7)
        return f"{text} trace={''.join(trace)} for user {''.join(user)}"

    cause, flood = triage([(at, tagged(text)) for at, text in outage()]).findings[:2]
    assert CAUSE in cause.text
    assert flood.count > 200


def test_the_logs_of_one_service_are_ranked_together():
    app = BytesLog("app", as_text(shop(*stream(FLOOD, start=2403))).encode())
    vault = BytesLog("vault", as_text(shop((2400, CAUSE))).encode())
    assert [finding.source for finding in analyse([app, vault]).findings] == ["vault", "app"]


def test_a_missing_log_is_reported_and_the_others_are_still_read():
    evidence = analyse(
        [FileLog("gone.log"), BytesLog("app", as_text(outage()).encode()), BytesLog("idle", b"")]
    )
    assert [source.status for source in evidence.coverage.sources] == ["missing", "complete", "empty"]
    assert not evidence.coverage.complete
    assert CAUSE in evidence.findings[0].text


def test_a_window_is_kept_to_the_line():
    window = Window(START + 600.5, START + 1800.5)
    evidence = triage(outage(), window=window)
    assert evidence.state == "quiet"
    assert evidence.coverage.lines == sum(window.start <= at <= window.end for at, _ in outage())


def test_grep_narrows_the_findings_in_any_case():
    assert ["coupon" in finding.text for finding in triage(outage(), grep="COUPON").findings] == [True]


def sampled(pairs, *spans):
    spans = [Window(START + start, START + end) for start, end in spans]
    read = [LogEvent(at, text) for at, text in pairs if any(start <= at <= end for start, end in spans)]
    return LogSample(read, spans, SourceCoverage(name="cloud", status="sampled", lines=len(read)))


def test_the_gaps_in_a_sample_are_neither_a_recovery_nor_a_silence():
    spans = (0, 200), (1000, 1200), (2300, 2500), (3500, 3600)
    evidence = analyse([sampled(outage(), *spans)])
    assert evidence.state == "failing"
    assert CAUSE in evidence.findings[0].text
    assert evidence.timeline.lines[4] is None
    assert analyse([sampled(shop(), *spans)], alert="no orders").state == "quiet"


def test_a_second_process_gives_the_same_evidence(monkeypatch):
    log = shop((2400, CAUSE), (900, "INFO 0 errors"), *stream("INFO GET /items/{n} 503 9ms", start=2403))
    monkeypatch.setattr("infra.logsources.files._BLOCK", 8192)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    alone = triage(log)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("agents.parsing.patterns._BATCHES_ALONE", 1)
    assert triage(log) == alone
    assert CAUSE in alone.findings[0].text


@pytest.mark.parametrize("form", ["{text} trace={id}", "[{id}] {text}", '{text} \\"span\\":\\"{id}\\"'])
def test_an_id_on_every_line_is_left_out_of_its_skeleton(form):
    rng, base62 = random.Random(1), string.ascii_letters + string.digits
    log = [(at, form.format(text=text, id="".join(rng.choices(base62, k=16)))) for at, text in outage()]
    distinct, _ = SkeletonMaker().skeletons(as_text(log).encode())
    assert len(distinct) < 600 < len(log) / 3
    assert CAUSE in triage(log).findings[0].text


@pytest.mark.parametrize("fate", ["killed", "never started"])
def test_the_evidence_does_not_depend_on_the_second_process(monkeypatch, fate):
    monkeypatch.setattr("infra.logsources.files._BLOCK", 8192)
    alone, submit = triage(outage()), SkeletonProcess.submit

    def submit_and_kill(process, *args):
        submit(process, *args)
        process._process.kill()
        process._process.wait()

    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("agents.parsing.patterns._BATCHES_ALONE", 1)
    if fate == "killed":
        monkeypatch.setattr(SkeletonProcess, "submit", submit_and_kill)
    else:
        monkeypatch.setattr("sys.executable", "/no/such/python")
    assert triage(outage()) == alone
