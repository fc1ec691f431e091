"""`plane` is a real control plane, `kubelet` the stand-in node, and `vllm` what its pods relay to.

The product signs in as an account that has only the documented role.
"""

from contextlib import contextmanager
from typing import ClassVar

from infra.platforms.deployment import Deployment
from infra.platforms.kubernetes.platform import KubernetesPlatform
from tests.standins.kubelet import Kubelet
from tests.standins.vllm import Vllm
from tests.support.control_plane import control_plane
from tests.support.rigs.rig import Rig, rig_for


def workload(name, replicas=1, containers=("app",), kind="Deployment"):
    labels = {"app": name}
    spec = {
        "containers": [{"name": each, "image": "shop:1"} for each in containers],
        "tolerations": [{"operator": "Exists"}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


@contextmanager
def log_reader(folder, monkeypatch):
    """A rig in which the product has only the role for reading logs."""
    with rig_for("kubernetes", folder) as rig:
        token = rig.plane.account(rig.namespace, "gemma-sre-logs")
        monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(token))
        yield rig


def run(rig, *arguments, replicas=1, **options):
    """The pods of a new workload, in order."""
    manifest = workload(*arguments, replicas=replicas, **options)
    rig.plane.post(f"{rig.apps}/{manifest['kind'].lower()}s", manifest)
    return rig.kubelet.started(rig.namespace, replicas)


class KubernetesRig(Rig):
    platform_class = KubernetesPlatform
    resized: ClassVar[dict] = {"min": 2}

    def set_up(self, stack):
        self.plane = control_plane()
        self.vllm = stack.enter_context(Vllm(model="google/gemma-4-12B-it-qat-w4a16-ct"))
        self.kubelet = stack.enter_context(Kubelet(self.plane, self.vllm))
        self.namespace = self.plane.new_namespace()
        self.core = f"/api/v1/namespaces/{self.namespace}"
        self.apps = f"/apis/apps/v1/namespaces/{self.namespace}"
        stack.callback(self._empty)
        token = self.plane.account(self.namespace, "gemma-sre-deploy")
        self.variables["KUBECONFIG"] = self.plane.kubeconfig(token)
        return Deployment(
            name="prod", platform="kubernetes", model="gemma-4-12b-qat", namespace=self.namespace
        )

    def existing(self):
        return len(self.plane.items(f"{self.apps}/deployments"))

    def billing(self):
        """A Deployment is one server, however many pods it has."""
        return len({pod["metadata"]["labels"].get("gemma-sre/deployment") for pod in self.pods()})

    def pods(self):
        return self.plane.items(f"{self.core}/pods")

    def break_server(self):
        self.kubelet.fate = "crashing"

    def add_unmanaged_server(self):
        planted = self.plane.post(f"{self.apps}/deployments", workload("gemma-prod"))
        return lambda: (
            (self.plane.get(f"{self.apps}/deployments/gemma-prod") or {}).get("spec") == planted["spec"]
        )

    def _empty(self):
        for kind in ("deployments", "statefulsets", "replicasets"):
            self.plane.delete(f"{self.apps}/{kind}")
        self.plane.delete(f"{self.core}/pods")
