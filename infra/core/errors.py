"""Every failure that the product expects. Anything else is a bug, and gets a reference to the log.

GemmaError
├── UsageError, ConfigError       exit code 2
├── Refused                       policy or a platform says no
├── NewerFormat                   stored by a later release
├── Unavailable                   worth another try: Redis, Slack or a cloud did not answer
│   └── Interrupted, QueueFull
├── SourceError
│   └── SourceMissing, SourceDenied, SourceThrottled, SourceUnreadable, QueryRejected, OverBudget
└── ModelError
    └── ModelDown, ModelCold, ModelSlow, ModelLooped, ModelBadReply, ModelOverflow
"""


class GemmaError(Exception):
    """`cause` says what went wrong and `fix` what to do, each as a sentence for the user."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class UsageError(GemmaError):
    exit_code = 2


class ConfigError(GemmaError):
    exit_code = 2


class Refused(GemmaError):
    pass


class NewerFormat(GemmaError):
    pass


class Unavailable(GemmaError):
    pass


class Interrupted(Unavailable):
    """Redis or the chat failed, and not the work itself: a job that meets this runs again later."""


class QueueFull(Unavailable):
    pass


class SourceError(GemmaError):
    pass


class SourceMissing(SourceError):
    pass


class SourceDenied(SourceError):
    pass


class SourceThrottled(SourceError):
    pass


class SourceUnreadable(SourceError):
    """Unreachable, binary, corrupt or past a size limit."""


class OlderFileUnreadable(SourceUnreadable):
    """One file of several could not be read, but the newest was."""


class QueryRejected(SourceError):
    """The service did not accept the query. A plainer one may work."""


class OverBudget(SourceError):
    """The requests or the time allowed for one reading are spent."""


class ModelError(GemmaError):
    partial_reply = ""  # what it had written when it reached its output limit


class ModelDown(ModelError):
    pass


class ModelCold(ModelError):
    """Asleep, or still loading its weights."""


class ModelSlow(ModelError):
    pass


class ModelLooped(ModelError):
    """Repeated itself until the output limit."""


class ModelBadReply(ModelError):
    pass


class ModelOverflow(ModelError):
    """The prompt did not fit the server's context."""
