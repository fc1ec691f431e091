"""Print what a model says about reconstructed incidents, beside their known causes, for reading.

scripts/install-test-model 1.7B && .venv/bin/python -m benchmarks.diagnoses
.venv/bin/python -m benchmarks.diagnoses --url http://127.0.0.1:8000 postgres-deadlock
"""

import argparse
import json
import os
from contextlib import ExitStack

from agents.llm.diagnosis import diagnose
from agents.ranking.engine import analyse
from infra.core.errors import ModelError
from infra.logsources.files import BytesLog
from infra.model.base import Completion, Endpoint, Prompt
from infra.model.client import ServedModel
from tests.support import incidents
from tests.support.llama import LlamaServer, llama_model

CASES = [
    "coredns-config-reload",
    "hikari-connection-leak",
    "kv-cache-too-small",
    "redis-fork-misconf",
    "unset-env-variable",
]
LINES = 5000
TIMEOUT_SECONDS = 900


class Overheard(ServedModel):
    def complete(self, prompt: Prompt) -> Completion:
        reply = super().complete(prompt)
        print(f"said ({reply.prompt_tokens} tokens in, {reply.output_tokens} out, {reply.seconds:.0f} s):")
        print(" ", " ".join(reply.text.split()))
        return reply


def read(name: str, model: ServedModel) -> None:
    path = incidents.case_named(name)
    case = json.loads(path.read_text())
    log = "".join(f"{line}\n" for _, line in incidents.events(path, LINES))
    evidence = analyse([BytesLog(name, log.encode())], alert=case["alert"])
    print(f"\n{name}\nknown cause: {case['explanation']}\nknown fix: {case['fix']}")
    for finding in evidence.findings:
        print(f"{finding.id}{'*' if case['needle'] in finding.text else ' '} {finding.headline[-120:]}")
    try:
        diagnosis = diagnose(model, evidence, alert=case["alert"], service="")
    except ModelError as error:
        print(f"no diagnosis: {error}", flush=True)
        return
    cause = f"{diagnosis.cause.text} {diagnosis.cause.cites}" if diagnosis.cause else "not enough evidence"
    print(f"kept: {cause}; {len(diagnosis.steps)} steps; {diagnosis.dropped} claims dropped", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help="names from tests/data/incidents/cases")
    parser.add_argument(
        "--url", help="a running server, with VLLM_API_KEY; default: SmolLM2-1.7B on llama.cpp"
    )
    parser.add_argument("--threads", type=int, default=1, help="for llama.cpp")
    args = parser.parse_args()
    key = os.environ.get("VLLM_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    print("* marks a finding that holds the cause.")
    with ExitStack() as stack:
        url = args.url or stack.enter_context(LlamaServer(llama_model("1.7B"), threads=args.threads)).url
        for name in args.cases:
            read(name, Overheard(Endpoint(url, lambda: headers), TIMEOUT_SECONDS))


if __name__ == "__main__":
    main()
