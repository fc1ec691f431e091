"""Loads a kubeconfig. Import it only once the Kubernetes client is known to be installed."""

import shutil
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from kubernetes.config import ConfigException
from kubernetes.config.dateutil import parse_rfc3339
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from infra.core.errors import ConfigError
from infra.core.redaction import redact

_TOKEN_SECONDS = 14 * 60  # an EKS token lasts 15 minutes, and Google's an hour


def load_kubeconfig(paths: str, context: str | None, settings: Any, folder: str) -> str:
    """Gives the context's namespace. `folder` takes the keys that the client can only read from a file."""
    merged = KubeConfigMerger(paths).config
    if merged is None:
        raise ConfigException("Invalid kube-config file. No configuration found.")
    loader: Any = _Loader  # the client has no types
    loaded = loader(merged, context, config_base_path=None, temp_file_path=folder)
    loaded.load_and_set(settings)
    return str(loaded.current_context["context"].get("namespace") or "default")


class _Loader(KubeConfigLoader):
    """The client's own only logs a credential plugin's error, and goes on as an anonymous user."""

    def _load_from_exec_plugin(self: Any) -> bool:
        if "exec" not in self._user:
            return False
        plugin = ExecProvider(self._user["exec"], self._get_base_path(self._cluster.path), self._cluster)
        status = _credential(plugin)
        if "token" in status:
            self.token = f"Bearer {status['token']}"
        elif {"clientCertificateData", "clientKeyData"} <= status.keys():
            self.cert_file = self._as_file(status, "clientCertificateData")
            self.key_file = self._as_file(status, "clientKeyData")
        else:
            raise _failed(plugin, "it gave neither a token nor a certificate")
        if status.get("expirationTimestamp"):
            self.expiry = parse_rfc3339(status["expirationTimestamp"])
        return True

    def _as_file(self, status: Mapping[str, str], key: str) -> Any:
        options = {"base64_file_content": False, "temp_file_path": self._temp_file_path}
        return FileOrData(status, None, key, **options).as_file()


def _credential(plugin: Any) -> Mapping[str, str]:
    command, *arguments = plugin.args
    if not shutil.which(command, path=plugin.env.get("PATH")):
        expiry = datetime.fromtimestamp(time.time() + _TOKEN_SECONDS, UTC)
        if token := _token_without(PurePath(command).name, arguments, plugin.env):
            return {"token": token, "expirationTimestamp": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}
    try:
        return dict(plugin.run())
    except FileNotFoundError:
        raise ConfigError(
            f"The kubeconfig signs in with {command}, which is not installed.", "Install it where I run."
        ) from None
    except (ConfigException, OSError) as error:
        raise _failed(plugin, str(error).removeprefix("exec: ")) from None


def _token_without(program: str, arguments: Sequence[str], variables: Mapping[str, str]) -> str | None:
    """What EKS's and GKE's plugins would print, from the SDKs that we have anyway."""
    words = [part for word in arguments for part in word.split("=", 1 if word.startswith("-") else 0)]
    options = dict(pairwise(words))

    def option(*names: str) -> str | None:
        return next((options[name] for name in names if name in options), None)

    cluster = option("--cluster-name", "--cluster-id", "-i")
    if program in ("aws", "aws-iam-authenticator") and cluster:
        from infra.clouds.aws import eks_token

        region = option("--region") or variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
        profile = option("--profile") or variables.get("AWS_PROFILE")
        return eks_token(cluster, region, option("--role-arn", "--role", "-r"), profile)
    if program == "gke-gcloud-auth-plugin" and not option("--impersonate_service_account", "--account"):
        from infra.clouds.gcp import gke_token

        return gke_token()
    return None


def _failed(plugin: Any, said: str) -> ConfigError:
    return ConfigError(
        f"The kubeconfig's sign-in command, {plugin.args[0]}, failed: "
        f"{redact(' '.join(said.split()))[-600:].rstrip('.')}.",
        "Correct that, or set KUBECONFIG to a file that works with kubectl here.",
    )
