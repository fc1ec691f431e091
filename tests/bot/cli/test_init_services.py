import json
import os
from pathlib import Path

import pytest
import yaml

from infra.settings.loader import load_settings
from tests.standins.cloud_run import CloudRun, Hosted
from tests.standins.cloudwatch import CloudWatch
from tests.support.outage import CAUSE, outage
from tests.support.rigs.kubernetes import workload
from tests.support.rigs.rig import rig_for


@pytest.fixture
def cloudwatch(monkeypatch):
    with CloudWatch() as logs:
        monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDWATCH_LOGS", logs.url)
        for group in ("/aws/lambda/Mailer", "/aws/rds/instance/orders/postgresql", "/staging/checkout"):
            logs.add(group)
        logs.add("/ecs/checkout", outage(lines=200))
        yield logs


@pytest.fixture
def answer(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w") as keyboard:
        monkeypatch.setattr("sys.stdin", stdin)
        yield lambda text: print(text, file=keyboard, flush=True)


def services():
    return {name: service.logs for name, service in load_settings().services.items()}


def test_a_chosen_log_group_becomes_a_service_that_can_be_triaged_at_once(cli, cloudwatch, answer):
    answer("checkout")

    assert "logs checkout" in cli("init")[1]
    assert services() == {"checkout": ("cloudwatch:/ecs/checkout",)}
    assert CAUSE in cli("logs", "checkout", "--no-model")[1]


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("", []),
        ("1, 3 - 4", ["mailer", "checkout", "staging-checkout"]),
        ("Orders 2", ["orders"]),
        ("ALL", ["mailer", "orders", "checkout", "staging-checkout"]),
    ],
)
def test_logs_are_chosen_by_number_or_name(cli, cloudwatch, answer, typed, added):
    answer(typed)
    assert (cli("init")[0], list(services())) == (0, added)


@pytest.mark.parametrize("typed", ["0", "1 5", "chekout"])
def test_a_choice_that_is_not_in_the_list_adds_nothing(cli, cloudwatch, answer, typed):
    answer(typed)
    assert (cli("init")[0], services()) == (2, {})


def test_an_existing_file_is_only_added_to_and_its_services_are_not_offered(cli, cloudwatch):
    mine = '# ours\n[services.mailer]\nlogs = ["cloudwatch:/ecs/checkout"]'
    Path("gemma-sre.toml").write_text(mine)

    assert json.loads(cli("init", "--json")[1])["added"] == []
    assert json.loads(cli("init", "--json", "--yes")[1])["added"] == ["lambda-mailer", "orders", "checkout"]
    assert Path("gemma-sre.toml").read_text().startswith(mine)
    assert services()["checkout"] == ("cloudwatch:/staging/checkout",)


def test_cloud_run_services_of_every_region_are_found_and_each_other_cloud_costs_a_line(cli, monkeypatch):
    with CloudRun() as run:
        monkeypatch.setenv("GEMMA_SRE_GCP_ENDPOINT", run.url)
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme-prod")
        for region in ("us-east4", "europe-west1"):
            name = f"projects/acme-prod/locations/{region}/services/api"
            run.hosted[name] = Hosted(name)
        told = json.loads(cli("init", "--json", "--yes")[1])

    assert [problem.partition(":")[0] for problem in told["problems"]] == ["CloudWatch Logs", "Kubernetes"]
    service = load_settings().services["api-europe-west1"]
    assert (service.project, 'location="europe-west1"' in service.logs[0]) == ("acme-prod", True)


@pytest.mark.slow
def test_workloads_are_found_with_the_documented_role_in_its_own_namespace(cli, tmp_path, monkeypatch):
    with rig_for("kubernetes", tmp_path) as rig:
        rig.plane.post(f"{rig.apps}/deployments", workload("checkout", replicas=0))
        kubeconfig = Path(rig.plane.kubeconfig(rig.plane.account(rig.namespace, "gemma-sre-logs")))
        document = yaml.safe_load(kubeconfig.read_text())
        document["contexts"][0]["context"]["namespace"] = rig.namespace
        (tmp_path / "own").write_text(yaml.safe_dump(document))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "own"))

        found = json.loads(cli("init", "--json")[1])["found"]

    assert found == {"checkout": f"k8s:{rig.namespace}/deployment/checkout"}
