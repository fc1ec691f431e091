import json
import random
import re
import tomllib
from pathlib import Path

import pytest

from agents.known_failures.entries import compiled, known_failures
from agents.known_failures.matching import recognise, recognise_id, recognise_text
from agents.ranking.engine import analyse
from infra.core.evidence import Coverage, Evidence, Finding
from infra.core.redaction import redact
from infra.logsources.files import BytesLog
from tests.support import incidents

MESSAGES = tomllib.loads((Path(__file__).parent / "messages.toml").read_text())
FAILURES = known_failures()
KV_CACHE, OUT_OF_MEMORY = MESSAGES["kv-cache-too-small"][0], MESSAGES["gpu-memory"][0]
CRASH, WRONG_NAME = MESSAGES["engine-did-not-start"][0], MESSAGES["wrong-model-name"][0]
FRAME = '  File "/usr/lib/python3/dist-packages/vllm/v1/engine/core.py", line 80, in __init__\n    load()'
INCIDENTS = {
    "bfloat16-on-t4": "bfloat16-unsupported",
    "cloud-run-loopback-bind": "listens-on-loopback",
    "cloud-run-memory-limit": "container-memory-limit",
    "cuda-oom-at-load": "gpu-memory-at-load",
    "cuda-oom-prompt-logprobs": "gpu-memory-at-run-time",
    "gated-repo-no-token": "gated-weights",
    "kv-cache-too-small": "kv-cache-too-small",
    "nccl-shm-too-small": "shared-memory-too-small",
    "removed-cli-flag": "unknown-flag",
    "sagemaker-read-only-model-dir": "cache-not-writable",
    "spot-interruption": "spot-interrupted",
    "unknown-gemma4-architecture": "unknown-architecture",
}
STARTS = Path(__file__).parents[2] / "data" / "vllm-starts"
FAILED_STARTS = {
    "bad-config-json": "model-config-corrupt",
    "bad-flag": "unknown-flag",
    "bad-flag-value": "bad-flag-value",
    "bad-heads-tp": "heads-not-divisible",
    "bad-json-flag": "bad-flag-value",
    "bad-quantization": "quantization-mismatch",
    "bad-tool-parser": "unknown-parser",
    "batch-smaller-than-seqs": "batch-too-small",
    "broken-torchaudio": "broken-image",
    "broken-torchvision": "broken-image",
    "context-too-long": "context-beyond-model",
    "hub-offline": "hub-unreachable",
    "missing-folder": "model-not-found",
    "no-config": "model-not-found",
    "no-gpu": "no-gpu-visible",
    "unknown-model-type": "unknown-architecture",
}


def from_vllm(message, level="ERROR"):
    prefix = f"(EngineCore pid=119) {level} 12-01 13:29:45 [core.py:1108] "
    return "\n".join(prefix + line for line in message.split("\n"))


def id_of(text, server=False):
    found = recognise_text(text, server=server)
    return found and found.id


def evidence(*texts, roles=("cause", "symptom", "symptom"), state="failing"):
    """The last line of each text is its headline."""
    findings = [
        Finding(
            id=f"E{n}", text=text, headline=text.split("\n")[-1], role=role, count=1, first_seen=None, why=""
        )
        for n, (text, role) in enumerate(zip(texts, roles, strict=False), 1)
    ]
    return Evidence(state=state, findings=findings, coverage=Coverage(lines=1, complete=True))


@pytest.mark.parametrize("failure", FAILURES)
def test_each_failure_is_recognised_in_every_form_that_a_log_gives_it(failure):
    for message in MESSAGES[failure]:
        forms = [
            redact(message),
            from_vllm(message),
            json.dumps({"message": message, "level": "error"}),
            json.dumps({"severity": "INFO", "textPayload": from_vllm(message)}).replace("'", "\\u0027"),
            from_vllm(message, "\x1b[31mERROR\x1b[0m"),
        ]
        assert [id_of(form, server=True) for form in forms] == [failure] * len(forms), message


@pytest.mark.parametrize("failure", FAILURES)
def test_a_line_that_only_quotes_a_message_is_not_a_failure(failure):
    for message in (each for each in MESSAGES[failure] if "\n" not in each):
        quotes = [from_vllm(f"Received request 1: prompt: '{message}'", "INFO")]
        if not any(compiled(notice).search(message) for notice in FAILURES[failure].notices):
            quotes += [
                from_vllm(message, "WARNING"),
                from_vllm(f"Retrying after: {message}", "INFO"),
                json.dumps({"message": f"first line\n{message}", "level": "warn"}),
                f"utils.py:12: UserWarning: {message}",
                f"0.01.204.118 W {message}",
            ]
        assert [id_of(quote, server=True) for quote in quotes] == [None] * len(quotes), message


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_every_pattern_has_an_example_and_no_unbounded_repeat(failure):
    for pattern in (*failure.patterns, *failure.notices):
        assert any(map(compiled(pattern).search, MESSAGES[failure.id])), pattern
    for pattern in failure.regexes:
        bare = re.sub(r"\\.|\[[^\]]*\]", "x", compiled(pattern).pattern)
        assert not re.search(r"[*+]|,\}|\)\{\d+,\d{2}", bare), pattern


def test_every_failure_has_a_step_and_names_only_figures_that_it_reads():
    for failure in FAILURES.values():
        names = {name for pattern in failure.figures for name in compiled(pattern).groupindex}
        told = failure.told(dict.fromkeys(names, 1), server=True)
        assert len(told.steps) == len(failure.steps + failure.server_steps), failure.id
        assert told.explanation.count(". ") >= len(failure.details), failure.id
        assert recognise_id(failure.id).steps, failure.id


@pytest.mark.parametrize(
    "line",
    [
        "ERROR ValueError: bad batch size. If you see CUDA out of memory, lower it.",
        "ERROR bad setting: a large value can cause torch.OutOfMemoryError at start-up",
        "ERROR lower the batch size to avoid errors like `CUDA out of memory`",
        '    raise ValueError("No available memory for the cache blocks. "',
        'ERROR bad request {"content": "what is CUDA out of memory?"}',
        'time=1 msg="last run ended with CUDA out of memory" level=info',
        '"State": {"OOMKilled": false, "ExitCode": 1}',
        "INFO Free memory on device (21.5/21.96 GiB) on startup. Desired GPU memory utilization is 0.9",
        "INFO No available shared memory broadcast block found in 60 seconds.",
        "INFO:     Uvicorn running on http://127.0.0.1:8000 (Press CTRL+C to quit)",
        "INFO Watching for Spot interruption notices",
    ],
)
def test_advice_and_near_misses_are_not_failures(line):
    assert id_of(line, server=True) is None


@pytest.mark.parametrize(
    "line",
    [
        "PermissionError: [Errno 13] Permission denied: '/var/lib/app/uploads'",
        "ERROR: permission denied for table orders",
        "java.lang.OutOfMemoryError: Java heap space",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        "kernel: Out of memory: Killed process 812 (python3) total-vm:912340kB",
        "OSError: [Errno 12] Cannot allocate memory",
        "manage.py: error: unrecognized arguments: --fast",
        "botocore.exceptions.NoCredentialsError: Unable to locate credentials",
        "accept4() failed (24: Too many open files)",
    ],
)
def test_another_services_common_error_is_not_taken_for_a_model_servers(line):
    assert id_of(line) is None


@pytest.mark.parametrize("failure", ["disk-full", "port-in-use", "container-memory-limit", "bucket-denied"])
def test_a_failure_that_can_be_anyones_speaks_of_models_only_to_a_model_server(failure):
    told = recognise_text(MESSAGES[failure][0])
    assert told.id == failure
    assert not re.search("(?i)vllm|gpu|model|weights|qat", f"{told.title} {told.explanation} {told.steps}")
    assert len(recognise_text(MESSAGES[failure][0], server=True).steps) >= len(told.steps)


@pytest.mark.parametrize(
    ("failure", "example", "figures"),
    [
        ("kv-cache-too-small", 0, {"asked_tokens": 32768, "fits_tokens": 14736}),
        ("kv-cache-too-small", 1, {"asked_tokens": 131072}),
        ("kv-cache-too-small", 2, {"asked_tokens": 32768, "fits_tokens": 21904}),
        ("context-beyond-model", 0, {"asked_tokens": 262144, "fits_tokens": 131072}),
        *(("context-overflow", n, {"limit_tokens": 8192, "asked_tokens": 9100}) for n in (0, 2, 3)),
        ("context-overflow", 4, {"limit_tokens": 4096, "asked_tokens": 5210}),
        ("unknown-flag", 0, {"flag": "--swap-space"}),
        ("unknown-architecture", 0, {"architecture": "gemma4"}),
    ],
)
def test_figures_are_read_from_the_message(failure, example, figures):
    assert recognise_text(from_vllm(MESSAGES[failure][example])).figures == figures


def test_a_figure_is_told_only_when_the_message_gives_it():
    assert "14,736" in recognise_text(KV_CACHE).explanation
    assert "14,736 or less" in recognise_text(KV_CACHE).steps[0]
    assert "{" not in "".join(recognise_text(MESSAGES["kv-cache-too-small"][1]).steps)


@pytest.mark.parametrize(
    "question",
    [
        f"what does this mean? ```{KV_CACHE}```",
        f"I get {KV_CACHE}",
        f"How do I avoid this: {KV_CACHE}",
        f"If I deploy 12b I get {KV_CACHE}".replace("'", "’"),
        "INFO all is well\n" * 20_000 + KV_CACHE,
    ],
    ids=["fenced", "plain", "avoid", "if", "long"],
)
def test_an_error_is_found_inside_a_question(question):
    assert id_of(question) == "kv-cache-too-small"


def test_an_error_that_another_program_passes_on_keeps_its_own_level():
    relay = "[INFO ] PyProcess - W-187-model-stdout: "
    assert id_of(relay + OUT_OF_MEMORY) == "gpu-memory"
    assert id_of(f"{relay}WARNING {OUT_OF_MEMORY}") is None


def test_a_cause_is_preferred_to_the_crash_that_outranks_it():
    found = recognise(evidence(CRASH, KV_CACHE))
    assert (found.id, found.finding, found.symptom) == ("kv-cache-too-small", "E2", False)


def test_of_two_causes_the_higher_ranked_and_then_the_earlier_wins():
    disk, corrupt = MESSAGES["disk-full"][0], MESSAGES["weights-corrupt"][0]
    assert recognise(evidence(f"{disk}\n{corrupt}", KV_CACHE)).id == "disk-full"


def test_a_crash_with_an_unknown_cause_is_called_a_symptom():
    found = recognise(evidence(from_vllm(f"KeyError: 'rope_theta'\n{CRASH}")))
    assert (found.id, found.symptom) == ("engine-did-not-start", True)


def test_a_failed_probe_below_another_services_own_error_explains_nothing():
    found = evidence("ERROR pool exhausted", MESSAGES["liveness-probe-failed"][0])
    assert recognise(found) is None
    assert recognise(found, server=True).id == "liveness-probe-failed"


def test_a_rejected_request_counts_only_when_it_is_what_the_finding_is_about():
    assert recognise(evidence(WRONG_NAME)).id == "wrong-model-name"
    assert recognise(evidence(f'{WRONG_NAME}\n"POST /v1/completions HTTP/1.1" 404')).id == "wrong-model-name"
    assert recognise(evidence(f"{WRONG_NAME}\nKeyError: 'rope_theta'")) is None
    assert id_of(f"{WRONG_NAME}\n{KV_CACHE}") == "kv-cache-too-small"


def test_an_unrelated_finding_or_a_quiet_log_is_not_explained():
    assert recognise(evidence("ERROR pool exhausted", KV_CACHE, roles=("cause", "other"))) is None
    assert recognise(evidence(KV_CACHE, state="quiet")) is None
    assert recognise(evidence()) is None


@pytest.mark.parametrize("path", sorted(STARTS.glob("*.log")), ids=lambda path: path.stem)
def test_a_real_failed_start_is_named_whether_it_is_pasted_or_triaged(path):
    assert id_of(path.read_text()) == FAILED_STARTS[path.stem]
    assert recognise(analyse([BytesLog("log", path.read_bytes())])).id == FAILED_STARTS[path.stem]


@pytest.mark.parametrize(
    ("cause", "then"),
    [
        ("hub-rate-limit", "hub-unreachable"),
        ("python-headers-missing", "triton-build-failed"),
        ("tpu-memory", "engine-did-not-start"),
        ("no-quantized-kernel", "engine-did-not-start"),
    ],
)
def test_a_cause_is_named_in_a_log_that_ends_in_the_error_that_it_led_to(cause, then):
    for message in MESSAGES[cause]:
        log = from_vllm(
            f"Traceback (most recent call last):\n{FRAME}\n{message}\n\n"
            "The above exception was the direct cause of the following exception:\n\n"
            f"Traceback (most recent call last):\n{FRAME}\n{MESSAGES[then][0]}"
        )
        assert id_of(log) == recognise(analyse([BytesLog("log", log.encode())])).id == cause, message


def test_no_routine_line_or_noise_is_taken_for_a_cause():
    noise = json.loads((incidents.CASES[0].parents[1] / "background.json").read_text())
    lines = {line for case in incidents.CASES for line in json.loads(case.read_text())["routine"]}
    lines |= {f"ERROR {text}" for text in noise["blips"]} | {"\n".join(each) for each in noise["one_offs"]}
    rng = random.Random(1)
    found = {id_of(incidents.fill(line, incidents.DEFAULT_END, rng), server=True) for line in lines}
    assert {FAILURES[each].kind for each in found - {None}} <= {"rejection"}


@pytest.mark.slow
@pytest.mark.parametrize("case", incidents.CASES, ids=lambda case: case.stem)
def test_a_whole_incident_is_recognised_only_if_it_is_a_known_one(case):
    log = "".join(f"{line}\n" for _, line in incidents.events(case, 20_000, seed=3))
    found = recognise(analyse([BytesLog("log", log.encode())]))
    assert (found and found.id) == INCIDENTS.get(case.stem)
