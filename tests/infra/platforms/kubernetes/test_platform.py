"""The kubernetes platform against a real control plane, beyond the contract."""

import base64

import pytest

from infra.core.errors import ModelCold, ModelDown, Refused
from infra.platforms.base import Failed, StepCall
from infra.platforms.kubernetes.names import cluster_of
from infra.platforms.kubernetes.nodes import node_class
from tests.standins.kubelet import OUT_OF_MEMORY
from tests.support.driver import attempt, carry_out, drive, plan_for
from tests.support.processes import wait_for
from tests.support.rigs.kubernetes import workload
from tests.support.rigs.rig import rig_for

pytestmark = pytest.mark.slow

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
KARPENTER = {
    "NodePool": ("karpenter.sh", "nodepools"),
    "EC2NodeClass": ("karpenter.k8s.aws", "ec2nodeclasses"),
}
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def rig(tmp_path):
    with rig_for("kubernetes", tmp_path) as rig:
        yield rig


def sign_in(rig, monkeypatch, token):
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(token))


def applied(rig, deployment=None):
    """Applies a deploy, and returns a function that takes one call of waiting for it."""
    plan = plan_for(rig, "deploy", deployment)
    rig.platform().advance(StepCall("op", plan, "apply", {}))
    return lambda: rig.platform().advance(StepCall("op", plan, "await", {}))


def observed(rig):
    return rig.platform().observe(rig.deployment)


def pod_names(rig):
    return {pod["metadata"]["name"] for pod in rig.pods()}


def test_the_server_takes_every_option_and_then_finds_nothing_to_change(rig):
    rig.plane.post(f"{rig.core}/serviceaccounts", {"metadata": {"name": "reader"}})
    gke = {"gke-accelerator": "nvidia-l4", "gke-gpu-driver-version": "latest", "gke-spot": "true"}
    rig.kubelet.add_node({f"cloud.google.com/{key}": value for key, value in gke.items()})
    everything = rig.changed(
        model="gs://weights/gemma-4-E4B-it",
        nodes="gke",
        spot=True,
        mtp=True,
        compile_cache="node",
        service_account="reader",
        vllm_args=["--chat-template", "$(HF_TOKEN)"],
    )

    found = drive(rig, "deploy", everything)

    assert (found.hardware, found.spot, found.arguments[-1]) == ("l4", True, "$(HF_TOKEN)")
    assert plan_for(rig, "deploy", everything).steps == []
    live = rig.plane.get(f"{rig.apps}/deployments/gemma-prod")
    assert ("gemma-sre", "Apply") in {
        (each["manager"], each["operation"]) for each in live["metadata"]["managedFields"]
    }


def test_the_key_is_made_once_and_is_only_in_its_secret(rig):
    drive(rig, "deploy")
    key = base64.b64decode(rig.plane.get(f"{rig.core}/secrets/gemma-prod")["data"]["api-key"]).decode()

    shown = [
        drive(rig, "restart"),
        plan_for(rig, "restart"),
        rig.pods(),
        rig.platform().render(rig.deployment),
    ]

    assert rig.platform().endpoint(rig.deployment).headers() == {"Authorization": f"Bearer {key}"}
    assert key not in repr(shown)


def test_a_lost_key_and_an_opened_service_are_mended_by_a_deploy(rig):
    drive(rig, "deploy")
    rig.plane.delete(f"{rig.core}/secrets/gemma-prod")
    rig.plane.patch(f"{rig.core}/services/gemma-prod", {"spec": {"type": "NodePort"}})
    assert "opened its Service" in observed(rig).detail
    with pytest.raises(ModelDown, match="restart"):
        rig.platform().endpoint(rig.deployment)

    drive(rig, "deploy")

    assert rig.plane.get(f"{rig.core}/services/gemma-prod")["spec"]["type"] == "ClusterIP"


def test_scaling_keeps_the_pods_and_a_start_brings_back_as_many(rig):
    drive(rig, "deploy")
    first = pod_names(rig)

    assert drive(rig, "scale", rig.changed(min=2, context=4096)).instances == 2
    assert first < pod_names(rig)
    drive(rig, "stop")
    assert drive(rig, "start").instances == 2
    assert "8192" in drive(rig, "scale", rig.changed(max=1)).arguments
    wait_for(lambda: len(rig.pods()) == 1, "one pod")


def test_a_change_of_machine_and_its_rollback_never_hold_two_gpus(rig):
    large = rig.kubelet.add_node({INSTANCE_TYPE: "g6e.xlarge"})
    drive(rig, "deploy", rig.changed(instance_type="g6.xlarge"))

    drive(rig, "scale", rig.changed(instance_type="g6e.xlarge"))
    assert [pod["spec"]["nodeName"] for pod in rig.pods()] == [large]

    assert plan_for(rig, "rollback").hourly_usd == 0.8048
    assert drive(rig, "rollback").hardware == "g6.xlarge"
    assert rig.kubelet.most_pods == 1


def test_a_rollback_passes_over_restarts_and_revisions_that_never_worked(rig):
    drive(rig, "deploy")
    drive(rig, "restart")
    with pytest.raises(Refused, match="no earlier revision"):
        plan_for(rig, "rollback")
    rig.break_server()
    assert attempt(rig, "deploy", rig.changed(context=2048))
    assert attempt(rig, "deploy", rig.changed(context=1024))
    rig.kubelet.fate = "ready"

    assert "8192" in drive(rig, "rollback").arguments


def test_undoing_a_scale_that_failed_keeps_the_pod_that_works(rig):
    drive(rig, "deploy")
    working = pod_names(rig)
    rig.break_server()
    assert attempt(rig, "scale", rig.changed(min=2))

    drive(rig, "scale", rig.changed(min=1))

    wait_for(lambda: pod_names(rig) == working, "the other pod to go")


def test_karpenter_in_the_file_but_not_in_the_role_fails_the_deploy_and_not_a_stop(rig):
    drive(rig, "deploy")
    edited = rig.changed(nodes="karpenter", cluster="prod")

    with pytest.raises(Refused, match='cannot get resource "ec2nodeclasses"'):
        attempt(rig, "deploy", edited)

    assert observed(rig).state == "running"
    assert drive(rig, "stop", edited).state == "stopped"


def test_with_two_pods_a_failed_deploy_leaves_one_serving(rig):
    drive(rig, "deploy", rig.changed(min=2))
    rig.break_server()

    failure = attempt(rig, "deploy", rig.changed(min=2, context=4096))

    found = observed(rig)
    assert "CrashLoopBackOff" in failure.cause
    assert found.state == "running"
    assert found.detail.startswith("Pods ready: 1 of 2.")
    assert OUT_OF_MEMORY in found.detail


@pytest.mark.parametrize(
    ("fate", "keys", "cause", "fix"),
    [
        ("crashing", {}, f"CrashLoopBackOff (Error, exit code 1, restarts: 1): {OUT_OF_MEMORY}", "logs prod"),
        (
            "unpullable",
            {"image": "vllm/typo:v1"},
            'Failed to pull image "vllm/typo:v1": not found',
            "`image`",
        ),
        ("ready", {"hf_token_secret": "hub"}, 'secret "hub" not found', "Make the Secret"),
        ("ready", {"service_account": "nobody"}, 'serviceaccount "nobody" not found', "service account"),
    ],
)
def test_a_pod_that_cannot_run_fails_the_deploy_in_the_clusters_words(rig, fate, keys, cause, fix):
    rig.kubelet.fate = fate

    failure = attempt(rig, "deploy", rig.changed(**keys))

    assert cause in failure.cause
    assert fix in failure.fix
    assert (observed(rig).state, observed(rig).detail) == ("failed", failure.cause)
    rig.kubelet.fate = "ready"
    assert drive(rig, "deploy").state == "running"


def test_a_policy_that_forbids_the_pod_is_quoted(rig):
    rig.plane.patch(rig.core, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
    drive(rig, "deploy")

    failure = attempt(rig, "deploy", rig.changed(compile_cache="node"))

    assert 'violates PodSecurity "baseline:latest": hostPath' in failure.cause
    assert "pvc/NAME" in failure.fix


def test_a_pod_with_no_node_waits_with_the_schedulers_reason_and_bills_nothing(rig):
    call = applied(rig, rig.changed(instance_type="g7e.2xlarge"))

    wait_for(lambda: "didn't match Pod's node affinity/selector" in call().note, "the scheduler")

    assert (observed(rig).state, observed(rig).instances) == ("starting", 0)
    with pytest.raises(ModelCold, match="Unschedulable"):
        rig.platform().endpoint(rig.deployment)
    rig.kubelet.add_node({INSTANCE_TYPE: "g7e.2xlarge"})
    wait_for(lambda: observed(rig).state == "running", "the new node")


def test_a_rollout_that_passes_its_deadline_fails_with_the_last_reason(rig):
    call = applied(rig, rig.changed(instance_type="g7e.2xlarge"))
    wait_for(lambda: "Unschedulable" in call().note, "the scheduler")
    rig.plane.patch(f"{rig.apps}/deployments/gemma-prod", {"spec": {"progressDeadlineSeconds": 1}})

    wait_for(lambda: isinstance(call(), Failed), "the deadline")

    assert "timed out progressing" in call().cause
    assert "device plugin" in call().fix


def test_one_crash_is_a_note_and_a_second_fails_even_while_it_is_loading_again(rig):
    rig.kubelet.fate = "loading"
    call = applied(rig)
    (pod,) = rig.kubelet.started(rig.namespace)
    killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}

    rig.kubelet.report(pod, {"running": {}}, killed, restarts=1)
    assert "OOMKilled, exit code 137" in call().note
    rig.kubelet.report(pod, {"running": {}}, killed, restarts=2)
    assert "larger machine" in call().fix


@pytest.mark.parametrize(
    ("collection", "spec"), [("services", {"spec": {"ports": [{"port": 80}]}}), ("secrets", {"data": {}})]
)
def test_a_namesake_that_appears_after_the_plan_stops_it_and_outlives_a_destroy(rig, collection, spec):
    plan = plan_for(rig, "deploy")
    planted = rig.plane.post(f"{rig.core}/{collection}", {"metadata": {"name": "gemma-prod"}, **spec})

    for act in (lambda: carry_out(rig, plan), lambda: plan_for(rig, "deploy")):
        with pytest.raises(Refused, match="left alone"):
            act()
    drive(rig, "destroy")

    assert rig.plane.items(f"{rig.core}/services") + rig.plane.items(f"{rig.core}/secrets") == [
        {key: value for key, value in planted.items() if key not in ("kind", "apiVersion")}
    ]
    assert rig.existing() == 0


def test_destroy_removes_all_that_is_ours_and_leaves_the_neighbours(rig):
    rig.plane.post(f"{rig.apps}/deployments", workload("shop"))
    drive(rig, "deploy")

    drive(rig, "destroy")

    assert rig.plane.items(f"{rig.core}/services") + rig.plane.items(f"{rig.core}/secrets") == []
    assert [each["metadata"]["labels"]["app"] for each in rig.plane.items(f"{rig.apps}/replicasets")] == [
        "shop"
    ]


def test_a_missing_namespace_is_made_by_an_account_that_may(rig, monkeypatch):
    elsewhere = rig.changed(namespace=f"{rig.namespace}-new")
    with pytest.raises(Refused, match="cannot get resource"):
        plan_for(rig, "deploy", elsewhere)
    sign_in(rig, monkeypatch, rig.plane.token)

    assert plan_for(rig, "deploy", elsewhere).changes[0] == f"Create the namespace {elsewhere.namespace}"
    assert drive(rig, "deploy", elsewhere).state == "running"
    assert drive(rig, "destroy", elsewhere).state == "absent"


def define(plane, kind):
    """Without Karpenter's schema: this shows when its objects are made, not that they are valid."""
    group, plural = KARPENTER[kind]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    plane.post(DEFINITIONS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    wait_for(lambda: plane.get(f"/apis/{group}/v1/{plural}"), kind)
    return f"/apis/{group}/v1/{plural}"


def test_a_node_pool_follows_the_pods_and_goes_with_them(rig, monkeypatch):
    sign_in(rig, monkeypatch, rig.plane.account(rig.namespace, "gemma-sre-deploy", "gemma-sre-karpenter"))
    rig.deployment = rig.changed(nodes="karpenter", cluster="prod", spot=True)
    with pytest.raises(Refused, match="Install Karpenter"):
        attempt(rig, "deploy")
    pools, classes = (define(rig.plane, kind) for kind in KARPENTER)
    rig.kubelet.add_node({INSTANCE_TYPE: "g6.xlarge", "karpenter.sh/nodepool": f"gemma-prod.{rig.namespace}"})

    drive(rig, "deploy")
    released = node_class(rig.deployment)
    released["spec"]["associatePublicIPAddress"] = False
    cluster_of(rig.deployment).apply(released, over=None)
    drive(rig, "scale", rig.changed(min=2))
    assert [pool["spec"]["limits"] for pool in rig.plane.items(pools)] == [{"nvidia.com/gpu": "2"}]
    assert rig.plane.items(classes)[0]["spec"] == released["spec"], "or Karpenter replaces nodes that serve"

    drive(rig, "stop")
    drive(rig, "start")
    assert rig.plane.items(classes)[0]["spec"] == node_class(rig.deployment)["spec"]

    drive(rig, "destroy", rig.changed(nodes=None, cluster=None, spot=False))
    assert rig.plane.items(pools) + rig.plane.items(classes) == []
