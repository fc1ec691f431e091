"""Every command, in the order that `help` lists them."""

from jobs.benchmark.command import BENCHMARK
from jobs.benchmark.compare import COMPARE, COMPARE_ANSWERS
from jobs.capacity.cost import COST
from jobs.capacity.fit import FIT
from jobs.capacity.quota import QUOTA, QUOTA_REQUEST
from jobs.capacity.token import TOKEN, TOKEN_EXPOSED
from jobs.capacity.weights import MODELS, MODELS_COPY
from jobs.deployments.commands import CONFIG, HEALTH, METRICS
from jobs.deployments.status import STATUS
from jobs.incidents.alerts import ALERT
from jobs.incidents.fixes import AFTER_OPERATION, FIX
from jobs.incidents.home import HOME
from jobs.incidents.message import REDRAW
from jobs.incidents.monitor import MONITOR
from jobs.incidents.mute import MUTE
from jobs.incidents.recovery import CHECK_AGAIN, VERIFY
from jobs.incidents.reports import HELPFUL, INCIDENTS, REPORT, WRONG
from jobs.operations.auto_stop import CHECK_LIMITS, KEEP
from jobs.operations.commands import CHANGES
from jobs.operations.driver import ADVANCE_WHEN_DUE
from jobs.operations.follow_up import CONCLUDE_WHEN_DUE
from jobs.operations.message import ANNOUNCE_WHEN_DUE
from jobs.questions.ask import ASK
from jobs.questions.thread import QUESTION
from jobs.runtime.audit import AUDIT
from jobs.runtime.help import HELP
from jobs.runtime.retries import RETRY
from jobs.triage.commands import LOGS, UPLOADS
from jobs.triage.pipeline import DIAGNOSE

_ROWS = (
    LOGS,
    ASK,
    INCIDENTS,
    REPORT,
    MUTE,
    STATUS,
    HEALTH,
    METRICS,
    *CHANGES,
    CONFIG,
    BENCHMARK,
    COMPARE,
    FIT,
    COST,
    QUOTA,
    QUOTA_REQUEST,
    MODELS,
    MODELS_COPY,
    TOKEN,
    AUDIT,
    HELP,
    # Sent by events, buttons and timers
    ALERT,
    DIAGNOSE,
    QUESTION,
    UPLOADS,
    HOME,
    RETRY,
    REDRAW,
    FIX,
    AFTER_OPERATION,
    VERIFY,
    CHECK_AGAIN,
    HELPFUL,
    WRONG,
    MONITOR,
    ADVANCE_WHEN_DUE,
    ANNOUNCE_WHEN_DUE,
    CONCLUDE_WHEN_DUE,
    CHECK_LIMITS,
    KEEP,
    COMPARE_ANSWERS,
    TOKEN_EXPOSED,
)

COMMANDS = {command.name: command for command in _ROWS}
