"""A kubeconfig's credential plugin: its errors, and EKS's and GKE's where they are not installed."""

import base64
import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from infra.clouds.kubernetes import Cluster
from infra.core.errors import ConfigError
from tests.standins.wire import Reply, Standin

API = "client.authentication.k8s.io/v1beta1"


@pytest.fixture
def header_with(tmp_path, monkeypatch):
    def sign_in(command, *arguments, **variables):
        listed = [{"name": name, "value": value} for name, value in variables.items()]
        plugin = {"apiVersion": API, "command": command, "args": arguments, "env": listed}
        config = {
            "current-context": "a",
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:9"}}],
            "users": [{"name": "u", "user": {"exec": plugin}}],
            "contexts": [{"name": "a", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return Cluster("gemma", None).session.headers()["authorization"]

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return sign_in


def install(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def printing(**status):
    return f"echo '{json.dumps({'apiVersion': API, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo 'The SSO session has expired' >&2; exit 255", "aws, failed: .*The SSO session has expired"),
        ("echo Welcome", "failed to decode"),
        (printing(), "neither a token nor a certificate"),
    ],
)
def test_a_plugins_own_error_is_shown(header_with, tmp_path, body, message):
    install(tmp_path / "aws", body)

    with pytest.raises(ConfigError, match=message):
        header_with("aws", "eks", "get-token", "--cluster-name", "prod")


def test_an_error_at_renewal_is_shown_too(header_with, tmp_path):
    expired = printing(token="old", expirationTimestamp="2020-01-01T00:00:00Z")
    install(tmp_path / "login", f'[ -e "$0.ran" ] && {{ echo revoked >&2; exit 1; }}; : >"$0.ran"; {expired}')

    with pytest.raises(ConfigError, match="revoked"):
        header_with("login")


def test_a_plugin_that_is_not_installed_is_named(header_with):
    with pytest.raises(ConfigError, match="kubelogin, which is not installed"):
        header_with("kubelogin", "get-token")


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        ("aws --region eu-west-1 eks get-token --cluster-name prod --output json", {}),
        ("/opt/homebrew/aws eks get-token --cluster-name=prod --region=eu-west-1", {}),
        (
            "aws-iam-authenticator token -i prod",
            {"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "eu-west-1"},
        ),
    ],
)
def test_eks_needs_no_plugin(header_with, tmp_path, monkeypatch, command, variables):
    (tmp_path / "keys").write_text("[ops]\naws_access_key_id = opskey\naws_secret_access_key = opssecret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)  # the address is signed, and never called

    token = header_with(*command.split(), AWS_PROFILE="ops", **variables).removeprefix("Bearer k8s-aws-v1.")

    assert "=" not in token
    signed, _, signature = base64.urlsafe_b64decode(token + "==").decode().partition("&X-Amz-Signature=")
    query = dict(parse_qsl(urlsplit(signed).query))
    assert (urlsplit(signed).hostname, query["Action"]) == (
        "sts.eu-west-1.amazonaws.com",
        "GetCallerIdentity",
    )
    # As STS checks it, when the cluster sends it on with its own name.
    request = AWSRequest("GET", signed, {"x-k8s-aws-id": "prod"})
    request.context["timestamp"] = query["X-Amz-Date"]
    sts = SigV4QueryAuth(Credentials("opskey", "opssecret"), "sts", "eu-west-1")
    assert sts.signature(sts.string_to_sign(request, sts.canonical_request(request)), request) == signature


class GoogleTokens(Standin):
    def answer(self, call):
        return Reply({"access_token": "from-google", "expires_in": 3600})


def test_gke_needs_no_plugin(header_with, tmp_path, monkeypatch):
    person = {
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": "token",
    }
    (tmp_path / "google.json").write_text(json.dumps(person))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")

    with GoogleTokens() as google:
        monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", google.url)
        assert header_with("gke-gcloud-auth-plugin") == "Bearer from-google"
