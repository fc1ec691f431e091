"""ID tokens, made by google-auth from a real key, and checked at the service's ingress."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from infra.core.environment import Environment
from infra.core.errors import ModelDown
from infra.model.base import Endpoint
from infra.platforms.cloud_run.tokens import id_token_headers
from tests.standins.cloud_run_ingress import TokenIssuer
from tests.support.driver import complete, drive
from tests.support.rigs.cloud_run import CloudRunRig

URL = "https://gemma-prod-123.us-east4.run.app"


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(public_exponent=65_537, key_size=2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


@pytest.fixture
def sign_in(tmp_path, monkeypatch):
    def with_file(**fields):
        (tmp_path / "credentials.json").write_text(json.dumps(fields))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")

    return with_file


@pytest.fixture
def issuer(sign_in, private_key):
    with TokenIssuer() as issuer:
        account = {"client_email": "bot@acme.iam.gserviceaccount.com", "private_key": private_key}
        sign_in(type="service_account", project_id="acme", token_uri=f"{issuer.url}/token", **account)
        yield issuer


@pytest.fixture
def env(own_home):
    return Environment(gemma_sre_home=own_home)


def test_only_a_token_for_the_services_own_url_is_accepted(issuer, env, tmp_path):
    with CloudRunRig(tmp_path) as rig:
        url = drive(rig, "deploy").address
        assert issuer.calls == [], "a loopback endpoint is sent no credentials"
        rig.run.only().ingress.issuer = issuer

        assert not complete(Endpoint(url))
        assert not complete(Endpoint(url, id_token_headers(f"{url}/v1", env)))
        assert complete(Endpoint(url, id_token_headers(url, env)))


def test_a_token_is_fetched_when_first_needed_and_then_reused(issuer, env):
    headers = id_token_headers(URL, env)
    assert issuer.calls == []

    assert headers() == headers() == {"X-Serverless-Authorization": f"Bearer {issuer.valid[0]}"}
    assert len(issuer.calls) == 1


def test_a_token_near_its_end_is_replaced_before_it_is_sent(issuer, env):
    headers = id_token_headers(URL, env)
    issuer.lifetime = 60
    first = headers()
    issuer.lifetime = 3600

    assert first != headers() == headers()
    assert len(issuer.calls) == 2


def test_a_revoked_key_leaves_the_model_down_with_the_reason(issuer, env):
    issuer.refusing = True

    with pytest.raises(ModelDown, match="Invalid JWT Signature"):
        id_token_headers(URL, env)()


def test_a_persons_own_credentials_are_told_to_impersonate(sign_in, env):
    sign_in(type="authorized_user", client_id="id", client_secret="secret", refresh_token="token")

    with pytest.raises(ModelDown, match="--impersonate-service-account"):
        id_token_headers(URL, env)
