"""Which values of fields are said to set the failing events apart, and which never are."""

import pytest

from agents.parsing.sample import LogSample
from agents.ranking.engine import analyse
from infra.core.evidence import SourceCoverage
from infra.logsources.base import LogEvent, Window
from tests.support.customers import as_access, as_json, as_logfmt, as_nested, as_pods, requests, tyrell
from tests.support.logs import START, triage


def affected(events, form=as_json, **options):
    evidence = triage("".join(form(*event) + "\n" for event in events), **options)
    assert evidence.state == "failing"
    return {
        f"{each.field}={each.value}": (each.share_of_failing, each.share_of_all) for each in evidence.affected
    }


def anyone(request, rng):
    return rng.random() < 0.3


def shares(failing, everyone):
    return pytest.approx((failing, everyone), abs=0.05)


@pytest.mark.parametrize(
    ("form", "field"),
    [
        (as_json, "customer"),
        (as_nested, "ctx.req.customer"),
        (as_logfmt, "customer"),
        (as_access, "customer"),
    ],
)
def test_one_customer_stands_out_in_each_form(form, field):
    assert affected(requests(tyrell), form) == {f"{field}=tyrell": shares(1, 0.2)}


def test_a_route_is_its_path_without_the_ids():
    found = affected(requests(lambda request, rng: request["path"].startswith("/pay")), as_access)
    assert found == {"path=/pay/:id": shares(1, 0.25)}


def test_a_pod_that_fails_some_of_its_requests_is_known_by_its_stream():
    found = affected(
        requests(lambda request, rng: request["host"] == "web-2" and rng.random() < 0.4), as_pods
    )
    assert found == {"pod=web-2": shares(1, 0.25)}


def test_two_values_of_a_field_may_share_the_failures():
    found = affected(requests(lambda request, rng: request["customer"] in ("acme", "tyrell")))
    assert found == {"customer=acme": shares(0.5, 0.2), "customer=tyrell": shares(0.5, 0.2)}


def test_a_wider_field_that_only_follows_the_narrow_one_is_left_out():
    events = requests(tyrell, region=lambda request, failed: "eu" if request["customer"] > "i" else "us")
    assert list(affected(events)) == ["customer=tyrell"]


def test_a_second_field_that_narrows_it_further_is_named_too():
    events = requests(lambda request, rng: tyrell(request, rng) and request["host"] == "web-1", count=3000)
    assert set(affected(events)) == {"customer=tyrell", "host=web-1"}


def test_a_field_of_any_name_counts_if_its_value_used_to_work():
    events = requests(
        tyrell, plan=lambda request, failed: "gold" if request.pop("customer") == "tyrell" else "free"
    )
    assert list(affected(events)) == ["plan=gold"]


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_said_of_what_only_comes_with_failing(seed):
    events = requests(
        anyone,
        seed=seed,
        pathname=lambda request, failed: "/app/billing.py" if failed else "/app/http.py",
        charged=lambda request, failed: "no" if failed else "yes",
        items=lambda request, failed: 0 if failed else len(request["path"]) % 3,
        upstream=lambda request, failed: "ledger" if failed else None,
    )
    assert affected(events) == {}


def test_nothing_is_said_of_a_handful_of_errors_or_of_lines_that_were_searched_for():
    assert affected(requests(tyrell, since=0.97), alert="errors") == {}
    assert affected(requests(tyrell), grep="web-1") == {}


def test_values_are_masked_and_a_secret_is_never_shown():
    events = requests(
        tyrell,
        user=lambda request, failed: f"{request['customer']}@example.com",
        api_key=lambda request, failed: f"Zq8{request.pop('customer')}7Lm2Xv9Rt4",
    )
    (shown,) = affected(events)
    assert shown.startswith("user=")
    assert "tyrell" not in shown


def test_rare_errors_late_in_a_long_log_are_still_compared():
    events = requests(lambda request, rng: tyrell(request, rng) and rng.random() < 0.1, 25_000, since=0.85)
    assert affected(events) == {"customer=tyrell": shares(1, 0.2)}


def test_a_sample_that_favours_errors_does_not_skew_the_traffic():
    spans = [
        Window(START, START + 600),
        Window(START + 2400, START + 2700),
        Window(START + 3400, START + 3600),
    ]
    events = [
        LogEvent(at, as_json(at, request, failed))
        for at, request, failed in requests(tyrell, 3000)
        if failed or any(start <= at <= end for start, end in spans)
    ]
    sample = LogSample(events, spans, SourceCoverage(name="cloud", status="sampled", lines=len(events)))
    (found,) = analyse([sample]).affected
    assert (found.value, (found.share_of_failing, found.share_of_all)) == ("tyrell", shares(1, 0.2))
