from agents.correlation import correlate
from agents.sampling.collect import read_service, read_services
from infra.logsources.files import BytesLog, FileLog
from tests.support.logs import as_text, outage, shop, stream


def test_the_fault_is_followed_to_the_dependency():
    def log(pairs):
        return [BytesLog("log", as_text(pairs).encode())]

    api = read_service("api", log(shop(*stream("ERROR query failed", start=2404, every=5))), window=None)
    others = read_services(
        {"db": log(outage()), "cache": log(shop()), "mail": [FileLog("gone")]}, window=None
    )
    evidence = correlate(api, others, {"api": ["db", "cache", "mail"]}, "")
    assert api.evidence.cause_service == "api"
    assert evidence.cause_service == evidence.findings[0].service == "db"
    assert [link.service for link in evidence.chain] == ["db", "api"]
    assert [each.state for each in evidence.dependencies] == ["failing", "normal", "unreadable"]
