"""Recorded incidents of a whole system. tests/data/systems/README.md describes a case's folder."""

import gzip
import json
import lzma
from datetime import datetime
from pathlib import Path

from agents.correlation import correlate
from agents.sampling.collect import read_service
from infra.logsources.base import Window
from infra.logsources.files import BytesLog

SYSTEMS = Path(__file__).parent.parent / "data" / "systems"
_UNPACK = {".gz": gzip.decompress, ".xz": lzma.decompress, ".log": bytes}
_CALM = ("quiet", "recovered")


class Incident:
    """Its logs are read once, and can then be correlated under many weights."""

    def __init__(self, folder):
        self.name = folder.name
        self.label = label = json.loads((folder / "case.json").read_text())
        self.depends_on = label["depends_on"]
        self.alert = label.get("alert") or ""
        self.names = [label["alerted"]]
        logs = {path.name.split(".log")[0]: path for path in folder.glob("*.log*")}
        for name in self.names:
            self.names += [
                each for each in self.depends_on.get(name, []) if each in logs and each not in self.names
            ]
        texts = {
            name: _UNPACK[logs[name].suffix](logs[name].read_bytes()) if name in logs else b""
            for name in self.names
        }
        self.services = _read(texts, _seconds(label["alert_time"]) + 1, self.alert)
        self.before = label.get("calm_until") and _read(texts, _seconds(label["calm_until"]), "")

    def triage(self, linked=True):
        return correlate(self.services[0], self.services[1:], self.depends_on if linked else None, self.alert)

    def marks(self, linked=True):
        """Whether the triage was right, for each measure that the case has."""
        label, evidence = self.label, self.triage(linked)
        if label["healthy"]:
            return {"calm": evidence.state in _CALM}
        marks = {
            "verdict": evidence.state == "failing",
            "service": evidence.cause_service == label["cause_service"],
        }
        if self.before:
            marks["calm"] = (
                correlate(self.before[0], self.before[1:], self.depends_on if linked else None).state in _CALM
            )
        if root := label.get("root", label["cause"]):
            findings = evidence.findings
            marks["first"] = any(part in each.headline for each in findings[:1] for part in label["cause"])
            marks["root"] = any(part in each.text for each in findings[:5] for part in root)
        return marks


def incidents(folder=SYSTEMS):
    return [Incident(path.parent) for path in sorted(folder.glob("*/case.json"))]


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _read(texts, end, alert):
    """Only the alerted service, which comes first, is judged with the alert."""
    return [
        read_service(
            name, [BytesLog(name, text)], window=Window(end - 3600, end), alert="" if index else alert
        )
        for index, (name, text) in enumerate(texts.items())
    ]
