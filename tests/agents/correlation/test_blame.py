"""Each reason to pass the blame to a dependency, and each look-alike that is none."""

import pytest

from agents.correlation import correlate
from agents.sampling.collect import read_service, read_services
from infra.logsources.base import Window
from infra.logsources.files import BytesLog, FileLog
from tests.support.logs import CAUSE, FLOOD, START, as_text, outage, shop, stream

HOUR = Window(START, START + 3600)
ONSET = 3000


def triage(depends_on, alert="", **logs):
    """The first log is the alerted service's. None is one that cannot be read."""
    sources = {
        name: [FileLog("gone") if pairs is None else BytesLog(name, as_text(sorted(pairs)).encode())]
        for name, pairs in logs.items()
    }
    first = next(iter(sources))
    alerted = read_service(first, sources.pop(first), window=HOUR, alert=alert)
    before = alerted.evidence.model_copy(deep=True)
    evidence = correlate(alerted, read_services(sources, window=HOUR), depends_on, alert)
    assert alerted.evidence == before
    return evidence


def failing(error, start=ONSET, **options):
    return shop(*stream(error, start=start, every=3), **options)


def states(evidence):
    return {each.service: each.state for each in evidence.dependencies}


def test_the_fault_is_followed_to_the_line_that_started_it():
    api = failing("ERROR query failed", start=2404)
    evidence = triage({"api": ["db", "cache", "mail"]}, api=api, db=outage(), cache=shop(), mail=None)
    assert (evidence.cause_service, evidence.findings[0].service) == ("db", "db")
    assert any(CAUSE in each.text for each in evidence.findings)
    assert [link.service for link in evidence.chain] == ["db", "api"]
    assert states(evidence) == {"db": "failing", "cache": "normal", "mail": "unreadable"}


@pytest.mark.parametrize("skew", [-3, 0, 3])
@pytest.mark.parametrize("links", [{"edge": ["api"], "api": ["db"], "db": ["edge"]}, None])
def test_the_chain_holds_through_skew_a_cycle_and_unknown_links(skew, links):
    evidence = triage(
        links,
        edge=failing("ERROR upstream http://api:8000 answered 500", ONSET + 1),
        api=failing("ERROR connection to db:5432 refused"),
        db=failing("ERROR could not extend file: No space left on device", ONSET + skew),
    )
    assert [link.service for link in evidence.chain] == ["db", "api", "edge"]
    assert "No space left" in evidence.findings[0].headline


def test_an_older_and_louder_flood_is_not_the_cause():
    api = failing("ERROR TypeError: price is not a number")
    mail = shop(*stream("ERROR smtp relay rejected message {n}", start=600, every=0.3))
    evidence = triage({"api": ["mail"]}, api=api, mail=mail)
    assert (evidence.cause_service, evidence.chain) == ("api", [])
    assert "TypeError" in evidence.findings[0].headline


def test_a_dependency_that_failed_later_is_not_the_cause():
    evidence = triage({"api": ["db"]}, api=failing(FLOOD), db=failing("ERROR lock wait", ONSET + 300))
    assert evidence.cause_service == "api"


def test_a_frozen_dependency_is_at_fault():
    evidence = triage(
        {"api": ["stock", "cache"]},
        api=failing("ERROR request timed out after 5000ms", ONSET + 5),
        stock=shop(until=ONSET),
        cache=shop(),
    )
    assert (evidence.cause_service, states(evidence)["cache"]) == ("stock", "normal")


def test_a_dependency_that_nobody_calls_any_more_is_neither_blamed_nor_normal():
    api = failing("ERROR KeyError: 'currency'")
    evidence = triage({"api": ["stock"]}, api=api, stock=shop(until=ONSET))
    assert (evidence.cause_service, states(evidence)) == ("api", {"stock": "unknown"})


@pytest.mark.parametrize(("lost", "at_fault"), [(3000, "stock"), (60, "api")])
def test_a_slow_dependency_must_explain_the_wait(lost, at_fault):
    def served(usual, added):
        return [(START + n, f"INFO GET /x 200 {usual + n % 5 + added * (n > ONSET)}ms") for n in range(3600)]

    evidence = triage({"api": ["stock"]}, "p95 latency high", api=served(40, 3000), stock=served(10, lost))
    assert evidence.cause_service == at_fault


def test_a_call_that_returns_early_is_found_by_the_line_that_stopped():
    def lines(text, delay, until=3600):
        return [(START + n + delay, f"INFO {text} trace_id=7f3a{n:012x}") for n in range(0, until, 4)]

    evidence = triage(
        {"api": ["stock"]},
        "orders are incomplete",
        api=lines("order accepted", 0),
        stock=[*lines("checking the basket", 0.1), *lines("reservation written", 0.2, until=3400)],
    )
    assert (evidence.state, evidence.cause_service) == ("failing", "stock")
    assert "reservation written" in evidence.findings[0].headline


def test_a_request_id_picks_one_of_two_failing_dependencies():
    def errors(text, prefix):
        return shop(*((n, f"ERROR {text} request_id={prefix}{n:08x}") for n in range(ONSET, 3600, 3)))

    evidence = triage(
        {"api": ["mail", "stock"]},
        api=errors("call failed", "aa"),
        mail=errors("template is broken", "bb"),
        stock=errors("shelf index is corrupt", "aa"),
    )
    assert (evidence.cause_service, "failed in both" in evidence.chain[0].why) == ("stock", True)


def test_two_dependencies_that_nothing_tells_apart_are_both_named():
    logs = {"api": "call failed", "mail": "template is broken", "stock": "shelf index is corrupt"}
    evidence = triage({"api": ["mail", "stock"]}, **{name: failing(f"ERROR {logs[name]}") for name in logs})
    assert {evidence.cause_service, *evidence.also_suspected} == {"mail", "stock"}


def test_a_database_that_rejects_a_bad_query_is_not_at_fault():
    error = 'ERROR syntax error at or near "FORM"'
    assert triage({"api": ["db"]}, api=failing(error), db=failing(error)).cause_service == "api"


def test_a_dependencys_own_trouble_does_not_fail_a_healthy_caller():
    evidence = triage({"api": ["mail"]}, api=shop(), mail=failing("ERROR smtp relay rejected message {n}"))
    assert (evidence.state, evidence.cause_service, states(evidence)) == ("quiet", None, {"mail": "failing"})
