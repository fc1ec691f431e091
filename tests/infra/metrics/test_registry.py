import pytest

from infra.core.errors import ConfigError
from infra.metrics.base import MetricRef
from infra.settings.loader import load_settings
from tests.support.bot import configure


def test_a_services_metrics_take_its_region_and_the_defaults_take_its_name():
    configure(
        """
        [service_defaults]
        metrics.up = 'prometheus:up{job="{service}"}'
        [services.db]
        region = "eu-west-1"
        metrics.cpu = "cloudwatch:AWS/RDS/CPUUtilization?DBInstanceIdentifier=orders&stat=p99"
        """
    )

    assert load_settings().services["db"].metric_refs() == [
        MetricRef("up", "prometheus", 'up{job="db"}', "eu-west-1"),
        MetricRef(
            "cpu", "cloudwatch", "AWS/RDS/CPUUtilization?DBInstanceIdentifier=orders&stat=p99", "eu-west-1"
        ),
    ]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("rate(a[1m])", "start it with one of prometheus:, cloudwatch:"),
        ("prometheus: ", "say which metric"),
        ("prometheus:rate(a[1m]", "lacks a closing )"),
        ("cloudwatch:CPUUtilization", "needs a namespace"),
        ("cloudwatch:AWS/RDS?DBInstanceIdentifier=orders", "needs a namespace and a metric's name"),
        ("cloudwatch:AWS/RDS/CPUUtilization?orders", "as Name=value"),
        ("cloudwatch:AWS/RDS/CPUUtilization?stat=max", "stat=max is not Average"),
    ],
)
def test_a_wrong_address_is_explained_when_the_configuration_loads(address, cause):
    configure(f"[services.db]\nmetrics.cpu = '{address}'")

    with pytest.raises(ConfigError, match=r"services\.db\.metrics\.cpu is wrong") as raised:
        load_settings()
    assert cause in str(raised.value)
