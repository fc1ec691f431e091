"""A post by Alertmanager or Grafana may list several alerts, one after another."""

import re
from collections import Counter
from dataclasses import replace

from handlers.alerts.identity import WORKLOAD_LABELS, is_grouped
from handlers.alerts.post import ParsedMessage, labels_in

_STATE_HEADING = re.compile(r"(?i)\W*(?:alerts )?(firing|resolved)(?: alerts)?\W*")


def split_group(post: ParsedMessage) -> list[tuple[ParsedMessage, bool]]:
    """Each alert as a post of its own, and whether it is listed as resolved. Empty if there is only one."""
    if not is_grouped(post):
        return []
    names = [list(labels_in([line])) for line in post.lines]
    counts = Counter(name for each in names for name in each)
    listed = max(counts[name] for name in ("alertname", *WORKLOAD_LABELS))
    if listed < 2:
        return []
    # A template writes each alert the same way, so the first label that all of them have starts one.
    opening = next(name for name, count in counts.items() if count == listed)
    common: list[str] = []
    sections: list[tuple[list[str], bool]] = []
    resolved = False
    for line, in_line in zip(post.lines, names, strict=True):
        if heading := _STATE_HEADING.fullmatch(line):
            resolved = heading[1].lower() == "resolved"
            continue
        if opening in in_line:
            sections.append(([], resolved))
        (sections[-1][0] if sections else common).append(line)
    return [(_only(post, common, lines), resolved) for lines, resolved in sections]


def _only(post: ParsedMessage, common: list[str], lines: list[str]) -> ParsedMessage:
    labels = labels_in([*lines, *common])
    return replace(post, text="\n".join(common + lines), lines=common + lines, labels=labels)
