"""The part of `init` that offers the logs it can see, and writes the chosen ones as services."""

import json
import re
import sys
import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bot.cli.shell import read_answer
from bot.doctor.probes import Probe, ProbeResult, run_all
from infra.core.errors import ConfigError, UsageError
from infra.core.suggest import suggest
from infra.logsources.base import LogRef
from infra.logsources.listing import LISTINGS, ListedLog
from infra.settings.base import Settings

_SECONDS = 20


def find_logs(settings: Settings) -> tuple[dict[str, LogRef], list[str]]:
    """Those that no service has yet, by a name for one; and a line for each cloud that could not be asked."""
    listed: dict[str, list[ListedLog]] = {}

    def look(cloud: str) -> ProbeResult:
        listed[cloud] = LISTINGS[cloud](settings.env)
        return ProbeResult("ok", "")

    checks = run_all([Probe(cloud, partial(look, cloud)) for cloud in LISTINGS], _SECONDS)
    configured = {address for service in settings.services.values() for address in service.logs}
    taken = {name.lower() for name in (*settings.services, *settings.deployments)}
    found: dict[str, LogRef] = {}
    for log in (log for cloud in LISTINGS for log in listed.get(cloud, ()) if str(log.ref) not in configured):
        names = (*log.names, f"{log.ref.scheme}-{log.names[-1]}", f"{log.names[0]}-{len(found) + 1}")
        usable = (re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-") or "logs" for name in names)
        if name := next((each for each in usable if each not in taken), None):
            taken.add(name)
            found[name] = log.ref
    return found, [
        f"{name}: {result.detail} {result.fix}" for name, result in checks if result.status != "ok"
    ]


def ask_which(found: dict[str, LogRef]) -> list[str]:
    print("Your credentials can see these logs:\n", file=sys.stderr)
    for number, (name, ref) in enumerate(found.items(), 1):
        print(f"{number:4}. {name}  {ref}", file=sys.stderr)
    while True:
        print("\nWhich should be services? Type 1 3-5, or names, or all. [none] ", end="", file=sys.stderr)
        sys.stderr.flush()
        try:
            return _chosen(read_answer(), list(found))
        except UsageError as error:
            if not sys.stdin.isatty():
                raise
            print(error, file=sys.stderr)


def _chosen(answer: str, names: Sequence[str]) -> list[str]:
    chosen: list[str] = []
    for word in re.findall(r"[^\s,;]+", re.sub(r"(?<=\d)\s*[-–]\s*(?=\d)", "-", answer.lower())):
        numbers = re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?\.?", word)
        if word in names:
            chosen.append(word)
        elif word == "all":
            chosen += names
        elif numbers and 1 <= int(numbers[1]) <= int(numbers[2] or numbers[1]) <= len(names):
            chosen += names[int(numbers[1]) - 1 : int(numbers[2] or numbers[1])]
        elif word not in ("none", "no", "n"):
            fix = suggest(word, names, f"Type numbers from 1 to {len(names)}.")
            raise UsageError(f"{word[:60]!r} is not in the list, so no service was added.", fix)
    return list(dict.fromkeys(chosen))


def add_services(path: Path, services: dict[str, LogRef]) -> None:
    """At the end of the file, which otherwise stays as it is."""
    tables = "".join(map(_table, services, services.values()))
    try:
        tomllib.loads(path.read_text(encoding="utf-8-sig") + tables)
        with path.open("a", encoding="utf-8") as file:
            file.write(tables)
    except (OSError, ValueError) as error:
        raise ConfigError(f"I could not add to {path}: {error}.", f"Add this yourself:\n{tables}") from error


def _table(name: str, ref: LogRef) -> str:
    keys = {"logs": [str(ref)], "region": ref.region, "project": ref.project}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value)
    return f"\n[services.{name}]\n{''.join(lines)}"
