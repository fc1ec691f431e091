"""An IAP port forward to an instance, through gcloud. Run as a module, this is its supervisor."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from infra.core.errors import ModelCold, ModelDown
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.spec import PORT, instance_name
from infra.platforms.tunnel import TunnelBase
from infra.platforms.tunnel_supervisor import TunnelSupervisor

GCLOUD = "gcloud"
NOT_LISTENING = "failed to connect to backend"  # IAP's error 4003


class Tunnel(TunnelBase):
    supervisor = __name__

    def __init__(self, home: Path, deployment: GceDeployment) -> None:
        target = (instance_name(deployment), deployment.zone or "", deployment.project or "")
        super().__init__(home, ".".join(target), *target)

    def check_program(self) -> None:
        if not shutil.which(GCLOUD):
            raise ModelDown(
                f"The tunnel to {self._name} needs {GCLOUD}, which is not on PATH.",
                "Install the Google Cloud CLI, or set `tunnel = false` for a bot inside the network.",
            )

    def explain(self, cause: str) -> ModelCold | ModelDown:
        if NOT_LISTENING in cause.lower():
            return ModelCold(
                f"vLLM on {self._name} is not listening yet.",
                f"It takes minutes to load. If this lasts, check that the firewall opens port {PORT} to IAP.",
            )
        return ModelDown(cause, f"Check that {GCLOUD}'s account has roles/iap.tunnelResourceAccessor.")


class IapSupervisor(TunnelSupervisor):
    program = GCLOUD

    def hold_session(self, target: Sequence[str]) -> None:
        name, zone, project = target
        options = [f"--local-host-port=127.0.0.1:{self.port}", f"--zone={zone}", f"--project={project}"]
        self.run_program(["compute", "start-iap-tunnel", name, str(PORT), *options, "--quiet"], {})


if __name__ == "__main__":
    IapSupervisor.main()
