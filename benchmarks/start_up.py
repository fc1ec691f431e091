"""The CPU time of `gemma-sre help`, and of `logs` on 1,000 lines, against Python with one pydantic model."""

import lzma
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 15
LOG = Path(__file__).parents[1] / "tests/data/recorded/java-database-down.log.xz"
PROGRAM = str(Path(sys.executable).with_name("gemma-sre"))
BASELINE = [sys.executable, "-c", "import pydantic; pydantic.create_model('One', field=int)"]
TARGETS = {"help": 1.5, "logs app.log": 2.0}


def cpu_seconds(command: list[str], folder: str) -> float:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = os.times()
    subprocess.run(command, cwd=folder, env=env | {"GEMMA_SRE_HOME": folder}, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> int:
    commands = [BASELINE, *([PROGRAM, *name.split()] for name in TARGETS)]
    with tempfile.TemporaryDirectory() as folder:
        lines = lzma.decompress(LOG.read_bytes()).splitlines(keepends=True)[-1000:]
        assert len(lines) == 1000
        Path(folder, "app.log").write_bytes(b"".join(lines))
        # In turns, since a machine's speed drifts. The first round writes the bytecode.
        rounds = [[cpu_seconds(command, folder) for command in commands] for _ in range(RUNS + 1)][1:]
    baseline, *ours = map(statistics.mean, zip(*rounds, strict=True))
    print(f"Python with one pydantic model: {baseline:.2f} s of CPU")
    for (name, target), seconds in zip(TARGETS.items(), ours, strict=True):
        print(f"gemma-sre {name}: {seconds / baseline:.1f} times that; the target is {target}")
    return int(any(each > baseline * target for each, target in zip(ours, TARGETS.values(), strict=True)))


if __name__ == "__main__":
    sys.exit(main())
