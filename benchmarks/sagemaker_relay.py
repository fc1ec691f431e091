"""What signing, AWS's SDK and the loopback relay add to `gemma-sre benchmark`'s figures.

    python -m benchmarks.sagemaker_relay

One stand-in server of fixed pace is measured twice: directly, and as a SageMaker endpoint.
"""

import os
import tempfile
import time
from pathlib import Path

from tests import conftest  # noqa: F401 (seals the environment)
from tests.standins.vllm import Vllm
from tests.support.bot import configure, shell_json
from tests.support.driver import drive
from tests.support.job_runner import config_for
from tests.support.rigs.sagemaker import SagemakerRig

TTFT_SECONDS, TPOT_SECONDS, STREAMS = 0.2, 0.02, "1,16,64"


class PacedVllm(Vllm):
    def _paced(self, chunks, padding):
        began = time.monotonic()
        for number, chunk in enumerate(chunks, -1):  # the first only names the role
            time.sleep(max(0, began + TTFT_SECONDS + number * TPOT_SECONDS - time.monotonic()))
            yield chunk


def measure(name):
    sizes = ("--input-tokens", 128, "--output-tokens", 64)
    return shell_json("benchmark", name, "--concurrency", STREAMS, *sizes)["results"]


def main():
    with tempfile.TemporaryDirectory() as folder, PacedVllm() as vllm:
        os.chdir(folder)
        os.environ["GEMMA_SRE_HOME"] = folder
        with SagemakerRig(Path(folder)) as rig:
            rig.aws.vllm, rig.aws.part_bytes = vllm, 2**16
            drive(rig, "deploy", repeat=False)
            configure(
                config_for(rig.deployment)
                + f'[deployments.direct]\nplatform = "external"\nurl = "{vllm.url}"'
            )
            pairs = zip(measure("direct"), measure("prod"), strict=True)
    for direct, relayed in pairs:
        bound = ", marked as limited by the client" if relayed["client_bound"] else ""
        print(f"{direct['max_concurrency']} at once, {relayed['failed']} failed{bound}:")
        for figure in ("median_ttft_ms", "median_tpot_ms", "output_throughput", "client_cpu"):
            before, after = direct[figure], relayed[figure]
            print(f"  {figure}: {before:.2f} direct, {after:.2f} relayed ({after / before:.2f}×)")


if __name__ == "__main__":
    main()
