import pytest

from infra.core.errors import ConfigError, Refused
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
    monkeypatch.delenv("VLLM_API_KEY")

    observed = rig.platform().observe(rig.deployment)

    assert observed.state == "failed"
    assert "VLLM_API_KEY" in observed.detail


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
