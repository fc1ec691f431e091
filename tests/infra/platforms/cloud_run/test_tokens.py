"""ID tokens, made by google-auth from a real key, and checked at the service's ingress."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from infra.core.environment import Environment
from infra.core.errors import ModelDown, Refused, Unavailable
from infra.model.base import Endpoint
from infra.platforms.cloud_run.platform import CloudRunPlatform
from infra.platforms.cloud_run.tokens import id_token_headers
from infra.platforms.deployment import Deployment
from tests.standins.cloud_run_ingress import TokenIssuer, claims_of
from tests.support.driver import complete, drive
from tests.support.rigs.cloud_run import CloudRunRig

URL = "https://gemma-prod-123.us-east4.run.app"
INVOKER = "invoker@acme.iam.gserviceaccount.com"
PROD = Deployment(name="prod", platform="cloud-run", model="gemma-4-e4b", project="acme", region="us-east4")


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


@pytest.fixture
def google(monkeypatch):
    """These two addresses are not configurable in google-auth, and the proxy keeps any other on loopback."""
    with TokenIssuer() as issuer:
        monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
        monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
        monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", issuer.url)
        monkeypatch.setattr(
            "google.auth.iam._build_iam_endpoint", lambda who, *_: f"{issuer.url}/{who}:generateIdToken"
        )
        yield issuer


@pytest.fixture
def credentials(google, tmp_path):
    """By the access token that each leads to."""
    (tmp_path / "oidc").write_text("workload")
    person = {
        "type": "authorized_user",
        "client_id": "id",
        "client_secret": "secret",
        "refresh_token": "person",
    }
    workload = {
        "type": "external_account",
        "audience": "a-pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": google.url,
        "credential_source": {"file": str(tmp_path / "oidc")},
    }
    return {"person": person, "workload": workload}


@pytest.mark.parametrize("who", ["person", "workload"])
def test_credentials_that_cannot_mint_a_token_are_refused_until_they_may_impersonate(
    google, credentials, sign_in, env, who
):
    sign_in(**credentials[who])
    as_invoker = env.model_copy(update={"gemma_sre_cloud_run_invoker": INVOKER})

    with pytest.raises(Refused, match=r"cannot make the ID token.*GEMMA_SRE_CLOUD_RUN_INVOKER"):
        CloudRunPlatform(env).check_access(PROD)
    with pytest.raises(Refused, match="getOpenIdToken"):
        CloudRunPlatform(as_invoker).check_access(PROD)
    google.token_creators.add((who, INVOKER))

    assert CloudRunPlatform(as_invoker).check_access(PROD)
    assert claims_of(*id_token_headers(URL, as_invoker)().values())["aud"] == URL


@pytest.mark.parametrize("who", ["person", "workload"])
def test_a_file_that_names_a_service_account_needs_no_setting(google, credentials, sign_in, env, who):
    url = f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{INVOKER}:generateAccessToken"
    by_gcloud = {"type": "impersonated_service_account", "source_credentials": credentials["person"]}
    sign_in(**(by_gcloud if who == "person" else credentials[who]), service_account_impersonation_url=url)
    google.token_creators.add((who, INVOKER))

    assert claims_of(*id_token_headers(URL, env)().values())["aud"] == URL


def test_a_check_that_google_does_not_answer_is_worth_another_try(credentials, sign_in, env):
    sign_in(**credentials["workload"] | {"token_url": "http://127.0.0.1:9"})

    with pytest.raises(Unavailable):
        CloudRunPlatform(env.model_copy(update={"gemma_sre_cloud_run_invoker": INVOKER})).check_access(PROD)
