"""The same log gives the same findings, however it was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pytest
import yaml
from backports import zstd
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.parsing.reader import events
from agents.parsing.timestamps import TimestampParser
from agents.ranking.engine import analyse
from infra.logsources import files
from infra.logsources.base import LogEvent, Window
from infra.logsources.files import BytesLog, FileLog
from tests.support.logs import CAUSE, FLOOD, START, as_text, iso, outage, shop, stream, triage

LOG = outage()
TEXT = as_text(LOG)
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def each(form):
    return "".join(f"{form(at, text)}\n" for at, text in LOG)


def stamped(form, hours=0):
    return each(
        lambda at, text: f"{datetime.fromtimestamp(at, timezone(timedelta(hours=hours))):{form}} {text}"
    )


def table(header, rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *rows])
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def aws(at, text):
    return {"logStreamName": "web/1", "timestamp": int(at * 1000), "message": text}


def gcp(at, text):
    return {"insertId": f"x{at}", "textPayload": text, "timestamp": iso(at)}


def journal(at, text):
    return {"__REALTIME_TIMESTAMP": f"{at * 1e6:.0f}", "PRIORITY": "6", "MESSAGE": text, "_PID": "812"}


def journal_verbose(at, text):
    moment = datetime.fromtimestamp(at, timezone(timedelta(hours=-3), "-03"))
    message = text.replace("\n", "\n            ")
    return f"{moment:%a %F %T.%f %Z} [s=0a1b;i=2c;b=9f]\n    PRIORITY=6\n    MESSAGE={message}\n    _PID=812"


def shuffled(at, text):
    fields = [("message", text), ("logger", "app"), ("thread", "main"), ("env", "prod"), ("zone", "east")]
    return dict(random.Random(at).sample(fields, len(fields)))


def kibana_time(at):
    return f"{datetime.fromtimestamp(at, UTC):%b %-d, %Y @ %T.%f}"[:-3]


FORMS = {
    "pretty json": lambda: each(lambda at, text: json.dumps({"time": iso(at), "msg": text}, indent=2)),
    "pretty json among text": lambda: each(
        lambda at, text: (
            f"{iso(at)} {text}" if "GET" in text else json.dumps({"ts": at, "msg": text}, indent=2)
        )
    ),
    "pretty json with crlf": lambda: FORMS["pretty json"]().replace("\n", "\r\n"),
    "array of strings": lambda: json.dumps(TEXT.splitlines(), indent=4),
    "array on one line": lambda: json.dumps(TEXT.splitlines()),
    "array of pairs": lambda: json.dumps([[int(at * 1000), text] for at, text in LOG], indent=4),
    "journal json-pretty": lambda: each(
        lambda *pair: json.dumps(journal(*pair), indent="\t", separators=(",", " : "))
    ),
    "journal with colours": lambda: each(
        lambda at, text: json.dumps(journal(at, list(f"\x1b[31m{text}\x1b[0m".encode())))
    ),
    "journal verbose": lambda: "-- Logs begin at Sun 2026-02-08 13:00:00 UTC. --\n" + each(journal_verbose),
    "journal verbose with cr": lambda: FORMS["journal verbose"]().replace("\n", "\r"),
    "kibana csv": lambda: table(
        ["@timestamp", "_id", "log.level", "message", "message.keyword"],
        [(kibana_time(at), "x1", "-", text, text) for at, text in LOG[::-1]],
    ),
    "gcloud yaml": lambda: yaml.safe_dump_all(
        [gcp(*pair) for pair in LOG[::-1]], explicit_start=True, width=40
    ),
    "gcloud yaml after its command": lambda: f"$ gcloud logging read\n{FORMS['gcloud yaml']()}",
    "payload keys in any order": lambda: each(
        lambda at, text: json.dumps({"timestamp": iso(at), "jsonPayload": shuffled(at, text)})
    ),
    "json keys in any order": lambda: each(lambda at, text: json.dumps({"ts": at} | shuffled(at, text))),
    "json under compose": lambda: each(lambda at, text: "shop-1  | " + json.dumps({"msg": text, "ts": at})),
    "a file's name first": lambda: each(lambda at, text: f"shop.log.2026-03-10_23:59:01:{iso(at)} {text}"),
    "crlf": lambda: TEXT.replace("\n", "\r\n"),
    "cr": lambda: TEXT.replace("\n", "\r"),
    "bom": lambda: TEXT.encode("utf-8-sig"),
    "utf-16": lambda: TEXT.encode("utf-16"),
    "utf-16 with no bom": lambda: TEXT.encode("utf-16-be"),
    "gzip in two members": lambda: gzip.compress(TEXT[:999].encode()) + gzip.compress(TEXT[999:].encode()),
    "xz": lambda: lzma.compress(TEXT.encode()),
    "bzip2": lambda: bz2.compress(TEXT.encode()),
    "zstd": lambda: zstd.compress(TEXT.encode()),
    "zip": lambda: zipped({"logs/": "", "logs/shop.log": TEXT, "__MACOSX/logs/._shop.log": bytes(99)}),
    "zip of rotated parts": lambda: zipped(
        {"shop.log": as_text(LOG[900:]), "shop.log.1.gz": gzip.compress(as_text(LOG[:900]).encode())}
    ),
    "truncated in place": lambda: bytes(5001) + TEXT.encode(),
    "colours": lambda: each(lambda at, text: f"\x1b[2m{iso(at)}\x1b[0m \x1b[31m{text}\x1b[0m"),
    "progress bars": lambda: each(lambda at, text: f" 10%|#  |\r 90%|###|\r{iso(at)} {text}"),
    "newest first": lambda: as_text(LOG[::-1]),
    "another zone": lambda: stamped("%Y-%m-%d %H:%M:%S%z", 5.5),
    "access log": lambda: stamped("10.0.0.1 - - [%d/%b/%Y:%H:%M:%S %z]", -8),
    "epoch": lambda: each(lambda at, text: f"{at} {text}"),
    "json": lambda: each(
        lambda at, text: json.dumps({"level": text.split()[0], "msg": text, "time": at * 1000})
    ),
    "log4j": lambda: each(lambda at, text: json.dumps({"timeMillis": int(at * 1000), "message": text})),
    "json with a stamp in parts": lambda: each(
        lambda at, text: json.dumps({"message": text, "timestamp": {"seconds": int(at)}, "thread": "main"})
    ),
    "insights console": lambda: json.dumps(
        [{"@timestamp": iso(at), "@message": {"msg": text}} for at, text in reversed(LOG)], indent=4
    ),
    "an export in a code fence": lambda: f"```json\n// exported\n{FORMS['insights console']()}\n```\n",
    "json lines with cr": lambda: FORMS["docker"]().replace("\n", "\r"),
    "gcp csv of json": lambda: table(
        ["insertId", "jsonPayload.msg", "timestamp"], [gcp(*pair).values() for pair in LOG[::-1]]
    ),
    "logfmt": lambda: each(lambda at, text: f'ts={iso(at)} level={text.split()[0].lower()} msg="{text}"'),
    "docker": lambda: each(
        lambda at, text: json.dumps({"log": f"{text}\n", "stream": "stdout", "time": iso(at)})
    ),
    "kubectl": lambda: each(lambda at, text: f"[pod/shop-1/web] {iso(at)[:-1]}000000Z {text}"),
    "cri": lambda: each(lambda at, text: f"{iso(at)} stdout P {text[:9]}\n{iso(at)} stdout F {text[9:]}"),
    "journald": lambda: each(
        lambda at, text: json.dumps({"__REALTIME_TIMESTAMP": f"{at * 1e6:.0f}", "MESSAGE": text})
    ),
    "aws cli": lambda: json.dumps(
        {"events": [aws(*pair) for pair in LOG], "searchedLogStreams": []}, indent=4
    ),
    "aws lines": lambda: each(lambda *pair: json.dumps(aws(*pair))),
    "insights": lambda: json.dumps(
        {
            "results": [
                [{"field": "@timestamp", "value": iso(at)}, {"field": "@message", "value": text}]
                for at, text in LOG
            ]
        }
    ),
    "gcloud": lambda: json.dumps([gcp(*pair) for pair in reversed(LOG)], indent=2),
    "aws csv": lambda: table(["timestamp", "message"], [(int(at * 1000), text) for at, text in LOG]),
    "csv with the date apart": lambda: table(
        ["Date", "Time", "Message"], [(*iso(at).split("T"), text) for at, text in LOG]
    ),
    "quoted fields": lambda: stamped('"%F" "%T"'),
    "padded csv": lambda: "timestamp, message\n" + each(lambda at, text: f'{iso(at)}, "{text}"'),
    "gcp csv": lambda: table(
        ["insertId", "textPayload", "timestamp"], [gcp(*pair).values() for pair in LOG[::-1]]
    ),
    "csv from a spreadsheet": lambda: (
        "Export\n\n" + table(["Time", "Message"], [(iso(at), text) for at, text in LOG], delimiter=";")
    ),
}


@pytest.fixture(autouse=True)
def many_chunks(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK", 30_000)


def summary(evidence):
    return evidence.state, evidence.coverage.lines, [(each.role, each.count) for each in evidence.findings]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_findings(form):
    evidence = triage(FORMS[form]())
    assert summary(evidence) == summary(triage(TEXT))
    assert CAUSE in evidence.findings[0].text
    assert evidence.findings[0].first_seen == datetime(2026, 3, 9, 13, 40, tzinfo=UTC)


@pytest.mark.parametrize("form", ["%b %d %H:%M:%S web shop[1]:", "%m-%d %H:%M:%S", "[%H:%M:%S]"])
def test_a_stamp_may_leave_out_the_year_or_the_date(form):
    cause = triage(stamped(form)).findings[0]
    assert (cause.why, f"{cause.first_seen:%X}") == ("new, 3 s before the errors began", "13:40:00")


@pytest.mark.parametrize(
    "header",
    [
        "Mar  9 13:40:00 web shop: ",
        '<11>1 2026-03-09T13:40:00Z web shop 42 - [meta sequenceId="7"] ',
        "2026-03-09T13:40:00.000000+00:00 ecs/shop/0a1b2c ",
        "shop  | ",
        None,
    ],
)
def test_a_traceback_keeps_its_root_under_a_header_on_every_line(header):
    lines = [
        "ERROR no lease",
        "Traceback (most recent call last):",
        '  File "a.py", line 3',
        "KeyError: 'id'",
    ]
    log = "\n".join(header + line for line in lines) if header else "#012".join(lines)
    assert triage(log).findings[0].headline == f"{header or ''}KeyError: 'id'"


@pytest.mark.parametrize("log", ["", "\n \n", "[]"])
def test_an_empty_log_has_no_findings(log):
    evidence = triage(log)
    assert (evidence.state, evidence.findings) == ("unknown", [])


def test_a_log_with_no_stamps_is_measured_in_lines():
    evidence = triage(each(lambda _, text: text), window=Window(0, 1))
    assert summary(evidence) == summary(triage(TEXT))
    assert (evidence.findings[0].first_seen, evidence.onset, evidence.timeline) == (None, None, None)
    assert "line" in evidence.findings[0].why
    assert "read whole" in evidence.coverage.sources[0].note


def test_local_stamps_are_lined_up_with_zoned_neighbours():
    def line(at, text):
        return f"{iso(at) if 'GET' in text else iso(at + 7200)[:-1]} {text}"

    assert triage(each(line)).onset == triage(TEXT).onset


def test_a_date_that_reads_both_ways_is_noted():
    assert "day first" in triage(stamped("%d/%m/%Y %H:%M:%S")).coverage.sources[0].note


def test_events_gives_each_line_in_the_window_with_its_time():
    log = BytesLog("x", as_text([(START, "a"), (START + 5, "b\n  detail"), (START + 9, "c")]).encode())
    assert list(events(log, Window(START + 1, START + 6))) == [
        LogEvent(START + 5, f"{iso(START + 5)} b"),
        LogEvent(START + 5, "  detail"),
    ]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: random.Random(1).randbytes(9000), "is binary"),
        (lambda: bytes(9000), "is binary"),
        (lambda: FORMS["zip"]()[:9000], "zip file"),
        (lambda: b"\x1f\x8b not gzip at all", "is damaged"),
        (lambda: b"---\ninsertId: abc\ntextPayload: 'hello\n", "YAML export is damaged"),
        (lambda: b"---\ninsertId: abc\njsonPayload: " + b"[" * 99_999, "YAML export is damaged"),
    ],
)
def test_what_is_not_a_text_log_is_refused_with_the_reason(make, reason):
    (source,) = triage(make()).coverage.sources
    assert source.status == "failed"
    assert reason in source.note


@pytest.mark.parametrize(
    "whole", [gzip.compress(TEXT.encode()), FORMS["gcloud"]().encode()], ids=["gzip", "json"]
)
def test_a_truncated_file_is_read_as_far_as_it_goes_and_says_so(whole):
    coverage = triage(whole[: len(whole) * 9 // 10]).coverage
    assert (coverage.complete, coverage.sources[0].status) == (False, "cut_short")
    assert coverage.lines > len(LOG) * 0.8


@pytest.mark.parametrize("passed", [[], list(stream(FLOOD, start=600, end=900))], ids=["calm", "recovered"])
def test_a_file_whose_end_is_missing_is_never_called_healthy(passed):
    packed = gzip.compress(as_text(shop(*passed)).encode())
    assert triage(packed[: len(packed) * 3 // 4]).state == "unknown"


def test_a_damaged_old_archive_leaves_a_calm_live_log_quiet(tmp_path):
    (tmp_path / "shop.log").write_text(as_text(shop()))
    (tmp_path / "shop.log.1.gz").write_bytes(b"\x1f\x8b not gzip")
    assert analyse([FileLog(tmp_path / "shop.log*")]).state == "quiet"


@pytest.mark.parametrize("hole", [63_863, 700_001])
def test_a_log_that_was_truncated_under_its_writer_is_read_past_the_hole(hole):
    log = as_text(LOG[:5]).encode() + bytes(hole) + as_text(LOG[5:]).encode()
    assert summary(triage(log)) == summary(triage(TEXT))


def test_the_size_limit_counts_decompressed_bytes(monkeypatch):
    monkeypatch.setattr(files, "MAX_UPLOAD_BYTES", 50_000)
    assert "past the limit" in triage(gzip.compress(TEXT.encode())).coverage.sources[0].note


def test_a_gzip_bomb_is_read_no_further_than_the_limit():
    bomb = gzip.compress((b"a" * 9999 + b"\n") * 4000)
    coverage = triage(bomb).coverage
    assert "expands more than" in coverage.sources[0].note
    assert coverage.lines * 10_000 <= files.MAX_EXPANSION * len(bomb) < 30_000_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_accents_survive_each_encoding(encoding):
    text = "ERROR Größe überschritten: café, 5 €"
    log = BytesLog("x", f"{as_text(LOG[:50])}{text}".encode(encoding))
    assert list(events(log))[-1].text == text


def test_a_stray_byte_leaves_the_rest_of_the_text_alone():
    log = BytesLog("x", "Größe\n".encode() * 99 + b"\xe9\n" + "café\n".encode())
    assert [event.text for event in events(log)][-2:] == ["\ufffd", "café"]


def test_a_file_is_known_by_its_content_not_its_name(tmp_path):
    (tmp_path / "shop.log.gz").write_text(TEXT)
    assert summary(analyse([FileLog(tmp_path / "shop.log.gz")])) == summary(triage(TEXT))


@pytest.mark.parametrize("old", [b"\x1f\x8b not gzip", bytes(9000), lzma.compress(b"old\n")[:30]], ids=len)
def test_an_old_archive_never_blocks_the_live_log(tmp_path, old):
    (tmp_path / "shop.log").write_text(as_text(LOG[900:]))
    (tmp_path / "shop.log.1").write_text(as_text(LOG[:900]))
    (tmp_path / "shop.log.2.gz").write_bytes(old)
    evidence = analyse([FileLog(tmp_path / "shop.log*")])
    assert summary(evidence) == summary(triage(TEXT))
    assert "shop.log.2.gz" in evidence.coverage.sources[0].note


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3\nKeyError: 7'


@pytest.mark.parametrize(
    "export",
    [
        journal_verbose(START, TRACEBACK),
        yaml.safe_dump(gcp(START, TRACEBACK)),
        table(["@timestamp", "message", "error.stack_trace"], [(kibana_time(START), "", TRACEBACK)]),
    ],
    ids=["journal", "yaml", "kibana"],
)
def test_a_message_of_several_lines_keeps_them(export):
    found = [(event.at, event.text) for event in events(BytesLog("x", export.encode()))]
    assert found == [(START, line) for line in TRACEBACK.splitlines()]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump_all])
@pytest.mark.parametrize(
    ("payload", "text"),
    [
        ({"textPayload": "no backend"}, "no backend"),
        ({"jsonPayload": {"tries": 2, "detail": "no backend"}}, '{"detail":"no backend","tries":2}'),
    ],
)
def test_a_request_is_kept_beside_its_payload(dump, payload, text):
    request = {"requestMethod": "GET", "requestUrl": "https://shop.test/pay", "status": 502}
    export = dump([{"insertId": "a", "timestamp": iso(START), "httpRequest": request} | payload])
    assert [event.text for event in events(BytesLog("x", export.encode()))] == [
        f"GET https://shop.test/pay 502 {text}"
    ]


def test_a_csv_keeps_the_columns_that_say_how_a_request_went():
    header = ["@timestamp", "message", "line", "time", "host.name", "url.path", "http.response.status_code"]
    export = table(header, [(kibana_time(START), "request completed", "88", "12", "web1", "/pay", "502")])
    assert list(events(BytesLog("x", export.encode()))) == [
        LogEvent(START, "request completed url.path=/pay http.response.status_code=502")
    ]


def test_a_message_that_journalctl_left_out_says_so():
    (event,) = events(BytesLog("x", json.dumps(journal(START, None)).encode()))
    assert "--all" in event.text


def test_a_grave_journal_priority_is_the_level():
    export = "".join(json.dumps(journal(START, "x") | {"PRIORITY": each}) + "\n" for each in "346")
    assert [event.level for event in events(BytesLog("x", export.encode()))] == ["ERROR", "WARNING", ""]


def test_a_glob_reads_every_file_and_reports_progress(tmp_path):
    (tmp_path / "shop.1.log").write_bytes(gzip.compress(as_text(LOG[:900]).encode()))
    (tmp_path / "shop.2.log").write_text(as_text(LOG[900:]))
    steps = []
    evidence = analyse([FileLog(tmp_path / "shop.*.log", lambda *step: steps.append(step))])
    assert summary(evidence) == summary(triage(TEXT))
    assert steps[-1] == (sum(path.stat().st_size for path in tmp_path.iterdir()),) * 2


@pytest.mark.parametrize("unit", ["a", " ", "0 ", "GET ", "\x1b[", '{"a":', "Error.", "\r", "1:", "(x", "\\"])
def test_a_line_of_a_megabyte_is_cut_to_size(unit):
    (finding,) = triage("ERROR " + unit * (2**20 // len(unit)) + " ERROR").findings[:1]
    assert len(finding.text) <= 2500


@SEEDED
@given(
    st.integers(1_000_000_000, 2_100_000_000),
    st.integers(-48, 56),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S%z",
            "[%d/%b/%Y:%H:%M:%S %z]",
            "%a, %d %b %Y %H:%M:%S %z",
            "%Y/%m/%d %I:%M:%S %p %z",
        ]
    ),
)
def test_any_moment_in_any_zone_is_read_back(at, quarters, form):
    moment = datetime.fromtimestamp(at, timezone(timedelta(minutes=15 * quarters)))
    assert TimestampParser().read(f"{moment:{form}} hello".encode()) == at


@SEEDED
@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1), min_size=1, max_size=9))
def test_any_message_survives_each_export(texts):
    pairs = [(START + index, text) for index, text in enumerate(texts)]
    for export in (
        json.dumps({"events": [aws(*pair) for pair in pairs]}),
        json.dumps([gcp(*pair) for pair in reversed(pairs)], indent=2),
        table(["timestamp", "message"], pairs),
        yaml.safe_dump_all([gcp(*pair) for pair in pairs], explicit_start=True, allow_unicode=True),
    ):
        assert [(event.at, event.text) for event in events(BytesLog("x", export.encode()))] == pairs


FRAGMENTS = [
    *(
        "\n",
        "\n",
        "\r",
        " ",
        "\t",
        ",",
        '"',
        "[",
        "]",
        "{",
        "}",
        "ERROR ",
        "  at a.b(C)",
        "KeyError: ",
        "503",
        "exit code 1",
    ),
    *(
        "2026-03-09T13:00:00Z ",
        "2026-13-45 25:61:00 ",
        "Feb 29 00:00:00 ",
        "timestamp,message\n",
        '{"events":[',
        "null",
        "---\ninsertId: ",
        "\njsonPayload: ",
        "\nlabels: ",
        "\nMon 2026-03-09 13:00:00 UTC [s=0a;]\n    MESSAGE=",
        '{\n "MESSAGE": ',
        "\n}\n",
        "03/09 ",
        "00:00:00 ",
    ),
    *(
        '{"textPayload":',
        '"timestamp":',
        '{"jsonPayload":{"a":1},"labels":3}',
        '{"logStreamName":1,"message":',
        "1e400",
    ),
]


@SEEDED
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=40).map("".join) | st.binary())
def test_no_input_raises(log):
    assert len(triage(log).findings) <= 5
