"""The instance's way out, for downloads, and the firewall rules that keep its port private."""

import ipaddress
from contextlib import suppress

from google.api_core import exceptions as api

from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi
from infra.core.errors import Refused
from infra.core.records import Json
from infra.platforms.gce.compute import ROOT
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.spec import PORT, digest, instance_name, subnet_path

IAP_RANGE = "35.235.240.0/20"
BOT_TAG = "gemma-sre-bot"
ALLOW_PRIORITY, DENY_PRIORITY = 900, 901  # ahead of a network's usual rules, at 1000 and 65534


def check_ranges(deployment: GceDeployment) -> None:
    for text in deployment.source_ranges:
        try:
            block = ipaddress.ip_network(text)
        except ValueError:
            raise Refused(f"{text} is not an address range.", "Write it like 10.8.0.0/28.") from None
        if block.is_global or block.prefixlen < 8:
            raise Refused(
                f"{text} is not a private range, and vLLM answers /invocations without its API key.",
                "Keep `source_ranges` inside the network; from outside, the IAP tunnel is the way in.",
            )


class Network:
    """Rules have no labels, so ours are known by their description."""

    def __init__(self, deployment: GceDeployment, compute: GoogleApi) -> None:
        self._deployment, self._api, self._subnet = deployment, compute, subnet_path(deployment)
        self._mark = f"Made by gemma-sre for the deployment {deployment.name} in {deployment.zone}"
        self.rules_path = f"{ROOT}/projects/{deployment.project}/global/firewalls"

    def find(self) -> str:
        """As `projects/P/global/networks/N`."""
        if not self._subnet:
            return f"projects/{self._deployment.project}/global/networks/default"
        with gcp_errors(f"look up the subnet {self._subnet}"):
            url = str(self._api.call("GET", f"{ROOT}/{self._subnet}")["network"])
        return url[url.index("projects/") :]

    def is_shared(self, network: str) -> bool:
        """Another project's, whose owners make its rules and its way out."""
        return bool(self._subnet) and not network.startswith(f"projects/{self._deployment.project}/")

    def needs_an_address(self, network: str) -> bool:
        wanted = self._deployment.external_ip
        return self._lacks_nat(network) if wanted is None else wanted

    def review(self) -> list[str]:
        """Warnings. Raises GemmaError for a subnet that does not exist."""
        network = self.find()
        if self._deployment.external_ip is False and self._lacks_nat(network):
            # Not refused: a route through a proxy or an appliance would do.
            return [
                f"{network} has no Cloud NAT here. With no other way out, the instance can download nothing."
            ]
        return []

    def _lacks_nat(self, network: str) -> bool:
        """Only if that is known."""
        if self.is_shared(network):
            return False
        routers = (
            f"{ROOT}/projects/{self._deployment.project}/regions/{self._deployment.cloud_region}/routers"
        )
        with gcp_errors("look for Cloud NAT"), suppress(api.Forbidden, api.NotFound):
            found = self._api.items(routers)
            return not any(each.get("nats") and each.get("network", "").endswith(network) for each in found)
        return False

    def wanted_rules(self, network: str, external_ip: bool) -> list[Json]:
        allow = {
            "priority": ALLOW_PRIORITY,
            "allowed": [{"IPProtocol": "tcp", "ports": [str(PORT)]}],
            "sourceRanges": [IAP_RANGE, *self._deployment.source_ranges],
            "sourceTags": [BOT_TAG],
        }
        deny = {"priority": DENY_PRIORITY, "denied": [{"IPProtocol": "all"}], "sourceRanges": ["0.0.0.0/0"]}
        name = instance_name(self._deployment)
        common = {"network": network, "direction": "INGRESS", "targetTags": [name], "description": self._mark}
        rules = {"allow": allow | common} | ({"deny": deny | common} if external_ip else {})
        return [rule | {"name": f"{name}-{kind}-{digest(rule)}"} for kind, rule in rules.items()]

    def rules(self) -> list[str] | None:
        """The names of ours. None if this account is not to manage the firewall."""
        with gcp_errors("list the firewall rules"), suppress(api.Forbidden, api.NotFound):
            found = self._api.items(self.rules_path, filter=f"name eq {instance_name(self._deployment)}-.*")
            return sorted(each["name"] for each in found if each.get("description") == self._mark)
        return None
