import os
from pathlib import Path

import pytest

from infra.core.errors import ConfigError
from infra.settings.loader import load_settings
from tests.support.bot import configure


def test_no_file_and_no_variable_is_a_valid_configuration():
    settings = load_settings()
    assert (settings.services, settings.deployments, settings.access.operators) == ({}, {}, ())


def test_a_base_url_is_the_external_deployment_default(monkeypatch):
    monkeypatch.setenv("VLLM_BASE_URL", "http://127.0.0.1:8000/v1")
    monkeypatch.setenv("MODEL_NAME", "gemma")
    default = load_settings().deployments["default"]
    assert (default.platform, default.url, default.model) == ("external", "http://127.0.0.1:8000/v1", "gemma")


def test_dotenv_fills_in_only_what_the_environment_lacks(monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "PORT": "4000"})
    Path(".env").write_text("\ufeffPORT=5000\r\nSLACK_BOT_TOKEN=a${b}c\r\n")
    env = load_settings().env
    assert (env.port, env.slack_bot_token.get_secret_value()) == (4000, "a${b}c")
    assert "a${b}c" not in repr(env)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "[slack]\nalert_channel = []",
            "slack.alert_channel is not a known key. Did you mean alert_channels?",
        ),
        ("[servics.a]", "Did you mean services?"),
        ("[services.a]\nlog = []", "Did you mean logs?"),
        ('[deployments.a]\nplatfrom = "ec2"', "Did you mean platform?"),
        ("[deployments.a]", "deployments.a.platform is missing"),
        ('[services.a]\nlogs = "file:/a"', "it should be a list"),
        ('[services.a]\nlogs = ["/var/log/a"]', "start it with one of cloudwatch:"),
        ('[slack]\nbot_token = "x"', "Secrets go in the environment"),
        ('[model]\ndeployments = ["locl"]', "Did you mean local?"),
        (
            '[services.api]\ndepends_on = ["order-db"]\n[services.orders-db]',
            "services.api.depends_on names order-db, which is not defined. Did you mean orders-db?",
        ),
        ('[services.api]\ndepends_on = ["redis"]', "Add [services.redis] with its logs"),
        ('[services.a]\nrepo = "https://github.com/acme/a"', "write it like acme/checkout"),
        ("[service_defaults]\nlog = []\n[services.a]", "service_defaults.log is not a known key. Did you"),
        ('[service_defaults]\nlogs = ["/{service}"]\n[services.a]', "service_defaults.logs is wrong"),
        ('[model]\ntimeout = "soon"', "write it like 90s"),
        ('[deployments.a]\nplatform = "local"\nttl = 8', "deployments.a.ttl is wrong: 8 has no unit"),
        ('[deployments.a]\nplatform = "local"\nidle_stop = "30"', "write it like 30s, 30m, 30h or 30d"),
        ('[deployments.a]\nplatform = "local"\nttl = true', "not a length of time"),
        ("[incidents]\nkeep = 1.5", "incidents.keep is wrong: 1.5 has no unit"),
        ("[access]\nmax_hourly_usd = nan", "access.max_hourly_usd is wrong"),
        ("deployments = 3", "deployments is wrong"),
        ("[slack\n", "is not valid TOML"),
    ],
)
def test_a_bad_file_names_the_key_and_the_fix(text, said):
    configure(text)
    with pytest.raises(ConfigError) as error:
        load_settings()
    assert said in str(error.value)


def test_a_file_that_was_named_must_exist():
    with pytest.raises(ConfigError, match=r"elsewhere\.toml cannot be read"):
        load_settings("elsewhere.toml")


@pytest.mark.parametrize(("name", "value"), [("PORT", "http"), ("VLLM_BASE_URL", "localhost:8000")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=f"{name} is wrong"):
        load_settings()


def test_a_default_fills_in_each_key_that_a_service_lacks():
    configure(
        """
        [service_defaults]
        logs = ['gcp:jsonPayload.app="{service}" AND "{}"']
        repo = "acme/{service}"
        owner = "S0PLATFORM"
        [services.api]
        depends_on = ["db", "local"]
        [services.db]
        depends_on = ["api"]
        logs = ["file:/var/log/db.log"]
        owner = "U0DBA"
        """
    )
    api, db = load_settings().services.values()
    assert api.logs == ('gcp:jsonPayload.app="api" AND "{}"',)
    assert (api.repo, api.owner, api.depends_on) == ("acme/api", "S0PLATFORM", ("db", "local"))
    assert (db.logs, db.repo, db.owner) == (("file:/var/log/db.log",), "acme/db", "U0DBA")


def test_a_service_s_own_metrics_are_added_to_the_default_ones():
    configure(
        """
        [service_defaults]
        metrics.up = 'prometheus:up{job="{service}"}'
        [services.api]
        metrics.lag = "prometheus:lag"
        [services.db]
        metrics = {}
        """
    )
    api, db = load_settings().services.values()
    assert (api.metrics, db.metrics) == ({"up": 'prometheus:up{job="api"}', "lag": "prometheus:lag"}, {})
