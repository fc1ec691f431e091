import os
from pathlib import Path

import pytest

from infra.core.errors import ConfigError, Refused
from infra.settings.loader import load_settings
from tests.support.bot import configure
from tests.support.driver import complete, plan_for
from tests.support.rigs.external import API_KEY, ExternalRig


@pytest.fixture
def rig(tmp_path):
    with ExternalRig(tmp_path) as rig:
        yield rig


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_the_url_may_be_given_with_or_without_v1(rig, ending):
    endpoint = rig.platform().endpoint(rig.changed(url=rig.vllm.url + ending))

    assert endpoint.url == rig.vllm.url
    assert complete(endpoint)


def test_the_model_is_asked_of_the_server_unless_given(rig):
    assert rig.platform().observe(rig.deployment).model == rig.vllm.model
    assert rig.platform().observe(rig.changed(model="theirs")).model == "theirs"
    assert rig.platform().endpoint(rig.changed(model="theirs")).model == "theirs"


def test_the_key_is_sent_but_never_shown(rig):
    endpoint = rig.platform().endpoint(rig.deployment)

    assert endpoint.headers() == {"Authorization": f"Bearer {API_KEY}"}
    assert API_KEY not in repr(endpoint) + rig.platform().observe(rig.deployment).model_dump_json()


def test_a_missing_key_names_the_variable(rig, monkeypatch):
    observed = rig.platform().observe(rig.changed(api_key_env=None))

    assert observed.state == "failed"
    assert "VLLM_API_KEY" in observed.detail
    assert "api_key_env" in observed.detail
    with pytest.raises(ConfigError, match="PARTNER_KEY, which holds the key of default, is not set"):
        rig.platform().observe(rig.changed(api_key_env="PARTNER_KEY"))


@pytest.mark.parametrize(
    ("base_url", "tables", "sent"),
    [
        ("http://ours/v1", {"a": "http://a"}, {"a": None, "default": API_KEY}),
        ("http://ours/v1", {"a": "http://ours/"}, {"a": API_KEY, "default": API_KEY}),
        ("", {"a": "http://a"}, {"a": API_KEY}),
        ("", {"a": "http://a", "b": "http://b"}, {"a": None, "b": None}),
        ("", {"a": "http://a", "partner": "http://b"}, {"a": None, "partner": "from-dotenv"}),
        ("", {"partner": "http://b"}, {"partner": "from-dotenv"}),
    ],
)
def test_each_server_is_sent_only_its_own_key(rig, monkeypatch, base_url, tables, sent):
    monkeypatch.setattr(os, "environ", {**os.environ, "VLLM_BASE_URL": base_url})
    Path(".env").write_text("PARTNER_KEY=from-dotenv\nOTHER_KEY=theirs\n")
    own = {"partner": 'api_key_env = "PARTNER_KEY"\n'}
    configure(
        "".join(
            f'[deployments.{name}]\nplatform = "external"\nurl = "{url}"\n{own.get(name, "")}'
            for name, url in tables.items()
        )
    )

    endpoints = {name: rig.platform().endpoint(each) for name, each in load_settings().deployments.items()}

    assert {name: each.headers().get("Authorization") for name, each in endpoints.items()} == {
        name: key and f"Bearer {key}" for name, key in sent.items()
    }
    assert "OTHER_KEY" not in os.environ


def test_a_key_given_in_place_of_its_variable_is_not_repeated():
    configure('[deployments.a]\nplatform = "external"\nurl = "http://a"\napi_key_env = "opensesame"')

    with pytest.raises(ConfigError, match="name of the variable") as error:
        load_settings()
    assert "opensesame" not in str(error.value)


@pytest.mark.parametrize(("mode", "state"), [("up", "running"), ("cold", "starting"), ("down", "failed")])
def test_the_state_follows_the_servers_answer(rig, mode, state):
    rig.vllm.mode = mode

    assert rig.platform().observe(rig.deployment).state == state


def test_an_unreachable_server_is_failed_and_its_password_is_masked(rig):
    observed = rig.platform().observe(rig.changed(url="http://me:hunter2@127.0.0.1:9/v1"))

    assert observed.state == "failed"
    assert "does not answer" in observed.detail
    assert "hunter2" not in observed.model_dump_json()


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://host", "http://", "http://host:port", "http://[::1"]
)
def test_an_unusable_url_says_how_to_write_one(rig, url):
    with pytest.raises(ConfigError, match="VLLM_BASE_URL"):
        rig.platform().endpoint(rig.deployment.model_copy(update={"url": url}))


def test_a_refusal_says_whose_server_it_is(rig):
    with pytest.raises(Refused, match="default is an external server, so gemma-sre cannot roll it back"):
        plan_for(rig, "rollback")
    with pytest.raises(Refused, match="external"):
        rig.platform().render(rig.deployment)
