"""The buttons that show what a triage's card has no room for: More lines, All findings, Look further back."""

from agents.sampling.lookups import around
from infra.core.errors import UsageError
from infra.core.records import DAY, HOUR
from infra.logsources.base import Window
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage import pipeline
from jobs.triage.record import load_triage
from jobs.triage.stages import TriageRun
from jobs.triage.subjects import service_subject, subject_of
from jobs.triage.views.full import all_findings_card, lines_card

_LINES = 24
_WIDENS_BY = 6
_LONGEST_WINDOW = 30 * DAY


def more_lines(ctx: Context, args: IdArgs) -> Result:
    """`id` is a triage's, and may end in a finding's: `k3f7q2ab:E2`. The default is the first finding."""
    triage_id, _, wanted = args.id.partition(":")
    triage = load_triage(ctx.ui.store, triage_id)
    finding = next((each for each in triage.evidence.findings if wanted in ("", each.id)), None)
    if finding is None or triage.service is None:  # a paste is not kept
        return Result(all_findings_card(triage))
    is_own = finding.service in ("", triage.subject)
    subject = subject_of(ctx, triage) if is_own else service_subject(ctx, finding.service)
    found = around(subject.sources, finding, _LINES)
    return Result(lines_card(finding, subject.name, found.lines, found.failures))


def all_findings(ctx: Context, args: IdArgs) -> Result:
    return Result(all_findings_card(load_triage(ctx.ui.store, args.id)))


def look_back(ctx: Context, args: IdArgs) -> Result:
    """A new triage of the same incident, whose window ends where that one's did."""
    earlier = load_triage(ctx.ui.store, args.id)
    if earlier.service is None or earlier.window is None:
        raise UsageError("That log was read whole, so there is nothing further back.")
    start, end = earlier.window
    if end - start >= _LONGEST_WINDOW:
        raise UsageError("I have looked back 30 days.", "To go further, run `logs --since 60d`.")
    seconds = min(max(_WIDENS_BY * (end - start), HOUR), _LONGEST_WINDOW)
    subject = subject_of(ctx, earlier)
    record = subject.new_triage(ctx.request, Window(end - seconds, end), earlier.alert)
    record.incident_id = earlier.incident_id
    return pipeline.triage(ctx, TriageRun(record, subject))


MORE_LINES = Command(
    "more-lines", more_lines, IdArgs, "triage", timeout=pipeline.TRIAGE_TIMEOUT, on_button=True
)
ALL_FINDINGS = Command("all-findings", all_findings, IdArgs, "ops", on_button=True)
LOOK_BACK = Command("look-back", look_back, IdArgs, "triage", timeout=pipeline.TRIAGE_TIMEOUT, on_button=True)
