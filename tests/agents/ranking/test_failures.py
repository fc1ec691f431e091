"""Tracebacks, pastes, and logs that have no baseline."""

import json

import pytest

from tests.support.logs import FLOOD, START, as_text, iso, shop, stream, triage

LIBRARY = [
    f'  File "/usr/lib/python3/site-packages/web/layer{n}.py", line {n}, in call\n    next()'
    for n in range(60)
]
PYTHON = "\n".join(
    [
        "Traceback (most recent call last):",
        *LIBRARY[:30],
        '  File "/srv/shop/prices.py", line 7, in load\n    rates[code]',
        *LIBRARY[30:],
        "KeyError: 'XTS'\n\nThe above exception was the direct cause of the following exception:\n",
        "Traceback (most recent call last):",
        *LIBRARY,
        "RuntimeError: start-up failed",
    ]
)
VLLM = "\n".join(f"(EngineCore pid=9) ERROR 03-09 13:40:00 [core.py:1] {row}" for row in PYTHON.split("\n"))
JAVA = "\n".join(
    [
        "java.lang.IllegalStateException: context failed",
        *[f"\tat org.framework.Layer{n}.call(Layer.java:{n})" for n in range(90)],
        "Caused by: java.sql.SQLException: no pool",
        "\tat com.shop.Prices.load(Prices.java:7)",
        "Caused by: java.net.UnknownHostException: db.internal",
        "\t... 90 more",
    ]
)
GO = (
    "panic: assignment to entry in nil map\n\n"
    "goroutine 7 [running]:\nmain.load(0xc0001)\n\t/app/prices.go:7 +0x5c"
)
NODE = (
    "Error: cannot load settings\n    at load (/app/prices.js:7:3) {\n"
    "  [cause]: SyntaxError: Unexpected token b\n      at JSON.parse (<anonymous>)\n}"
)
TRACEBACKS = pytest.mark.parametrize(
    ("traceback", "root", "frame"),
    [
        (PYTHON, "KeyError: 'XTS'", "prices.py"),
        (
            VLLM,
            "KeyError: 'XTS'",
            "prices.py",
        ),
        (JAVA, "UnknownHostException: db.internal", "Prices.java"),
        (GO, "entry in nil map", "prices.go"),
        (NODE, "Unexpected token b", "prices.js"),
    ],
    ids=["python", "vllm", "java", "go", "node"],
)


@TRACEBACKS
def test_a_pasted_traceback_keeps_its_root_and_the_programs_own_frame(traceback, root, frame):
    evidence = triage(traceback)
    assert evidence.state == "failing"
    assert evidence.findings[0].headline.endswith(root)
    assert frame in evidence.findings[0].text
    assert len(evidence.findings[0].text) <= 2500


@TRACEBACKS
def test_a_traceback_before_a_flood_is_one_finding(traceback, root, frame):
    cause, _ = triage(shop((2400, f"ERROR reload failed\n{traceback}"), *stream(FLOOD, start=2403))).findings
    assert cause.headline.endswith(root)
    assert frame in cause.text


def test_a_traceback_is_joined_within_its_stream_when_streams_interleave():
    rows = [(at, text, "web") for at, text in shop(*stream(FLOOD, start=2403))]
    crash = next(index for index, (_, text, _) in enumerate(rows) if "password" in text)
    for row in reversed(GO.split("\n")):
        rows[crash:crash] = [(rows[crash - 1][0], row, "worker"), (rows[crash - 1][0], "  ping", "proxy")]
    export = [
        json.dumps({"timestamp": iso(at), "message": text, "logStreamName": name}) for at, text, name in rows
    ]
    assert GO in [finding.text for finding in triage("\n".join(export)).findings]


def test_a_traceback_inside_a_json_line_is_laid_out():
    finding = triage(json.dumps({"level": "error", "msg": "boom", "stack": JAVA})).findings[0]
    assert finding.headline == "Caused by: java.net.UnknownHostException: db.internal"


@pytest.mark.parametrize("paste", ["CUDA out of memory. Tried to allocate 2 GiB", "the pod just sits there"])
def test_one_pasted_line_is_a_finding(paste):
    assert [finding.text for finding in triage(paste).findings] == [paste]


def test_a_builds_real_error_comes_before_its_exit_code_and_after_no_test_that_passed():
    passed = [f"test_handles_error_{n} ... ok" for n in range(300)]
    build = [*passed, "src/tax.c:4:1: error: unknown type name 'money'", *passed, "make: *** [all] Error 2"]
    evidence = triage("\n".join([*build, "Cleaning up"]))
    assert evidence.state == "failing"
    assert "unknown type name" in evidence.findings[0].headline


def test_a_start_up_that_ends_on_a_bare_system_error_is_failing():
    evidence = triage("INFO loading\nWARN no cache\nINFO connecting\nbind: Address already in use\n")
    assert (evidence.state, evidence.findings[0].headline) == ("failing", "bind: Address already in use")


def test_a_start_up_that_got_past_an_error_is_not_failing():
    evidence = triage(
        "loading weights\nERROR cache is unreachable\nusing local disk\nApplication startup complete."
    )
    assert evidence.state == "recovered"
    assert [finding.role for finding in evidence.findings] == ["other"]


def test_a_few_lines_of_a_service_that_carried_on_are_not_failing():
    assert triage("INFO a\nERROR coupon is not valid\nINFO b\nINFO c\nINFO d").state == "recovered"


def test_a_log_that_is_nothing_but_a_crash_loop_is_failing():
    evidence = triage(f"starting\nloading weights\n{GO}\n" * 12)
    assert (evidence.state, evidence.findings[0].count) == ("failing", 12)


def test_a_count_of_zero_errors_is_no_error():
    assert (
        triage(
            "compiled 12 files\n40 passed, 0 failed\nerrors=0 error: null\nFailed requests:    0\ndone"
        ).state
        == "quiet"
    )


def test_a_private_key_over_many_lines_is_masked_even_where_the_finding_is_cut():
    rows = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{n:032}" for n in range(50)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *rows, "-----END PRIVATE KEY-----"])
    for log in (
        f"loading\n{key}\nERROR bad key, exit code 1",
        f"ERROR bad key\n{key}",
        key,
        as_text(shop((2400, f"WARNING signing key replaced\n{key}"), *stream(FLOOD, start=2403))),
    ):
        assert "MIIEvQ" not in triage(log).model_dump_json()


def test_secrets_are_masked_in_findings_and_in_the_chronic_line():
    leak = "ERROR cannot reach postgres://shop:hunter2secret@db/{n}"
    evidence = triage(shop(*stream(leak, every=10), *stream(f"{FLOOD} password=hunter2secret", start=2400)))
    assert "postgres://" in evidence.chronic
    assert "hunter2" not in evidence.model_dump_json()


@pytest.mark.parametrize(
    "verdict",
    [
        'The command "make lint && make docs" exited with 2.\nBUILD SUCCESS\nDone. Your build exited with 1.',
        "No output has been received in the last 10m0s, this potentially indicates a stalled build.",
    ],
)
def test_a_build_that_names_no_error_shows_what_came_before_the_runners_verdict(verdict):
    steps = [f"compiling module {n}" for n in range(400)]
    evidence = triage("\n".join([*steps, "docs/api.md differs from the generated one", verdict]))
    assert evidence.state == "failing"
    assert "docs/api.md differs" in evidence.findings[0].text


def test_errors_in_a_build_that_passed_are_no_failure():
    tests = ["ERROR could not connect, as the test expects"] * 9
    assert triage("\n".join([*["compiling"] * 400, *tests, "Finished: SUCCESS"])).state == "quiet"


@pytest.mark.parametrize("frames", [LIBRARY, JAVA.split("\n")[1:40]], ids=["python", "java"])
def test_frames_with_no_exception_are_not_quiet(frames):
    assert triage("\n".join(frames)).state == "unknown"


@pytest.mark.parametrize("prefix", ["", "cart-1  | "])
def test_dotnets_level_and_message_are_one_line(prefix):
    served = "info: Shop.Cart[0]", "      Added item {n}"
    locked = "crit: Shop.Stock[7]", "      Warehouse {n} is locked"
    rows = (row.format(n=n) for n in range(400) for row in (locked if n > 300 and n % 2 else served))
    evidence = triage("".join(f"{prefix}{row}\n" for row in rows))
    assert (evidence.state, evidence.findings[0].count) == ("failing", 50)
    assert evidence.findings[0].headline.startswith("crit: Shop.Stock[7] Warehouse")


def test_a_build_tools_wrapper_is_not_the_cause():
    build = [
        *[f"compiling module {n}" for n in range(100)],
        "error: Bad file: /build/SOURCES/tray.patch: No such file or directory",
        "RPM build errors:",
        *[f"unmounting /build/mount{n}" for n in range(22)],
        "ERROR: Exception(/results/tray-1.2.src.rpm) Config(fedora-41-x86_64) 0 minutes 42 seconds",
    ]
    assert "tray.patch" in triage("\n".join(build)).findings[0].headline


def test_an_exception_logged_as_a_warning_is_not_why_the_start_failed():
    frames = 'Traceback (most recent call last):\n  File "/app/load.py", line 7, in load\n    probe()\n'
    log = "".join(
        f"{level} 03-09 13:40:00 [core.py:1] {row}\n"
        for level, raised in (("WARNING", "AssertionError"), ("ERROR", "RuntimeError: no nvcc was found"))
        for row in (frames + raised).split("\n")
    )
    assert triage(log).findings[0].headline.endswith("no nvcc was found")


def test_a_ruby_frame_is_not_the_headline():
    error = "Errno::ENOENT - No such file or directory:\n\tconfig.ru:11:in `read'\n\t/app/shop.rb:4:in `call'"
    assert "ENOENT" in triage(shop(*stream(error, start=3000, every=5))).findings[0].headline


def test_a_busy_command_that_ends_on_its_error_is_failing():
    assert triage("Handling connection for 3000\n" * 300 + "error: lost connection to pod").state == "failing"


def test_a_refused_session_does_not_end_postgresql():
    checkpoints = list(stream("[28] LOG:  checkpoint complete: wrote {n} buffers", every=60))
    refused = (checkpoints[-5][0] + 0.1, '[99] FATAL:  password authentication failed for user "postgres"')
    assert triage([(START + at, text) for at, text in sorted([*checkpoints, refused])]).state == "quiet"


def test_an_error_in_a_step_that_passed_is_not_why_the_build_failed():
    set_up = ["$ rvm use 3.3", "curl: (22) error: the requested URL returned 404 for the binary archive"]
    lint = ["$ make lint", "lib/cart.rb:158:17: C: Use match? instead", 'The command "make" exited with 1.']
    installed = [f"Installing gem {name}{n}" for n in range(50) for name in ("rack", "rake")]
    findings = triage("\n".join([*set_up, *installed, *lint])).findings
    assert "Use match? instead" in findings[0].text
    assert not any("curl" in finding.text for finding in findings)


def test_the_lines_before_a_builds_exit_are_shown_however_many_errors_there_are():
    errors = [
        line
        for name in ("cart", "price", "stock", "order", "login", "search")
        for line in (
            f"error: the {name} module has no such member",
            *[f"compiling unit {n}" for n in range(60)],
        )
    ]
    log = "\n".join([*errors, "12 offenses in lib/cart.rb", "##[error]Process completed with exit code 1."])
    assert any("12 offenses" in finding.text for finding in triage(log).findings)


@pytest.mark.parametrize(
    "last",
    [
        "GGML_ASSERT: src/ggml-cuda.cu:727: tensor->view_src == nullptr",
        "server: pool.c:88: take: Assertion `size > 0' failed.",
        " Bus error (core dumped)",
        "zsh: illegal hardware instruction  ./server",
    ],
)
def test_a_native_crash_ends_the_program(last):
    evidence = triage("".join(f"load: tensor {n} is on the device\n" for n in range(200)) + last)
    assert (evidence.state, evidence.findings[0].headline) == ("failing", last.strip())


def test_a_launcher_does_not_hide_the_level_of_its_childs_lines():
    said = ("Engine background task failed", "asyncio.exceptions.TimeoutError")
    log = "\n".join(
        f"2026-07-13 15:07:34,930 - INFO - vLLM: ERROR 07-13 15:07:34 engine.py:53] {s}" for s in said
    )
    assert triage(log).state == "failing"


def test_a_multiplication_sign_is_no_failed_test():
    assert triage("loaded the table\n" * 8 + "scored 8 videos × 9 frames").state == "quiet"


def test_a_log_that_fills_with_retries_is_failing_at_any_level():
    retries = stream("INFO client: Retrying request to /chat/completions in 0.{n} seconds", every=5)
    assert triage([(START + at, text) for at, text in retries]).state == "failing"
