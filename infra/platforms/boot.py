"""The script that starts vLLM on a virtual machine: its settings, the cloud's part, then boot.sh."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path


def boot_script(settings: Mapping[str, str | Sequence[str]], cloud_part: Path) -> str:
    """Anyone who can describe the machine can read this, so `settings` names secrets and holds none."""
    assignments = "".join(f"{name}={_quoted(value)}\n" for name, value in settings.items())
    parts = (
        path.read_text()
        for path in (
            cloud_part,
            Path(__file__).with_name("shutdown_timer.sh"),
            Path(__file__).with_name("boot.sh"),
        )
    )
    return "\n".join(("#!/bin/bash\nset -uo pipefail\n", assignments, *parts))


def _quoted(value: str | Sequence[str]) -> str:
    return shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"
