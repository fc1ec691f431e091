"""Signing in to a cluster, and reaching a pod from outside it."""

import base64
import json
import os
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml
from kubernetes.config import incluster_config

from infra.clouds.kubernetes import Cluster
from infra.core.errors import ConfigError, Refused, Unavailable
from tests.standins.vllm import GREETING
from tests.standins.wire import Reply
from tests.support.bot import configure, shell_json
from tests.support.control_plane import ROLES
from tests.support.driver import complete, drive, plan_for
from tests.support.job_runner import config_for
from tests.support.rigs.rig import rig_for

slow = pytest.mark.slow
UNREACHABLE = {
    "current-context": "a",
    "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:9"}}],
    "users": [{"name": "u", "user": {"token": "private"}}],
    "contexts": [{"name": "a", "context": {"cluster": "c", "user": "u"}}],
}


@pytest.fixture
def rig(tmp_path):
    with rig_for("kubernetes", tmp_path) as rig:
        yield rig


@pytest.mark.parametrize(
    ("text", "context", "kind", "message"),
    [
        (None, None, ConfigError, "No configuration found"),
        ("users: [{token: private", None, ConfigError, "malformed"),
        (json.dumps(UNREACHABLE), "b", ConfigError, "name b"),
        (json.dumps(UNREACHABLE), None, Unavailable, "127.0.0.1:9 did not answer"),
    ],
)
def test_a_kubeconfig_that_leads_nowhere_is_explained_and_not_quoted(
    tmp_path, monkeypatch, text, context, kind, message
):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    if text:
        (tmp_path / "config").write_text(text)

    with pytest.raises(kind, match=message) as caught:
        Cluster("gemma", context).get("Deployment", "gemma-prod")

    assert caught.value.fix
    assert "private" not in str(caught.value)


@slow
def test_a_credential_plugin_is_not_run_for_every_request(rig, tmp_path, monkeypatch):
    credential = {"apiVersion": "v1", "kind": "ExecCredential", "status": {"token": rig.plane.token}}
    program = f"open({str(tmp_path / 'runs')!r}, 'a').write('x'); print({json.dumps(credential)!r})"
    plugin = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", program]}
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(exec=plugin))

    drive(rig, "deploy")

    assert (tmp_path / "runs").read_text() in ("x", "xx")  # twice only if a session ran out meanwhile


@slow
def test_a_client_certificate_signs_in_and_its_key_is_not_left_on_disk(rig, tmp_path, monkeypatch):
    user = {"client-certificate-data": rig.plane.client_certificate, "client-key-data": rig.plane.client_key}
    encoded = {key: base64.b64encode(value).decode() for key, value in user.items()}
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(**encoded))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    assert drive(rig, "deploy").state == "running"
    assert list(scratch.iterdir()) == []


@slow
@pytest.mark.parametrize("user", [{"token": "expired"}, {"exec": {"apiVersion": "v1", "command": "false"}}])
def test_bad_credentials_are_told_from_missing_permissions(rig, monkeypatch, user):
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(**user))

    with pytest.raises(ConfigError, match="KUBECONFIG"):
        plan_for(rig, "deploy")


@slow
def test_inside_the_cluster_it_uses_its_own_account_and_the_service(rig, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text(rig.plane.account(rig.namespace, "gemma-sre-deploy"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(rig.plane.certificate))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(rig.plane.port))

    drive(rig, "deploy", rig.changed(tunnel=True))

    assert rig.platform().endpoint(rig.deployment).url == f"http://gemma-prod.{rig.namespace}.svc:8000"


@slow
def test_an_account_that_may_not_port_forward_is_told_so(rig, monkeypatch):
    drive(rig, "deploy")
    roles = {role["metadata"]["name"]: role["rules"] for role in yaml.safe_load_all(ROLES.read_text())}
    rules = [rule for rule in roles["gemma-sre-deploy"] if rule["resources"] != ["pods/portforward"]]
    monkeypatch.setenv("KUBECONFIG", rig.plane.kubeconfig(rig.plane.account(rig.namespace, rules)))

    with pytest.raises(Refused, match='cannot get resource "pods/portforward"'):
        rig.platform().endpoint(rig.deployment)


@slow
def test_the_forward_carries_64_requests_at_once_shared_among_the_pods(rig):
    drive(rig, "deploy", rig.changed(min=2))
    endpoint, together = rig.platform().endpoint(rig.deployment), threading.Barrier(64, timeout=120)
    rig.kubelet.forwards.clear()

    def echo(body):
        together.wait()
        return Reply(body["prompt"] * 40_000)

    rig.vllm.script(*[echo] * 64)
    with (
        httpx.Client(base_url=endpoint.url, headers=endpoint.headers(), timeout=120) as client,
        ThreadPoolExecutor(64) as pool,
    ):
        bodies = [{"model": rig.vllm.model, "prompt": f"<{number}>"} for number in range(64)]
        replies = list(pool.map(lambda body: client.post("/v1/completions", json=body).text, bodies))

    assert all(reply == body["prompt"] * 40_000 for reply, body in zip(replies, bodies, strict=True))
    shares = Counter(rig.kubelet.forwards).values()
    assert len(shares) == 2
    assert min(shares) >= 32


@slow
def test_a_pod_that_refuses_the_connection_closes_it_at_once(rig):
    drive(rig, "deploy")
    rig.kubelet.vllm = None

    with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)):
        httpx.get(f"{rig.platform().endpoint(rig.deployment).url}/health", timeout=60)


@slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_job_makes_its_own_forward_which_ends_with_it(rig, tmp_path):
    drive(rig, "deploy")
    ours = rig.platform().endpoint(rig.deployment)

    if (child := os.fork()) == 0:
        try:
            endpoint = rig.platform().endpoint(rig.deployment)
            (tmp_path / "job").write_text(f"{endpoint.url} {complete(endpoint)}")
        finally:
            os._exit(0)
    os.waitpid(child, 0)

    url, _, answer = (tmp_path / "job").read_text().partition(" ")
    assert answer == complete(ours)
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


@slow
def test_ask_and_benchmark_work_from_the_shell(rig):
    drive(rig, "deploy")
    configure(config_for(rig.deployment))

    answer = shell_json("ask", "hello", "--on", "prod")
    (cell,) = shell_json("benchmark", "--concurrency", "16", "--input-tokens", "32", "--output-tokens", "8")[
        "results"
    ]

    assert GREETING in json.dumps(answer)
    assert (cell["failed"], cell["max_concurrency"]) == (0, 16)
    assert cell["completed"] >= 16
