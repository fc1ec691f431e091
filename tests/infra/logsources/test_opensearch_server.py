"""Signing in, against a stand-in: the OpenSearch that the other tests use has no security plugin."""

import hashlib
import hmac
import re
import ssl
from base64 import b64encode
from datetime import UTC, datetime
from ipaddress import ip_address
from urllib.parse import quote, unquote

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from agents.sampling.collect import collect_evidence
from infra.core.environment import Environment
from infra.logsources.base import LogRef
from infra.logsources.opensearch_server import _signer
from infra.logsources.registry import check_address
from tests.standins.wire import Reply, Standin
from tests.support.clouds import START, WINDOW
from tests.support.opensearch import log_at


class Guarded(Standin):
    """One document, for those whom `admits` lets in."""

    def admits(self, call):
        return True

    def answer(self, call):
        if not self.admits(call):
            cause = {"type": "security_exception", "reason": "unable to authenticate"}
            return Reply({"error": {"root_cause": [cause], **cause}, "status": 401}, 401)
        if call.path.endswith("/_field_caps"):
            return Reply({"indices": ["logs-1"], "fields": {"@timestamp": {"date": {"searchable": True}}}})
        hit = {"_index": "logs-1", "_id": "1", "_source": {"message": "up"}, "sort": [int(START * 1000), 0]}
        return Reply({"timed_out": False, "_shards": {"total": 1, "successful": 1}, "hits": {"hits": [hit]}})


@pytest.fixture
def server():
    with Guarded() as server:
        yield server


def coverage(address, **variables):
    return collect_evidence([log_at(address, **variables)], window=WINDOW).coverage.sources[0]


def test_a_password_in_the_url_is_sent_and_never_shown(server):
    server.admits = lambda call: (
        call.headers["Authorization"] == f"Basic {b64encode(b'ann:hunter2').decode()}"
    )
    assert coverage("opensearch:logs-*", opensearch_url=server.url.replace("//", "//ann:hunter2@")).lines == 1
    refused = coverage("opensearch:logs-*", opensearch_url=server.url.replace("//", "//bob:hunter2@"))
    assert refused.status == "denied"
    assert "unable to authenticate). Check the user and password in OPENSEARCH_URL" in refused.note
    assert "hunter2" not in refused.note


@pytest.mark.parametrize("key", ["aWQ6a2V5", "id:key"])
def test_an_api_key_is_sent_in_either_form(server, key):
    server.admits = lambda call: call.headers["Authorization"] == "ApiKey aWQ6a2V5"
    assert (
        coverage("elasticsearch:logs-*", elasticsearch_url=server.url, elasticsearch_api_key=key).lines == 1
    )


def test_one_servers_key_never_goes_to_the_other(server):
    coverage("opensearch:logs-*", opensearch_url=server.url, elasticsearch_api_key="id:key")
    assert {call.headers["Authorization"] for call in server.calls} == {None}
    assert "ELASTICSEARCH_URL is not set" in coverage("elasticsearch:logs-*", opensearch_url=server.url).note


def signed_for(call, scope):
    """Checked from the bytes that arrived, by AWS's published steps and not by botocore."""
    day, names, signature = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential=testing/(\d+)/{scope}/aws4_request, "
        r"SignedHeaders=(\S+), Signature=(\w+)",
        call.headers["Authorization"],
    ).groups()
    digest = hashlib.sha256(call.body).hexdigest()
    query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(call.query.items()))
    headers = "".join(f"{name}:{call.headers[name]}\n" for name in names.split(";"))
    request = "\n".join([call.method, quote(call.path), query, headers, names, digest])
    key = b"AWS4testing"
    for part in (day, *scope.split("/"), "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    lines = [
        call.headers["X-Amz-Date"],
        f"{day}/{scope}/aws4_request",
        hashlib.sha256(request.encode()).hexdigest(),
    ]
    expected = hmac.digest(key, "\n".join(["AWS4-HMAC-SHA256", *lines]).encode(), "sha256").hex()
    return signature == expected and call.headers["X-Amz-Content-SHA256"] == digest


def test_requests_are_signed_for_aws(server, monkeypatch):
    server.admits = lambda call: signed_for(call, "eu-west-1/aoss")
    variables = {"opensearch_url": server.url, "opensearch_aws_service": "aoss", "region": "eu-west-1"}
    assert coverage("opensearch:logs-*,é?app:x", **variables).lines == 1
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no usable AWS credentials" in coverage("opensearch:logs-*", **variables).note


@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("search-logs-abc.eu-west-1.es.amazonaws.com", "eu-west-1/es"),
        ("abc.us-east-2.aoss.amazonaws.com:443", "us-east-2/aoss"),
        ("search-logs-abc.aos.eu-north-1.on.aws", "eu-north-1/es"),
        ("abc.eu-west-1.es.amazonaws.com.example.com", None),
    ],
)
def test_an_aws_host_gives_the_service_and_the_region(own_home, host, scope):
    """Signs a request, and sends none."""
    signer = _signer(f"https://{host}", LogRef("opensearch", "logs"), Environment(gemma_sre_home=own_home))
    signed = signer and next(signer.auth_flow(httpx.Request("GET", f"https://{host}/")))
    assert (signed and re.search(r"/\d{8}/(.*)/aws4", signed.headers["Authorization"])[1]) == scope


def test_a_private_authority_is_trusted_once_it_is_named(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Our own")
    years = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, authority, secret = serialization.Encoding.PEM, tmp_path / "ca.pem", tmp_path / "key.pem"
    authority.write_bytes(certificate.public_bytes(pem))
    secret.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Guarded()
    context.load_cert_chain(authority, secret)
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    with server:
        variables = {"opensearch_url": server.url.replace("http", "https")}
        assert "PEM file in OPENSEARCH_CA_CERT_PATH" in coverage("opensearch:logs", **variables).note
        assert coverage("opensearch:logs", opensearch_ca_cert_path=str(authority), **variables).lines == 1
        assert (
            "gone.pem cannot be read"
            in coverage("opensearch:logs", opensearch_ca_cert_path="gone.pem", **variables).note
        )


def test_a_url_in_an_address_is_refused_and_not_repeated():
    with pytest.raises(ValueError, match="OPENSEARCH_URL") as raised:
        check_address("opensearch:https://ann:hunter2@search.example.com/logs-*")
    assert "hunter2" not in str(raised.value)


def test_findings_link_to_the_dashboards_of_their_own_server():
    variables = {"kibana_url": "https://kibana.example.com/s/shop/"}
    link = log_at("elasticsearch:logs-*?app:checkout", **variables).link(WINDOW, "can't")
    assert unquote(link) == (
        "https://kibana.example.com/s/shop/app/discover#/"
        "?_g=(time:(from:'2026-12-01T13:00:00Z',to:'2026-12-01T14:00:01Z'))"
        """&_a=(query:(language:lucene,query:'app:"checkout" AND "can!'t"'))"""
    )
    assert log_at("opensearch:logs-*", **variables).link(WINDOW) is None
