"""The parts of a triage, which the thread's card and the full one both show."""

from collections.abc import Sequence

from agents.known_failures.results import FailureMatch
from infra.changes.base import Change
from infra.core.card import Bold, Bullets, Code, Link, Note, Paragraph, Span, Time, Tone
from infra.core.evidence import Claim, Diagnosis, Evidence
from infra.core.suggest import listed
from infra.core.times import utc_datetime
from jobs.runtime.views.evidence import verdict
from jobs.runtime.views.fitting import Fittable, clipped_line, shortened
from jobs.runtime.views.text import counted, share_of, with_code
from jobs.triage.record import Triage
from jobs.triage.views.metrics import title_without_logs

NAME_CHARS = 48
_CLAIM_CHARS = 280

_CHANGE_CHARS = 112  # so that two changes fit on a card, with their links


def headline(triage: Triage) -> tuple[list[Span], Tone]:
    """The state, and since when."""
    subject = shortened(triage.subject, NAME_CHARS)
    if triage.operation_id:
        return [f"Why {subject} did not come up"], "bad"
    if without_logs := title_without_logs(triage):
        return [f"{subject}: {without_logs[0]}"], without_logs[1]
    title, tone = verdict(subject, triage.evidence)
    return [*title, " or earlier"] if triage.began_before_window else title, tone


def known_failure_blocks(known: FailureMatch | None) -> list[Fittable]:
    if known is None:
        return []
    lead = Paragraph([known_failure_title(known), " ", *explanation(known)])
    return [lead, Bullets([with_code(step) for step in known.steps], numbered=True)]


def known_failure_title(known: FailureMatch) -> Bold:
    return Bold(f"Known failure: {known.title.rstrip('.')}.")


def explanation(known: FailureMatch) -> list[Span]:
    return [*with_code(known.explanation), f" ({known.finding})" if known.finding else ""]


def model_cause(diagnosis: Diagnosis, evidence: Evidence, room: int | None = _CLAIM_CHARS) -> Paragraph:
    """A cause that rests on nothing but symptoms is not called likely."""
    if diagnosis.cause is None:
        return Paragraph([Bold("Likely cause:"), " Not enough evidence to say."])
    symptoms = {finding.id for finding in evidence.findings if finding.role == "symptom"}
    label = "The model's guess:" if set(diagnosis.cause.cites) <= symptoms else "Likely cause:"
    return Paragraph([Bold(label), " ", *cited(diagnosis.cause, room)])


def cited(claim: Claim, room: int | None = None) -> list[Span]:
    words = with_code(claim.text) if room is None else clipped_line(with_code(claim.text), room)
    return [*words, f" ({', '.join(claim.cites)})" if claim.cites else ""]


def model_note(triage: Triage) -> list[Fittable]:
    """Who made the diagnosis and what was checked, or why there is none."""
    if triage.following:
        return [Note(f"Reading the logs of {listed(triage.following)} too…")]
    if triage.awaits_metrics:
        return [Note("Reading the metrics too…")] if triage.evidence.coverage.sources else []
    if first := triage.shared:
        thread = f"incident {first.incident_id}"
        line: list[Span] = [Bold("Same fault"), f" as the alert on {first.service}. The analysis is in "]
        return [Paragraph([*line, Link(first.link, thread) if first.link else thread, "."])]
    if diagnosis := triage.diagnosis:
        note = f"By {shortened(diagnosis.model, 32)}. I checked its quotes and figures, not its reasoning" + (
            f", and left out {counted(diagnosis.dropped, 'claim')}." if diagnosis.dropped else "."
        )
        return [Note(note)]
    if why := triage.no_diagnosis:
        return [Note(["No diagnosis from the model:", *with_code(f" {why.cause} {why.fix}".rstrip())])]
    return [Note("Asking the model for a diagnosis…")] if triage.diagnosing else []


def affected_blocks(evidence: Evidence) -> list[Fittable]:
    line: list[Span] = [Bold("Affected:")]
    for number, each in enumerate(evidence.affected):
        line += [
            "\n" if number else " ",
            Code(f"{shortened(each.field, 20)}={shortened(each.value, 36)}"),
            f": {share_of(each.share_of_failing)} of errors, {share_of(each.share_of_all)} of traffic",
        ]
    return [Paragraph(line)] if evidence.affected else []


def change_blocks(changes: Sequence[Change], triage: Triage, *, brief: bool = False) -> list[Fittable]:
    """A deploy is often announced once it is done, so those just after the onset are listed too."""
    some_are_later = any(map(triage.began_before, changes))
    listed: list[Fittable] = [
        Paragraph([Bold("Changed around then:" if some_are_later else "Changed shortly before:")]),
        Bullets([_change(each, brief) for each in changes]),
    ]
    return listed if changes else []


def leading_changes(triage: Triage) -> list[Change]:
    """For a card that has room for few: the newest to the service at fault, then to the alerted one."""
    newest = sorted(
        triage.changes, key=lambda each: (each.related, bool(each.commits), each.at), reverse=True
    )
    services = dict.fromkeys(filter(None, [triage.evidence.cause_service, triage.service]))
    first = [each for name in services for each in [c for c in newest if c.service == name][:1]]
    return first + [each for each in newest if each not in first]


def _change(change: Change, brief: bool) -> list[Span]:
    words = "(not on this service) " * (not change.related) + change.in_words(commits=2 if brief else 10)
    words += f", by {change.who}" if change.who else ""
    source = shortened(change.source, 24)
    return [
        Bold(change.id),
        " ",
        Time(change.at),
        f" {shortened(words, _CHANGE_CHARS - len(source)) if brief else words} · ",
        Link(change.link, source) if change.link else source,
    ]


def seen_before(triage: Triage) -> list[Fittable]:
    if (past := triage.precedent) is None:
        return []
    line: list[Span] = [Bold("Seen before:")]
    if past.note:
        line.append(f" Resolved with the note “{past.note}”.")
    if past.fix:
        line += [" Fixed by " if past.verified else " Treated with ", Code(past.fix), "."]
    if not (past.note or past.fix):
        line.append(" No fix was recorded.")
    label = f"Incident {past.incident_id}"
    where: list[Span] = [Link(past.link, label) if past.link else label, ", at ", Time(utc_datetime(past.at))]
    return [Paragraph(line), Note([*where, f", on {past.service}" if past.service != triage.service else ""])]
