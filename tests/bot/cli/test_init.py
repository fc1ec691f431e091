import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from infra.settings.loader import load_settings

MANIFEST = yaml.safe_load((Path(__file__).parents[3] / "app-manifest.yml").read_text())


def manifest_in(output):
    (link,) = re.findall(r"https://api\.slack\.com/apps\?new_app=1\S+", output)
    return json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0])


def test_the_file_loads_as_it_is_and_turns_nothing_on(cli):
    untouched = load_settings()

    assert cli("init")[0] == 0

    assert Path("gemma-sre.toml").exists()
    assert load_settings() == untouched


def test_every_example_in_the_file_is_valid(cli):
    cli("init")
    path = Path("gemma-sre.toml")
    path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))

    settings = load_settings()

    assert (list(settings.deployments), list(settings.services)) == (["prod", "backup"], ["checkout"])


def test_an_existing_file_is_kept_and_the_link_is_still_printed(cli):
    Path("gemma-sre.toml").write_text("not even TOML")

    code, output = cli("init")

    assert (code, Path("gemma-sre.toml").read_text()) == (0, "not even TOML")
    assert "already exists" in output
    assert manifest_in(output) == MANIFEST


@pytest.mark.parametrize(
    "words", [("--http", "https://a.example/"), ("--http=https://a.example/slack/events",)]
)
def test_for_http_slack_sends_everything_to_the_one_address(cli, words):
    output = cli("init", *words)[1]

    manifest = manifest_in(output)
    settings, (command,) = manifest["settings"], manifest["features"]["slash_commands"]
    addresses = {
        command["url"],
        *(settings[key]["request_url"] for key in ("interactivity", "event_subscriptions")),
    }
    assert addresses == {"https://a.example/slack/events"}
    assert settings["socket_mode_enabled"] is False
    assert "SLACK_SIGNING_SECRET" in output
    assert "SLACK_APP_TOKEN" not in output


@pytest.mark.parametrize("words", [["--http"], ["--http", "http://a.example"], ["--http", "https://"], ["x"]])
def test_a_wrong_option_writes_nothing(cli, words):
    assert cli("init", *words)[0] == 2
    assert not Path("gemma-sre.toml").exists()


def test_it_writes_where_it_is_told_and_answers_in_json(cli):
    told = json.loads(cli("init", "--config", "etc/bot.toml", "--json")[1])

    assert (told["config"], told["written"], told["mode"]) == ("etc/bot.toml", True, "socket")
    assert manifest_in(told["link"]) == told["manifest"]
    assert Path("etc/bot.toml").is_file()
    assert "serve --config etc/bot.toml" in told["steps"][-1]


def test_a_path_that_cannot_be_written_is_explained(cli):
    Path("folder").mkdir()

    code, output = cli("init", "--config", "folder", "--json")

    assert code == 2
    assert "cannot be written" in json.loads(output)["error"]["cause"]
