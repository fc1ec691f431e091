"""`benchmark` and `compare` as jobs, with Slack's stand-in and a real Redis."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.benchmarks.results import Run
from jobs.runtime.dispatch import handle_request
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import OPERATOR, READER
from tests.standins.vllm import GREETING
from tests.support.bot import SLACK_CONFIG, configure
from tests.support.job_runner import JobRunner
from tests.support.processes import wait_for
from tests.support.rigs.rig import rig_for
from tests.support.running_bot import RunningBot
from tests.support.runs import cell, run_of

pytestmark = pytest.mark.slow

SWEEP = "benchmark --concurrency 1,2 --input-tokens 64 --output-tokens 8"


@pytest.fixture
def platform():
    return "external"


@pytest.fixture
def runner(platform, redis_url, tmp_path, monkeypatch):
    with rig_for(platform, tmp_path) as rig, SlackStandin() as slack:
        for name, value in (slack.api_env() | {"REDIS_URL": redis_url}).items():
            monkeypatch.setenv(name, value)
        yield JobRunner(rig, slack, redis_url)


@pytest.fixture
def slack(runner, vllm):
    configure(SLACK_CONFIG)
    return runner.slack


@pytest.fixture
def held(runner, slack, vllm):
    """A run that has finished its first cell, and hangs in its second."""
    vllm.hold_after(4)
    with ThreadPoolExecutor() as threads:
        job = threads.submit(handle_request, runner.typed(SWEEP, OPERATOR))
        assert vllm.holding.wait(30)
        yield job
        vllm.release.set()


def latest(runner):
    return runner.store.recent(Run, 1)[0]


def test_only_an_operator_may_load_a_server(runner, slack, vllm):
    for text in (SWEEP, "compare default default --answers"):
        assert "Only an operator" in runner.say(text, READER).visible
    assert vllm.calls == []


def test_progress_becomes_the_verdict_and_the_thread_gets_the_files_once(runner, slack, vllm):
    job = runner.typed(SWEEP, OPERATOR)
    handle_request(job)
    handle_request(job)
    (message,) = slack.replies("Triages a minute")
    assert (message.buttons, "Benchmarking default" in str(message.earlier)) == ({}, True)
    assert sorted(name.rpartition(".")[2] for name in slack.shared_files()) == ["csv", "json", "png"]
    assert (len(vllm.measured), slack.rejected) == (10, [])


def test_without_the_scope_for_files_the_verdict_still_comes(runner, slack):
    slack.scopes = {"chat:write"}
    shown = runner.say(SWEEP, OPERATOR).visible
    assert ("Knee" in shown, "files:write" in shown) == (True, True)


def test_a_failure_replaces_the_progress_and_its_button(runner, slack, vllm):
    vllm.mode = "down"
    runner.say(SWEEP, OPERATOR)
    (message,) = slack.replies()
    assert ("model server failed" in message.visible, message.buttons) == (True, {})


@pytest.mark.parametrize("how", ["button", "cancel", "cancel default", "cancel {id}"])
def test_a_cancelled_run_keeps_its_finished_cells(runner, slack, held, how):
    message = slack.reply(button="Cancel")
    if how == "button":
        runner.click(message, "Cancel")
    else:
        runner.say(how.format(id=latest(runner).id), OPERATOR)
    held.result(60)
    assert ("Cancelled. default serves" in message.visible, message.buttons) == (True, {})
    assert [each.completed for each in latest(runner).results] == [4, 0]
    assert "already ended" in runner.say(f"cancel {latest(runner).id}", OPERATOR).visible


def test_a_reader_cannot_cancel_and_a_second_run_cannot_start(runner, slack, held):
    runner.click(slack.reply(button="Cancel"), "Cancel", READER)
    runner.say(SWEEP, OPERATOR)
    first, second = runner.ephemerals()
    assert ("Only an operator" in first, "already loading default" in second) == (True, True)
    assert not held.done()


def test_a_run_gives_way_to_a_question_and_then_does_its_cell_again(runner, slack, vllm, held):
    def answer_once_paused(_):
        slack.reply("Paused")
        vllm.trouble = lambda _: None
        return GREETING

    vllm.script(answer_once_paused)
    assert GREETING in runner.data("ask why?")["answer"]
    held.result(60)  # though the requests that were in flight never end
    run = latest(runner)
    assert (run.state, run.pauses, [each.completed for each in run.results]) == ("finished", 1, [4, 6])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_job_that_was_killed_goes_on_from_its_finished_cells(runner, slack, vllm):
    vllm.hold_after(4)
    job = runner.typed(SWEEP, OPERATOR)
    worker = multiprocessing.get_context("fork").Process(target=handle_request, args=(job,))
    worker.start()
    assert vllm.holding.wait(30)
    worker.kill()
    worker.join()
    (first,) = latest(runner).results
    vllm.release.set()
    handle_request(job)
    assert (latest(runner).results[0], latest(runner).results[1].completed) == (first, 6)
    assert len(slack.replies("Knee")) == 1
    assert not slack.replies(button="Cancel")


@pytest.mark.parametrize(
    ("platform", "hourly_usd"), [("ec2", 0.8048), ("cloud-run", 1.4209), ("sagemaker", 1.1267)]
)
def test_a_managed_deployment_is_priced_by_its_hardware(runner, hourly_usd):
    runner.carry_out("deploy")
    runner.say(SWEEP, OPERATOR)
    assert runner.slack.replies("a million output tokens")
    assert [each.total_output_tokens for each in latest(runner).results] == [32, 48]
    assert (latest(runner).server.hourly_usd, latest(runner).state) == (hourly_usd, "finished")
    assert "8192" in latest(runner).server.arguments


def test_compare_shares_an_overlay_and_never_reads_a_file_for_slack(runner, slack, tmp_path):
    for run in (run_of(cell(1, 50), name="default", at=1), run_of(cell(1, 75), name="default", at=2)):
        runner.store.put(run)
    runner.say("compare default default")
    assert slack.replies("run2 has 1.50× the throughput of default run1")
    assert any(name.endswith(".png") for name in slack.shared_files())
    (tmp_path / "run.json").write_text(run.dumps())
    assert "Files are read only in the shell" in runner.say(f"compare run1 {tmp_path}/run.json").visible


def test_the_whole_bot_benchmarks_on_a_worker_of_its_own_and_obeys_the_button(tmp_path):
    with RunningBot(tmp_path) as system:
        slack = system.slack
        slack.slash(SWEEP, user=OPERATOR)
        slack.reply("Knee")
        wait_for(lambda: len(slack.shared_files()) == 3, "the files")
        (document,) = (json.loads(data) for name, data in slack.shared_files().items() if "json" in name)
        assert [each["completed"] for each in document["results"]] == [4, 6]
        slack.slash("compare default default --answers", user=OPERATOR)
        slack.reply("20 of 20 identical")
        system.model.mode = "slow"
        slack.slash(SWEEP, user=OPERATOR)
        slack.click(slack.reply(button="Cancel"), "Cancel", user=OPERATOR)
        slack.reply("Cancelled.")
