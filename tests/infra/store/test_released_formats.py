"""What a release stored must open, whole, in every later one. Add fixtures; never edit or remove one."""

import importlib
import json
import pkgutil
from pathlib import Path

import pytest

from infra.core.records import Record
from infra.core.request import Request
from jobs.registry import COMMANDS
from jobs.runtime.grammar import validate

STORED = Path(__file__).parents[2] / "data" / "stored"
NEVER_QUEUED = {"token"}


def record_kinds():
    for package in ("bot", "infra.chat", "infra.platforms.sagemaker", "jobs"):
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    ours = (kind for kind in Record.__subclasses__() if not kind.__module__.startswith("tests"))
    ours = (kind for kind in ours if not kind.__name__.startswith("_"))  # those only read, by a migration
    return {kind.KIND: kind for kind in ours}


def examples(name):
    return [
        pytest.param(label, example, id=f"{path.parent.name}-{label}")
        for path in sorted(STORED.glob(f"*/{name}.json"))
        for label, example in json.loads(path.read_text()).items()
    ]


def holds(now, then):
    """Whether all that was stored is still there. New fields may have joined it."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize(("kind", "stored"), examples("records"))
def test_a_released_record_opens_whole(kind, stored):
    record = record_kinds()[kind].loads(json.dumps(stored))
    assert holds(json.loads(record.dumps()), stored)


@pytest.mark.parametrize(("command", "payload"), examples("jobs"))
def test_a_released_job_is_still_understood(command, payload):
    request = Request.loads(json.dumps(payload))
    arguments = validate(COMMANDS[command], request.args)
    assert request.command == command
    assert holds(arguments.model_dump(mode="json"), payload["args"])


def test_every_kind_of_record_and_job_has_a_fixture_in_its_present_format():
    formats = {(each.values[0], each.values[1]["format"]) for each in examples("records")}
    wanted = {(name, kind.FORMAT) for name, kind in record_kinds().items() if kind is not Request}
    assert wanted - formats == set()
    assert set(COMMANDS) - NEVER_QUEUED - {each.values[0] for each in examples("jobs")} == set()
