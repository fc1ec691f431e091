"""Each kind of signal, and the look-alikes that are no trouble."""

import json
import random

import pytest

from agents.ranking.engine import analyse, detect
from agents.ranking.summary import summarise
from infra.logsources.base import Window
from infra.logsources.files import BytesLog
from tests.support.logs import CAUSE, FLOOD, ROUTINE, START, as_text, iso, outage, shop, stream, triage

HOUR = Window(START, START + 3600)
TRACEBACK = (
    "ERROR request failed\nTraceback (most recent call last):\n"
    "  File \"/app/cart.py\", line 8, in add\n    prices[sku]\n    ~~~~~~^^^^^\nKeyError: 'sku'"
)


def at(*pairs):
    return [(START + seconds, text) for seconds, text in sorted(pairs, key=lambda pair: pair[0])]


def timed(form, slow_from=3000, slow_until=3600, factor=100):
    rng = random.Random(1)
    seconds = (
        (n, rng.uniform(0.02, 0.06) * (factor if slow_from <= n < slow_until else 1)) for n in range(3600)
    )
    return at(*((n, form.format(s=took, ms=round(took * 1000))) for n, took in seconds))


def test_a_signal_has_a_start_an_end_and_a_strength():
    log = summarise(BytesLog("x", as_text(shop(*stream(FLOOD, start=1000, end=1600))).encode()), None, "")
    (signal,) = [each for each in detect([log]) if each.kind == "errors"]
    assert (signal.start - START, signal.end - START) == pytest.approx((1000, 1600), abs=10)
    assert signal.strength > 100
    assert not signal.ongoing


def test_a_busy_log_that_stops_is_failing_and_shows_its_last_lines():
    log = shop(until=3300)
    evidence = triage(log, window=HOUR)
    assert evidence.state == "failing"
    assert "silent for 5 min" in evidence.findings[0].why
    assert evidence.findings[0].text.endswith(log[-1][1])


def test_a_log_that_often_pauses_as_long_is_not_silent():
    bursts = [pair for start in range(0, 3400, 600) for pair in stream(ROUTINE, start, start + 60, every=0.5)]
    assert triage(at(*bursts), window=HOUR, alert="TargetDown").state == "quiet"


def test_errors_followed_by_silence_are_no_recovery():
    assert triage(shop(*stream(FLOOD, start=3000, end=3100), until=3100), window=HOUR).state == "failing"


def test_a_log_that_was_rotated_away_is_not_silence():
    old, new = (
        BytesLog(name, as_text(log).encode()) for name, log in (("a", shop(until=900)), ("b", shop()))
    )
    assert analyse([old, new], window=HOUR).state == "quiet"


@pytest.mark.parametrize(
    "form",
    [
        "INFO lookup took {s:.2f} seconds",
        'INFO {{"msg": "done", "duration_ms": {ms}}}',
        'INFO "GET /cart HTTP/1.1" 200 512 rt={s:.3f}',
        "INFO msg=served timeout=30s elapsed={ms}ms",
    ],
)
def test_a_duration_that_steps_up_is_a_finding_with_its_figures(form):
    evidence = triage(timed(form))
    assert evidence.state == "failing"
    assert evidence.findings[0].why.startswith("slower: from a median of")
    assert 0.06 < evidence.findings[0].slower_than < 2
    assert evidence.onset.timestamp() == pytest.approx(START + 3000, abs=20)


def test_a_small_slowdown_counts_only_under_an_alert_about_latency():
    log = timed("INFO lookup took {ms} ms", factor=8)
    assert [triage(log, alert=alert).state for alert in ("", "p99 latency")] == ["quiet", "failing"]


def test_a_slowdown_that_passed_is_recovered():
    assert triage(timed("INFO lookup took {ms} ms", 1000, 2000)).state == "recovered"


def test_an_uptime_is_no_slowdown():
    assert triage(at(*((n, f"INFO alive for {n}s") for n in range(3600))), alert="latency").state == "quiet"


def test_a_crash_loop_shows_its_last_words_whatever_they_are():
    run = ["broker version 2.1 starting", "listening on port 1883", "the store's format is incompatible"]
    evidence = triage(at(*((30 * n + i / 10, text) for n in range(8) for i, text in enumerate(run))))
    assert (evidence.state, evidence.findings[0].count) == ("failing", 8)
    assert evidence.findings[0].headline.endswith("incompatible")


def test_a_farewell_does_not_make_a_crash_loop_a_finished_job():
    run = ["INFO Starting parcel v1.2", "INFO Loading config", "INFO LICENSE_KEY is required, bye"]
    assert (
        triage(at(*((60 * n + i, text) for n in range(9) for i, text in enumerate(run)))).state == "failing"
    )


def test_a_job_on_a_timer_is_no_crash_loop():
    run = ["backup version 2.1 starting", "initializing the store", "uploaded 12 files"]
    assert triage(at(*((300 * n + i, text) for n in range(9) for i, text in enumerate(run)))).state == "quiet"


def test_steady_errors_are_the_finding_under_an_alert_about_errors():
    log = shop(*stream("ERROR ledger rejected the entry", every=8))
    assert [triage(log, alert=alert).state for alert in ("", "disk is filling")] == ["quiet", "quiet"]
    evidence = triage(log, alert="error rate above 10%")
    assert evidence.state == "failing"
    assert "ledger" in evidence.findings[0].headline


@pytest.mark.parametrize("alert", ["", "5xx above 5%"])
def test_one_stray_traceback_at_the_end_of_a_busy_log_is_no_outage(alert):
    assert triage(shop((3600, TRACEBACK)), alert=alert).state == "quiet"


def test_a_first_error_in_a_clean_log_is_what_an_alert_is_about():
    log = at(*stream(ROUTINE), (3550, TRACEBACK))
    evidence = triage(log, alert="adding to the cart failed")
    assert (triage(log).state, evidence.state) == ("quiet", "failing")
    assert evidence.findings[0].headline == "KeyError: 'sku'"


def test_of_two_faults_the_current_one_is_reported_and_the_earlier_mentioned():
    log = shop(*stream(FLOOD, start=600, end=1800, every=1), *stream("ERROR disk is read-only", start=3300))
    current, earlier = triage(log).findings
    assert "read-only" in current.headline
    assert (earlier.role, earlier.why[:15]) == ("other", "earlier trouble")


def test_an_error_that_came_back_is_failing():
    evidence = triage(shop(*stream(FLOOD, start=600, end=1500, every=1), *stream(FLOOD, start=3450)))
    assert evidence.state == "failing"
    assert evidence.onset.timestamp() == pytest.approx(START + 3450, abs=10)


def test_idle_time_before_the_traffic_is_no_baseline():
    idle = [(START - 7200, "INFO server started")]
    assert triage(idle + shop()).state == "quiet"
    assert CAUSE in triage(idle + outage()).findings[0].text


def test_a_flood_that_says_what_is_wrong_beats_a_rare_line_near_it_and_its_access_lines():
    failures = list(stream(TRACEBACK, start=3000, every=10))
    requests = [(at, f'"POST /cart/{"xyz"[n % 3]} HTTP/1.1" 500 9') for n, (at, _) in enumerate(failures * 3)]
    findings = triage(shop((2998, "ERROR thumbnail is truncated"), *failures, *requests)).findings
    assert (findings[0].headline, findings[0].count) == ("KeyError: 'sku'", len(failures))
    assert [each.count for each in findings if '" 500' in each.headline] == [len(requests)]
    assert "^^^" not in findings[0].text


def test_a_traceback_is_read_under_any_header():
    header = f"{iso(START)} 812 ERROR api.fault [instance: 7] "
    lines = TRACEBACK.replace("KeyError: 'sku'", "CartIsFull: 99 items").split("\n")
    assert triage("\n".join(header + line for line in lines)).findings[0].headline.endswith("99 items")


def test_the_headline_is_the_reason_and_not_the_giving_up():
    log = "loading\nthe snapshot has an unsupported format\nFatal error while loading. Exiting.\n"
    assert triage(log).findings[0].headline == "the snapshot has an unsupported format"


def test_the_fields_that_name_a_caller_do_not_split_a_flood():
    def entry(seconds, level, message):
        fields = {
            "ts": iso(START + seconds),
            "level": level,
            "msg": message,
            "team": "ghijklm"[seconds % 7] * 3,
        }
        return json.dumps(fields) + "\n"

    log = [entry(n, "error", "ledger is locked") if n > 500 else entry(n, "info", "ok") for n in range(600)]
    assert [finding.count for finding in triage("".join(log)).findings] == [99]


@pytest.mark.parametrize(
    "form", ["INFO viewed by {}.{}@{}.com", "INFO {} {} {} {} {}"], ids=["e-mail", "words"]
)
def test_the_cause_is_found_among_lines_that_never_repeat(form):
    rng = random.Random(1)
    names = ([("".join(rng.choices("ghjkmnpqrvwxz", k=7))) for _ in range(5)] for _ in range(7200))
    noise = [(n / 2, form.format(*each)) for n, each in enumerate(names)]
    assert CAUSE in triage(shop((2400, CAUSE), *stream(FLOOD, start=2403), *noise)).findings[0].text


@pytest.mark.parametrize("log", ["", "INFO started\nINFO ready", "1\n2\n3\n" * 50])
def test_a_log_with_too_little_in_it_is_unknown(log):
    assert triage(log).state == "unknown"


def test_a_log_with_no_durations_cannot_answer_an_alert_about_latency():
    assert triage(at(*stream("INFO order {n} stored")), alert="p99 latency above 2 s").state == "unknown"


def test_a_last_warning_in_a_sparse_log_is_what_an_alert_is_about():
    log = at(*stream("INFO snapshot {n} saved", every=30), (3550, "WARN quota exceeded, writes are rejected"))
    assert [triage(log, alert=alert).state for alert in ("", "writes failing")] == ["quiet", "failing"]


@pytest.mark.parametrize("feature", ["invoice", "search"])
def test_of_two_errors_that_began_together_the_one_in_the_alert_is_first(feature):
    errors = ["ERROR invoice printer is jammed", "ERROR search index is stale"]
    log = shop(*(pair for error in errors for pair in stream(error, start=3000)))
    assert feature in triage(log, alert=f"{feature} is broken").findings[0].headline


def test_a_flood_that_opens_with_a_clump_is_still_going():
    evidence = triage(shop(*[(2400, FLOOD.format(n=1))] * 12, *stream(FLOOD, start=2400, every=8)))
    assert (evidence.state, evidence.findings[0].why) == ("failing", "new, and still going")


def test_health_checks_alone_are_no_proof_of_recovery():
    trouble = [*stream("INFO GET /healthz 200"), *stream(FLOOD, start=2400, end=2600)]
    evidence = triage(at(*trouble, *stream(ROUTINE, end=2400)), window=HOUR)
    assert evidence.state == "failing"
    assert "password authentication failed" in evidence.findings[0].headline
    resumed = at(*trouble, *stream(ROUTINE, end=2400), *stream(ROUTINE, start=2600))
    assert triage(resumed, window=HOUR).state == "recovered"


def test_a_level_after_a_channel_is_read():
    log = "".join(f"[{iso(START + n)}] production.ERROR: parcel {n} has no label [] []\n" for n in range(60))
    assert triage(log).state == "failing"


def test_a_duration_in_minutes_and_seconds_steps_up():
    took = ((n, f"INFO synced took={'1m' * (n > 500)}{n % 3 + 1}.5s") for n in range(600))
    assert triage(at(*took), alert="latency").state == "failing"


def test_a_json_message_can_give_the_reason_for_exiting():
    run = [("info", "Starting shop"), ("warn", "schema 12 is newer than supported, exiting")]
    lines = [(n, "info", f"order {n} stored") for n in range(0, 1200, 3)]
    lines += [(n, *each) for n in range(1200, 1800, 30) for each in run]
    log = (json.dumps({"level": level, "msg": text, "time": iso(START + n)}) for n, level, text in lines)
    assert triage("\n".join(log)).state == "failing"


def test_a_log_that_is_slow_throughout_bears_out_an_alert_about_latency():
    log = timed("INFO lookup took {ms} ms", slow_from=0)
    alerts = ("", "HighLatency", "p95 latency above 1.5s", "p95 latency above 20 s")
    assert [triage(log, alert=alert).state for alert in alerts] == ["quiet", "failing", "failing", "quiet"]
    assert triage(log, alert="HighLatency").findings[0].why.startswith("slow from the start")


def test_a_setting_in_every_line_is_no_slowness():
    assert triage(at(*stream("INFO job {n} queued timeout=30s")), alert="HighLatency").state != "failing"


@pytest.mark.parametrize("middle", ["", ' "-" "curl/8.5"'])
def test_apaches_microseconds_step_up(middle):
    evidence = triage(timed(f'"GET /cart HTTP/1.1" 200 512{middle} {{ms}}000'))
    assert evidence.state == "failing"
    assert 0.06 < evidence.findings[0].slower_than < 2


def test_a_response_that_grows_is_no_slowness():
    assert triage(timed('"GET /cart HTTP/1.1" 200 {ms}000')).state == "quiet"


@pytest.mark.parametrize(
    "reason",
    [
        "no leader was elected; stopping",
        "shutting down because the lease is held by pod-2",
        "no token, exiting",
    ],
)
@pytest.mark.parametrize("served", [0, 1200])
def test_a_crash_loop_may_give_its_reason_at_info(reason, served):
    run = ["INFO Starting shop v2.1", f"INFO {reason}", "INFO goodbye"]
    loop = [(1210 + 20 * n + i / 10, text) for n in range(9) for i, text in enumerate(run)]
    evidence = triage(at(*stream(ROUTINE, end=served), *loop))
    assert evidence.state == "failing"
    assert evidence.findings[0].headline.endswith(reason)


@pytest.mark.parametrize("ending", ["nothing to do, exiting", "done, exiting", "Worker exiting (pid: 7)"])
def test_a_program_that_stops_when_its_work_is_done_is_no_crash_loop(ending):
    run = ["INFO Starting sync v2.1", f"INFO {ending}"]
    assert triage(at(*((60 * n + i, text) for n in range(20) for i, text in enumerate(run)))).state == "quiet"


@pytest.mark.parametrize(
    ("line", "with_no_alert"),
    [
        ("WARN Retrying request to broker {n}", "failing"),
        ("WARN Connection to node {n} could not be established", "failing"),
        ("INFO waiting for the database, attempt {n}", "failing"),
        ("WARN sample {n} was rejected", "quiet"),
    ],
)
def test_a_log_of_nothing_but_retries_or_warnings_bears_out_an_alert(line, with_no_alert):
    log = at(*stream(line, end=600, every=5))
    assert [triage(log, alert=alert).state for alert in ("", "service down")] == [with_no_alert, "failing"]


@pytest.mark.parametrize("line", ["WARN Retrying request {n}", "INFO job {n} done attempt=1 retries=0"])
def test_retries_among_normal_work_are_no_outage(line):
    assert (
        triage(shop(*stream(line, every=1 if "INFO" in line else 9)), alert="service down").state == "quiet"
    )


@pytest.mark.parametrize(("lead", "first"), [(1, "hup"), (25, "timed out")])
def test_a_reload_goes_above_timeouts_only_if_they_began_at_once(lead, first):
    timeouts = stream("ERROR charge {n} failed: read timed out", start=3000, every=1)
    log = shop((3000 - lead, "INFO Handling signal: hup, booting fresh workers"), *timeouts)
    assert first in triage(log).findings[0].headline
