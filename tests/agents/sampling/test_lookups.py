from datetime import UTC, datetime

import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.lookups import LINE_CHARS, REQUESTS, around, latest, search
from infra.core.evidence import Finding
from infra.core.redaction import redact
from infra.logsources.files import BytesLog, FileLog
from tests.support.clouds import START, WINDOW, busy, numbered


def moment(at):
    return datetime.fromtimestamp(at, UTC)


@pytest.fixture(params=["amazon", "infrequent", "google", "file"])
def log_of(request):
    def load(events):
        if request.param == "file":
            text = "".join(f"{moment(at):%Y-%m-%dT%H:%M:%S.%f}Z {line}\n" for at, line in events)
            return BytesLog("app.log", text.encode())
        cloud = request.getfixturevalue(request.param)
        cloud.load(events)
        return cloud.log()

    return load


def texts(lookup):
    return [line.text.split("Z ")[-1] for line in lookup.lines]


def finding(log, headline, at):
    seen = moment(at) if at else None
    return Finding(
        id="E1", text=headline, headline=headline, count=1, first_seen=seen, why="", source=log.name
    )


def test_search_gives_the_first_matches_in_any_case_and_says_that_there_are_more(log_of):
    log = log_of(numbered(300))
    found = search([log], WINDOW, "LINE 12", 3)
    assert (texts(found), found.more, found.failures) == (["line 12", "line 120", "line 121"], True, [])
    assert not search([log], WINDOW, "line 299", 3).more


def test_typed_text_stays_text(log_of):
    typed = [
        '" OR "line',
        "a\\",
        "%.*%",
        "?line ?x",
        "/ | stats count(*) #",
        "a) OR (b",
        "-x",
        "é ✓",
        "a\tb",
        '"',
    ]
    log = log_of([*numbered(3), *((START + 9, f"<{text}>") for text in typed)])
    for text in typed:
        found = search([log], WINDOW, text, 20)
        assert (texts(found), found.failures) == ([f"<{each}>" for each in typed if text in each], [])


def test_search_masks_secrets_and_cannot_be_used_to_guess_one(log_of):
    log = log_of([(START, "dialing postgres://app:hunter2secret@db/orders")])
    assert texts(search([log], WINDOW, "dialing", 5)) == ["dialing postgres://app:[REDACTED]@db/orders"]
    assert not search([log], WINDOW, "app:hunter", 5).lines


def test_a_long_line_is_shortened_about_the_match(google):
    google.load([(START, "word " * 1000 + "needle" + " word" * 1000)])
    [line] = texts(search([google.log()], WINDOW, "needle", 5))
    assert "needle" in line
    assert len(line) == LINE_CHARS + 2


def test_no_match_is_told_from_could_not_read(cloud):
    cloud.load(numbered(5))
    nothing = search([cloud.log()], WINDOW, "absent", 5)
    assert (nothing.lines, nothing.failures) == ([], [])
    partly = search([cloud.absent_log(), FileLog("nothing.log"), cloud.log()], WINDOW, "line 3", 5)
    assert (texts(partly), len(partly.failures)) == (["line 3"], 2)


def test_a_search_that_gets_nowhere_ends_and_says_so(cloud):
    cloud.empty_pages = 1
    found = search([cloud.log()], WINDOW, "absent", 5)
    assert "ran out" in found.failures[0]
    assert len(cloud.calls) == REQUESTS


def test_around_gives_a_finding_its_neighbours(log_of):
    log = log_of(numbered(2000, 0.01))
    found = around([log], finding(log, "line 1500", START + 15), 9)
    assert (texts(found), found.failures) == ([f"line {index}" for index in range(1494, 1503)], [])


def test_around_works_where_a_service_cannot_read_backwards(amazon):
    amazon.reverses = False
    amazon.load(numbered(3000, 0.3))
    found = around([amazon.log()], finding(amazon.log(), "line 2000", START + 600), 6)
    assert texts(found) == [f"line {index}" for index in range(1996, 2002)]


def test_around_finds_a_masked_line_in_a_log_with_no_times():
    log = BytesLog("paste", b"one\ntwo\nbad login with password=hunter2secret\nfour\nfive\n")
    found = around([log], finding(log, "bad login with password=[REDACTED]", None), 4)
    assert texts(found) == ["one", "two", "bad login with password=[REDACTED]", "four"]


def test_around_masks_a_private_key_that_spans_events(google):
    body = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"
    lines = ["-----BEGIN PRIVATE KEY-----", body, "-----END PRIVATE KEY-----", "bad key"]
    google.load((START + index, line) for index, line in enumerate(lines))
    found = texts(around([google.log()], finding(google.log(), "bad key", START + 3), 9))
    assert found[-1] == "bad key"
    assert body not in "".join(found)


def test_around_says_why_it_could_not_read(cloud):
    cloud.fail("denied")
    wanted = finding(cloud.log(), "line", START)
    assert "denied" in around([cloud.log()], wanted, 5).failures[0]
    assert "no longer" in around([], wanted, 5).failures[0]


def test_latest_gives_the_newest_lines(log_of):
    log = log_of(numbered(400))
    found = latest([log], WINDOW, 50)
    assert (texts(found), found.more) == ([f"line {index}" for index in range(350, 400)], True)
    assert not latest([log], WINDOW, 500).more


def test_latest_works_where_a_service_cannot_read_backwards(amazon):
    amazon.reverses = False
    amazon.load(numbered(3600))
    found = latest([amazon.log()], WINDOW, 200)
    assert (texts(found)[-1], found.more, found.failures) == ("line 3599", True, [])


@pytest.mark.parametrize("reverses", [True, False])
def test_lines_of_one_moment_keep_their_order_whichever_way_they_are_served(amazon, reverses):
    amazon.reverses = reverses
    amazon.load([(WINDOW.end - 1, text) for text in ("Traceback", "  frame", "Error")])
    assert texts(latest([amazon.log()], WINDOW, 10)) == ["Traceback", "  frame", "Error"]


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("jane.doe@example.com", "Jane.Doe%40example.com"),
        ("4242 4242 4242 4242", "4242424242424242"),
        ("+14155550123", "+1 (415) 555-0123"),
    ],
)
def test_a_pseudonym_finds_its_values_lines_in_a_log_too_long_to_read(log_of, typed, written):
    events = [(START + index / 100, f"ok for u{index}@example.com") for index in range(2000)]
    log = log_of(
        [*events, (START + 30, f"declined {written}"), (START + 31, "declined john.doe@example.com")]
    )
    found = search([log], WINDOW, redact(typed), 3)
    assert (texts(found), found.failures) == ([f"declined {redact(typed)}"], [])


def test_grep_for_a_pseudonym_is_filtered_by_the_service(cloud):
    line = "ERROR no mailbox for jane.doe@example.com"
    cloud.load(sorted([*busy(flood=None), (START + 1800, line)]))
    evidence = collect_evidence([cloud.log()], window=WINDOW, grep=redact("jane.doe@example.com"))
    assert [each.text for each in evidence.findings] == [redact(line)]


def test_around_finds_a_headline_that_has_a_pseudonym(log_of):
    line = "no mailbox was found for ana@example.com"
    log = log_of([(START + 5, text) for text in ("a", "b", "c", "d", line, "e")])
    assert texts(around([log], finding(log, redact(line), START + 5), 3)) == ["c", "d", redact(line)]


def test_grep_says_the_same_of_a_right_and_a_wrong_guess_at_a_secret(log_of):
    line = "ERROR declined mara.voss@example.com api_key=Wm3Rt8Yb5Nc1"
    log = log_of(sorted([*busy(flood=None), (START + 1800, line)]))
    right, wrong = (collect_evidence([log], window=WINDOW, grep=guess) for guess in ("Wm3R", "Wm3X"))
    assert (right.findings, right.coverage) == ([], wrong.coverage)
    (found,) = collect_evidence([log], window=WINDOW, grep="mara.voss@example.com").findings
    assert found.text.endswith(redact(line))
