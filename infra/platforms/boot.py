"""The script that starts vLLM on a virtual machine: its settings, the cloud's part, then boot.sh."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from infra.catalog.serving import Serving


def image_settings(serving: Serving) -> dict[str, str]:
    patch = serving.patched
    built = {"PATCHED_IMAGE": patch.name, "DOCKERFILE": patch.dockerfile} if patch else {}
    return {"IMAGE": serving.image, **built}


def boot_script(settings: Mapping[str, str | Sequence[str]], cloud_part: Path) -> str:
    """Anyone who can describe the machine can read this, so `settings` names secrets and holds none."""
    assignments = "".join(_assignment(name, value) for name, value in settings.items())
    parts = (
        path.read_text()
        for path in (
            cloud_part,
            Path(__file__).with_name("shutdown_timer.sh"),
            Path(__file__).with_name("boot.sh"),
        )
    )
    return "\n".join(("#!/bin/bash\nset -uo pipefail\n", assignments, *parts))


def _assignment(name: str, value: str | Sequence[str]) -> str:
    if name == "DOCKERFILE":  # quoted again, it could not be read
        return f"read -r -d '' {name} <<'{name}'\n{value}\n{name}\n"
    return f"{name}={shlex.quote(value)}\n" if isinstance(value, str) else f"{name}=({shlex.join(value)})\n"
