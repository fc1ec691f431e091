"""Follows a service's trouble into what it depends on. `agents.correlation` says which one is at fault."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agents.correlation import correlate, reached_last
from agents.ranking.engine import ServiceAnalysis
from agents.sampling.collect import Meanwhile, read_service, read_services
from infra.core.errors import GemmaError
from infra.core.evidence import Dependency, Evidence
from infra.core.redaction import redact
from infra.core.suggest import listed
from infra.logsources.base import LogSource, Window
from infra.settings.base import Settings
from jobs.runtime.context import Context
from jobs.triage.subjects import Subject, service_subject

MAX_DEPENDENCIES = 30  # the nearest
_MAX_ROUNDS = 3  # of reading: errors may name a service, whose own errors name the next


@dataclass
class SystemReading:
    """The services that one triage has read so far."""

    subject: Subject
    window: Window | None
    alert: str
    grep: str
    alerted: ServiceAnalysis
    others: list[ServiceAnalysis] = field(default_factory=list)
    unreadable: list[Dependency] = field(default_factory=list)
    named: dict[str, list[str]] = field(default_factory=dict)  # by the errors of a service with no depends_on
    notes: list[str] = field(default_factory=list)

    @property
    def suggestion(self) -> str:
        """What to add to gemma-sre.toml. Logs that were discovered have no table to add it to."""
        return "\n".join(
            f"[services.{_toml_key(name)}]\ndepends_on = {json.dumps(callees, ensure_ascii=False)}"
            for name, callees in self.named.items()
            if not (self.subject.discovered and name == self.subject.name)
        )


def read_alerted(
    ctx: Context,
    subject: Subject,
    window: Window | None,
    alert: str = "",
    grep: str = "",
    meanwhile: Meanwhile | None = None,
) -> SystemReading:
    if subject.is_guess:
        return _read_all(subject, window, alert, grep)
    alerted = read_service(
        subject.name, subject.sources, window=window, alert=alert, grep=grep, meanwhile=meanwhile
    )
    reading = SystemReading(subject, window, alert, grep, alerted)
    _note_named(ctx.settings, reading, alerted)
    return reading


def other_services(settings: Settings, reading: SystemReading) -> list[str]:
    """All that the triage is to cover besides the alerted one, as far as is known yet."""
    subject, alerted = reading.subject, reading.alerted.name
    if subject.is_service:
        return _reachable(_links(settings, reading), alerted)[:MAX_DEPENDENCIES]
    return [name for name in (subject.name, *subject.others) if name != alerted]


def follow(ctx: Context, reading: SystemReading, meanwhile: Meanwhile | None = None) -> Evidence:
    """Reads the rest, and gives the evidence across all of them."""
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        if sources := _open_unread(ctx, reading):
            read = read_services(sources, window=reading.window, grep=reading.grep, meanwhile=meanwhile)
            reading.others += read
            for service in read if rounds_left else ():
                _note_named(ctx.settings, reading, service)
    if not (reading.others or reading.unreadable):
        return reading.alerted.evidence
    links = links_of(ctx.settings, reading)
    if beyond := _reachable(links or {}, reading.alerted.name)[MAX_DEPENDENCIES:]:
        reading.notes.append(f"I read the {MAX_DEPENDENCIES} nearest dependencies, and not {listed(beyond)}.")
    evidence = correlate(reading.alerted, reading.others, links, reading.alert)
    return evidence.model_copy(update={"dependencies": [*evidence.dependencies, *reading.unreadable]})


def links_of(settings: Settings, reading: SystemReading) -> dict[str, Sequence[str]] | None:
    """What each service depends on. For files, that is not known."""
    return _links(settings, reading) if reading.subject.is_service else None


def _read_all(subject: Subject, window: Window | None, alert: str, grep: str) -> SystemReading:
    everyone = read_services({subject.name: subject.sources, **subject.others}, window=window, grep=grep)
    alerted = reached_last(everyone, alert)
    others = [each for each in everyone if each is not alerted]
    note = f"I took {alerted.name} for the alerted service. To choose, add --alert NAME."
    return SystemReading(subject, window, alert, grep, alerted, others, notes=[note])


def _open_unread(ctx: Context, reading: SystemReading) -> dict[str, Sequence[LogSource]]:
    done = {each.name for each in reading.others} | {each.service for each in reading.unreadable}
    sources = {}
    for name in (each for each in other_services(ctx.settings, reading) if each not in done):
        try:
            sources[name] = reading.subject.others.get(name) or service_subject(ctx, name).sources
        except GemmaError as error:
            reading.unreadable.append(Dependency(service=name, state="unreadable", note=redact(str(error))))
    return sources


def _links(settings: Settings, reading: SystemReading) -> dict[str, Sequence[str]]:
    configured = {
        name: [each for each in service.depends_on if each != name]  # a default may name the service itself
        for name, service in settings.services.items()
    }
    return {**configured, **reading.named}


def _reachable(links: Mapping[str, Sequence[str]], start: str) -> list[str]:
    """Nearest first, and without `start`."""
    found = [start]
    for name in found:
        found += [each for each in dict.fromkeys(links.get(name, ())) if each not in found]
    return found[1:]


def _note_named(settings: Settings, reading: SystemReading, service: ServiceAnalysis) -> None:
    configured, evidence = settings.services.get(service.name), service.evidence
    if configured and "depends_on" in configured.model_fields_set:
        return
    if not (reading.subject.is_service and evidence.shows_trouble):
        return
    links = _links(settings, reading)
    errors = (each.text for rank, each in enumerate(evidence.findings) if rank == 0 or each.role != "other")
    # A server's errors name its clients too.
    if callees := [
        name
        for name in _named_in(settings, errors)
        if name != service.name and service.name not in _reachable(links, name)
    ]:
        reading.named[service.name] = callees


def _named_in(settings: Settings, errors: Iterable[str]) -> list[str]:
    """A deployment goes by its address alone, since names such as prod and default are in any log."""
    meanings = {urlsplit(url).netloc.lower(): name for name, url in _addresses(settings)}
    meanings |= {word.lower(): name for name, each in settings.services.items() for word in each.match}
    meanings |= {name.lower(): name for name in settings.services}
    text = "\n".join(errors).lower()
    # Longest first, so that orders-db is not taken for orders. After one slash, it is part of a path,
    # and in db.pool_size, part of a setting's name.
    words = sorted((word for word in meanings if word and word in text), key=len, reverse=True)
    pattern = rf"(?<![a-z0-9])(?<![^/]/)(?:{'|'.join(map(re.escape, words))})(?![a-z0-9]|\.[a-z]+_)"
    return list(dict.fromkeys(meanings[word] for word in re.findall(pattern, text))) if words else []


def _addresses(settings: Settings) -> list[tuple[str, str]]:
    return [(name, each.configured_url) for name, each in settings.deployments.items() if each.configured_url]


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)
