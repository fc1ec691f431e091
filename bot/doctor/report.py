"""The doctor's findings, as a card and as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bot.doctor.probes import Check
from infra.core.card import Block, Bold, Card, Facts, Line, Paragraph, Tone
from infra.core.redaction import redact
from jobs.runtime.views.text import counted, with_code


def all_passed(checks: Sequence[Check]) -> bool:
    return all(verdict.status != "failed" for _, verdict in checks)


def document(settings: Mapping[str, Any], checks: Sequence[Check]) -> dict[str, Any]:
    described = [
        {"name": redact(name), "status": each.status, "detail": redact(each.detail), "fix": redact(each.fix)}
        for name, each in checks
    ]
    return {"ok": all_passed(checks), "settings": settings, "checks": described}


def settings_card(settings: Mapping[str, Any]) -> Card:
    rows = [(name, each if isinstance(each, str) else json.dumps(each)) for name, each in settings.items()]
    return Card("Settings in force", [Facts(rows)])


def checks_card(checks: Sequence[Check]) -> Card:
    counts = Counter(verdict.status for _, verdict in checks)
    summary = f"{counts['ok']} ok, {counts['failed']} failed, {counted(counts['warning'], 'warning')}"
    blocks: list[Block] = [Facts(list(_rows(checks))), Paragraph([Bold(f"{summary}.")])]
    tone: Tone = "bad" if counts["failed"] else "warning" if counts["warning"] else "good"
    return Card("Checks", blocks, tone)


def _rows(checks: Sequence[Check]) -> Iterator[tuple[str, Line]]:
    for name, verdict in checks:
        status = verdict.status.upper() if verdict.status in ("failed", "warning") else verdict.status
        yield status, [Bold(f"{redact(name)}:"), " ", *with_code(redact(verdict.detail))]
        if verdict.fix:
            yield "", ["→ ", *with_code(redact(verdict.fix))]
