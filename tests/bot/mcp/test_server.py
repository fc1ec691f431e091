"""`gemma-sre mcp`, driven by the SDK's own client."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import validate
from mcp import Client, StdioServerParameters

from agents.benchmarks.results import Run
from jobs.registry import COMMANDS
from jobs.runtime.grammar import user_commands
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import ALERTS
from tests.standins.vllm import Vllm
from tests.support.bot import GEMMA_SRE, configure, shell, shell_json
from tests.support.job_runner import JobRunner, config_for
from tests.support.outage import CAUSE, as_text, outage
from tests.support.rigs.rig import rig_for

pytestmark = pytest.mark.slow

FOR_PEOPLE = {"approve", "reject", "cancel", "mute", "token"}


def session(work, mode="legacy"):
    async def run():
        server = StdioServerParameters(command=GEMMA_SRE, args=["mcp"], env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            return await work(client)

    return asyncio.run(run())


def calls(*asked):
    async def work(client):
        return await asyncio.gather(*(client.call_tool(name, arguments) for name, arguments in asked))

    return session(work)


def text(result):
    return result.content[0].text


@pytest.fixture
def rig(tmp_path):
    with rig_for("ec2", tmp_path) as rig:
        configure(config_for(rig.deployment))
        yield rig


def test_every_command_but_the_operators_is_a_tool_with_its_schema_and_true_hints():
    tools = {tool.name: tool for tool in session(lambda client: client.list_tools(), "auto").tools}

    assert tools.keys() == {name.replace(" ", "_") for name in user_commands(COMMANDS)} - FOR_PEOPLE
    destructive = {name for name, tool in tools.items() if tool.annotations.destructive_hint}
    writing = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert destructive == {"deploy", "stop", "restart", "scale", "rollback", "destroy"}
    assert writing - {"quota_request"} == destructive | {"start", "benchmark", "ack", "resolve"}
    assert tools["destroy"].input_schema["required"] == ["name"]
    validate({"ttl": "4h", "context": 4096, "spot": True}, tools["deploy"].input_schema)
    validate({"concurrency": [1, 4], "max_time": "5m"}, tools["benchmark"].input_schema)
    assert all(tool.input_schema["additionalProperties"] is False for tool in tools.values())


def test_a_result_is_both_the_json_document_and_readable_text():
    Path("app.log").write_text(as_text(outage()))
    configure('[services.checkout]\nlogs = ["file:app.log"]\n')

    logs, fit = calls(("logs", {"service": "checkout"}), ("fit", {"model": "gemma-4-12b"}))

    assert not logs.is_error
    assert CAUSE in text(logs)
    assert CAUSE in logs.structured_content["findings"][0]["text"]
    assert fit.structured_content == shell_json("fit", "gemma-4-12b")


def test_a_client_can_neither_decide_nor_read_a_file_nor_pass_a_token():
    Path("private.log").write_text("ERROR the vault's combination is 1234\n")
    refusals = {
        "Only a person": [(name, {"id": "k3f7q2ab"}) for name in FOR_PEOPLE],
        "There is no tool": [("advance", {"id": "k3f7q2ab"})],
        "never a path": [("logs", {"service": str(Path("private.log").absolute())})],
        "There is no service": [("logs", {"service": "private.log"}), ("logs", {"service": "-"})],
        "only in the shell": [("compare", {"a": "private.log", "b": "private.log"})],
        "cannot name a file": [("deploy", {"name": "local", "model": "./private.log"})],
        "rotate it": [("ask", {"question": "is hf" + "_" + "a1B2" * 8 + " valid?"})],
        "yes: Extra inputs": [("deploy", {"name": "local", "yes": True})],
    }
    expected = [said for said, asked in refusals.items() for _ in asked]

    results = calls(*(each for asked in refusals.values() for each in asked))

    for said, result in zip(expected, results, strict=True):
        assert result.is_error
        assert said in text(result)
        assert "combination" not in result.model_dump_json()


def test_a_change_only_proposes_and_outlives_the_server_for_a_person_at_the_shell(rig):
    (plan,) = calls(("deploy", {"ttl": "4h"}))

    proposal = plan.structured_content
    assert (plan.is_error, proposal["state"], proposal["proposer"]["via"]) == (False, "proposed", "mcp")
    assert f"gemma-sre approve {proposal['id']}" in text(plan)
    assert "an hour" in text(plan)
    assert rig.existing() == 0
    assert not Path("redis/redis.sock").exists()
    assert shell_json("reject", proposal["id"])["state"] == "rejected"


def test_with_slack_a_plan_is_posted_to_the_alert_channel_where_an_operator_approves_it(
    rig, redis_url, monkeypatch
):
    with SlackStandin() as slack:
        for name, value in (slack.api_env() | {"REDIS_URL": redis_url}).items():
            monkeypatch.setenv(name, value)
        runner = JobRunner(rig, slack, redis_url)
        calls(("deploy", {}))
        message = slack.reply(button="Approve")
        assert (message.channel, rig.existing()) == (ALERTS, 0)
        assert "(mcp)" in message.visible

        runner.click(message, "Approve")

        assert (runner.settle().state, rig.billing()) == ("succeeded", 1)


def test_a_benchmark_returns_its_chart_writes_no_file_and_ends_when_the_client_gives_up(
    store, redis_url, monkeypatch
):
    small = {"concurrency": [1], "input_tokens": [16], "output_tokens": 4}

    async def work(client):
        finished = await client.call_tool("benchmark", small)
        begun = asyncio.Event()

        async def on_progress(*_):
            begun.set()

        endless = small | {"requests": 100_000}
        call = asyncio.create_task(client.call_tool("benchmark", endless, progress_callback=on_progress))
        await begun.wait()
        call.cancel()
        while store.recent(Run, 1)[0].state == "running":
            await asyncio.sleep(0.05)
        return finished

    with Vllm() as vllm:
        monkeypatch.setenv("VLLM_BASE_URL", vllm.url)
        monkeypatch.setenv("REDIS_URL", redis_url)
        finished = session(work)

    assert finished.structured_content["results"][0]["completed"] > 0
    assert finished.content[1].mime_type == "image/png"
    assert not list(Path().glob("benchmark-*"))
    assert store.recent(Run, 1)[0].state == "cancelled"


def test_standard_output_holds_only_the_protocol():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "help"}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([GEMMA_SRE, "mcp"], **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
        server.stdin.flush()
        replies = [json.loads(server.stdout.readline()) for _ in range(2)]
        rest = server.communicate()[0]

    assert ([reply["id"] for reply in replies], rest, server.returncode) == ([1, 2], "", 0)


def test_a_missing_sdk_or_a_wrong_file_is_reported_at_the_start():
    without = "import sys; sys.modules['mcp'] = None; from bot.cli.app import main; sys.exit(main())"
    missing = subprocess.run([sys.executable, "-c", without, "mcp"], capture_output=True, text=True)
    configure("[slak]\n")
    wrong = shell("mcp")

    assert (missing.returncode, missing.stdout, wrong.returncode, wrong.stdout) == (2, "", 2, "")
    assert "'.[all]'" in missing.stderr
    assert "slak" in wrong.stderr
