"""What `config` prints and what a plan says, with no cluster."""

import json
import subprocess
import sys

import pytest
import yaml

from agents.known_failures.fixes import actions_for
from agents.known_failures.matching import recognise_id
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.kubernetes.platform import KubernetesPlatform
from tests.support.bot import configure, shell_json

PLATFORM = KubernetesPlatform(env=None)
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def deployment(**keys):
    given = {"name": "prod", "platform": "kubernetes", "model": "gemma-4-12b-qat", "namespace": "gemma"}
    return Deployment(**given | keys)


def objects(**keys):
    return {each["kind"]: each for each in yaml.safe_load_all(PLATFORM.render(deployment(**keys)))}


def pod(**keys):
    return objects(**keys)["Deployment"]["spec"]["template"]["spec"]


def flag(name, **keys):
    arguments = pod(**keys)["containers"][0]["args"]
    return arguments[arguments.index(name) + 1]


def plan(**keys):
    return PLATFORM.plan("deploy", deployment(**keys), Observed(state="absent"))


def test_three_keys_are_enough_for_config_to_print_the_manifests():
    configure('[deployments.prod]\nplatform = "kubernetes"\nmodel = "gemma-4-e4b"\nnamespace = "ml"\n')

    printed = shell_json("config", env={"HF_TOKEN": "hf_private", "VLLM_API_KEY": "sk-private"})["config"]

    assert [each["kind"] for each in yaml.safe_load_all(printed)] == ["Service", "Deployment"]
    assert "private" not in printed


def test_the_server_is_private_probed_and_has_shared_memory():
    found, spec = objects(), pod()
    (container,) = spec["containers"]
    startup = container["startupProbe"]

    assert found["Service"]["spec"]["type"] == "ClusterIP"
    assert found["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert spec["enableServiceLinks"] is False
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert startup["periodSeconds"] * startup["failureThreshold"] >= 15 * 60
    assert container["volumeMounts"] == [{"name": "shm", "mountPath": "/dev/shm"}]
    assert spec["volumes"][0]["emptyDir"]["medium"] == "Memory"
    assert {each["name"]: list(each["valueFrom"]) for each in container["env"]} == {
        "VLLM_API_KEY": ["secretKeyRef"],
        "HF_TOKEN": ["secretKeyRef"],
    }


@pytest.mark.parametrize(
    ("keys", "selector"),
    [
        ({}, {}),
        ({"instance_type": "g6e.2xlarge"}, {INSTANCE_TYPE: "g6e.2xlarge"}),
        (
            {"nodes": "karpenter", "cluster": "c"},
            {INSTANCE_TYPE: "g6.xlarge", "karpenter.sh/nodepool": "gemma-prod.gemma"},
        ),
        (
            {"nodes": "node-group", "cluster": "c", "spot": True},
            {INSTANCE_TYPE: "g6.xlarge", "eks.amazonaws.com/capacityType": "SPOT"},
        ),
        ({"nodes": "gke"}, {"gke-accelerator": "nvidia-l4", "gke-gpu-driver-version": "latest"}),
        (
            {"gpu": "rtx-pro-6000", "spot": True},
            {
                "gke-accelerator": "nvidia-rtx-pro-6000",
                "gke-gpu-driver-version": "latest",
                "gke-spot": "true",
            },
        ),
    ],
)
def test_pods_select_nodes_in_the_way_of_their_cluster(keys, selector):
    found = pod(**keys).get("nodeSelector", {})

    assert {key.removeprefix("cloud.google.com/"): value for key, value in found.items()} == selector


def test_a_pod_that_may_land_anywhere_is_priced_as_on_the_dearest_node_and_says_so():
    loose, pinned = plan(), plan(nodes="gke")

    assert (loose.target.instance_type, loose.target.gpu, loose.hourly_usd) == (None, None, 3.363)
    assert plan(hourly_usd={"g6.xlarge": 0.5}).hourly_usd == 0.5
    assert "may land on any GPU" in " ".join(loose.warnings)
    assert (pinned.target.gpu, pinned.hourly_usd, pinned.warnings) == ("l4", 0.7045, [])


def test_karpenter_gets_spot_raid0_and_no_more_gpus_than_were_priced():
    found = objects(nodes="karpenter", cluster="prod", spot=True, min=2, instance_type="g6.12xlarge")
    pool, node_class = found["NodePool"]["spec"], found["EC2NodeClass"]["spec"]

    assert {each["key"]: each["values"] for each in pool["template"]["spec"]["requirements"]} == {
        INSTANCE_TYPE: ["g6.12xlarge"],
        "karpenter.sh/capacity-type": ["spot", "on-demand"],
    }
    assert pool["limits"] == {"nvidia.com/gpu": "8"}
    assert (node_class["instanceStorePolicy"], node_class["role"]) == ("RAID0", "KarpenterNodeRole-prod")
    assert "associatePublicIPAddress" not in node_class  # in a public subnet, false leaves no way out


def test_the_command_for_a_node_group_is_in_the_config_and_in_the_plan():
    keys = {"nodes": "node-group", "cluster": "prod", "instance_type": "g6e.2xlarge", "spot": True}

    for text in (PLATFORM.render(deployment(**keys)), " ".join(plan(**keys).warnings)):
        assert "eksctl create nodegroup --cluster prod" in text
        assert "--instance-types g6e.2xlarge --spot" in text


@pytest.mark.parametrize("model", ["s3://weights/gemma-4-E4B-it", "gs://weights/gemma-4-E4B-it"])
def test_weights_in_a_bucket_are_streamed_and_need_no_disk(model):
    spec = pod(model=model, service_account="reader")

    assert flag("--load-format", model=model) == "runai_streamer"
    assert spec["serviceAccountName"] == "reader"
    assert "ephemeral-storage" not in spec["containers"][0]["resources"]["requests"]


@pytest.mark.parametrize(("place", "kind"), [("node", "hostPath"), ("pvc/cache", "persistentVolumeClaim")])
def test_the_compile_cache_is_mounted_where_vllm_is_told_to_look(place, kind):
    spec = pod(compile_cache=place)
    (container,) = spec["containers"]

    assert kind in spec["volumes"][1]
    assert {"name": "VLLM_CACHE_ROOT", "value": container["volumeMounts"][1]["mountPath"]} in container["env"]


@pytest.mark.parametrize(
    ("model", "draft"),
    [
        ("nvidia/Gemma-4-31B-IT-NVFP4", "31B-it"),
        ("acme/gemma-4-31b-awq", "31B-it"),
        ("gemma-4-12b-qat", "12B-it-qat-q4_0-unquantized"),
        ("google/gemma-4-E4B-it-qat-q4_0-unquantized", "E4B-it-qat-q4_0-unquantized"),
        ("xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct", "26B-A4B-it-qat-q4_0-unquantized"),
    ],
)
def test_mtp_uses_the_assistant_of_the_same_size_and_training(model, draft):
    speculation = json.loads(flag("--speculative-config", model=model, mtp=True))

    assert speculation == {"model": f"google/gemma-4-{draft}-assistant", "num_speculative_tokens": 4}


@pytest.mark.parametrize("model", ["nvidia/Gemma-4-31B-IT-NVFP4", "RedHatAI/gemma-4-31B-it-FP8-dynamic"])
@pytest.mark.parametrize("instance_type", ["g6e.2xlarge", "g7e.2xlarge"])
def test_quantised_checkpoints_fit_l40s_and_blackwell_and_name_their_own_method(model, instance_type):
    warnings = " ".join(plan(model=model, instance_type=instance_type).warnings)

    assert "--quantization" not in pod(model=model, instance_type=instance_type)["containers"][0]["args"]
    assert "does not fit" not in warnings
    assert ("no FP4 units" in warnings) == ("NVFP4" in model and instance_type == "g6e.2xlarge")


def test_an_argument_stays_text_rather_than_naming_a_variable_of_the_pod():
    assert flag("--chat-template", vllm_args=["--chat-template", "$(HF_TOKEN)"]) == "$$(HF_TOKEN)"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"spot": True}, "Set `nodes`"),
        ({"nodes": "karpenter"}, "name of the EKS cluster"),
        ({"cluster": "prod"}, "kube_context"),
        ({"node_role": "nodes"}, "only for Karpenter"),
        ({"gpu": "l4", "instance_type": "g6.xlarge"}, "Set only"),
        ({"gpu": "l4", "nodes": "karpenter", "cluster": "c"}, "GKE"),
        ({"min": 0}, "stop prod"),
        ({"model": "acme/mystery", "mtp": True}, "no draft model"),
        ({"model": "gemma-4-31b-qat", "gpu": "l4"}, "It fits rtx-pro-6000"),
    ],
)
def test_what_cannot_work_is_refused_with_a_way_forward(keys, message):
    with pytest.raises(Refused, match=message):
        plan(**keys)


@pytest.mark.parametrize(
    "keys", [{"namespace": "My/Team"}, {"compile_cache": "/tmp"}, {"region": "us-east-1"}]
)
def test_a_value_that_kubernetes_would_not_take_is_an_error_that_names_its_key(keys):
    with pytest.raises(ValueError, match=f"`{next(iter(keys))}`"):
        deployment(**keys)


def test_the_remedy_for_too_little_memory_on_gke_is_another_of_its_gpus():
    recognised = recognise_id("gpu-memory-at-load")

    actions = actions_for(recognised, deployment(gpu="l4"), None)

    assert {"gpu": "rtx-pro-6000"} in [action.overrides for action in actions]


def test_without_the_client_config_works_and_the_rest_says_what_to_install():
    configure('[deployments.prod]\nplatform = "kubernetes"\nmodel = "gemma-4-e4b"\nnamespace = "ml"\n')
    program = "import sys; sys.modules['kubernetes'] = None; from bot.cli.app import main; sys.exit(main())"

    config, logs = (
        subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
        for words in (["config"], ["logs", "prod", "--no-model"])
    )

    assert "kind: Deployment" in config.stdout
    assert "'.[all]'" in logs.stdout + logs.stderr
    assert logs.returncode
