"""`cost` and `fit`."""

# ruff: noqa: F811 (fixtures)

import pytest

from jobs.deployments.ledger import Ledger
from jobs.deployments.state import DeploymentState
from tests.jobs.benchmark.conftest import cli, server_options, vllm  # noqa: F401 - fixtures
from tests.standins.aws_prices import AwsPrices
from tests.standins.wire import Reply
from tests.support.bot import configure

EC2 = '[deployments.prod]\nplatform = "ec2"\nmodel = "gemma-4-12b-qat"\nregion = "eu-west-1"\n'
RUN = '[deployments.backup]\nplatform = "cloud-run"\nmodel = "gemma-4-e4b"\nproject = "p"\n'
RUN += 'region = "us-east4"\n'


@pytest.fixture
def aws(monkeypatch):
    configure(EC2 + RUN)
    with AwsPrices() as aws:
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
        yield aws


def costed(cli, name="prod"):
    (found,) = cli(f"cost {name} --json").data["deployments"]
    return found


def test_aws_prices_are_live_and_spot_is_the_newest_of_the_cheapest_zone(cli, aws):
    aws.on_demand["g6.xlarge", "eu-west-1"] = 0.9
    aws.spot = [
        ("g6.xlarge", "eu-west-1a", "2026-12-02T00:00:00Z", 0.6),
        ("g6.xlarge", "eu-west-1a", "2026-12-01T00:00:00Z", 0.3),
        ("g6.xlarge", "eu-west-1b", "2026-12-01T00:00:00Z", 0.5),
    ]
    found = costed(cli)
    assert (found["hourly_usd"], found["spot_hourly_usd"], found["price_basis"]) == (0.9, 0.5, "live")
    assert (found["monthly_usd"], found["working_hours_monthly_usd"]) == (0.9 * 730 + 12 + 15, 185.4)
    assert (found["stopped_monthly_usd"], found["spot_monthly_usd"]) == (27, 392)


def test_sagemakers_live_price_is_that_of_hosting_for_the_whole_fleet(cli, aws):
    configure(
        '[deployments.prod]\nplatform = "sagemaker"\nmodel = "gemma-4-e4b"\nregion = "eu-west-1"\nmin = 3\n'
    )
    aws.on_demand["ml.g6.xlarge", "eu-west-1"] = 1.25
    assert (costed(cli)["hourly_usd"], costed(cli)["price_basis"]) == (3.75, "live")


def test_without_permission_the_catalogs_price_is_shown_with_its_date(cli, aws):
    aws.denied = True
    done = cli("cost prod")
    assert done.code == 0
    for part in ("$0.80 an hour", "September 2026", "Allow GetProducts", "no live price"):
        assert part in done.out


@pytest.mark.parametrize("reply", [Reply("<html>", 404), Reply("{}"), Reply("nonsense", 500)])
def test_a_reply_that_makes_no_sense_falls_back_to_the_catalog(cli, aws, reply):
    aws.answer = lambda _: reply
    assert costed(cli)["hourly_usd"] == 0.8048


def test_an_impossible_spot_price_is_not_shown(cli, aws):
    aws.spot = [("g6.xlarge", "eu-west-1a", "2026-12-01T00:00:00Z", 0.00001)]
    assert costed(cli)["spot_hourly_usd"] is None


def test_an_unknown_price_is_said_to_be_unknown(cli, aws):
    configure(EC2 + 'instance_type = "g6.12xlarge"\n')
    assert "has no known price" in cli("cost").out
    assert costed(cli)["monthly_usd"] is None


def test_the_model_is_priced_on_every_platform_with_the_hours_below_which_sleeping_wins(cli, aws):
    found = costed(cli, "backup")
    prices = {each["platform"]: each["hourly_usd"] for each in found["platforms"]}
    assert {"cloud-run": 1.4209, "ec2": 0.8048}.items() <= prices.items()
    steady = min(each["monthly_usd"] for each in found["platforms"] if each["platform"] != "cloud-run")
    assert found["scale_to_zero_below_hours"] / 24 * 730 * 1.4209 == pytest.approx(steady, rel=0.01)
    assert aws.calls == []


def test_spend_and_hardware_are_those_that_operations_recorded(cli, aws, store, redis_url, monkeypatch):
    monkeypatch.setenv("REDIS_URL", redis_url)
    ledger = Ledger(closed_usd=19.55, hours=20)
    store.put(DeploymentState(id="prod", hardware={"instance_type": "g6.2xlarge"}, ledger=ledger))
    text = cli("cost").out
    for part in ("2 deployments", "about $19.55 for 20 h", "$0.98 an hour on g6.2xlarge"):
        assert part in text


def test_an_external_server_has_no_price(cli, vllm):
    done = cli("cost")
    assert (done.code, "has no known price" in done.out, vllm.calls) == (0, True, [])


def test_fit_marks_what_was_measured_and_names_the_cheapest(cli):
    data = cli("fit gemma-4-12b --json").data
    gpus = {each["gpu"]: each for each in data["gpus"]}
    assert (gpus["L4"]["fits"], gpus["L4"]["measured"]) == (False, True)
    assert (gpus["L40S"]["kv_tokens"], gpus["L40S"]["full_context_requests"]) == (65_877, 8)
    assert (gpus["RTX PRO 6000"]["fits"], gpus["RTX PRO 6000"]["measured"]) == (True, False)
    assert (data["weights_gib"], data["cheapest"]["hardware"]) == (22.83, "g6e.xlarge")


@pytest.mark.parametrize(
    "words", ["gemma-4-e2b --context 16384", "gemma-4-e2b --fp8-cache", "me/gemma-4-e2b-x"]
)
def test_any_other_setting_or_checkpoint_is_an_estimate_and_a_t4_is_never_the_answer(cli, words):
    data = cli(f"fit {words} --json").data
    assert not any(each["measured"] for each in data["gpus"])
    assert data["cheapest"]["gpu"] == "L4"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("gemma-4-12", "Did you mean"),
        ("meta/llama", "size of meta/llama is unknown"),
        ("gemma-4-e2b --context 999999", "at most 131,072"),
    ],
)
def test_fit_refuses_what_it_cannot_know(cli, words, said):
    done = cli(f"fit {words}")
    assert (done.code, said in done.err) == (2, True)


def test_fit_minds_the_gpus_age_and_the_machines_own_memory(cli):
    data = cli("fit gemma-4-e2b --fp8-cache --json").data
    assert [each["gpu"] for each in data["gpus"] if not each["fits"]] == ["T4", "A10G"]
    assert data["ram_gib"] == 9.75
    assert "46.6 GiB of the machine's own memory" in " ".join(cli("fit gemma-4-31b").out.split())
