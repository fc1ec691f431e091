import pytest

from infra.capacity.base import Increase, Quota
from infra.clouds.aws import aws_client
from infra.core.errors import UsageError
from infra.platforms.cloud_run.capacity import CloudRunQuotas
from infra.settings.loader import load_settings
from infra.store.memory_store import MemoryStore
from tests.standins.google_apis import PROJECT
from tests.standins.service_quotas import ON_DEMAND, error
from tests.standins.wire import Reply
from tests.support.bot import configure
from tests.support.job_runner import toml_table

L4 = "NvidiaL4GpuAllocNoZonalRedundancyPerProjectRegion"
RTX = "NvidiaRtxPro6000GpuAllocNoZonalRedundancyPerProjectRegion"
HERE = ["us-east4", "us-central1"]


def deployment(platform, **keys):
    return toml_table(f"deployments.{platform}", {"platform": platform, "model": "gemma-4-e4b", **keys})


def figures(result):
    return {
        each["label"]: (each["limit"], each["used"], each["room"]["instances"])
        for each in result.data["quotas"]
    }


def machine(zone, kind, gpus=0, status="RUNNING", model="STANDARD"):
    accelerators = [{"acceleratorType": f"zones/{zone}/acceleratorTypes/nvidia-l4", "acceleratorCount": gpus}]
    described = {"zone": zone, "machineType": f"zones/{zone}/machineTypes/{kind}", "status": status}
    return described | {"scheduling": {"provisioningModel": model}, "guestAccelerators": accelerators[:gpus]}


def test_ec2s_vcpus_are_also_said_in_instances_and_only_running_gpu_instances_count(run, quotas, moto):
    configure(deployment("ec2", region="us-east-1"))
    quotas.applied[ON_DEMAND] = 16
    ec2 = aws_client("ec2")
    for kind in ("g4dn.2xlarge", "m5.4xlarge", "g4dn.12xlarge"):
        last = ec2.run_instances(ImageId="ami-12345678", InstanceType=kind, MinCount=1, MaxCount=1)
    ec2.stop_instances(InstanceIds=[last["Instances"][0]["InstanceId"]])

    result, text = run("quota")

    assert figures(result) == {"G instances": (16, 8, 2), "G instances (spot)": (0, 0, 0)}
    assert "16 vCPUs" in text
    assert "2 × g6.xlarge" in text


def test_sagemakers_list_is_paged_through_throttling_and_read_only_once(run, quotas):
    configure(deployment("sagemaker", region="us-east-1"))
    kinds = ("g6.xlarge", "g6e.xlarge", "g7e.2xlarge", "g5.xlarge", "g4dn.xlarge")
    quotas.sagemaker = {f"ml.{kind}": (0, 0) for kind in kinds} | {"ml.g6.xlarge": (4, 1)}
    quotas.faults["ListServiceQuotas"] = [error("TooManyRequestsException")]

    first, second = (run("quota")[0] for _ in range(2))

    assert figures(first)["ml.g6.xlarge"] == (4, 1, 3)
    assert figures(first)["ml.g6e.xlarge"] == (0, 0, 0)
    assert (second.data, quotas.count("ListServiceQuotas")) == (first.data, 4)


def test_cloud_run_is_shown_in_gpus_vcpus_and_gib_with_the_regions_own_value(run, google):
    configure(deployment("cloud-run", project=PROJECT, region="us-east4"))
    google.quotas = {
        L4: [({}, HERE, None)],
        RTX: [({"region": "us-east1"}, ["us-east1"], 9000), ({}, HERE, 3000)],
        "CpuAllocPerProjectRegion": [({"region": "us-east4"}, ["us-east4"], 20_000), ({}, HERE, 1000)],
        "MemAllocPerProjectRegion": [({}, HERE, 40 * 2**30)],
    }
    google.usage = {(RTX, "us-east4"): 1000, ("CpuAllocPerProjectRegion", "us-central1"): 8000}

    result, text = run("quota")

    assert figures(result) == {
        "L4": (None, None, None),
        "CPU": (20, None, 2),
        "Memory": (40, None, 1),
        "RTX PRO 6000": (3, 1, 2),
    }
    assert "40 GiB" in text
    assert "first deployment" in text


def test_compute_engine_counts_gpus_and_tpus_by_region_and_market(run, google):
    configure(deployment("gce", project=PROJECT, zone="us-east4-a"))
    google.quotas = {
        "NVIDIA-L4-GPUS-per-project-region": [({}, HERE, 4)],
        "PREEMPTIBLE-NVIDIA-L4-GPUS-per-project-region": [({}, HERE, -1)],
        "GPUS-ALL-REGIONS-per-project": [({}, ["global"], 5)],
        "TPUS-PER-TPU-FAMILY-per-project-region": [
            ({"region": "us-east4", "tpu_family": "CT5P"}, ["us-east4"], 64),
            ({"region": "us-east4", "tpu_family": "CT6E"}, ["us-east4"], 8),
        ],
    }
    google.instances = [
        machine("us-east4-a", "g2-standard-24", 2),
        machine("us-east4-b", "g2-standard-4", 1, model="SPOT"),
        machine("us-east4-a", "g2-standard-4", 1, status="TERMINATED"),
        machine("us-central1-a", "g2-standard-4", 1),
        machine("us-east4-a", "ct6e-standard-4t"),
    ]

    result, text = run("quota")

    found = figures(result)
    assert (found["L4"], found["L4 (spot)"], found["All GPUs"]) == ((4, 2, 2), (-1, 1, None), (5, 4, 1))
    assert (found["TPU v6e"], found["TPU v6e (spot)"]) == ((8, 4, 4), (0, 0, 0))
    assert "unlimited" in text


def test_a_cloud_that_fails_costs_one_line_and_a_use_that_is_denied_keeps_its_limit(run, quotas, google):
    configure(
        deployment("ec2", region="us-east-1") + deployment("cloud-run", project="other", region="us-east4")
    )

    result, text = run("quota")

    (failure,) = result.data["failures"]
    assert failure.startswith("cloud-run in us-east4 of other: Could not read")
    assert failure in text
    assert (result.ok, figures(result)["G instances"]) == (True, (8, None, 2))


def test_a_reply_that_makes_no_sense_costs_one_line_too(run, quotas):
    configure(deployment("ec2", region="us-east-1"))
    quotas.faults["GetServiceQuota"] = [Reply({})]

    assert "ec2 in us-east-1: Its reply was not understood" in run("quota")[1]


def test_plain_moto_and_a_named_region_need_no_deployment(run, moto, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_SERVICE_QUOTAS")

    result, _ = run("quota --region eu-west-1")

    places = [each.partition(":")[0] for each in result.data["failures"]]
    assert (result.ok, places) == (False, ["ec2 in eu-west-1", "sagemaker in eu-west-1"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Give --region"),
        ("--region us-east4", "Give --project"),
        ("--project my-project", "Give --region"),
        ("--region us-east-1 --project my-project", "no projects"),
        ("--region us-east4/../x", "write it like"),
        ("--project a/b", "project's id"),
    ],
)
def test_an_unclear_place_is_explained(run, words, said):
    with pytest.raises(UsageError, match=said):
        run(f"quota {words}")


def test_googles_one_preference_is_changed_once_and_never_lowered_while_it_is_pending(google):
    google.quotas[L4] = [({}, HERE, 3)]
    which = {"service": "run.googleapis.com", "quotaId": L4, "dimensions": {"region": "us-east4"}}
    google.preferences = {str(n): {"name": f"x/{n}", "quotaId": "Other"} for n in range(3)}
    google.preferences["theirs"] = which | {"name": "x/theirs", "quotaConfig": {"preferredValue": "3"}}
    quota = Quota("cloud-run", "us-east4", PROJECT, L4, "L4", "GPU")
    api = CloudRunQuotas(load_settings().env, MemoryStore())

    def ask(to, key):
        return api.request(Increase(quota=quota, to=to, email="sre@example.com"), key, 0)

    assert {ask(8, "first"), ask(5, "second")} == {"theirs"}
    google.preferences["theirs"]["reconciling"] = False
    ask(8, "first")

    assert [each["quotaConfig"]["preferredValue"] for each in google.filings] == ["8"]
