"""A cluster's API, through the official client, which is an extra and is loaded on first use.

Objects stay plain JSON: the client's typed models are slow to load, and reject fields that a server omits.
"""

import json
import os
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from infra.clouds.reply_limit import limit_replies
from infra.core.errors import ConfigError, GemmaError, Refused, Unavailable
from infra.core.records import Json
from infra.core.redaction import redact

limit_replies()

MANAGER = "gemma-sre"
EVERY_NAMESPACE = "all namespaces"  # no real one has a space
CONNECT_SECONDS, READ_SECONDS, SIGN_IN_SECONDS = 5, 20, 30
RBAC_FIX = "Grant the role in docs/kubernetes.md to the account that I use."

_SESSION_SECONDS = 600  # a long-lived process then reads the kubeconfig again
_SIGN_IN = "Set KUBECONFIG to a file that works with kubectl, or run me in a pod with a service account."
_COLLECTIONS = {
    "ControllerRevision": "/apis/apps/v1/namespaces/{}/controllerrevisions",
    "DaemonSet": "/apis/apps/v1/namespaces/{}/daemonsets",
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "EC2NodeClass": "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
    "Event": "/api/v1/namespaces/{}/events",
    "Job": "/apis/batch/v1/namespaces/{}/jobs",
    "Namespace": "/api/v1/namespaces",
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
    "Pod": "/api/v1/namespaces/{}/pods",
    "ReplicaSet": "/apis/apps/v1/namespaces/{}/replicasets",
    "Secret": "/api/v1/namespaces/{}/secrets",
    "Service": "/api/v1/namespaces/{}/services",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets",
}
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PAGE_ITEMS, _MAX_PAGES = 500, 10
_signing_in = threading.Lock()  # the client shares its temporary files between threads


class NotFound(GemmaError):
    pass


class Cluster:
    """One namespace of one cluster. Making it calls nothing.

    Raises ConfigError for credentials, Refused for permissions, Unavailable where another try may work,
    and a plain GemmaError for the rest.
    """

    def __init__(self, namespace: str, context: str | None) -> None:
        self.namespace = namespace
        self._context = context

    @property
    def session(self) -> "Session":
        age = int(time.monotonic() // _SESSION_SECONDS)
        with _signing_in:
            return _session(os.environ.get("KUBECONFIG"), self._context, (os.getpid(), age))

    def path(self, kind: str, name: str = "") -> str:
        if self.namespace == EVERY_NAMESPACE:
            return _COLLECTIONS[kind].replace("/namespaces/{}", "")
        collection = _COLLECTIONS[kind].format(quote(self.namespace, safe=""))
        return f"{collection}/{quote(name, safe='')}" if name else collection

    def get(self, kind: str, name: str) -> Json | None:
        try:
            return self._json(f"read the {kind} {name}", "GET", self.path(kind, name))
        except NotFound:
            return None

    def find(self, kind: str, labels: str = "", fields: str = "") -> list[Json]:
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": str(_PAGE_ITEMS)}
        items: list[Json] = []
        for _ in range(_MAX_PAGES):
            page = self._json(f"list the {kind}s in {self.namespace}", "GET", self.path(kind), query)
            items += page.get("items") or []
            query["continue"] = field(page, "metadata.continue", "")
            if not query["continue"]:
                break
        return items

    def lacks_namespace(self) -> bool:
        """False where the account may not look."""
        try:
            return self.get("Namespace", self.namespace) is None
        except Refused:
            return False

    def allows(self, verb: str, group: str, resource: str) -> bool:
        asked = {"namespace": self.namespace, "verb": verb, "group": group, "resource": resource}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self._json("review our access", "POST", path, body={"spec": {"resourceAttributes": asked}})
        return bool(field(review, "status.allowed"))

    def create(self, manifest: Json) -> None:
        kind, name = manifest["kind"], name_of(manifest)
        self._json(f"create the {kind} {name}", "POST", self.path(kind), {"fieldManager": MANAGER}, manifest)

    def apply(self, manifest: Json, over: Json | None) -> None:
        """Server-side. It overrules other writers only on the very object given, never on a namesake."""
        kind, name = manifest["kind"], name_of(manifest)
        query = {"fieldManager": MANAGER, "fieldValidation": "Strict", "force": "true" if over else ""}
        body = manifest | {"metadata": manifest["metadata"] | (_uid(over) if over else {})}
        self._json(
            f"apply the {kind} {name}", "PATCH", self.path(kind, name), query, body, "apply-patch+yaml"
        )

    def patch(self, live: Json, changes: Json) -> None:
        kind, name, query = live["kind"], name_of(live), {"fieldManager": MANAGER}
        body = changes | {"metadata": changes.get("metadata", {}) | _uid(live)}
        self._json(
            f"change the {kind} {name}", "PATCH", self.path(kind, name), query, body, "merge-patch+json"
        )

    def delete(self, live: Json) -> None:
        kind, name = live["kind"], name_of(live)
        options = {"propagationPolicy": "Background", "preconditions": _uid(live)}
        with suppress(NotFound):
            self._json(f"delete the {kind} {name}", "DELETE", self.path(kind, name), body=options)

    def pod_log(self, pod: str, query: Mapping[str, str]) -> bytes:
        return self.session.request(f"read the log of {pod}", "GET", f"{self.path('Pod', pod)}/log", query)

    def _json(
        self,
        action: str,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        media: str = "json",
    ) -> Json:
        try:
            return dict(json.loads(self.session.request(action, method, path, query or {}, body, media)))
        except (ValueError, TypeError) as error:
            raise Unavailable(
                f"Could not {action}: the answer was not Kubernetes'.", "Check the server in the kubeconfig."
            ) from error


class Session:
    """The client's credentials and connections, for one process."""

    def __init__(self, paths: str | None, context: str | None) -> None:
        from kubernetes import client, config

        from infra.clouds.kubeconfig import load_kubeconfig

        self.settings: Any = client.Configuration()
        paths = paths or _default_kubeconfig()
        self.in_cluster = not paths and not context and "KUBERNETES_SERVICE_HOST" in os.environ
        # The client writes keys to files that only an orderly exit removes, which a forked job never has.
        with tempfile.TemporaryDirectory() as folder:
            if self.in_cluster:
                config.load_incluster_config(self.settings)
                self.namespace = _OWN_NAMESPACE.read_text() if _OWN_NAMESPACE.exists() else "default"
            else:
                self.namespace = load_kubeconfig(paths or "", context, self.settings, folder)
            self.tls = _tls(self.settings)
        self.settings.ssl_ca_cert = self.settings.cert_file = self.settings.key_file = None
        self.settings.retries = False
        self._api: Any = client.ApiClient(self.settings)
        self._api.user_agent = MANAGER
        self._api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = self.tls

    def headers(self) -> dict[str, str]:
        """An expiring token is renewed."""
        token = self.settings.get_api_key_with_prefix("BearerToken")
        return {"authorization": token.strip()} if token else {}

    def request(
        self,
        action: str,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: Json | None = None,
        media: str = "json",
    ) -> bytes:
        """`action` completes "Could not …"."""
        from urllib3.exceptions import HTTPError

        headers = self.headers() | ({"Content-Type": f"application/{media}"} if body else {})
        given = [(key, value) for key, value in query.items() if value]
        request = self._api.param_serialize(method, path, None, given, headers, body)
        try:
            reply = self._api.call_api(*request, _request_timeout=(CONNECT_SECONDS, READ_SECONDS))
            content: bytes = reply.read()
        except (HTTPError, OSError, import_module("kubernetes.client").ApiException) as error:
            raise Unavailable(
                f"Could not {action}: {self.settings.host} did not answer ({one_line(str(error))}).",
                "Check that kubectl reaches the cluster from here.",
            ) from error
        if reply.status >= 300:
            raise error_for(action, reply.status, content)
        return content


def error_for(action: str, status: int, content: bytes) -> GemmaError:
    message = content.decode(errors="replace")
    with suppress(ValueError, KeyError, TypeError):
        message = str(json.loads(message)["message"])
    cause = f"Could not {action}: {one_line(message) or f'HTTP {status}'}."
    if status == 401 or (status == 403 and "system:anonymous" in message):
        return ConfigError(cause, _SIGN_IN)
    if status == 403:
        return Refused(cause, RBAC_FIX if " cannot " in message else "")
    if status == 404:
        return NotFound(cause)
    if status in (409, 429) or status >= 500:
        return Unavailable(cause, "Try again in a minute.")
    return GemmaError(cause)


def field(source: Json | None, path: str, default: Any = None) -> Any:
    """`field(pod, "status.phase")`: almost any field may be absent."""
    value: Any = source
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def name_of(source: Json) -> str:
    return str(source["metadata"]["name"])


def time_at(source: Json | None, path: str) -> datetime | None:
    stamp = field(source, path)
    return datetime.fromisoformat(stamp) if stamp else None


def one_line(message: str) -> str:
    return redact(" ".join(message.split()))[:600].rstrip(".")


@lru_cache(maxsize=8)
def _session(paths: str | None, context: str | None, _valid_for: object) -> Session:
    try:
        import_module("kubernetes")
    except ImportError as error:
        raise ConfigError(
            "The Kubernetes client is not installed.",
            "In gemma-sre's folder, run: pipx install --force '.[all]'",
        ) from error
    try:
        return _in_background(lambda: Session(paths, context)).result(SIGN_IN_SECONDS)
    except TimeoutError as error:
        raise Unavailable(
            f"The kubeconfig's sign-in command gave no answer in {SIGN_IN_SECONDS} s.", _SIGN_IN
        ) from error
    except GemmaError:
        raise
    except Exception as error:  # the loader lets through whatever a malformed file makes it raise
        told = isinstance(error, import_module("kubernetes.config").ConfigException | OSError)
        why = one_line(str(error)) if told else "the kubeconfig is malformed"  # a parser would quote keys
        raise ConfigError(f"Could not sign in to Kubernetes: {why}.", _SIGN_IN) from None


def _in_background(work: Callable[[], Session]) -> Future[Session]:
    """The client puts no time limit on a credential plugin, such as `aws eks get-token`."""
    result: Future[Session] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


def _default_kubeconfig() -> str | None:
    path = Path("~/.kube/config").expanduser()
    return str(path) if path.exists() else None


def _tls(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' authorities lack an extension
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    return context


def _uid(live: Json) -> Json:
    return {"uid": uid} if (uid := field(live, "metadata.uid")) else {}
