"""Rollouts by a real control plane, read by an account with only the documented role."""

import time

import pytest

from infra.changes.rollouts import RolloutFeed
from infra.core.errors import SourceDenied
from infra.logsources.base import Window
from tests.support.processes import wait_for
from tests.support.rigs.kubernetes import log_reader, run

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with log_reader(tmp_path, monkeypatch) as rig:
        yield rig


def rollouts(rig, what="checkout", ago=0):
    now = time.time() - ago
    return RolloutFeed("shop", f"{rig.namespace}/{what}").between(Window(now - 1800, now + 5))


def roll(rig, kind, expected, template):
    rig.plane.patch(f"{rig.apps}/{kind.lower()}s/checkout", {"spec": {"template": template}})
    wait_for(lambda: expected in [change.what for change in rollouts(rig)], expected)


def running(image, **more):
    return {"spec": {"containers": [{"name": "app", "image": image, **more}]}}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_rollout_says_what_changed_and_shows_no_value(rig, kind):
    run(rig, "checkout", kind=kind)
    name, secret = f"{kind.lower()}/checkout", [{"name": "DB_URL", "value": "hunter2"}]

    changed = f"Rolled out {name} revision 2: image shop:1 → shop:2; changed $DB_URL"
    roll(rig, kind, changed, running("shop:2", env=secret))
    restart = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}
    roll(rig, kind, f"Restarted {name} as revision 3", restart)

    wait_for(
        lambda: ("shop", changed) in [(each.service, each.what) for each in rollouts(rig, "app=checkout")],
        "a pod",
    )
    assert rollouts(rig, ago=3600) == rollouts(rig, "deployment/other") == []


def test_a_rollback_is_a_change_though_it_makes_no_new_replica_set(rig):
    run(rig, "checkout")
    roll(
        rig,
        "Deployment",
        "Rolled out deployment/checkout revision 2: image shop:1 → shop:2",
        running("shop:2"),
    )
    back = "Rolled deployment/checkout back to revision 1: image shop:2 → shop:1"
    roll(rig, "Deployment", back, running("shop:1"))

    assert len(rollouts(rig)) == 3


def test_a_missing_permission_is_named(rig, monkeypatch):
    run(rig, "checkout")
    rules = [{"apiGroups": ["", "apps"], "resources": ["pods", "deployments"], "verbs": ["get", "list"]}]
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(rig.plane.account(rig.namespace, rules)))

    with pytest.raises(SourceDenied, match='cannot list resource "replicasets"'):
        rollouts(rig)
