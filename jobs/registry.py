"""The command table, in the order that `help` lists it. Only this module imports every feature."""

from dataclasses import replace

from jobs.benchmark.command import BENCHMARK
from jobs.benchmark.compare import COMPARE, COMPARE_ANSWERS
from jobs.benchmark.control import cancel_run
from jobs.capacity.cost import COST
from jobs.capacity.fit import FIT
from jobs.capacity.quota import QUOTA
from jobs.capacity.quota_filing import FILE_WHEN_DUE
from jobs.capacity.quota_record import migrate_requests
from jobs.capacity.quota_request import QUOTA_REQUEST, approve_request, cancel_request, reject_request
from jobs.capacity.token import TOKEN, TOKEN_EXPOSED
from jobs.capacity.weights import MODELS, MODELS_COPY
from jobs.deployments.commands import CONFIG, HEALTH, METRICS
from jobs.deployments.recovery import RECOVER_TIMERS
from jobs.deployments.status import status_command
from jobs.incidents.alerts import ALERT
from jobs.incidents.closing import ACK, RESOLVE
from jobs.incidents.fixes import AFTER_OPERATION, FIX
from jobs.incidents.home import HOME
from jobs.incidents.message import REDRAW
from jobs.incidents.monitor import MONITOR
from jobs.incidents.mute import MUTE
from jobs.incidents.recovery import CHECK_AGAIN, VERIFY
from jobs.incidents.reports import INCIDENTS, REPORT
from jobs.incidents.services import SERVICES
from jobs.operations.auto_stop import CHECK_LIMITS, KEEP
from jobs.operations.commands import APPROVE, CANCEL, CHANGES, REJECT
from jobs.operations.driver import ADVANCE_WHEN_DUE
from jobs.operations.follow_up import CONCLUDE_WHEN_DUE
from jobs.operations.message import ANNOUNCE_WHEN_DUE
from jobs.operations.views.operations import pending_changes
from jobs.questions.ask import ASK
from jobs.questions.check import CHECK
from jobs.questions.direct import DIRECT_ANSWER
from jobs.questions.grep import GREP
from jobs.questions.in_thread import about_the_thread, thread_help
from jobs.questions.thread import QUESTION
from jobs.runtime.audit import AUDIT
from jobs.runtime.command import Command, Group
from jobs.runtime.help import HELP
from jobs.runtime.retries import RETRY
from jobs.triage.chart import CHART
from jobs.triage.commands import LOGS, UPLOADS
from jobs.triage.details import ALL_FINDINGS, LOOK_BACK, MORE_LINES
from jobs.triage.feedback import HELPFUL, WRONG
from jobs.triage.forwarded import FORWARDED
from jobs.triage.pipeline import DIAGNOSE, OVERDUE


def _group(group: Group, *commands: Command) -> list[Command]:
    """The first one's example stands for them all."""
    return [replace(command, group=group) for command in commands]


_ROWS = (
    *_group("Find the cause", LOGS, GREP, CHECK, SERVICES, ASK),
    *_group("Work an incident", RESOLVE, ACK, MUTE, INCIDENTS, REPORT),
    *_group(
        "Run the model",
        *map(about_the_thread, (status_command(pending_changes), HEALTH, METRICS, *CHANGES)),
        CONFIG,
    ),
    *_group(
        "Approve changes",
        APPROVE.after(approve_request),
        REJECT.after(reject_request),
        about_the_thread(CANCEL.after(cancel_run).after(cancel_request), "id"),
        AUDIT,
    ),
    *_group("Plan capacity", FIT, COST, about_the_thread(BENCHMARK), COMPARE, QUOTA, QUOTA_REQUEST),
    *_group("Other", HELP.after(thread_help), MODELS, MODELS_COPY, TOKEN),
    # Sent by events, buttons and timers
    ALERT,
    DIAGNOSE,
    OVERDUE,
    QUESTION,
    DIRECT_ANSWER,
    UPLOADS,
    FORWARDED,
    HOME,
    RETRY,
    REDRAW,
    FIX,
    AFTER_OPERATION,
    VERIFY,
    CHECK_AGAIN,
    MORE_LINES,
    ALL_FINDINGS,
    LOOK_BACK,
    CHART,
    HELPFUL,
    WRONG,
    MONITOR,
    ADVANCE_WHEN_DUE,
    ANNOUNCE_WHEN_DUE,
    CONCLUDE_WHEN_DUE,
    CHECK_LIMITS,
    RECOVER_TIMERS,
    KEEP,
    COMPARE_ANSWERS,
    TOKEN_EXPOSED,
    FILE_WHEN_DUE,
)

COMMANDS = {command.name: command for command in _ROWS}

# Each `serve` runs these once, before its clock starts.
MIGRATIONS = (migrate_requests,)
