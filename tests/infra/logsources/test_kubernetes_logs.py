"""`k8s:` logs through a real API server, as an account with only the documented role."""

import time

import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.lookups import search
from infra.logsources import kubernetes
from infra.logsources.base import Budget, LogQuery, LogRef, Window
from infra.logsources.kubernetes import KubernetesLog
from tests.standins.kubelet import OUT_OF_MEMORY, stamp
from tests.support.bot import configure, shell_json
from tests.support.driver import attempt
from tests.support.rigs.kubernetes import log_reader, run
from tests.support.rigs.rig import rig_for

slow = pytest.mark.slow
CAUSE = "config reloaded: DB_POOL_SIZE=2 (was 50)"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with log_reader(tmp_path, monkeypatch) as rig:
        yield rig


def write(rig, pod, lines, container="app", previous=False):
    """`lines` are (seconds ago, text)."""
    now, key = time.time(), (rig.namespace, pod["metadata"]["name"], container, previous)
    rig.kubelet.logs[key] = [(now - ago, text) for ago, text in lines]


def last_hour():
    return Window(time.time() - 3600, time.time() + 1)


def log(rig, what):
    return KubernetesLog(LogRef("k8s", f"{rig.namespace}/{what}"))


def page(rig, what="checkout", window=None):
    return log(rig, what).fetch(LogQuery(window or last_hour()), Budget(1, 60))


def texts(found):
    return [event.text for event in found.events if not event.text.startswith("Normal ")]


def coverage(source):
    return collect_evidence([source], window=last_hour()).coverage.sources[0]


@pytest.mark.parametrize(
    "address", ["checkout", "shop/", "shop/service/checkout", "Shop/x", "shop/../secrets"]
)
def test_an_address_that_names_no_workload_is_shown_the_form(address):
    found = coverage(KubernetesLog(LogRef("k8s", address)))

    assert found.status == "missing"
    assert "k8s:shop/deployment/checkout" in found.note


@slow
def test_every_form_of_address_gives_the_lines_of_all_pods_and_containers_in_order(rig):
    one, two = run(rig, "checkout", replicas=2, containers=("app", "proxy"))
    write(rig, one, [(7200, "too old"), (30, "first"), (10, "third")])
    write(rig, two, [(20, "second")], container="proxy")

    for what in (
        "checkout",
        "deployment/checkout",
        "deploy/checkout@test",
        "app=checkout",
        "app in (checkout,x)",
    ):
        assert texts(page(rig, what)) == ["first", "second", "third"], what
    alone = page(rig, f"pod/{two['metadata']['name']}")
    assert texts(alone) == ["second"]
    assert alone.events[0].stream == f"{two['metadata']['name']}/proxy"
    assert alone.events[0].at == pytest.approx(
        rig.kubelet.logs[rig.namespace, two["metadata"]["name"], "proxy", False][0][0], abs=1e-3
    )


@slow
def test_a_bare_name_finds_a_stateful_set(rig):
    (pod,) = run(rig, "orders-db", kind="StatefulSet")
    write(rig, pod, [(5, "checkpoint complete")])

    assert texts(page(rig, "orders-db")) == ["checkpoint complete"]


@slow
def test_a_killed_container_leaves_its_last_lines_and_the_reason(rig):
    (pod,) = run(rig, "checkout")
    killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": stamp(time.time() - 40)}}
    rig.kubelet.report(pod, {"running": {}}, killed, restarts=1, ready=True)
    write(rig, pod, [(45, "loading 9,000,000 rows")], previous=True)
    write(rig, pod, [(30, "starting")])

    before, each, after = texts(page(rig))

    assert (before, after) == ("loading 9,000,000 rows", "starting")
    assert each.endswith("terminated: OOMKilled (exit code 137)")


@slow
@pytest.mark.parametrize("what", ["checkout", "app=checkout"])
def test_events_include_those_of_pods_that_are_gone_but_not_the_neighbours(rig, what):
    run(rig, "checkout")
    gone, now = "checkout-7d9f8b6c5d-x2x9z", time.time()
    rig.kubelet.event(
        rig.namespace,
        f"Pod/{gone}",
        "Evicted",
        "low on memory",
        first=now - 90,
        count=4,
        lastTimestamp=stamp(now - 30),
    )
    rig.kubelet.event(rig.namespace, "Pod/checkout-worker-7d9f8b6c5d-x2x9z", "Evicted", "someone else's")

    evicted = f"Warning Evicted pod/{gone}: low on memory"
    assert texts(page(rig, what)) == [evicted, f"{evicted} (x4)"]


@slow
def test_missing_and_empty_are_told_apart(rig, monkeypatch):
    run(rig, "idle", replicas=1)
    quiet = collect_evidence(
        [log(rig, "idle")], window=Window(time.time() - 900, time.time() - 600)
    ).coverage.sources[0]
    assert quiet.status == "empty"

    for what, told in [("deployment/chekout", "no Deployment chekout"), ("app=chekout", "no pod with")]:
        found = coverage(log(rig, what))
        assert (found.status, told in found.note) == ("missing", True)

    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(rig.plane.token))
    assert "no namespace nowhere" in coverage(KubernetesLog(LogRef("k8s", "nowhere/checkout"))).note


@slow
@pytest.mark.parametrize(
    ("resources", "status", "told"),
    [
        (["events"], "denied", 'cannot list resource "pods"'),
        (["pods", "events"], "denied", 'cannot get resource "pods/log"'),
        (["pods", "pods/log"], "sampled", 'cannot list resource "events"'),
    ],
)
def test_each_missing_permission_is_named(rig, monkeypatch, resources, status, told):
    (pod,) = run(rig, "checkout")
    write(rig, pod, [(5, "hello")])
    rules = [{"apiGroups": [""], "resources": resources, "verbs": ["get", "list"]}]
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(rig.plane.account(rig.namespace, rules)))

    found = coverage(log(rig, "app=checkout"))

    assert found.status == status
    assert told in found.note


@slow
def test_a_node_that_fails_loses_only_its_own_lines(rig):
    one, two = run(rig, "checkout", replicas=2)
    write(rig, one, [(5, "still here")])
    rig.kubelet.logs[rig.namespace, two["metadata"]["name"], "app", False] = "the runtime is down"

    found = page(rig)

    assert texts(found) == ["still here"]
    assert "1 of 2 logs were not read" in found.left_out


@slow
@pytest.mark.parametrize(("bound", "size"), [("MAX_LINES", 100), ("MAX_BYTES", 5000)])
def test_a_long_log_is_cut_to_the_end_that_was_asked_for_and_says_so(rig, monkeypatch, bound, size):
    monkeypatch.setattr(kubernetes, bound, size)
    monkeypatch.setattr(kubernetes, "MAX_BYTES", min(kubernetes.MAX_BYTES, 10_000))
    (pod,) = run(rig, "checkout")
    write(rig, pod, [(3000 - number, f"request {number}") for number in range(3000)])

    recent, old = page(rig), page(rig, window=Window(time.time() - 3600, time.time() - 600))

    assert texts(recent)[-1] == "request 2999"
    assert len(texts(recent)) <= 100
    assert recent.whole.start == recent.events[0].at
    assert texts(old)[0] == "request 0"
    assert "too long to read whole" in recent.left_out == old.left_out
    assert not collect_evidence([log(rig, "checkout")], window=last_hour()).coverage.complete


@slow
def test_of_too_many_containers_those_in_trouble_are_read(rig, monkeypatch):
    monkeypatch.setattr(kubernetes, "MAX_CONTAINERS", 1)
    *_, last = run(rig, "checkout", replicas=3)
    rig.kubelet.report(last, {"running": {}}, ready=False)
    write(rig, last, [(5, "cannot reach the database")])

    found = page(rig)

    assert texts(found) == ["cannot reach the database"]
    assert "1 of 3 containers" in found.left_out


@slow
def test_triage_finds_the_line_before_the_flood_in_pods_younger_than_the_window(rig):
    for number, pod in enumerate(run(rig, "checkout", replicas=2)):
        usual = [(600 - each / 2, f"INFO GET /cart/{each} 200 {each % 40} ms") for each in range(1200)]
        flood = [
            (120 - each / 4, f"ERROR timeout acquiring connection after {each} ms") for each in range(470)
        ]
        write(rig, pod, sorted(usual + flood + [(123, f"INFO {CAUSE}")] * number, reverse=True))
    configure(f'[services.checkout]\nlogs = ["k8s:{rig.namespace}/checkout"]\n')

    report = shell_json("logs", "checkout", "--no-model")

    assert (report["state"], report["coverage"]["complete"]) == ("failing", True)
    assert CAUSE in report["findings"][0]["text"]
    assert len(rig.kubelet.log_queries) == 2
    assert [line.text for line in search([log(rig, "checkout")], last_hour(), "db_pool", 5).lines] == [
        f"INFO {CAUSE}"
    ]


@slow
def test_a_crashed_model_server_is_explained_by_its_previous_container(tmp_path):
    with rig_for("kubernetes", tmp_path) as rig:
        rig.break_server()
        attempt(rig, "deploy")

        evidence = collect_evidence(
            [KubernetesLog(rig.platform().log_source(rig.deployment))], window=last_hour()
        )

    assert OUT_OF_MEMORY in evidence.findings[0].text
