import os
import subprocess
from pathlib import Path

import pytest

from infra.capacity.weights import MOST_PAGES
from infra.catalog.models import ALIASES, model_named
from infra.clouds.aws import aws_client
from infra.core.errors import Refused, UsageError
from tests.standins.google_apis import PROJECT
from tests.support.bot import SLACK_CONFIG, configure, shell
from tests.support.job_runner import toml_table

GIB = 2**30
ON_CLOUD_RUN = toml_table(
    "deployments.backup",
    {"platform": "cloud-run", "model": "gs://ours/models/e4b", "project": PROJECT, "region": "us-east4"},
)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    return tmp_path / "hub"


def found(result):
    return {copy["location"]: copy["bytes"] for place in result.data["places"] for copy in place["copies"]}


def test_the_catalog_and_the_hubs_cache_need_no_credentials_and_a_blob_counts_once(run, hub, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    repository = hub / "models--google--gemma-4-E2B-it"
    (repository / "blobs").mkdir(parents=True)
    (repository / "blobs/abc").write_bytes(b"x" * 1000)
    for revision in ("old", "new"):
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "snapshots" / revision / "model.safetensors").symlink_to("../../blobs/abc")
    (repository / "snapshots/new/unfinished.json").symlink_to("../../blobs/missing")

    result, text = run("models")

    assert (found(result), result.data["failures"]) == ({"google/gemma-4-E2B-it": 1000}, [])
    assert all(alias in text for alias in ALIASES)


def test_s3_folders_that_hold_weights_are_listed_with_their_sizes(run, moto):
    s3 = aws_client("s3")
    s3.create_bucket(Bucket="ours")
    for key in ("m/e4b/1.safetensors", "m/e4b/config.json", "m/notes/a.txt", "more/x/1.safetensors"):
        s3.put_object(Bucket="ours", Key=key, Body=b"12345")

    assert found(run("models s3://ours/m/")[0]) == {"s3://ours/m/e4b": 10}
    missing, text = run("models s3://absent")
    assert not missing.ok
    assert "s3://absent: Could not list it" in text


def test_a_deployments_bucket_and_registry_are_listed_and_each_fails_alone(run, google):
    configure(ON_CLOUD_RUN)
    google.buckets["ours"] = {f"models/e4b/{part}.safetensors": 5 * GIB for part in range(3)}
    google.models = [
        {"name": "locations/us-east4/models/1", "displayName": "tuned", "artifactUri": "gs://t/1"}
    ]

    result, text = run("models")
    assert found(result) == {"gs://ours/models/e4b": 15 * GIB, "gs://t/1": None}
    assert "15.0 GiB" in text
    assert "tuned" in text

    google.fail("us-east4/models", 403)
    result, _ = run("models")
    assert (result.ok, list(found(result)), len(result.data["failures"])) == (
        True,
        ["gs://ours/models/e4b"],
        1,
    )


def test_a_huge_bucket_is_listed_in_part_and_says_so(run, google):
    google.buckets["huge"] = {f"{number}/model.gguf": 1 for number in range(100)}

    result, text = run("models gs://huge")

    assert (len(google.calls), result.data["places"][0]["complete"]) == (MOST_PAGES, False)
    assert "too much to list whole" in text


@pytest.mark.parametrize("via", ["slack", "mcp"])
def test_outside_the_shell_only_configured_buckets_are_listed(run, google, via):
    configure(SLACK_CONFIG + ON_CLOUD_RUN)
    google.buckets = {"ours": {"other/x.gguf": 1}, "ours-too": {"payroll/x.bin": 1}}

    assert found(run("models gs://ours/other", via)[0]) == {"gs://ours/other": 1}
    with pytest.raises(Refused, match="only the buckets"):
        run("models gs://ours-too", via)


def test_the_copy_commands_can_be_piped_to_a_shell(tmp_path):
    for program in ("hf", "aws"):
        (tmp_path / program).write_text(f'#!/bin/sh\necho {program} "$@"\n')
        (tmp_path / program).chmod(0o755)
    Path(".cache").mkdir()
    Path(".cache/a-glob-would-match").touch()
    script = shell("models", "copy", "gemma-4-e4b", "s3://ours/models/").stdout

    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ran = subprocess.run(["sh"], input=script, env=env, capture_output=True, text=True, check=True)

    assert ran.stdout.splitlines() == [
        "hf download google/gemma-4-E4B-it --local-dir ./gemma-4-E4B-it",
        "aws s3 sync ./gemma-4-E4B-it s3://ours/models/gemma-4-E4B-it --exclude .cache/*",
    ]


def test_model_garden_is_copied_between_buckets_to_a_folder_that_the_catalog_recognises(run):
    document = run("models copy gemma-4-31b gs://ours --garden")[0].data

    garden = "gs://vertex-model-garden-public-us/gemma4/gemma-4-31B-it"
    assert document["commands"] == [f"gcloud storage rsync --recursive {garden} gs://ours/gemma-4-31B-it"]
    assert model_named(document["target"]).weights.alias == "gemma-4-31b"


@pytest.mark.parametrize(
    "words",
    [
        "gemma-4-e4b 's3://ours/a b'",
        "gemma-4-e4b s3://ours/$(reboot)",
        "gemma-4-e4b /mnt/models",
        "a/b;reboot s3://ours",
        "s3://ours/e4b gs://ours",
        "gemma-4-12b-qat gs://ours --garden",
    ],
)
def test_what_cannot_be_copied_safely_is_refused(run, words):
    with pytest.raises((UsageError, Refused)):
        run(f"models copy {words}")
