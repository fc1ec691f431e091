import pytest

from infra.core.errors import GemmaError, ModelDown, Refused, Unavailable
from infra.platforms.base import StepCall
from infra.platforms.deployment import Observed
from tests.standins.gce import DEFAULT_ACCOUNT
from tests.support.driver import attempt, carry_out, drive, plan_for
from tests.support.rigs.gce import GceRig


@pytest.fixture
def rig(tmp_path):
    with GceRig(tmp_path) as rig:
        yield rig


def change(rig, verb, **keys):
    return drive(rig, verb, rig.changed(**keys), repeat=False)


def first_plan(rig, **keys):
    return rig.platform().plan("deploy", rig.changed(**keys), Observed(state="absent"))


def rules(rig):
    return {"deny" if "denied" in rule else "allow": rule for rule in rig.cloud.firewalls.values()}


def has_address(rig):
    return "accessConfigs" in rig.instance["networkInterfaces"][0]


def test_four_keys_are_enough_and_the_key_stays_in_secret_manager(rig):
    observed = change(rig, "deploy")

    assert (observed.hardware, observed.model, observed.instances) == ("g2-standard-4", "gemma-4-e4b", 1)
    assert rig.instance["labels"] == {"gemma-sre-deployment": "prod"}
    assert rig.vllm.api_key not in str(rig.instance) + observed.model_dump_json()
    assert rig.cloud.policies["gemma-sre-api-key"]["bindings"] == [
        {"role": "roles/secretmanager.secretAccessor", "members": [f"serviceAccount:{DEFAULT_ACCOUNT}"]}
    ]
    assert rig.instance["metadata"]["items"][0]["value"] in rig.platform().render(rig.deployment)


def test_with_cloud_nat_there_is_no_external_address(rig):
    rig.cloud.nat = True

    change(rig, "deploy")

    assert not has_address(rig)
    assert rules(rig).keys() == {"allow"}


def test_an_address_for_downloads_is_closed_before_the_instance_exists(rig):
    plan = plan_for(rig, "deploy")
    rig.cloud.forbidden = {"/instances"}
    assert "Denied" in carry_out(rig, plan).cause
    allow, deny = rules(rig)["allow"], rules(rig)["deny"]
    rig.cloud.forbidden = set()
    assert rig.existing() == 0

    change(rig, "deploy")

    assert has_address(rig)
    assert (allow["sourceRanges"], allow["allowed"][0]["ports"]) == (["35.235.240.0/20"], ["8000"])
    assert (deny["sourceRanges"], deny["denied"]) == (["0.0.0.0/0"], [{"IPProtocol": "all"}])
    assert allow["priority"] < deny["priority"] < 1000
    assert allow["targetTags"] == deny["targetTags"] == rig.instance["tags"]["items"]


def test_without_rights_to_the_firewall_only_a_private_instance_is_made(rig):
    rig.cloud.forbidden = {"firewalls"}

    assert "left open" in attempt(rig, "deploy").cause
    assert rig.existing() == 0

    change(rig, "deploy", external_ip=False)
    assert not has_address(rig)


def test_the_plan_refuses_a_missing_subnet_and_warns_of_no_way_out(rig):
    def warnings(**keys):
        return rig.platform().review(plan_for(rig, "deploy", rig.changed(**keys)))[1]

    with pytest.raises(GemmaError, match="subnetworks/typo"):
        warnings(subnet="typo")
    assert "no Cloud NAT" in warnings(external_ip=False)[0]
    assert warnings() == []
    rig.cloud.nat = True
    assert warnings(external_ip=False) == []


def test_a_subnet_an_account_and_spot_are_honoured(rig):
    account = "gemma@acme.iam.gserviceaccount.com"

    assert change(rig, "deploy", subnet="gpus", service_account=account, spot=True).spot

    assert rig.instance["networkInterfaces"][0]["subnetwork"].endswith("regions/us-central1/subnetworks/gpus")
    assert rules(rig)["allow"]["network"] == "projects/acme/global/networks/private"
    assert rig.instance["serviceAccounts"][0]["email"] == account


def test_source_ranges_change_with_no_restart(rig):
    change(rig, "deploy")
    opened = rig.changed(source_ranges=["10.8.0.0/28"])

    assert "stop" not in [step.name for step in plan_for(rig, "deploy", opened).steps]
    drive(rig, "deploy", opened)

    assert rules(rig)["allow"]["sourceRanges"] == ["35.235.240.0/20", "10.8.0.0/28"]
    assert len(rig.cloud.firewalls) == len(rules(rig)) == 2
    assert plan_for(rig, "deploy", opened).steps == []


def test_new_settings_keep_the_disk_and_other_peoples_metadata(rig):
    change(rig, "deploy")
    number, theirs = rig.instance["id"], {"key": "ssh-keys", "value": "ana:key"}
    rig.instance["metadata"]["items"].append(theirs)

    observed = change(rig, "deploy", context=4096, instance_type="g2-standard-8")

    assert (rig.instance["id"], observed.hardware) == (number, "g2-standard-8")
    assert theirs in rig.instance["metadata"]["items"]
    assert "--max-model-len 4096" in rig.instance["metadata"]["items"][0]["value"]


@pytest.mark.parametrize(("chips", "hourly_usd"), [(1, 2.70), (4, 10.80), (8, 21.60)])
def test_a_tpu_replaces_the_gpu_and_uses_every_chip(rig, chips, hourly_usd):
    change(rig, "deploy")
    tpu = {"instance_type": f"ct6e-standard-{chips}t"}
    plan = plan_for(rig, "scale", rig.changed(**tpu))

    observed = change(rig, "scale", **tpu)

    assert plan.hourly_usd == hourly_usd
    assert plan.changes[0].startswith("Delete the present")
    assert (observed.image, rig.existing()) == ("vllm/vllm-tpu:v0.30.0", 1)
    assert (f"--tensor-parallel-size {chips}" in " ".join(observed.arguments)) == (chips > 1)


def test_a_t4_is_attached_to_an_n1(rig):
    keys = {"model": "gemma-4-e2b", "instance_type": "n1-standard-4"}
    rig.vllm.model = "google/gemma-4-E2B-it"

    change(rig, "deploy", **keys)

    assert rig.instance["guestAccelerators"][0]["acceleratorType"].endswith("/nvidia-tesla-t4")
    assert "--accelerator=type=nvidia-tesla-t4,count=1" in rig.platform().render(rig.changed(**keys))


def test_lack_of_capacity_is_tried_once_and_a_destroy_takes_the_rules_that_are_left(rig):
    rig.cloud.no_capacity = {"g2-standard-4"}
    rig.cloud.firewalls["gemma-sre-prod-theirs"] = theirs = {"name": "gemma-sre-prod-theirs"}

    failure = attempt(rig, "deploy")

    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in failure.cause
    assert "another zone" in failure.fix
    assert sum("error" in each for each in rig.cloud.operations.values()) == 1
    change(rig, "destroy")
    assert list(rig.cloud.firewalls.values()) == [theirs]
    assert plan_for(rig, "destroy").steps == []


def test_a_lost_reply_is_answered_with_the_same_operation(rig):
    rig.cloud.lose_reply("POST", "instances")
    plan = plan_for(rig, "deploy")
    call = StepCall("first", plan, "create", {"external_ip": ""})

    with pytest.raises(Unavailable):
        rig.platform().advance(call)
    waiting = rig.platform().advance(call)

    assert list(waiting.save.values()) == list(rig.cloud.operations)


@pytest.mark.parametrize(
    ("why", "message"), [("preempted", "took back"), ("guestTerminate", "powered itself off")]
)
def test_an_instance_that_nobody_stopped_has_failed_until_it_is_started(rig, why, message):
    change(rig, "deploy", spot=True)
    rig.cloud.power_off(rig.instance, why)

    observed = rig.platform().observe(rig.deployment)

    assert (observed.state, observed.instances) == ("failed", 0)
    with pytest.raises(ModelDown, match=message):
        rig.platform().endpoint(rig.deployment)
    assert change(rig, "start", spot=True).state == "running"
    assert change(rig, "stop", spot=True).state == "stopped"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source_ranges": ["0.0.0.0/0"]}, "not a private range"),
        ({"source_ranges": ["8.8.8.0/24"]}, "not a private range"),
        ({"source_ranges": ["10.0.0.1/8"]}, "not an address range"),
        ({"model": "gemma-4-12b-qat", "instance_type": "ct6e-standard-1t"}, "4-bit"),
        ({"model": "gemma-4-31b", "instance_type": "ct6e-standard-1t"}, "ct6e-standard-4t"),
        ({"model": "s3://weights/gemma-4-e4b"}, "gs://"),
        ({"instance_type": "g2-standard-5"}, "Did you mean"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(rig, keys, message):
    with pytest.raises(Refused, match=message):
        first_plan(rig, **keys)
