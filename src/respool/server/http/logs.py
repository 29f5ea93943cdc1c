"""Log lines, as text or as JSON. Each names the request that it came of, and none holds content."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from respool import tracing
from respool.errors import RespoolError
from respool.text import clean

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
access_log = logging.getLogger("respool.access")


def configure(log_format: str) -> None:
    """Only JSON has a line for every request."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    access_log.setLevel(logging.INFO if log_format == "json" else logging.WARNING)


class _TextFormatter(logging.Formatter):
    """One line for people to read, and then any traceback."""

    def format(self, record: logging.LogRecord) -> str:
        request = f" [{request_id.get()}]" if request_id.get() else ""
        line = f"{self.formatTime(record)} {record.levelname}{request} {record.getMessage()}"
        return "\n".join(filter(None, [line, _traceback_of(record)]))


class _JsonFormatter(logging.Formatter):
    """One JSON object a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": clean(record.getMessage()),
            "request_id": request_id.get(),
            "trace_id": tracing.current().trace_id,
            "fault": _traceback_of(record),
            **getattr(record, "fields", {}),
        }
        return orjson.dumps({name: value for name, value in line.items() if value is not None}).decode()


def _traceback_of(record: logging.LogRecord) -> str | None:
    """Where it happened and of what kind. An exception's own message may quote what a user sent."""
    error = record.exc_info[1] if record.exc_info else None
    if not error:
        return None
    message = f": {error.message}" if isinstance(error, RespoolError) else ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return clean(f"Traceback (most recent call last):\n{frames}{type(error).__name__}{message}")
