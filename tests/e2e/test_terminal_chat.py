"""`gemma-sre serve` with no Slack variable and no REDIS_URL."""

import psutil

from tests.standins.vllm import Vllm
from tests.support.bot import shell


def started_in(home):
    everyone = psutil.process_iter(["cwd", "status"])
    return [each for each in everyone if str(home) in (each.info["cwd"] or "") and each != psutil.Process()]


def test_it_opens_with_a_sample_fakes_no_answer_and_leaves_nothing_running(own_home):
    done = shell("serve", stdin="why did this start?\n/gemma lgos\nlogs /etc/hostname\nhelp\n")

    assert (done.returncode, done.stderr) == (0, "")
    in_order = [
        "SAMPLE ALERT",
        "At fault: sample-orders",
        "E1",
        "db.pool_size",
        "Set VLLM_BASE_URL",
        "I cannot answer",
        "Did you mean logs?",
        "never a path",
        "Find the cause",
    ]
    positions = [done.stdout.index(text) for text in in_order]
    assert positions == sorted(positions)
    assert not psutil.wait_procs(started_in(own_home), timeout=30)[1]


def test_with_a_model_it_diagnoses_and_takes_questions_and_pastes():
    with Vllm() as model:
        typed = "why did this start?\n```\nERROR the ledger is locked\n  at ledger.open\n```\n"
        done = shell("serve", stdin=typed, env={"VLLM_BASE_URL": model.url})

    assert done.stdout.count("Likely cause") == 2
    assert "The pasted log" in done.stdout
    assert any("why did this start?" in prompt and "db.pool_size" in prompt for prompt in model.prompts)
