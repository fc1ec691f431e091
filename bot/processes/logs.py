"""The bot's own log: text for a person or JSON lines for a collector, with secrets masked."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from infra.core.redaction import redact

_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_job_request_id: str | None = None


@contextmanager
def bind_request_id(request_id: str) -> Iterator[None]:
    """Marks what this thread logs."""
    token = _request_id.set(request_id)
    try:
        yield
    finally:
        _request_id.reset(token)


def set_job_request_id(request_id: str) -> None:
    """Marks all that a job's process logs from now on. Its threads would not inherit a context."""
    global _job_request_id
    _job_request_id = request_id


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        request_id = _request_id.get() or _job_request_id
        source = f"{record.name} [{request_id}]" if request_id else record.name
        return f"{self.formatTime(record)} {record.levelname} {source}: {redact(super().format(record))}"


class _Json(logging.Formatter):
    """Masks before it encodes: a mask laid over JSON could take a closing quote with it."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "severity": record.levelname,
            "logger": record.name,
            "message": redact(record.getMessage()),
            "request_id": _request_id.get() or _job_request_id,
            "pid": record.process,
            "exception": redact(self.formatException(record.exc_info)) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})


def set_up_logging(level: int = logging.INFO, file: Path | None = None) -> None:
    """To standard error, unless a file is given. Libraries are logged only from WARNING up."""
    handler = logging.FileHandler(file, delay=True) if file else logging.StreamHandler(sys.stderr)
    # Not from the settings: logging starts before they are loaded.
    form = os.getenv("GEMMA_SRE_LOG_FORMAT", "").strip() or (
        "text" if file or sys.stderr.isatty() else "json"
    )
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("agents", "bot", "handlers", "infra", "jobs"):
        logging.getLogger(package).setLevel(level)
