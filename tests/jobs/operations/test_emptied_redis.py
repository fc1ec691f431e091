import pytest

from tests.support.bot import configure


@pytest.mark.parametrize("platform", ["ec2", "cloud-run", "local"])
def test_with_redis_emptied_status_still_finds_what_we_deployed(runner, platform):
    runner.carry_out("deploy")
    runner.redis.flushall()
    if platform == "local":
        configure("")
    (found,) = runner.data("status")["deployments"]
    assert (found["name"], found["state"] in ("running", "sleeping")) == (runner.name, True)
