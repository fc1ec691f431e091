"""`max_hourly_usd` as it is by default, and `hourly_usd`."""

import pytest

from bot.mcp.tools import call_tool
from infra.core.errors import ConfigError, Refused, UsageError
from jobs.operations.record import Operation
from jobs.runtime.approval import Policy

UNLIMITED = {"max_hourly_usd": 1000}


def price(runner, text="deploy"):
    return runner.data(f"{text} --dry-run")["plan"]["hourly_usd"]


@pytest.mark.parametrize(
    ("platform", "keys"),
    [
        ("sagemaker", {"min": 100}),
        ("sagemaker", {"min": 10, "fallback_instance_types": ["ml.g6e.xlarge"]}),
        ("cloud-run", {"max": 15}),
        ("gce", {"instance_type": "ct6e-standard-8t"}),
        pytest.param("kubernetes", {"max": 30}, marks=pytest.mark.slow),
    ],
)
def test_by_default_the_dearest_case_may_cost_20_dollars(runner, keys):
    runner.configure(**keys)

    with pytest.raises(Refused, match=r"above max_hourly_usd \(\$20.00\)"):
        price(runner)
    runner.configure(UNLIMITED, **keys)
    assert price(runner) > 20


@pytest.mark.parametrize(
    ("platform", "keys", "unpriced", "total"),
    [
        ("ec2", {"instance_type": "g6.4xlarge"}, "g6.4xlarge", 3),
        ("sagemaker", {"min": 2, "fallback_instance_types": ["ml.g6.4xlarge"]}, "ml.g6.4xlarge", 6),
    ],
)
def test_unpriced_hardware_is_refused_until_its_price_is_stated(runner, keys, unpriced, total):
    runner.configure(**keys)

    assert f'hourly_usd = {{ "{unpriced}" = ' in runner.say("deploy").visible
    runner.configure(**keys, hourly_usd={unpriced: 3})
    assert price(runner) == total


def test_a_stated_price_is_for_its_own_hardware_and_counts_everywhere(runner):
    runner.configure(instance_type="g6.4xlarge", hourly_usd=1.5)
    runner.carry_out("deploy")

    assert runner.data("status")["deployments"][0]["hourly_usd"] == 1.5
    assert runner.data("cost")["deployments"][0]["hourly_usd"] == 1.5
    with pytest.raises(Refused, match=r"no price for g6\.16xlarge"):
        price(runner, "deploy --instance-type g6.16xlarge")
    runner.configure(hourly_usd=1.5)
    with pytest.raises(ConfigError, match="say which hardware"):
        price(runner)


@pytest.mark.parametrize(
    ("platform", "keys", "down", "up"),
    [
        ("sagemaker", {"min": 3}, "--min 2", "--min 4"),
        ("cloud-run", {"min": 1, "max": 3}, "--max 2", "--min 2"),
        ("cloud-run", {"min": 2, "max": 3}, "--min 1", "--max 4"),
        ("cloud-run", {"min": 1, "max": 3}, "--max 1", "--min 2 --max 2"),
        ("ec2", {"instance_type": "g6.2xlarge"}, "--instance-type g6.xlarge", "--instance-type g6e.xlarge"),
    ],
)
def test_what_runs_above_the_cap_can_be_scaled_down_but_not_up(runner, keys, down, up):
    runner.configure(**keys)
    runner.carry_out("deploy")
    runner.configure({"max_hourly_usd": 0.5}, **keys)

    assert "above max_hourly_usd" in runner.say(f"scale {up}").visible
    runner.carry_out(f"scale {down}")


@pytest.mark.parametrize("platform", ["sagemaker"])
def test_what_runs_on_unpriced_hardware_can_be_scaled_down_but_not_up(runner):
    keys = {"instance_type": "ml.g6.4xlarge", "min": 3}
    runner.configure(**keys, hourly_usd=2)
    runner.carry_out("deploy")
    runner.configure(**keys)

    for change in ("--min 4", "--min 2 --instance-type ml.g6.16xlarge"):
        assert "is unknown" in runner.say(f"scale {change}").visible
    runner.carry_out("scale --min 2")
    runner.carry_out("destroy prod")


@pytest.mark.parametrize("platform", ["sagemaker"])
def test_a_plan_that_was_stored_with_no_cap_is_held_to_the_default(runner):
    runner.configure(UNLIMITED, min=100)
    message = runner.say("deploy")
    runner.store.put(Operation(**dict(runner.latest()) | {"policy": Policy()}))
    runner.configure(min=100)

    runner.click(message, "Approve")
    assert "$20.00" in runner.ephemerals()[0]


@pytest.mark.parametrize("platform", ["local"])
def test_local_is_free(runner):
    runner.configure({"max_hourly_usd": 0})

    assert price(runner) == 0


@pytest.mark.parametrize("platform", ["local"])
def test_a_ttl_needs_its_unit_wherever_it_is_given(runner):
    with pytest.raises(UsageError, match="8 has no unit"):
        runner.typed("deploy --ttl 8")
    assert "8 has no unit" in call_tool(None, "deploy", {"ttl": 8, "dry_run": True}, print).text
    assert runner.data("deploy --ttl 8h --dry-run")["plan"]["overrides"] == {"ttl": 28_800}
