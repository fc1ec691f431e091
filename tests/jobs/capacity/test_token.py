import base64
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from handlers.mentions import interpret
from infra.clouds.aws import aws_client
from tests.standins.google_apis import PROJECT, GoogleApis
from tests.standins.slack_api import ALERTS, ONCALL, OPERATOR, READER, SECOND_OPERATOR
from tests.support.bot import GEMMA_SRE, configure, shell, shell_json
from tests.support.processes import wait_for
from tests.support.running_bot import RunningBot

pytestmark = pytest.mark.slow

TOKEN = "hf" + "_" + "AbCdEfGhIjKlMnOpQrStUvWxYz01234567"
ON_EC2 = '[deployments.prod]\nplatform = "ec2"\nmodel = "gemma-4-e4b"\nregion = "eu-west-1"\n'
ON_CLOUD_RUN = (
    '[deployments.backup]\nplatform = "cloud-run"\nmodel = "gemma-4-e4b"\n'
    f'project = "{PROJECT}"\nregion = "us-east4"\nwatch = false\n'
)
ACCESS = f'[slack]\nalert_channels = ["{ALERTS}"]\n[access]\noperators = ["{OPERATOR}", "{ONCALL}"]\n'


@pytest.fixture(scope="module", params=["socket", pytest.param("http", marks=pytest.mark.slow)])
def system(request, tmp_path_factory):
    with GoogleApis() as google:
        env = {"GEMMA_SRE_GCP_ENDPOINT": google.url}
        with RunningBot(tmp_path_factory.mktemp("bot"), request.param, ACCESS + ON_CLOUD_RUN, env) as system:
            system.google = google
            yield system


def open_form(system, user):
    system.slack.views.clear()
    system.google.secrets.clear()
    while not system.slack.views:  # on a busy machine, the trigger may expire
        late = len(system.slack.replies("did not open"))
        system.slack.slash("token", user)
        wait_for(lambda n=late: system.slack.views or system.slack.replies("did not open")[n:], "the form")
    return system.slack.views[0]


def assert_nowhere(system):
    system.settle()
    sent = b"".join(call.body for call in system.slack.calls + system.model.calls).decode()
    assert TOKEN not in sent + system.everything_stored() + system.bot.log


def test_a_token_from_the_form_reaches_the_secret_store_and_nothing_else(system):
    system.slack.submit(open_form(system, OPERATOR), f" {TOKEN} ", OPERATOR)

    reply = system.slack.reply("The token is stored")
    assert system.google.secrets == {"gemma-sre-hf-token": [TOKEN]}
    assert reply.only_for == OPERATOR
    assert 'hf_token_secret = "gemma-sre-hf-token"' in reply.visible
    system.slack.slash("audit")
    assert "Secret Manager" in system.slack.reply("stored: a Hugging Face token").visible
    assert_nowhere(system)


def test_a_form_that_cannot_open_says_so(system):
    system.slack.fail("views.open", 500)
    system.slack.slash("token", OPERATOR)

    assert system.slack.reply("Slack did not answer").only_for == OPERATOR


def test_a_reader_gets_no_form(system):
    system.slack.views.clear()
    system.slack.slash("token", READER)

    wait_for(
        lambda: [m for m in system.slack.replies("Only an operator") if m.only_for == READER], "a refusal"
    )
    assert not system.slack.views


def test_the_role_is_checked_again_when_the_form_is_submitted(system):
    form = open_form(system, SECOND_OPERATOR)
    system.slack.groups[ONCALL] = []
    system.redis.delete(*system.redis.keys("*slack-lookup*"))  # as a minute later

    system.slack.submit(form, TOKEN, SECOND_OPERATOR)

    wait_for(lambda: SECOND_OPERATOR in [m.only_for for m in system.slack.replies("Only an")], "a refusal")
    assert system.google.secrets == {}


def test_something_that_is_no_token_keeps_the_form_open_and_is_not_repeated(system):
    ack = system.slack.submit(open_form(system, OPERATOR), "my password", OPERATOR)

    assert ack.body["response_action"] == "errors"
    assert "starts with hf_" in ack.body["errors"]["token"]
    assert "my password" not in str(ack.body)


def test_a_token_typed_in_slack_is_refused_with_advice_and_never_reaches_the_model(system):
    acks = [system.slack.slash(text, OPERATOR) for text in (f"token {TOKEN}", f"ask is {TOKEN} valid?")]
    mentions = [system.slack.mention(text, OPERATOR) for text in (f"token {TOKEN}", f"please use {TOKEN}")]

    assert all("rotate it" in json.dumps(ack.body) for ack in acks)
    assert all(system.slack.reply("rotate it", to=mention) for mention in mentions)
    assert_nowhere(system)
    assert not system.model.prompts


def test_a_mention_cannot_open_a_form_and_says_what_can(system):
    assert system.slack.reply("/gemma token", to=system.slack.mention("token", OPERATOR))


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("token hf_short", "token-exposed"),
        (f"deploy prod --model={TOKEN}", "token-exposed"),
        ("token usage seems high today", "question"),
        ("what is hf_token_secret for?", "question"),
        (f"```\nERROR 401 for {TOKEN}\n```", "logs"),
        (f"logs --text ERROR 401 for {TOKEN}", "logs"),
    ],
)
def test_only_a_typed_token_is_refused_while_a_log_that_holds_one_is_still_triaged(text, command):
    assert interpret(text, [])[0] == command


def test_the_shell_stores_a_piped_token_for_every_deployment_and_can_replace_it(moto, google):
    configure(ON_EC2 + ON_CLOUD_RUN + 'hf_token_secret = "mine"\n')

    shell_json("token", stdin=f"{TOKEN}old\n")
    done = shell("token", stdin=f"{TOKEN}\n")

    stored = aws_client("secretsmanager", "eu-west-1").get_secret_value(SecretId="gemma-sre/hf-token")
    assert (done.returncode, stored["SecretString"]) == (0, TOKEN)
    assert google.secrets == {"mine": [f"{TOKEN}old", TOKEN]}
    on_disk = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert TOKEN not in done.stdout + done.stderr + on_disk.decode(errors="replace")


def test_a_terminal_does_not_echo_the_token(google):
    ours, theirs = pty.openpty()
    command = [GEMMA_SRE, "token", "--project", PROJECT]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True):
        shown = b""
        while b"not shown" not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, f"{TOKEN}\n".encode())
        while b"is stored" not in shown:
            shown += os.read(ours, 1000)

    assert google.secrets == {"gemma-sre-hf-token": [TOKEN]}
    assert TOKEN.encode() not in shown


def test_one_store_that_fails_does_not_stop_another_and_its_error_holds_no_token(moto, google):
    configure(ON_CLOUD_RUN + ON_EC2)
    encoded = base64.b64encode(TOKEN.encode()).decode()
    google.fail("addVersion", 400, message=f"Invalid value {encoded}")

    done = shell("token", "--json", stdin=TOKEN)

    assert done.returncode == 1
    assert [each["cloud"] for each in json.loads(done.stdout)["stored"]] == ["aws"]
    assert "Invalid value" in done.stderr
    assert encoded not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ([TOKEN], 1, "rotate it"),
        (["--project", PROJECT], 2, "not a Hugging Face token"),
        (["--project", PROJECT, "--dry-run"], 0, "gemma-sre-hf-token"),
        ([], 2, "--region"),
    ],
)
def test_the_shell_stores_nothing_without_a_token_and_a_place(google, words, code, said):
    done = shell("token", *words)

    assert (done.returncode, google.calls) == (code, [])
    assert said in done.stdout + done.stderr
    assert TOKEN not in done.stdout + done.stderr
