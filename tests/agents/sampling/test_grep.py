import json

import pytest

from agents.sampling import grep as grep_module
from agents.sampling.grep import grep
from infra.core.redaction import MASK, redact
from infra.logsources.files import BytesLog, FileLog
from tests.support.clouds import START, WINDOW, numbered
from tests.support.logs import as_text

PYTHON = """ERROR request failed
Traceback (most recent call last):
  File "shop/cart.py", line 7, in total
    raise KeyError(sku)
KeyError: 'sku'"""
JAVA = """ERROR request failed
java.lang.IllegalStateException: KeyError in the cart
\tat shop.Cart.total(Cart.java:7)
Caused by: shop.KeyError: sku
\tat shop.Stock.find(Stock.java:9)"""


def file(events):
    return BytesLog("app.log", as_text(events).encode())


@pytest.fixture(params=["amazon", "google", "file"])
def log_of(request):
    def load(events):
        if request.param == "file":
            return file(events)
        cloud = request.getfixturevalue(request.param)
        cloud.load(events)
        return cloud.log()

    return load


def search(log, text, limit=3, **options):
    return grep({"shop": [log]}, WINDOW, text, limit=limit, **options)


def texts(found):
    return [event.text.split("Z ")[-1] for event in found.events]


def test_every_match_in_the_window_is_counted_and_the_first_are_given(log_of):
    found = search(log_of([(START - 5, "line 1"), *numbered(300)]), "LINE 1")
    assert (found.total, found.is_exact, texts(found)) == (111, True, ["line 1", "line 10", "line 11"])
    assert (found.by_time.total(), max(found.by_time)) == (111, START + 199)


def test_typed_text_stays_text(log_of):
    typed = ['" OR "line', "a\\", "%.*%", "?line ?x", "/ | stats count(*) #", "a) OR (b", "-x", "é ✓", '"']
    log = log_of([*numbered(3), *((START + 9, f"<{text}>") for text in typed)])
    for text in typed:
        assert texts(search(log, text, 20)) == [f"<{each}>" for each in typed if text in each]


@pytest.mark.parametrize("traceback", [PYTHON, JAVA])
def test_a_traceback_is_one_event(traceback):
    found = search(file([(START + at, text) for at in (1, 2) for text in ("INFO ok", traceback)]), "keyerror")
    assert (found.total, texts(found)) == (2, [traceback, traceback])


def test_errors_on_lines_of_their_own_are_events_of_their_own():
    assert search(file([(START + at, "KeyError: 'sku'") for at in range(5)]), "KeyError").total == 5


def test_a_request_is_followed_across_services_to_the_millisecond():
    noise = [(START + at / 100, "INFO ok") for at in range(3000)]
    steps = {"web": (25.001, 25.009), "api": (25.003, 25.007), "db": (25.005,)}
    logs = {
        name: [file(sorted(noise + [(START + at, "req-7") for at in times]))] for name, times in steps.items()
    }
    found = grep(logs, WINDOW, "req-7", limit=9)
    assert [event.service for event in found.events] == ["web", "api", "db", "api", "web"]


@pytest.mark.parametrize(
    ("line", "field"),
    [
        (lambda value: json.dumps({"msg": "refused", "ctx": {"Customer": value}}), "customer"),
        (lambda value: f'msg="refused" customer={value}', "customer"),
        (lambda value: f'10.0.0.1 - {value} [01/Dec/2026] "GET /refused HTTP/1.1" 502 9', "user"),
    ],
)
def test_matches_are_counted_by_a_field(line, field):
    events = [(START + at, line("acme" if at % 4 else "tyrell")) for at in range(8)]
    log = BytesLog("app.log", "\n".join(text for _, text in events).encode())
    assert search(log, "refused", by=field).by_value == {"acme": 6, "tyrell": 2}


def test_no_secret_or_address_is_shown_counted_or_spelt_out(log_of):
    log = log_of([(START, "login refused password=hunter2secret email=ana@example.com")])
    assert search(log, "refused", by="password").by_value == {MASK: 1}
    assert search(log, "refused", by="email").by_value == {redact("ana@example.com"): 1}
    assert "hunter2" not in str(search(log, "refused"))
    assert search(log, "hunter2") == search(log, "hunter3")
    assert search(log, redact("ana@example.com")).total == 1


def test_the_lines_of_a_private_key_are_not_found():
    key = "-----BEGIN PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmU\n-----END PRIVATE KEY-----"
    assert search(file([(START, f"bad key\n{key}")]), "b3Blbn").total == 0


def test_a_source_that_fails_makes_the_count_a_lower_bound():
    found = grep({"shop": [file(numbered(3)), FileLog("nothing.log")]}, WINDOW, "line", limit=1)
    assert (found.total, found.is_exact, found.searched) == (3, False, True)
    assert not search(FileLog("nothing.log"), "line").searched


def test_the_service_counts_what_is_too_much_to_fetch(amazon):
    amazon.page_bytes = 4000
    amazon.load(numbered(3000))
    found = search(amazon.log(), "line")
    assert (found.total, found.is_exact, texts(found)[0]) == (3000, True, "line 0")
    assert len(amazon.calls) < 6


def test_with_a_field_the_total_is_exact_and_the_values_are_a_sample(amazon):
    amazon.page_bytes = 4000
    amazon.load([(at, f"{text} pod=a") for at, text in numbered(3000)])
    found = search(amazon.log(), "line", by="pod")
    assert (found.total, found.by_value) == (3000, {"a": found.read})
    assert 0 < found.read < 3000


def test_the_service_never_counts_what_only_a_secret_holds(amazon):
    amazon.page_bytes = 4000
    amazon.load([(at, "password=hunter2secret") for at, _ in numbered(3000)])
    assert search(amazon.log(), "hunter2").total == 0


def test_a_service_that_cannot_count_gives_a_lower_bound(google, monkeypatch):
    monkeypatch.setattr(grep_module, "REQUESTS", 1)
    google.load(numbered(3000))
    found = search(google.log(), "line")
    assert 0 < found.total < 3000
    assert "too large" in found.left_out[0]
    assert found.counted_until < START + 3000
