"""Pod state as evidence, through a real API server, scheduler and controllers."""

import time

import pytest

from agents.correlation import correlate
from agents.known_failures.matching import recognise
from agents.sampling.collect import read_service
from bot.doctor.sources import _read as doctor
from infra.logsources.base import LogRef, Window
from infra.logsources.kubernetes import KubernetesLog
from jobs.runtime.views.evidence import verdict
from tests.standins.kubelet import stamp
from tests.support.processes import wait_for
from tests.support.rigs.kubernetes import log_reader, run, workload

pytestmark = pytest.mark.slow
BACKING_OFF = {
    "waiting": {"reason": "CrashLoopBackOff", "message": "back-off 40s restarting failed container"}
}
RUNNING = {"running": {}}
ERROR = 'ERROR query failed: column "sku" does not exist'


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with log_reader(tmp_path, monkeypatch) as rig:
        yield rig


def source(rig, name="checkout"):
    return KubernetesLog(LogRef("k8s", f"{rig.namespace}/{name}"))


def analysis(rig, name="checkout", alert="", until=0):
    now = time.time() - until
    return read_service(name, [source(rig, name)], window=Window(now - 3600, now + 1), alert=alert)


def triage(rig, **options):
    return analysis(rig, **options).evidence


def ended(ago, reason="Error", code=1, lasted=20):
    at = time.time() - ago
    return {
        "terminated": {
            "reason": reason,
            "exitCode": code,
            "startedAt": stamp(at - lasted),
            "finishedAt": stamp(at),
        }
    }


def warn(rig, pod, reason, message, ago=30, since=None):
    now, subject = time.time(), f"Pod/{pod['metadata']['name']}"
    rig.kubelet.event(
        rig.namespace, subject, reason, message, first=now - (since or ago), lastTimestamp=stamp(now - ago)
    )


def serve(rig, pod, flood="", since=0, until=0, previous=False, last=()):
    """Twenty minutes of requests, and from `since` seconds ago a flood."""
    now, lines = time.time(), []
    for ago in range(until + 1200, until, -2):
        lines.append(
            (now - ago, flood if flood and ago < since and ago % 4 else f"INFO GET /cart/{ago} 200 9 ms")
        )
    key = rig.namespace, pod["metadata"]["name"], "app", previous
    rig.kubelet.logs[key] = lines + [(now - until - 1, text) for text in last]


def test_a_kill_for_memory_leads_whether_the_logs_are_calm_or_loud(rig):
    one, two = run(rig, "checkout", replicas=2)
    for pod in (one, two):
        rig.kubelet.report(pod, BACKING_OFF, ended(30, "OOMKilled", 137), restarts=4)
        serve(rig, pod, until=30, previous=True)
    calm = triage(rig)
    serve(rig, one, "ERROR request timed out", since=200, until=30, previous=True)
    loud = triage(rig)

    for evidence in (calm, loud):
        first = evidence.findings[0]
        assert (evidence.state, first.role, first.count) == ("failing", "cause", 2)
        assert first.headline == "Container app terminated: OOMKilled (exit code 137)"
        assert "0 of 2 ready" in first.why
    assert "timed out" in loud.findings[1].headline


def test_the_log_of_a_crash_comes_before_its_exit_code(rig):
    (pod,) = run(rig, "checkout")
    rig.kubelet.report(pod, BACKING_OFF, ended(30), restarts=4)
    assert "exit code 1" in triage(rig).findings[0].headline

    serve(rig, pod, until=30, previous=True, last=["FATAL missing setting DATABASE_URL, exiting"])
    evidence = triage(rig)

    assert evidence.state == "failing"
    assert "DATABASE_URL" in evidence.findings[0].headline
    assert "CrashLoopBackOff" in evidence.findings[1].text


def test_a_pod_that_never_ran_is_failing_and_says_why(rig):
    rig.kubelet.fate = "unpullable"
    run(rig, "checkout")

    evidence = triage(rig)

    assert "ImagePullBackOff" in evidence.findings[0].headline
    assert 'Failed to pull image "shop:1": not found' in evidence.findings[0].text
    assert verdict("checkout", evidence)[0][0] == "checkout: failing"
    assert recognise(evidence).id == "image-not-pulled"
    assert triage(rig, until=900).findings == []


def test_the_schedulers_and_the_controllers_refusals_are_causes(rig):
    huge, locked_out = workload("huge"), workload("locked-out")
    huge["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "9000"}}
    locked_out["spec"]["template"]["spec"]["priorityClassName"] = "gone"
    for manifest in (huge, locked_out):
        rig.plane.post(f"{rig.apps}/deployments", manifest)

    for name, cause in [("huge", "Insufficient cpu"), ("locked-out", "no PriorityClass with name gone")]:
        wait_for(lambda: any(cause in each.headline for each in triage(rig, name=name).findings[:1]), cause)  # noqa: B023
        assert triage(rig, name=name).state == "failing"


@pytest.mark.parametrize(
    ("state", "last", "reason", "message"),
    [
        (RUNNING, None, "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"),
        (BACKING_OFF, 137, "Unhealthy", "Liveness probe failed: context deadline exceeded"),
        ({"waiting": {"reason": "ContainerCreating"}}, None, "FailedMount", 'configmap "rules" not found'),
    ],
)
def test_the_event_of_a_pod_that_is_not_ready_is_the_headline(rig, state, last, reason, message):
    (pod,) = run(rig, "checkout")
    rig.kubelet.report(pod, state, last and ended(10, code=last), restarts=3 * bool(last))
    warn(rig, pod, reason, message, ago=12, since=50)

    evidence = triage(rig)

    assert (evidence.state, message in evidence.findings[0].headline) == ("failing", True)


def test_an_old_restart_and_a_stale_event_are_no_outage_and_explain_no_later_flood(rig):
    (pod,) = run(rig, "checkout")
    serve(rig, pod)
    warn(rig, pod, "Unhealthy", "Readiness probe failed: connection refused", ago=2000)
    rig.kubelet.report(pod, RUNNING, ended(90_000, "OOMKilled", 137), restarts=7, ready=True)
    assert triage(rig, alert="checkout is down").state == "quiet"

    rig.kubelet.report(pod, RUNNING, ended(2400, "OOMKilled", 137), restarts=7, ready=True)
    assert triage(rig).state == "recovered"

    serve(rig, pod, ERROR, since=200)
    evidence = triage(rig)
    assert (evidence.state, evidence.findings[0].headline) == ("failing", ERROR)
    assert {each.role for each in evidence.findings if "OOMKilled" in each.text} == {"other"}


def test_a_crash_is_over_once_the_container_is_back_though_it_logs_nothing(rig):
    (pod,) = run(rig, "checkout")
    lines = [(time.time() - 1600, "INFO elected"), (time.time() - 1501, "FATAL lost the lease, exiting")]
    rig.kubelet.logs[rig.namespace, pod["metadata"]["name"], "app", True] = lines
    rig.kubelet.report(pod, RUNNING, ended(1500), restarts=1, ready=True)

    assert triage(rig).state == "recovered"


def test_a_crash_loop_is_failing_between_two_crashes(rig):
    (pod,) = run(rig, "checkout")
    serve(rig, pod)
    rig.kubelet.report(pod, RUNNING, ended(60, "OOMKilled", 137, lasted=90), restarts=6, ready=True)
    assert triage(rig).state == "failing"

    rig.kubelet.report(pod, RUNNING, ended(200, lasted=5), restarts=6, ready=True)
    assert triage(rig).state == "recovered"


def test_an_evicted_pod_that_was_replaced_does_not_explain_the_new_ones_trouble(rig):
    (pod,) = run(rig, "checkout")
    rig.kubelet.fate, long_ago = "unpullable", stamp(time.time() - 90_000)
    status = {
        "phase": "Failed",
        "reason": "Evicted",
        "message": "The node was low on memory.",
        "startTime": long_ago,
    }
    status["conditions"] = [{"type": "Ready", "status": "False", "lastTransitionTime": long_ago}]
    rig.plane.patch(f"{rig.core}/pods/{pod['metadata']['name']}/status", {"status": status})
    rig.kubelet.started(rig.namespace, 2)

    assert ["ImagePullBackOff" in each.headline for each in triage(rig).findings if each.role == "cause"] == [
        True
    ]


def test_a_new_pod_that_is_warming_up_and_a_workload_that_is_off_need_an_alert_to_be_trouble(rig):
    old, new = run(rig, "checkout", replicas=2)
    serve(rig, old)
    rig.kubelet.report(new, RUNNING)
    warn(rig, new, "Unhealthy", "Readiness probe failed: connection refused", ago=1)
    rig.plane.post(f"{rig.apps}/deployments", workload("off", replicas=0))

    assert triage(rig, alert="5xx above 5%").state == "quiet"
    assert triage(rig, alert="Pod is not ready").state == "failing"
    assert triage(rig, name="off").state == "unknown"
    assert "scaled to 0" in triage(rig, name="off", alert="No successful probe").findings[0].headline


@pytest.mark.parametrize(
    ("state", "last", "cause"),
    [
        (BACKING_OFF, "OOMKilled", "OOMKilled"),
        ({"waiting": {"reason": "CreateContainerConfigError", "message": "no secret"}}, None, "no secret"),
        (None, None, "scaled to 0"),
    ],
)
def test_a_dependencys_pods_put_it_at_fault(rig, state, last, cause):
    (caller,) = run(rig, "checkout")
    serve(rig, caller, "ERROR connect to orders:8080: connection refused", since=100)
    rig.plane.post(f"{rig.apps}/deployments", workload("orders", replicas=int(bool(state))))
    if state:
        (pod,) = (
            each for each in rig.kubelet.started(rig.namespace, 2) if "orders" in each["metadata"]["name"]
        )
        rig.kubelet.report(pod, state, last and ended(100, last, 137), restarts=3 * bool(last))

    evidence = correlate(analysis(rig), [analysis(rig, "orders")], {"checkout": ["orders"]}, "")

    first = evidence.findings[0]
    assert (evidence.cause_service, first.service, cause in first.headline) == ("orders", "orders", True)


def test_a_dependencys_old_restart_does_not(rig):
    run(rig, "checkout")
    rig.plane.post(f"{rig.apps}/deployments", workload("orders"))
    caller, callee = rig.kubelet.started(rig.namespace, 2)
    serve(rig, caller, ERROR, since=100)
    serve(rig, callee)
    rig.kubelet.report(callee, RUNNING, ended(2400, "OOMKilled", 137), restarts=1, ready=True)

    evidence = correlate(analysis(rig), [analysis(rig, "orders")], {"checkout": ["orders"]}, "")

    assert (evidence.cause_service, evidence.dependencies[0].state) == ("checkout", "normal")


def test_without_events_the_status_still_tells_and_the_lack_costs_one_line(rig, monkeypatch):
    rig.kubelet.fate = "unpullable"
    run(rig, "checkout")
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get", "list"]}]
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(rig.plane.account(rig.namespace, rules)))

    evidence, checked = triage(rig, name="app=checkout"), doctor(source(rig, "app=checkout"))

    assert (evidence.state, "ImagePullBackOff" in evidence.findings[0].headline) == ("failing", True)
    assert evidence.coverage.sources[0].note.count('cannot list resource "events"') == 1
    assert (checked.status, 'cannot list resource "events"' in checked.detail) == ("warning", True)
